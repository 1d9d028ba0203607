//! Keeps the number of a ReplicaSet's or a ReplicationController's pods at what it asks for.

pub(crate) mod explain;
mod plan;
mod view;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::{apps, core};
use plan::{Plan, Step, plan};
use prometheus::{Histogram, exponential_buckets, register_histogram_with_registry};
use regent_runtime::api::Error;
use regent_runtime::view::{IndexKey, Meta, decodable_only};
use regent_runtime::{Action, Cache, Context, Controller, Key};

use crate::condition::{Condition, ConditionStatus};
use crate::features::{FeatureSource, Gate};
use crate::flags::Flag;
use crate::object::Selects;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::damper::Damper;
use crate::workload::ownership::{self, Dependents};
use crate::workload::pod::Pod;
use crate::workload::pod_writes::{PodTemplate, PodWrites};
use crate::workload::template::Template;
use crate::workload::unconfirmed::Unconfirmed;
use crate::{Failure, undecodable};

pub(crate) use view::{Annotations, REPLICA_FAILURE, ReplicaSet};

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("replicaset-controller", build)
    .alias("replicaset")
    .account("replicaset-controller")
    .flags(&[&WORKERS]);
const WORKERS: Flag<NonZeroUsize> =
    Flag::workers("concurrent-replicaset-syncs", "5", "ReplicaSets reconciled at once")
        .in_configz("ReplicaSetController", "ConcurrentRSSyncs");

pub(crate) const LEGACY_SPEC: ControllerSpec =
    ControllerSpec::new("replicationcontroller-controller", build_legacy)
        .alias("replicationcontroller")
        .account("replication-controller")
        .flags(&[&LEGACY_WORKERS]);
const LEGACY_WORKERS: Flag<NonZeroUsize> =
    Flag::workers("concurrent-rc-syncs", "5", "ReplicationControllers reconciled at once")
        .in_configz("ReplicationController", "ConcurrentRCSyncs");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let age_ratios = register_histogram_with_registry!(
        "replicaset_controller_sorting_deletion_age_ratio",
        "The age of each ready pod that a scale-down took, over that of the youngest.",
        exponential_buckets(0.25, 2., 6)?,
        setup.registry()
    )?;
    let controller = controller(setup, SPEC.name, setup.cache::<apps::v1::ReplicaSet, _>(), Some(age_ratios));
    setup.add_creator(controller.queue_name("replicaset").workers(setup.flag(&WORKERS)?))
}

fn build_legacy(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let controller =
        controller(setup, LEGACY_SPEC.name, setup.cache::<core::v1::ReplicationController, _>(), None)
            .queue_name("replicationmanager")
            .event_source("replication-controller");
    setup.add_creator(controller.workers(setup.flag(&LEGACY_WORKERS)?))
}

fn controller(
    setup: &Setup<'_>,
    name: &str,
    sets: Cache<ReplicaSet>,
    age_ratios: Option<Histogram>,
) -> Controller<ReplicaSet> {
    let pods = setup.cache::<core::v1::Pod, _>();
    let this = keep(Reconciler {
        sets,
        pods,
        unconfirmed: Unconfirmed::default(),
        damper: Damper::default(),
        age_ratios,
        features: setup.features(),
    });
    Controller::new(name, &this.sets, async move |set, context| this.reconcile(&set, &context).await)
        .on(&this.pods, |change, _| this.damper.observe(change, |_| true))
        .watches(&this.pods, |pod| ownership::concerned(&pod.meta, &this.sets))
        .when_gone(|key| this.unconfirmed.prune(key, None, &[]))
        .alongside(|queue| this.features.wake(queue, || this.sets.keys()))
        .paced()
}

struct Reconciler {
    sets: Cache<ReplicaSet>,
    pods: Cache<Pod>,
    unconfirmed: Unconfirmed,
    damper: Damper,
    age_ratios: Option<Histogram>,
    features: FeatureSource,
}

impl Reconciler {
    /// Whether its sets are ReplicationControllers, whose status has no count of terminating pods.
    fn is_legacy(&self) -> bool {
        self.sets.resource().group.is_empty()
    }

