//! Keeps the number of a ReplicaSet's or a ReplicationController's pods at what it asks for.

mod plan;
mod view;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::{apps, core};
use plan::{Plan, Step, plan};
use prometheus::{Histogram, exponential_buckets, register_histogram_with_registry};
pub(in crate::controllers) use view::{Annotations, REPLICA_FAILURE, ReplicaSet};

use crate::cache::decodable_only;
use crate::cache::{AnyCache, Cache, Key, Meta, Term};
use crate::client::Error;
use crate::controllers::condition::{Condition, Truth};
use crate::controllers::object::Selects;
use crate::controllers::setup::{Setup, SetupError};
use crate::controllers::undecodable;
use crate::controllers::workload::damper::Damper;
use crate::controllers::workload::ownership::{self, Claims};
use crate::controllers::workload::pod::Pod;
use crate::controllers::workload::pod_writes::{Blueprint, PodWrites};
use crate::controllers::workload::template::Template;
use crate::controllers::workload::unconfirmed::Unconfirmed;
use crate::lifecycle::Moment;
use crate::reconcile::{Action, Context, Failure, Queue, Reconciler, Settings, Subject, backlog_of};

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let settings =
        Settings { queue: "replicaset".into(), workers: setup.settings.replicaset_workers, ..named };
    let age_ratios = register_histogram_with_registry!(
        "replicaset_controller_sorting_deletion_age_ratio",
        "The age of each ready pod that a scale-down took, over that of the youngest.",
        exponential_buckets(0.25, 2., 6)?,
        setup.manager.registry()
    )?;
    add(setup, settings, setup.cache::<apps::v1::ReplicaSet, _>(), Some(age_ratios));
    Ok(())
}

pub(in crate::controllers) fn install_legacy(
    setup: &mut Setup<'_>,
    named: Settings,
) -> Result<(), SetupError> {
    let settings = Settings {
        queue: "replicationmanager".into(),
        component: "replication-controller".into(),
        workers: setup.settings.replication_controller_workers,
        ..named
    };
    add(setup, settings, setup.cache::<core::v1::ReplicationController, _>(), None);
    Ok(())
}

fn add(
    setup: &mut Setup<'_>,
    settings: Settings,
    sets: Arc<Cache<ReplicaSet>>,
    age_ratios: Option<Histogram>,
) {
    let pods = setup.cache::<core::v1::Pod, _>();
    let settings = Settings { caches: vec![sets.clone(), pods.clone()], is_paced: true, ..settings };
    setup.add_creator(
        settings,
        Arc::new(Controller {
            sets,
            pods,
            unconfirmed: Unconfirmed::default(),
            damper: Arc::default(),
            age_ratios,
        }),
    );
}

struct Controller {
    sets: Arc<Cache<ReplicaSet>>,
    pods: Arc<Cache<Pod>>,
    unconfirmed: Unconfirmed,
    damper: Arc<Damper>,
    age_ratios: Option<Histogram>,
}

impl Reconciler for Controller {
    type Key = Key;

    fn watch(self: &Arc<Self>, queue: &Queue<Key>, _: Moment) {
        // First, so that a loss is counted before it wakes the set.
        self.damper.follow(&self.pods, |_| true);
        ownership::wake_owners(&self.sets, &self.pods, queue);
    }

    fn backlog(&self) -> Vec<Key> {
        backlog_of(&*self.sets)
    }

    fn subject(&self, key: &Key) -> Option<Subject> {
        Subject::cached(&*self.sets, key)
    }

    async fn reconcile(&self, key: &Key, context: &Context) -> Result<Action, Failure> {
        let Some(set) = self.sets.get(key) else {
            self.unconfirmed.prune(key, None, &[]);
            return Ok(Action::await_change());
        };
        let (claims, undecodable) = self.claims(&set)?;
        self.unconfirmed.prune(key, Some(&set.meta), &claims.kept);
        if !claims.settle(&context.api, (&*self.sets, &set.meta), &*self.pods).await? {
            return Ok(Action::await_change());
        }

        let Plan { step, mut status, mut wake } = plan(
            &set,
            &claims.kept,
            || decodable_only(|| self.cousins(&set)),
            &self.unconfirmed.deletes(key),
            Timestamp::now(),
        );
        wake = wake.into_iter().chain(undecodable.first().map(|_| undecodable::POLL)).min();
        let _ = Action::requeue_if(wake).even_on_failure();
        if matches!(step, Step::Delete(_)) {
            // Whether there is a surplus hangs on whether those have ended. Asking for them holds the deletes.
            undecodable.iter().for_each(|key| drop(self.pods.get(key)));
            set.confirm_spec(&context.api, &self.sets.source().resource).await?;
        }
        if let (Step::Delete(taken), Some(histogram)) = (&step, &self.age_ratios) {
            plan::age_ratios(taken, &claims.kept, Timestamp::now())
                .for_each(|ratio| histogram.observe(ratio));
        }
        let outcome = self.take(&step, &set, &mut wake, context).await;
        match &outcome {
            Ok(()) => status.conditions.remove(REPLICA_FAILURE),
            Err(Error::Stopping) => return Err(Error::Stopping.into()),
            Err(error) => {
                let reason = if matches!(step, Step::Delete(_)) { "FailedDelete" } else { "FailedCreate" };
                let failure =
                    Condition::new(REPLICA_FAILURE, Truth::True, reason, error.to_string(), Timestamp::now());
                status.conditions.set(failure);
            }
        }
        set.write_status(&context.api, &self.sets.source().resource, &status).await?;
        outcome?;
        Ok(Action::requeue_if(wake))
    }
}

impl Controller {
    /// Also returns its own pods that cannot be decoded. They are kept as replicas, so that the others are still replaced.
    fn claims(&self, set: &ReplicaSet) -> serde_json::Result<(Claims<Pod>, Vec<Key>)> {
        let own = undecodable::matching(&*self.pods, |pod| ownership::is_controlled_by(pod, &set.meta));
        let is_needed = |pod: &Meta| {
            let may_be_ours = pod
                .controller()
                .map_or(set.spec.selector().matches(&pod.labels), |it| it.uid == set.meta.uid);
            may_be_ours && pod.key.namespace == set.meta.key.namespace && !own.contains(pod)
        };
        let mut claims =
            undecodable::read_needing(&self.pods, is_needed, || Claims::of(set, &self.pods, Pod::is_active));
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
        let resource = &self.sets.source().resource;
        let writes = || PodWrites::new(context, resource, &set.meta);
        match step {
            Step::Rest => {}
            Step::Create(count) => {
                let blueprint = Blueprint::new(&set.meta, Template::of(&set.raw)?)?;
                let (created, held) =
                    writes().create(&vec![&blueprint; *count], &self.unconfirmed, &self.damper).await;
                *wake = wake.iter().copied().chain(held).min();
                created.outcome?
            }
            Step::Delete(pods) => writes().delete(pods, &self.unconfirmed).await?,
            Step::BackOff { failures } => {
                let message =
                    format!("The last {failures} pods failed at once, so replacements are being delayed");
                context.events.warn(&Subject::new(resource, &set.meta), "ReplacementBackOff", message);
            }
        }
        Ok(())
    }

    fn cousins(&self, set: &ReplicaSet) -> Vec<Arc<Pod>> {
        let Some(parent) = set.meta.controller() else { return Vec::new() };
        let siblings = self.sets.find([Term::Owner(&parent.uid)]);
        siblings.iter().flat_map(|sibling| ownership::controlled_by(&sibling.meta, &self.pods)).collect()
    }
}

#[cfg(test)]
mod tests;
