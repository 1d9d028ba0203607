//! Rolls a Deployment's pods from one template to the next, by sizing one ReplicaSet for each.

mod plan;
mod revision;
mod sizing;
mod status;
mod view;
mod writes;

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::{apps, core};
use revision::Revisions;
pub(in crate::controllers) use view::Deployment;
use writes::Writes;

use super::replicaset::ReplicaSet;
use crate::cache::{AnyCache, Cache, Key};
use crate::controllers::setup::{Setup, SetupError};
use crate::controllers::workload::ownership::{self, Claims};
use crate::controllers::workload::pod::Pod;
use crate::controllers::workload::template::Template;
use crate::lifecycle::Moment;
use crate::reconcile::{Action, Context, Failure, Queue, Reconciler, Settings, Subject, backlog_of};

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let controller = Controller {
        deployments: setup.cache::<apps::v1::Deployment, _>(),
        sets: setup.cache::<apps::v1::ReplicaSet, _>(),
        pods: setup.cache::<core::v1::Pod, _>(),
    };
    let settings = Settings {
        queue: "deployment".into(),
        caches: vec![controller.deployments.clone(), controller.sets.clone(), controller.pods.clone()],
        workers: setup.settings.deployment_workers,
        is_paced: true,
        ..named
    };
    setup.add_creator(settings, Arc::new(controller));
    Ok(())
}

struct Controller {
    deployments: Arc<Cache<Deployment>>,
    sets: Arc<Cache<ReplicaSet>>,
    pods: Arc<Cache<Pod>>,
}

impl Reconciler for Controller {
    type Key = Key;

    fn watch(self: &Arc<Self>, queue: &Queue<Key>, _: Moment) {
        ownership::wake_owners(&self.deployments, &self.sets, queue);
        // Recreate waits for pods that their ReplicaSet no longer counts, so only the pods tell when to go on.
        let (deployments, sets, queue) = (self.deployments.clone(), self.sets.clone(), queue.clone());
        self.pods.subscribe(move |change| {
            let has_left = |old: &&Pod| {
                change.new.is_none_or(|new| new.has_ended() || new.meta.owners != old.meta.owners)
            };
            let set = change.old.filter(has_left).and_then(|old| ownership::controller_of(&old.meta, &sets));
            let deployment = set.and_then(|set| ownership::controller_of(&set.meta, &deployments));
            if let Some(deployment) = deployment.filter(|deployment| !deployment.spec.is_rolling()) {
                queue.add(deployment.meta.key.clone());
            }
        });
    }

    fn backlog(&self) -> Vec<Key> {
        backlog_of(&*self.deployments)
    }

    fn subject(&self, key: &Key) -> Option<Subject> {
        Subject::cached(&*self.deployments, key)
    }

    async fn reconcile(&self, key: &Key, context: &Context) -> Result<Action, Failure> {
        let Some(deployment) = self.deployments.get(key) else { return Ok(Action::await_change()) };
        let claims = Claims::of(&*deployment, &self.sets, |_| true);
        if !claims.settle(&context.api, (&*self.deployments, &deployment.meta), &*self.sets).await? {
            return Ok(Action::await_change());
        }
        let template = Template::of(&deployment.raw)?.digest();
        let revisions = Revisions::sort(claims.kept, template)?;
        let has_pods = |set: &ReplicaSet| {
            ownership::controlled_by(&set.meta, &self.pods).iter().any(|pod| !pod.has_ended())
        };
        let plan = plan::plan(&deployment, template, revisions, has_pods, Timestamp::now());

        let action = Action::requeue_if(plan.wake).even_on_failure();
        let deployments = &self.deployments.source().resource;
        if !deployment.spec.has_known_strategy() {
            let message =
                "Regent does not know this strategy, and rolls nothing out; use RollingUpdate or Recreate";
            context.events.warn(
                &Subject::new(deployments, &deployment.meta),
                "UnknownStrategy",
                message.into(),
            );
        }
        let writes = Writes { context, deployments, sets: &self.sets, deployment: &deployment, template };
        match writes.carry_out(&plan).await {
            // The Deployment is about to go too.
            Err(error) if error.is_namespace_terminating() => Ok(Action::await_change()),
            outcome => Ok(outcome.map(|()| action)?),
        }
    }
}

#[cfg(test)]
mod tests;