    async fn reconcile(&self, set: &ReplicaSet, context: &Context) -> Result<Action, Failure> {
        let (key, features) = (&set.meta.key, self.features.get(&context.api).await?);
        let (claims, undecodable) = self.claims(set)?;
        self.unconfirmed.prune(key, Some(&set.meta), &claims.kept);
        if !claims.settle(&context.api, (self.sets.resource(), &set.meta), self.pods.resource()).await? {
            return Ok(Action::await_change());
        }

        let Plan { step, mut status, mut wake } = plan(
            set,
            &claims.kept,
            || decodable_only(|| self.related_pods(set)),
            &self.unconfirmed.deletes(key),
            features.has(Gate::TerminatingReplicas) && !self.is_legacy(),
            Timestamp::now(),
        );
        wake = wake.into_iter().chain(undecodable.first().map(|_| undecodable::POLL)).min();
        let _ = Action::requeue_if(wake).even_on_failure();
        if matches!(step, Step::Delete(_)) {
            // Whether there is a surplus hangs on whether those have ended. Asking for them holds the deletes.
            undecodable.iter().for_each(|key| drop(self.pods.get(key)));
            set.confirm_spec(&context.api, self.sets.resource()).await?;
        }
        if let (Step::Delete(taken), Some(histogram)) = (&step, &self.age_ratios) {
            plan::age_ratios(taken, &claims.kept, Timestamp::now())
                .for_each(|ratio| histogram.observe(ratio));
        }
        let outcome = self.take(&step, set, &mut wake, context).await;
        let is_new = set.status.observed_generation == 0 && claims.kept.is_empty();
        if is_new && matches!((&step, &outcome, wake), (Step::Create(_), Ok(()), None)) {
            // A status of no pods is out of date already. The new pods wake this key, unless a relist misses them.
            return Ok(Action::requeue(Duration::from_secs(5)));
        }
        match &outcome {
            Ok(()) => status.conditions.remove(REPLICA_FAILURE),
            Err(Error::Stopping) => return Err(Error::Stopping.into()),
            Err(error) => {
                let reason = if matches!(step, Step::Delete(_)) { "FailedDelete" } else { "FailedCreate" };
                let failure = Condition::new(
                    REPLICA_FAILURE,
                    ConditionStatus::True,
                    reason,
                    error.to_string(),
                    Timestamp::now(),
                );
                status.conditions.set(failure);
            }
        }
        set.write_status(&context.api, self.sets.resource(), &status).await?;
        outcome?;
        Ok(Action::requeue_if(wake))
    }

    /// Also returns its own pods that cannot be decoded. They are kept as replicas, so that the others are still replaced.
    fn claims(&self, set: &ReplicaSet) -> serde_json::Result<(Dependents<Pod>, Vec<Key>)> {
        let own = undecodable::matching(&self.pods, |pod| ownership::is_controlled_by(pod, &set.meta));
        let is_needed = |pod: &Meta| {
            let may_be_ours = pod
                .controller()
                .map_or(set.spec.selector().matches(&pod.labels), |it| it.uid == set.meta.uid);
            may_be_ours && pod.key.namespace == set.meta.key.namespace && !own.contains(pod)
        };
        let mut claims = undecodable::read_needing(&self.pods, is_needed, || {
            Dependents::of(set, &self.pods, Pod::is_active)
        });
        claims.kept.retain(|pod| own.iter().all(|it| it.uid != pod.meta.uid));
        for pod in &own {
            claims.kept.push(Arc::new(Pod::blank(pod.clone())?));
        }
        Ok((claims, own.into_iter().map(|pod| pod.key).collect()))
    }

    async fn take(
        &self,
        step: &Step,
        set: &ReplicaSet,
        wake: &mut Option<Duration>,
        context: &Context,
    ) -> Result<(), Error> {
        let resource = self.sets.resource();
        let writes = || PodWrites::new(context, resource, &set.meta);
        match step {
            Step::Rest => {}
            Step::Create(count) => {
                let pod_template = PodTemplate::new(&set.meta, Template::of(&set.raw)?)?;
                let (created, held) =
                    writes().create(&vec![&pod_template; *count], &self.unconfirmed, &self.damper).await;
                *wake = wake.iter().copied().chain(held).min();
                created.outcome?
            }
            Step::Delete(pods) => writes().delete(pods, &self.unconfirmed).await?,
            Step::BackOff { failures } => {
                let message =
                    format!("The last {failures} pods failed at once, so replacements are being delayed");
                let _ = Action::await_change().waiting(&message);
                context.warn("ReplacementBackOff", message);
            }
        }
        Ok(())
    }

    fn related_pods(&self, set: &ReplicaSet) -> Vec<Arc<Pod>> {
        let Some(parent) = set.meta.controller() else { return Vec::new() };
        let siblings = self.sets.find([IndexKey::Owner(&parent.uid)]);
        siblings.iter().flat_map(|sibling| ownership::controlled_by(&sibling.meta, &self.pods)).collect()
    }
}

#[cfg(test)]
mod tests;
