//! Carries a StatefulSet's plan out. Names follow from ordinals, so any write can be repeated safely.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1;
use regent_base::lifecycle::Moment;
use regent_runtime::api::{Error, Patch, Resource};
use regent_runtime::view::{IndexKey, Meta};
use regent_runtime::{Cache, Context, Key, ObjectRef};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::retention::{self, Keeper, Verdict};
use super::view::{ClaimTemplate, INDEX_LABEL, Management, NAME_LABEL, RetentionPolicy, StatefulSet};
use crate::apps::history::REVISION_LABEL;
use crate::workload::claim::VolumeClaim;
use crate::workload::damper::Damper;
use crate::workload::ownership::controller_reference;
use crate::workload::pod::{Phase, Pod};
use crate::workload::pod_writes::PodTemplate;
use crate::workload::template::Template;

pub(super) struct Writes<'a> {
    pub(super) context: &'a Context,
    pub(super) sets: &'a Resource,
    pub(super) claims: &'a Cache<VolumeClaim>,
    pub(super) set: &'a StatefulSet,
    pub(super) damper: &'a Damper,
    /// Set once the server has shown the set to be as we saw it. One read serves all pods and claims.
    pub(super) confirmed: OnceCell<()>,
}

impl Writes<'_> {
    /// Claims come first, so that no pod waits for one that nobody will make.
    pub(super) async fn create(
        &self,
        ordinal: i64,
        revision: &str,
        template: &Template,
    ) -> Result<(), Error> {
        let (set, name) = (self.set, self.set.pod_name(ordinal));
        if !self.damper.admit(&set.meta, &name, &name, Moment::now()) {
            return Ok(());
        }
        let created = async {
            self.tend_claims(ordinal, None).await?;
            let pod_template = PodTemplate::new(&set.meta, self.personalised(template, ordinal, revision))?;
            let (pods, owner) = (Resource::of::<v1::Pod>(), controller_reference(self.sets, &set.meta));
            self.context
                .api
                .create(pods.collection(&set.meta.key.namespace), &pod_template.pod(&name, &owner))
                .await
        };
        let outcome = created.await.inspect_err(|_| self.damper.retract(&set.meta, &name));
        self.announce(Verb::Create, &name, outcome.map(drop))
    }

    fn personalised(&self, template: &Template, ordinal: i64, revision: &str) -> Template {
        let (Template(mut pod), name) = (template.clone(), self.set.pod_name(ordinal));
        for (label, value) in
            [(REVISION_LABEL, revision), (NAME_LABEL, &name), (INDEX_LABEL, &ordinal.to_string())]
        {
            pod["metadata"]["labels"][label] = value.into();
        }
        let claims = &self.set.spec.claims;
        let volume = |claim: &ClaimTemplate| json!({"name": claim.metadata.name, "persistentVolumeClaim": {"claimName": claim.claim_name(&name)}});
        let own = pod["spec"]["volumes"].as_array().into_iter().flatten();
        let own = own.filter(|volume| claims.iter().all(|claim| volume["name"] != claim.metadata.name));
        pod["spec"]["volumes"] = claims.iter().map(volume).chain(own.cloned()).collect();
        pod["spec"]["subdomain"] = self.set.spec.service_name.as_str().into();
        pod["spec"]["hostname"] = name.into();
        Template(pod)
    }

    async fn confirm(&self) -> Result<(), Error> {
        self.confirmed.get_or_try_init(|| self.set.confirm_spec(&self.context.api, self.sets)).await.copied()
    }

    pub(super) async fn delete(&self, whole @ Pod { meta: pod, .. }: &Pod) -> Result<(), Error> {
        self.confirm().await?;
        // A rollout takes a pod that is down without counting it, so it must still be down.
        let is_wanted =
            self.set.ordinal_of(&pod.key.name).is_some_and(|it| self.set.ordinals().contains(&it));
        let version = (is_wanted && !whole.is_ready && !whole.has_ended()).then(|| pod.version.to_string());
        let deleted = self
            .context
            .api
            .delete(pod.key.path(&Resource::of::<v1::Pod>()), &pod.uid, version.as_deref(), None)
            .await;
        self.announce(Verb::Delete, &pod.key.name, deleted.map(drop))
    }

    pub(super) async fn tend(&self, ordinal: i64, pod: &Pod) -> Result<(), Error> {
        let (meta, is_wanted) = (&pod.meta, self.set.ordinals().contains(&ordinal));
        let mended = async {
            let mut is_changed = self.tend_claims(ordinal, Some(pod)).await?;
            // An ordered set comes here for a pending pod only to make its claims.
            let is_due = pod.phase != Phase::Pending
                || self.set.spec.pod_management_policy != Management::OrderedReady;
            if is_wanted && is_due && meta.labels.get(NAME_LABEL) != Some(&meta.key.name) {
                let labels = json!({NAME_LABEL: meta.key.name, INDEX_LABEL: ordinal.to_string()});
                let patch = json!({"metadata": {"uid": meta.uid, "labels": labels}});
                self.context
                    .api
                    .patch(meta.key.path(&Resource::of::<v1::Pod>()), Patch::Merge, &patch)
                    .await?;
                is_changed = true;
            }
            Ok(is_changed)
        };
        match mended.await {
            Ok(is_changed) if !is_changed || !is_wanted => Ok(()),
            outcome => self.announce(Verb::Update, &meta.key.name, outcome.map(drop)),
        }
    }

    /// The [endangered](retention::is_endangered) claims of the set and of its `pods`, each with its ordinal.
    pub(super) fn endangered_claims(&self, pods: &[Arc<Pod>]) -> BTreeMap<Key, (i64, Arc<VolumeClaim>)> {
        let set = self.set;
        if set.spec.claims.is_empty() || set.meta.is_deleting() {
            return BTreeMap::new();
        }
        let owners =
            pods.iter().map(|pod| &pod.meta).chain([&set.meta]).map(|owner| IndexKey::Owner(&owner.uid));
        let endangered = self.claims.find(owners).into_iter().filter_map(|claim| {
            let key = claim.meta.key.clone();
            let ordinal =
                set.ordinal_of_claim(&key.name).filter(|_| key.namespace == set.meta.key.namespace)?;
            retention::is_endangered(&claim.meta, set, ordinal).then_some((key, (ordinal, claim)))
        });
        endangered.collect()
    }

    /// Makes the claims that a pod still needs, and sets their owners. Returns whether an owner changed.
    async fn tend_claims(&self, ordinal: i64, pod: Option<&Pod>) -> Result<bool, Error> {
        let (set, pod_name) = (self.set, self.set.pod_name(ordinal));
        let is_waiting = set.ordinals().contains(&ordinal)
            && pod.is_none_or(|pod| pod.phase == Phase::Pending && !pod.meta.is_deleting());
        let mut is_changed = false;
        for (place, template) in set.spec.claims.iter().enumerate() {
            let name = template.claim_name(&pod_name);
            match self.claims.get(&set.meta.key.sibling(&*name)) {
                None if is_waiting => self.create_claim(place, &name, ordinal).await?,
                None => {}
                // The pod would keep it from going, and could never start with it.
                Some(claim) if claim.meta.is_deleting() && pod.is_none() => {
                    return Err(Error::NotSent(format!("pvc {name} is being deleted")));
                }
                Some(claim) => {
                    is_changed |= self.set_keeper(&claim, ordinal, pod.map(|pod| &pod.meta)).await?
                }
            }
        }
        Ok(is_changed)
    }

    async fn create_claim(&self, place: usize, name: &str, ordinal: i64) -> Result<(), Error> {
        let (set, mut spec) = (self.set, self.set.raw.edit()?["spec"].take());
        let mut claim = spec["volumeClaimTemplates"][place].take();
        claim["metadata"]["name"] = name.into();
        claim["metadata"]["namespace"] = (*set.meta.key.namespace).into();
        for (label, value) in spec["selector"]["matchLabels"].as_object().into_iter().flatten() {
            claim["metadata"]["labels"][label] = value.clone();
        }
        if retention::keeper(set, ordinal) == Keeper::Set && claim["metadata"]["ownerReferences"].is_null() {
            claim["metadata"]["ownerReferences"] = json!([controller_reference(self.sets, &set.meta)]);
        }
        let collection = self.claims.resource().collection(&set.meta.key.namespace);
        let (pod, set_name) = (set.pod_name(ordinal), &set.meta.key.name);
        match self.context.api.create(collection, &claim).await {
            // It may be one that is going, so no pod is made until the cache shows it.
            Err(error) if !error.is_news() => Err(error),
            Err(error) => {
                let message = format!(
                    "create Claim {name} for Pod {pod} in StatefulSet {set_name} failed error: {error}"
                );
                self.context.events.warn(&self.subject(), "FailedCreate", message);
                Err(error)
            }
            Ok(_) => {
                let message = format!("create Claim {name} Pod {pod} in StatefulSet {set_name} success");
                self.context.events.note(&self.subject(), "SuccessfulCreate", message);
                Ok(())
            }
        }
    }

    pub(super) async fn set_keeper(
        &self,
        claim: &VolumeClaim,
        ordinal: i64,
        pod: Option<&Meta>,
    ) -> Result<bool, Error> {
        let set = self.set;
        let keeper = match retention::judge(&claim.meta, set, ordinal, pod) {
            Verdict::Right | Verdict::Stale => return Ok(false),
            Verdict::Change(keeper) => keeper,
            Verdict::Foreign { has_ours } => {
                if [set.spec.retention.when_deleted, set.spec.retention.when_scaled]
                    .contains(&RetentionPolicy::Delete)
                {
                    let name = &claim.meta.key.name;
                    let message =
                        format!("Something else controls claim {name}, so the retention policy skips it");
                    self.context.events.warn(&self.subject(), "ConflictingController", message);
                }
                if !has_ours {
                    return Ok(false);
                }
                Keeper::Nobody
            }
        };
        // With an owner, the claim is collected when that goes.
        if keeper != Keeper::Nobody {
            self.confirm().await?;
        }
        let reference = match keeper {
            Keeper::Nobody => None,
            Keeper::Set => Some(controller_reference(self.sets, &set.meta)),
            Keeper::Pod => pod.map(|pod| controller_reference(&Resource::of::<v1::Pod>(), pod)),
        };
        let others =
            claim.meta.owners.iter().filter(|owner| retention::named(owner, set, ordinal) == Keeper::Nobody);
        let mut object: Value = claim.raw.edit()?;
        object["metadata"]["ownerReferences"] = json!(others.chain(&reference).collect::<Vec<_>>());
        self.context.api.update(claim.meta.key.path(self.claims.resource()), &object).await?;
        Ok(true)
    }

    fn announce(&self, verb: Verb, pod: &str, outcome: Result<(), Error>) -> Result<(), Error> {
        let (word, done, failed) = match verb {
            Verb::Create => ("create", "SuccessfulCreate", "FailedCreate"),
            Verb::Update => ("update", "SuccessfulUpdate", "FailedUpdate"),
            Verb::Delete => ("delete", "SuccessfulDelete", "FailedDelete"),
        };
        let (events, what) =
            (&self.context.events, format!("{word} Pod {pod} in StatefulSet {}", self.set.meta.key.name));
        match &outcome {
            Ok(()) => events.note(&self.subject(), done, format!("{what} successful")),
            // The set is about to go too.
            Err(error) if error.is_namespace_terminating() => return Ok(()),
            Err(error) if !error.is_news() => {}
            Err(error) => events.warn(&self.subject(), failed, format!("{what} failed error: {error}")),
        }
        outcome
    }

    fn subject(&self) -> ObjectRef {
        ObjectRef::new(self.sets, &self.set.meta)
    }
}

#[derive(Clone, Copy)]
enum Verb {
    Create,
    Update,
    Delete,
}
