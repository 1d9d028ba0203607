//! Makes a pod's ResourceClaims from their templates, and frees a claim's devices when its pods have ended.

mod metrics;
mod plan;
pub(super) mod taints;
mod view;

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;

use k8s_openapi::api::core::v1;
use k8s_openapi::api::resource::v1::{ResourceClaim, ResourceClaimTemplate};
use metrics::Creates;
use plan::{FINALIZER, Step, is_done};
use regent_runtime::api::{Api, Error, Path};
use regent_runtime::view::{IndexKey, Text, View};
use regent_runtime::{Action, Cache, Context, Controller, Key, ObjectRef};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use view::Consumer;

use super::confirm;
use super::object::{Indexed, Object};
use super::setup::{Setup, SetupError};
use super::workload::ownership::{controlled_by, controller_of, controller_reference, is_controlled_by};
use super::workload::pod::Pod;
use super::workload::pod_status;
use crate::Failure;
use crate::FeatureSource;
use crate::flags::Flag;
use crate::index::{self, keys};
use crate::refusals::Namespaced;
use crate::registry::ControllerSpec;
use crate::setup::keep;

pub(super) use view::{DeviceClaim, DeviceRequests};

type Template = Object<TemplateSpec, IgnoredAny>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateSpec {
    metadata: Value,
    spec: Value,
}

impl Indexed for TemplateSpec {}

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("resourceclaim-controller", build)
    .alias("resource-claim-controller")
    .account("resource-claim-controller")
    .flags(&[&WORKERS]);
const WORKERS: Flag<NonZeroUsize> =
    Flag::workers("concurrent-resourceclaim-syncs", "50", "pods and ResourceClaims reconciled at once");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler {
        pods: setup.cache::<v1::Pod, _>(),
        claims: setup.cache::<ResourceClaim, _>(),
        templates: setup.cache::<ResourceClaimTemplate, _>(),
        creates: Creates::new(setup.registry())?,
        features: setup.features(),
    });
    metrics::count(setup.registry(), &this.claims)?;
    let controller = Controller::keyed(
        SPEC.name,
        || this.backlog(),
        async move |task, context| this.reconcile(&task, &context).await,
    )
    .about(|task| match task {
        Task::Pod(key) => this.pods.object_ref(key),
        Task::Claim(key) => this.claims.object_ref(key),
    })
    .watches(&this.pods, |pod| {
        let Key { namespace, name } = &pod.meta.key;
        let has_claims = !pod.rare().devices.is_empty() || pod.rare().extended_claim.is_some();
        let related = [index::referring(namespace, name), IndexKey::Owner(&pod.meta.uid)];
        let claims = keys(this.claims.find(related.into_iter().filter(|_| has_claims)));
        claims.into_iter().map(Task::Claim).chain(wants_devices(pod).then(|| Task::Pod(pod.meta.key.clone())))
    })
    .watches(&this.claims, |claim| {
        let Key { namespace, name } = &claim.meta.key;
        let owner = claim.meta.controller().map(|owner| claim.meta.key.sibling(owner.name.clone()));
        let users = keys(this.pods.find([index::referring(namespace, name)]));
        users.into_iter().chain(owner).map(Task::Pod).chain([Task::Claim(claim.meta.key.clone())])
    })
    .watches(&this.templates, |template| {
        keys(this.pods.find([index::wanting_devices(&template.meta.key.namespace)]))
            .into_iter()
            .map(Task::Pod)
    });
    setup.add_creator(
        controller.queue_name("resource_claim").event_source("resource_claim").workers(setup.flag(&WORKERS)?),
    )
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Task {
    Pod(Key),
    Claim(Key),
}

impl Namespaced for Task {
    fn namespace(&self) -> &Text {
        let (Self::Pod(key) | Self::Claim(key)) = self;
        &key.namespace
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod(key) => write!(f, "pod {key}"),
            Self::Claim(key) => key.fmt(f),
        }
    }
}

struct Reconciler {
    pods: Cache<Pod>,
    claims: Cache<DeviceClaim>,
    templates: Cache<Template>,
    creates: Creates,
    features: FeatureSource,
}

fn wants_devices(pod: &Pod) -> bool {
    !pod.rare().devices.is_empty() && !is_done(pod) && !pod.meta.is_deleting()
}

impl Reconciler {
    fn backlog(&self) -> Vec<Task> {
        let pods = keys(self.pods.list().into_iter().filter(|pod| wants_devices(pod)).collect());
        pods.into_iter().map(Task::Pod).chain(self.claims.keys().into_iter().map(Task::Claim)).collect()
    }

    async fn reconcile(&self, task: &Task, context: &Context) -> Result<Action, Failure> {
        match task {
            Task::Pod(key) => self.equip(key, context).await?,
            Task::Claim(key) => self.free(key, &context.api).await?,
        }
        Ok(Action::await_change())
    }

