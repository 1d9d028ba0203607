//! Rolls a Deployment's pods from one template to the next, by sizing one ReplicaSet for each.

pub(crate) mod explain;
mod plan;
mod revision;
mod sizing;
mod status;
mod view;
mod writes;

use std::num::NonZeroUsize;

use jiff::Timestamp;
use k8s_openapi::api::{apps, core};
use regent_runtime::{Action, Cache, Change, Context, Controller, Key};
use revision::Revisions;
use writes::Writes;

use super::replicaset::ReplicaSet;
use crate::Failure;
use crate::FeatureSource;
use crate::flags::Flag;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::ownership::{self, Dependents};
use crate::workload::pod::Pod;
use crate::workload::template::Template;

pub(crate) use view::Deployment;

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("deployment-controller", build)
    .alias("deployment")
    .account("deployment-controller")
    .flags(&[&WORKERS]);
const WORKERS: Flag<NonZeroUsize> =
    Flag::workers("concurrent-deployment-syncs", "5", "Deployments reconciled at once")
        .in_configz("DeploymentController", "ConcurrentDeploymentSyncs");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler {
        deployments: setup.cache::<apps::v1::Deployment, _>(),
        sets: setup.cache::<apps::v1::ReplicaSet, _>(),
        pods: setup.cache::<core::v1::Pod, _>(),
        features: setup.features(),
    });
    let controller = Controller::new(SPEC.name, &this.deployments, async move |deployment, context| {
        this.reconcile(&deployment, &context).await
    })
    .watches(&this.sets, |set| ownership::concerned(&set.meta, &this.deployments))
    .on(&this.pods, |change, queue| queue.add_all(this.waiting_for(change)))
    .alongside(|queue| this.features.wake(queue, || this.deployments.keys()))
    .queue_name("deployment")
    .workers(setup.flag(&WORKERS)?)
    .paced();
    setup.add_creator(controller)
}

struct Reconciler {
    deployments: Cache<Deployment>,
    sets: Cache<ReplicaSet>,
    pods: Cache<Pod>,
    features: FeatureSource,
}

impl Reconciler {
    /// Recreate waits for pods that their ReplicaSet no longer counts, so only the pods tell when to go on.
    fn waiting_for(&self, change: Change<'_, Pod>) -> Option<Key> {
        let has_left =
            |old: &&Pod| change.new.is_none_or(|new| new.has_ended() || new.meta.owners != old.meta.owners);
        let set = ownership::controller_of(&change.old.filter(has_left)?.meta, &self.sets)?;
        let deployment = ownership::controller_of(&set.meta, &self.deployments)?;
        (!deployment.spec.is_rolling()).then(|| deployment.meta.key.clone())
    }

    async fn reconcile(&self, deployment: &Deployment, context: &Context) -> Result<Action, Failure> {
        let features = self.features.get(&context.api).await?;
        let claims = Dependents::of(deployment, &self.sets, |_| true);
        if !claims
            .settle(&context.api, (self.deployments.resource(), &deployment.meta), self.sets.resource())
            .await?
        {
            return Ok(Action::await_change());
        }
        let template = Template::of(&deployment.raw)?.digest();
        let revisions = Revisions::sort(claims.kept, template)?;
        let has_pods = |set: &ReplicaSet| {
            ownership::controlled_by(&set.meta, &self.pods).iter().any(|pod| !pod.has_ended())
        };
        let plan = plan::plan(deployment, template, revisions, has_pods, features, Timestamp::now());

        let mut action = Action::requeue_if(plan.wake).even_on_failure();
        if plan.status.is(status::Progress::TimedOut) {
            action = action.waiting("its rollout is past its progress deadline");
        }
        let deployments = self.deployments.resource();
        if !deployment.spec.has_known_strategy() {
            let message =
                "Regent does not know this strategy, and rolls nothing out; use RollingUpdate or Recreate";
            action = action.waiting(message);
            context.warn("UnknownStrategy", message);
        }
        let writes = Writes { context, deployments, sets: &self.sets, deployment, template };
        match writes.carry_out(&plan).await {
            // The Deployment is about to go too.
            Err(error) if error.is_namespace_terminating() => Ok(Action::await_change()),
            outcome => Ok(outcome.map(|()| action)?),
        }
    }
}

#[cfg(test)]
mod tests;
