//! Gives each ordinal of a StatefulSet one pod and its claims, and replaces them in order.

pub(crate) mod explain;
mod metrics;
mod plan;
mod retention;
mod view;
mod writes;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::{apps, core};
use plan::{From, Plan, Rollout};
use regent_base::lifecycle::Moment;
use regent_runtime::api::Error;
use regent_runtime::view::Meta;
use regent_runtime::{Action, Cache, Change, Context, Controller, Key, ObjectRef, Queue};
use retention::Keeper;
use view::{RetentionPolicy, Status, StrategyType, split_name};
use writes::Writes;

use super::history::{self, Author, History, Revision};
use crate::FeatureSource;
use crate::flags::Flag;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::bulk::{all, slow_start_distinct};
use crate::workload::claim::VolumeClaim;
use crate::workload::damper::Damper;
use crate::workload::ownership::{self, Dependents};
use crate::workload::pod::Pod;
use crate::workload::template::Template;
use crate::{Failure, refusals};

pub(crate) use view::StatefulSet;

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("statefulset-controller", build)
    .alias("statefulset")
    .account("statefulset-controller")
    .flags(&[&WORKERS]);
const WORKERS: Flag<NonZeroUsize> =
    Flag::workers("concurrent-statefulset-syncs", "5", "StatefulSets reconciled at once")
        .in_configz("StatefulSetController", "ConcurrentStatefulSetSyncs");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler {
        sets: setup.cache::<apps::v1::StatefulSet, _>(),
        pods: setup.cache::<core::v1::Pod, _>(),
        revisions: setup.cache::<apps::v1::ControllerRevision, _>(),
        claims: setup.cache::<core::v1::PersistentVolumeClaim, _>(),
        damper: Damper::default(),
        features: setup.features(),
    });
    metrics::register(setup.registry(), &this.sets, &this.features)?;
    let controller = Controller::new(SPEC.name, &this.sets, async move |set, context| {
        this.reconcile(&set, &context).await
    })
    .on(&this.pods, |change, _| this.damper.observe(change, |_| true))
    .watches(&this.pods, |pod| ownership::concerned(&pod.meta, &this.sets))
    .on(&this.revisions, |change, queue| history::wake(&this.sets, change, queue))
    .on(&this.pods.metadata(), |change, queue| this.name_freed(change, queue))
    .on(&this.claims.metadata(), |change, queue| this.name_freed(change, queue))
    .alongside(|queue| this.features.wake(queue, || this.sets.keys()))
    .queue_name("statefulset")
    .workers(setup.flag(&WORKERS)?);
    setup.add_creator(controller)
}

struct Reconciler {
    sets: Cache<StatefulSet>,
    pods: Cache<Pod>,
    revisions: Cache<Revision>,
    claims: Cache<VolumeClaim>,
    damper: Damper,
    features: FeatureSource,
}

impl Reconciler {
    /// A pod or a claim that has gone may have held a name that a set is waiting for. A claim's name has a
    /// template's name before the set's, and either may have hyphens.
    fn name_freed(&self, change: Change<'_, Meta>, queue: &Queue<Key>) {
        let stem = change.gone().and_then(|gone| Some(split_name(&gone.key.name)?.0));
        let names = std::iter::successors(stem, |stem| Some(stem.split_once('-')?.1));
        queue
            .add_all(names.map(|name| change.key().sibling(name)).filter(|key| self.sets.get(key).is_some()));
    }

    async fn reconcile(&self, set: &StatefulSet, context: &Context) -> Result<Action, Failure> {
        let (api, resource) = (&context.api, self.sets.resource());
        let features = self.features.get(api).await?;
        let pods =
            Dependents::among(set, &self.pods, |pod| set.ordinal_of(&pod.meta.key.name).is_some(), |_| true);
        let has_all_pods = pods.settle(api, (self.sets.resource(), &set.meta), self.pods.resource()).await?;
        // As under stock, a relabelled revision keeps its owner, and so still goes with the set.
        let is_orphan = |revision: &Revision| revision.meta.controller().is_none();
        let history = History::claim(api, (resource, set), &set.raw, &self.revisions, is_orphan).await?;
        let Some(history) = history.filter(|_| has_all_pods) else { return Ok(Action::await_change()) };

        let collisions = set.status.collision_count.unwrap_or(0);
        let author = Author {
            resource,
            meta: &set.meta,
            raw: &set.raw,
            hash_label: "controller.kubernetes.io/hash",
            collisions,
        };
        // The garbage collector is taking a deleted set's revisions, and must not be given more.
        let update = if set.meta.is_deleting() {
            set.status.update_revision.clone()
        } else if let Some(latest) = history.record(api, &author, &self.revisions).await? {
            latest.name
        } else {
            let status = Status { collision_count: Some(collisions.saturating_add(1)), ..set.status.clone() };
            set.write_status(api, resource, &status).await?;
            return Ok(Action::await_change());
        };
        let rollout = Rollout::new(set, &history, &update);
        let is_claim_stale = |ordinal| self.is_claim_stale(set, ordinal);
        let plan = plan::plan(set, &pods.kept, &rollout, is_claim_stale, features, Timestamp::now());
        if set.spec.update_strategy.r#type == StrategyType::Unknown {
            let message =
                "Regent does not know this strategy, and rolls nothing out; use RollingUpdate or OnDelete";
            let _ = Action::await_change().waiting(message);
            context.warn("UnknownStrategy", message);
        }

