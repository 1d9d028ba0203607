//! Carries a Deployment's plan out.

use jiff::Timestamp;
use regent_runtime::api::{Error, Path, Resource};
use regent_runtime::view::Meta;
use regent_runtime::{Cache, Context, Key, ObjectRef};
use serde_json::{Value, json};

use super::plan::{NewSet, Plan, Step};
use super::revision::{REQUESTED_TEMPLATE, REVISION, ROLLBACK_TO, Revision, Revisions, Shape, is_copied};
use super::status::Progress;
use super::view::{Deployment, Status};
use crate::apps::replicaset::ReplicaSet;
use crate::raw::{self, Raw};
use crate::workload::bulk::all;
use crate::workload::ownership::{controller_reference, is_controlled_by};
use crate::workload::template::{Digest, HASH_LABEL, Template};

pub(super) struct Writes<'a> {
    pub(super) context: &'a Context,
    pub(super) deployments: &'a Resource,
    pub(super) sets: &'a Cache<ReplicaSet>,
    pub(super) deployment: &'a Deployment,
    pub(super) template: Digest,
}

impl Writes<'_> {
    pub(super) async fn carry_out(&self, plan: &Plan) -> Result<(), Error> {
        let shrinks = plan.revisions.all().any(|it| it.shape.replicas < it.set.spec.replicas);
        if shrinks || matches!(plan.step, Step::Prune(_)) {
            self.deployment.confirm_spec(&self.context.api, self.deployments).await?;
        }
        for revision in plan.revisions.all().filter(|revision| revision.is_changed()) {
            self.update_set(&revision.set, &revision.shape).await?;
        }
        match &plan.step {
            Step::Rest => {}
            Step::RollBack(revision) => return self.roll_back(*revision, &plan.revisions).await,
            Step::Create(new) => match self.sets.get(&self.key().sibling(&*new.name)) {
                Some(namesake) => return self.resolve_clash(new, &namesake).await,
                None => self.create_set(new).await?,
            },
            Step::Prune(sets) => {
                let pruned = all(sets.iter().map(|set| self.delete_set(&set.meta)).collect()).await;
                return self.write_status(&plan.status, plan.revision.as_ref()).await.and(pruned.outcome);
            }
        }
        self.write_status(&plan.status, plan.revision.as_ref()).await
    }

    /// Only as we saw it, empty: deleting a ReplicaSet deletes its pods.
    async fn delete_set(&self, set: &Meta) -> Result<(), Error> {
        let version = set.version.to_string();
        self.context.api.delete(self.set_path(&set.key), &set.uid, Some(&version), None).await.map(drop)
    }

    async fn update_set(&self, set: &ReplicaSet, shape: &Shape) -> Result<(), Error> {
        let mut object = set.raw.edit()?;
        apply(shape, &mut object);
        self.context.api.brief().update(self.set_path(&set.meta.key), &object).await?;
        self.announce_scale(&set.meta.key.name, set.spec.replicas, shape.replicas);
        Ok(())
    }

    async fn create_set(&self, new: &NewSet) -> Result<(), Error> {
        let error = match self.context.api.brief().create(self.set_collection(), &self.set_object(new)?).await
        {
            Ok(_) => {
                self.announce_scale(&new.name, 0, new.shape.replicas);
                return Ok(());
            }
            Err(error) => error,
        };
        // If the name is taken, the cache will soon show by what.
        if error.is_news() {
            let message = format!("Failed to create new replica set {:?}: {error}", new.name);
            self.context.events.warn(&self.subject(), Progress::CreateFailed.reason(), message.clone());
            let mut status = self.deployment.status.clone();
            status.report(&self.deployment.spec, Progress::CreateFailed, message, Timestamp::now());
            self.write_status(&status, None).await?;
        }
        Err(error)
    }

    fn set_object(&self, new: &NewSet) -> Result<Value, Error> {
        let mut spec = self.deployment.raw.edit()?["spec"].take();
        let (mut template, mut selector) = (spec["template"].take(), spec["selector"].take());
        template["metadata"]["labels"][HASH_LABEL] = new.hash.as_str().into();
        selector["matchLabels"][HASH_LABEL] = new.hash.as_str().into();
        let mut object = json!({
            "metadata": {
                "name": new.name,
                "labels": template["metadata"]["labels"],
                "ownerReferences": [controller_reference(self.deployments, &self.deployment.meta)],
            },
            "spec": {"selector": selector, "template": template},
        });
        apply(&new.shape, &mut object);
        Ok(object)
    }

    /// The new ReplicaSet's name is taken by one with another template. As a rule that is a collision, and
    /// another hash ends it. But if admission changes our template, every new ReplicaSet would clash in turn.
    async fn resolve_clash(&self, new: &NewSet, namesake: &ReplicaSet) -> Result<(), Error> {
        if is_controlled_by(&namesake.meta, &self.deployment.meta)
            && self.is_changed_on_admission(new).await?
        {
            let mut object = namesake.raw.edit()?;
            object["metadata"]["annotations"][REQUESTED_TEMPLATE] = self.template.to_string().into();
            self.context.api.brief().update(self.set_path(&namesake.meta.key), &object).await?;
            let message = format!(
                "Admission changed the pod template of replica set {}; it is used as it is. \
                 Make that change to the Deployment or to the pods instead",
                new.name
            );
            self.context.events.warn(&self.subject(), "ReplicaSetTemplateMutated", message);
            return Ok(());
        }
        let mut status = self.deployment.status.clone();
        status.collision_count = Some(status.collision_count.unwrap_or(0).saturating_add(1));
        self.write_status(&status, None).await
    }

    async fn is_changed_on_admission(&self, new: &NewSet) -> Result<bool, Error> {
        let mut object = self.set_object(new)?;
        // Under a name that is free: no Deployment has a negative collision count.
        object["metadata"]["name"] = new.name.replace(&new.hash, &self.template.label(-1)).into();
        let admitted = self.context.api.create(self.set_collection().query("dryRun", "All"), &object).await?;
        Ok(Template::of(&Raw::new(&admitted)?)?.digest() != self.template)
    }

    /// Serves the annotation that old clients set. Today's `kubectl rollout undo` patches the template itself.
    async fn roll_back(&self, asked: i64, revisions: &Revisions) -> Result<(), Error> {
        let previous =
            revisions.old.iter().map(|old| old.shape.revision()).max().filter(|number| *number > 0);
        let number = if asked == 0 { previous } else { Some(asked) };
        let is_asked = |revision: &&Revision| Some(revision.shape.revision()) == number;
        let mut object = self.deployment.raw.edit()?;
        let mut annotations = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        annotations.remove(ROLLBACK_TO);
        let name = &self.key().name;
        let outcome = if let Some(Revision { set, shape }) = revisions.old.iter().find(is_asked) {
            object["spec"]["template"] = Template::of(&set.raw)?.without_hash().0;
            annotations.retain(|key, _| !is_copied(key));
            let restored = set.annotations.iter().filter(|(key, _)| is_copied(key));
            annotations.extend(restored.map(|(key, value)| (key.clone(), value.as_str().into())));
            Ok(format!("Rolled back deployment {name:?} to revision {}", shape.revision()))
        } else if revisions.current.iter().any(|current| is_asked(&current)) {
            let message =
                format!("The rollback revision contains the same template as current deployment {name:?}");
            Err(("DeploymentRollbackTemplateUnchanged", message))
        } else {
            let what = if asked == 0 { "last revision" } else { "the revision to rollback to" };
            Err(("DeploymentRollbackRevisionNotFound", format!("Unable to find {what}.")))
        };
        object["metadata"]["annotations"] = annotations.into();
        self.context.api.brief().update(self.path(), &object).await?;
        match outcome {
            Ok(message) => self.context.events.note(&self.subject(), "DeploymentRollback", message),
            Err((reason, message)) => self.context.events.warn(&self.subject(), reason, message),
        }
        Ok(())
    }

    /// The revision annotation rides on the status update, which does not raise the generation.
    async fn write_status(&self, status: &Status, revision: Option<&String>) -> Result<(), Error> {
        let revision =
            revision.filter(|revision| Some(*revision) != self.deployment.annotations.get(REVISION));
        if *status == self.deployment.status && revision.is_none() {
            return Ok(());
        }
        let mut object = self.deployment.raw.edit()?;
        raw::set_status(&mut object, serde_json::to_value(status)?);
        if let Some(revision) = revision {
            object["metadata"]["annotations"][REVISION] = revision.as_str().into();
        }
        self.context.api.brief().update(self.path().join("status"), &object).await.map(drop)
    }

    fn announce_scale(&self, name: &str, from: i64, to: i64) {
        if from != to {
            let direction = if to > from { "up" } else { "down" };
            let message = format!("Scaled {direction} replica set {name} from {from} to {to}");
            self.context.events.note(&self.subject(), "ScalingReplicaSet", message);
        }
    }

    fn key(&self) -> &Key {
        &self.deployment.meta.key
    }

    fn subject(&self) -> ObjectRef {
        ObjectRef::new(self.deployments, &self.deployment.meta)
    }

    fn path(&self) -> Path {
        self.deployments.object(&self.key().namespace, &self.key().name)
    }

    fn set_collection(&self) -> Path {
        self.sets.resource().collection(&self.key().namespace)
    }

    fn set_path(&self, set: &Key) -> Path {
        self.set_collection().join(&set.name)
    }
}

fn apply(shape: &Shape, set: &mut Value) {
    set["metadata"]["annotations"] = json!(shape.annotations);
    set["spec"]["replicas"] = shape.replicas.into();
    set["spec"]["minReadySeconds"] = shape.min_ready_seconds.into();
}