    async fn equip(&self, key: &Key, context: &Context) -> Result<(), Error> {
        let Some(pod) = self.pods.get(key).filter(|pod| wants_devices(pod)) else { return Ok(()) };
        let (own, mut news, mut used) = (controlled_by(&pod.meta, &self.claims), Vec::new(), Vec::new());
        for wanted in &pod.rare().devices {
            let Some(template) = &wanted.resource_claim_template_name else {
                used.extend(
                    wanted.resource_claim_name.clone().and_then(|name| self.claims.get(&key.sibling(name))),
                );
                continue;
            };
            let recorded = pod
                .rare()
                .device_statuses
                .iter()
                .find(|it| it.name == wanted.name)
                .map(|it| it.resource_claim_name.as_ref());
            // A record without a name says that none is needed.
            if recorded == Some(None) {
                continue;
            }
            if let Some(claim) =
                recorded.flatten().and_then(|name| self.claims.get(&key.sibling(name.clone())))
            {
                // As under stock, another's claim holds the pod up until it is deleted.
                if !is_controlled_by(&claim.meta, &pod.meta) {
                    return Ok(());
                }
                used.push(claim);
                continue;
            }
            // Its own are found by their annotation, since a leader may have died before it could record one.
            let made = own.iter().filter(|it| it.annotations.alias.as_ref() == Some(&wanted.name));
            match made.min_by_key(|it| (it.meta.created, &it.meta.key)) {
                Some(claim) => {
                    news.push(json!({"name": wanted.name, "resourceClaimName": claim.meta.key.name}))
                }
                None => return self.create(&pod, &wanted.name, template, context).await,
            }
        }
        if !news.is_empty() {
            return pod_status::patch(&context.api, &pod, json!({"resourceClaimStatuses": news})).await;
        }
        // The scheduler reserves, but a pod may have been given its node by hand.
        let is_unreserved = |claim: &&Arc<DeviceClaim>| {
            claim.status.allocation.is_some()
                && claim.status.reserved_for.iter().all(|it| it.uid != pod.meta.uid)
        };
        for claim in used.iter().filter(is_unreserved).filter(|_| !pod.node.is_empty()) {
            let mut status = claim.status.clone();
            status.reserved_for.push(Consumer {
                resource: "pods".into(),
                name: key.name.clone(),
                uid: pod.meta.uid.clone(),
                ..Consumer::default()
            });
            claim.write_status(&context.api, self.claims.resource(), &status).await?;
        }
        Ok(())
    }

    /// Its name follows from the pod's UID, so that a create that is repeated cannot make a second claim.
    async fn create(
        &self,
        pod: &Pod,
        alias: &Text,
        template: &Text,
        Context { api, events, .. }: &Context,
    ) -> Result<(), Error> {
        let (key, pods) = (&pod.meta.key, self.pods.resource());
        let warn = |why: String| {
            events.warn(
                &ObjectRef::new(pods, &pod.meta),
                "FailedResourceClaimCreation",
                format!("Claim {alias}: {why}"),
            )
        };
        let Some(template) = self.templates.get(&key.sibling(template.clone())) else {
            warn(format!("there is no ResourceClaimTemplate {template}; create it"));
            return Ok(());
        };
        let (given, prefix) = (&template.spec.metadata, format!("{}-{alias}-", key.name));
        let name = super::workload::pod_writes::derived_name(&prefix, &format!("{}/{alias}", pod.meta.uid));
        let mut owner = controller_reference(pods, &pod.meta);
        // From 1.35 on, stock lets a pod go without waiting for its claims.
        if self.features.get(api).await?.is_since(35) {
            owner.block_owner_deletion = None;
        }
        let mut metadata = json!({
            "name": name, "generateName": prefix, "labels": given["labels"], "annotations": given["annotations"],
            "ownerReferences": [owner],
        });
        metadata["annotations"]["resource.kubernetes.io/pod-claim-name"] = json!(alias);
        let collection = self.claims.resource().collection(&key.namespace);
        let outcome =
            api.create(collection, &json!({"metadata": metadata, "spec": template.spec.spec})).await;
        let is_admin =
            DeviceRequests::deserialize(&template.spec.spec["devices"]).is_ok_and(|it| it.has_admin_access());
        self.creates.count(outcome.is_ok(), is_admin);
        outcome.as_ref().err().filter(|error| error.is_news()).inspect(|error| warn(error.to_string()));
        outcome.map(drop)
    }

    /// Whether a pod is done or gone. Its devices would go to another, so the cache's word is not enough.
    async fn has_departed(&self, key: &Key, uid: &Text, api: &Api) -> Result<bool, Error> {
        let is_running = |pod: &Pod| pod.meta.uid == *uid && !is_done(pod);
        if self.pods.get(key).is_some_and(|pod| is_running(&pod)) {
            return Ok(false);
        }
        let is_addressable = Path::is_segment(&key.name);
        Ok(!is_addressable
            || !confirm::live(api, self.pods.resource(), key).await?.is_some_and(|pod| is_running(&pod)))
    }

    async fn free(&self, key: &Key, api: &Api) -> Result<(), Error> {
        let Some(claim) = self.claims.get(key) else { return Ok(()) };
        let (resource, mut departed) = (self.claims.resource(), Vec::new());
        for consumer in claim.status.reserved_for.iter().filter(|it| it.is_pod()) {
            let has_departed =
                self.has_departed(&key.sibling(consumer.name.clone()), &consumer.uid, api).await?;
            departed.extend(has_departed.then(|| consumer.uid.clone()));
        }
        // One whose pod has gone is the garbage collector's.
        let is_owner_done = match controller_of(&claim.meta, &self.pods) {
            Some(pod) => self.has_departed(&pod.meta.key, &pod.meta.uid, api).await?,
            None => false,
        };
        match plan::plan(&claim, &departed, is_owner_done) {
            Step::Rest => {}
            Step::SetStatus(status, is_freed) => {
                let mut object = claim.raw.edit()?;
                object["status"] = json!(status);
                let stored =
                    DeviceClaim::decode(&api.update(key.path(resource).join("status"), &object).await?)?;
                // Only now is it known that the finalizer is not that of an allocation which is about to be written.
                stored
                    .set_finalizer(
                        api,
                        resource,
                        FINALIZER,
                        !is_freed && stored.meta.has_finalizer(FINALIZER),
                    )
                    .await?;
            }
            Step::Unprotect => claim.set_finalizer(api, resource, FINALIZER, false).await?,
            Step::Delete => {
                let version = claim.meta.version.to_string();
                api.delete(key.path(resource), &claim.meta.uid, Some(&version), None).await?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