        let writes = Writes {
            context,
            sets: resource,
            claims: &self.claims,
            set,
            damper: &self.damper,
            confirmed: Default::default(),
        };
        if let Some(pod) = &plan.blocker {
            let name = &pod.meta.key.name;
            let message = format!(
                "Pod {name} is outdated and not ready, and an ordered set waits for it; delete it to go on"
            );
            let _ = Action::await_change().waiting(&message);
            context.warn("RolloutBlocked", message);
        }
        let old = history
            .others
            .iter()
            .find(|it| *it.meta.key.name == set.status.current_revision)
            .and_then(|it| it.template());
        let mut wake = plan.wake;
        let _ = Action::requeue_if(wake).even_on_failure();
        let outcome =
            carry_out(&plan, &pods.kept, &writes, &rollout, (old.as_ref(), history.template()), &mut wake)
                .await;
        set.write_status(api, resource, &plan.status).await?;
        outcome?;

        let is_used = |revision: &Revision| {
            let name = &*revision.meta.key.name;
            name == rollout.current || pods.kept.iter().any(|pod| plan::revision(pod) == name)
        };
        let unused = history.oldest_unused(usize::MAX, is_used);
        let kept = usize::try_from(set.spec.revision_history_limit).unwrap_or(usize::MAX);
        history::prune(
            api,
            (resource, set),
            self.revisions.resource(),
            &unused[..unused.len().saturating_sub(kept)],
        )
        .await?;
        Ok(Action::requeue_if(wake))
    }

    fn is_claim_stale(&self, set: &StatefulSet, ordinal: i64) -> bool {
        let keys =
            set.spec.claims.iter().map(|it| set.meta.key.sibling(it.claim_name(&set.pod_name(ordinal))));
        let is_stale = |claim: Arc<VolumeClaim>| {
            claim.meta.owners.iter().any(|owner| retention::named(owner, set, ordinal) == Keeper::Pod)
        };
        set.spec.retention.when_scaled == RetentionPolicy::Delete
            && keys.filter_map(|key| self.claims.get(&key)).any(is_stale)
    }
}

async fn carry_out(
    plan: &Plan,
    pods: &[Arc<Pod>],
    writes: &Writes<'_>,
    rollout: &Rollout<'_>,
    (current, update): (Option<&Template>, &Template),
    wake: &mut Option<Duration>,
) -> Result<(), Error> {
    let untended = parking_lot::Mutex::new(Vec::new());
    let tend = async |(ordinal, pod): &(i64, Arc<Pod>)| {
        writes.tend(*ordinal, pod).await.inspect_err(|_| untended.lock().push(pod.meta.uid.clone()))
    };
    let tended = all(plan.tend.iter().map(tend).collect()).await;
    // Keeping data needs no order, so this does not wait for the pods below.
    let mut endangered = writes.endangered_claims(pods);
    endangered.retain(|_, (ordinal, _)| {
        !plan.tend.iter().map(|it| it.0).chain(plan.create.iter().map(|it| it.0)).any(|it| it == *ordinal)
    });
    let rescue = async |(ordinal, claim): &(i64, Arc<VolumeClaim>)| {
        let pod = pods
            .iter()
            .map(|pod| &pod.meta)
            .find(|pod| writes.set.ordinal_of(&pod.key.name) == Some(*ordinal));
        let outcome = writes.set_keeper(claim, *ordinal, pod).await.map(drop);
        outcome.inspect_err(|_| untended.lock().extend(pod.map(|pod| pod.uid.clone())))
    };
    let rescued = all(endangered.values().map(rescue).collect()).await;
    let create = |(ordinal, from): &(i64, From)| match (from, current) {
        (From::Current, Some(current)) => writes.create(*ordinal, rollout.current, current),
        _ => writes.create(*ordinal, rollout.update, update),
    };
    let (mut created, mut held) = (Ok(()), None);
    if !plan.create.is_empty() {
        let (set, names) =
            (&writes.set.meta, Vec::from_iter(plan.create.iter().map(|it| writes.set.pod_name(it.0))));
        writes.damper.begin(set, names.iter().map(|name| &**name), Moment::now());
        created = slow_start_distinct(plan.create.iter().map(create).collect()).await.outcome;
        held =
            writes.damper.end(set, &ObjectRef::new(writes.sets, set), writes.context).map(|(_, delay)| delay);
        *wake = wake.iter().copied().chain(held).min();
    }
    // While pods cannot be made, none that works is given up for one that cannot come. One that is no longer wanted
    // goes if the set has too many, or if that makes room under a quota.
    let (set, can_create) = (writes.set, created.is_ok() && held.is_none());
    let is_surplus =
        |pod: &Pod| set.ordinal_of(&pod.meta.key.name).is_none_or(|it| !set.ordinals().contains(&it));
    let surplus = plan.delete.iter().filter(|pod| is_surplus(pod) && !pod.has_ended()).count();
    let mut spare = match &created {
        Err(error) if refusals::is_by_quota(error) => surplus,
        _ => surplus.saturating_sub(plan.create.len()),
    };
    let mut is_spare = || spare.checked_sub(1).map(|left| spare = left).is_some();
    let doomed =
        plan.delete.iter().filter(|pod| can_create || pod.has_ended() || is_surplus(pod) && is_spare());
    // A pod must not go before its claims have the owner that decides whether they go too.
    let doomed = doomed.filter(|pod| !untended.lock().contains(&pod.meta.uid));
    let deleted = all(doomed.map(|pod| writes.delete(pod)).collect()).await;
    created.and(tended.outcome).and(rescued.outcome).and(deleted.outcome)
}

#[cfg(test)]
mod tests;
