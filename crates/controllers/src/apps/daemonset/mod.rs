//! Keeps one pod of a DaemonSet on each node that it belongs on.

mod backoff;
pub(crate) mod explain;
mod placement;
mod plan;
mod view;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use backoff::Backoff;
use jiff::Timestamp;
use k8s_openapi::api::{apps, core};
use placement::Fit;
use regent_base::lifecycle::Moment;
use regent_runtime::api::{Api, Error};
use regent_runtime::view::{Text, decodable_only};
use regent_runtime::{Action, Cache, Change, Context, Controller, Key, Queue};
use view::{DaemonSet, GENERATION_LABEL, Status};

use super::history::{self, Author, History, REVISION_LABEL, Revision};
use crate::flags::Flag;
use crate::index::keys;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::bulk::all;
use crate::workload::damper::Damper;
use crate::workload::node::{self, Node};
use crate::workload::ownership::{self, Dependents};
use crate::workload::pod::{Phase, Pod};
use crate::workload::pod_writes::{PodTemplate, PodWrites};
use crate::workload::template::Template;
use crate::workload::unconfirmed::Unconfirmed;
use crate::{Failure, confirm, undecodable};

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("daemonset-controller", build)
    .alias("daemonset")
    .account("daemon-set-controller")
    .flags(&[&WORKERS]);
const WORKERS: Flag<NonZeroUsize> =
    Flag::workers("concurrent-daemonset-syncs", "2", "DaemonSets reconciled at once")
        .in_configz("DaemonSetController", "ConcurrentDaemonSetSyncs");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler {
        sets: setup.cache::<apps::v1::DaemonSet, _>(),
        pods: setup.cache::<core::v1::Pod, _>(),
        nodes: setup.cache::<core::v1::Node, _>(),
        revisions: setup.cache::<apps::v1::ControllerRevision, _>(),
        unconfirmed: Unconfirmed::default(),
        backoff: Backoff::default(),
        damper: Damper::default(),
    });
    let controller = Controller::new(SPEC.name, &this.sets, async move |set, context| {
        this.reconcile(&set, &context).await
    })
    .only(|set| !set.meta.is_deleting())
    .when_gone(|key| this.unconfirmed.prune(key, None, &[]))
    // A failed pod has its node's backoff.
    .on(&this.pods, |change, _| this.damper.observe(change, |pod| pod.phase != Phase::Failed))
    .watches(&this.pods, |pod| ownership::concerned(&pod.meta, &this.sets))
    .on(&this.revisions, |change, queue| history::wake(&this.sets, change, queue))
    .on(&this.nodes, |change, queue| this.node_changed(change, queue))
    .queue_name("daemonset")
    .workers(setup.flag(&WORKERS)?)
    .paced();
    setup.add_creator(controller)
}

struct Reconciler {
    sets: Cache<DaemonSet>,
    pods: Cache<Pod>,
    nodes: Cache<Node>,
    revisions: Cache<Revision>,
    unconfirmed: Unconfirmed,
    backoff: Backoff,
    damper: Damper,
}

impl Reconciler {
    fn node_changed(&self, change: Change<'_, Node>, queue: &Queue<Key>) {
        // Most changes of a node are heartbeats.
        if change.differs(|node| (&node.meta.labels, &node.taints)) {
            let sets = self.sets.list().into_iter();
            queue.add_all(keys(
                sets.filter(|set| change.differs(|node| set.spec.placement().fit(node))).collect(),
            ));
        }
    }

    async fn reconcile(&self, set: &DaemonSet, context: &Context) -> Result<Action, Failure> {
        let key = &set.meta.key;
        let (api, resource) = (&context.api, self.sets.resource());
        let pods = Dependents::of(set, &self.pods, |_| true);
        self.unconfirmed.prune(key, Some(&set.meta), &pods.kept);
        let has_all_pods = pods.settle(api, (self.sets.resource(), &set.meta), self.pods.resource()).await?;
        let history = History::claim(api, (resource, set), &set.raw, &self.revisions, |_| true).await?;
        let Some(history) = history.filter(|_| has_all_pods) else { return Ok(Action::await_change()) };
        if !history.label(api, self.revisions.resource()).await? {
            return Ok(Action::await_change());
        }

        let collisions = set.status.collision_count.unwrap_or(0);
        let author =
            Author { resource, meta: &set.meta, raw: &set.raw, hash_label: REVISION_LABEL, collisions };
        let Some(latest) = history.record(api, &author, &self.revisions).await? else {
            let status = Status { collision_count: Some(collisions.saturating_add(1)), ..set.status.clone() };
            set.write_status(api, resource, &status).await?;
            return Ok(Action::await_change());
        };
        let (nodes, undecodable) =
            (decodable_only(|| self.nodes.list()), undecodable::matching(&self.nodes, |_| true));
        let mut plan = plan::plan(set, &latest.hash, (&nodes, &undecodable), &pods.kept, Timestamp::now());
        for pod in std::mem::take(&mut plan.ended) {
            match self.postpone(set, &pod, context) {
                Some(delay) => plan.wake = plan.wake.into_iter().chain([delay]).min(),
                None => plan.delete.push(pod),
            }
        }

        plan.wake = plan.wake.into_iter().chain(undecodable.first().map(|_| undecodable::POLL)).min();
        let _ = Action::requeue_if(plan.wake).even_on_failure();
        let writes = PodWrites::new(context, resource, &set.meta);
        let pod_templates =
            plan.create.iter().map(|node| pod_template(set, history.template(), &latest.hash, node));
        let pod_templates = pod_templates.collect::<Result<Vec<_>, _>>()?;
        let (created, held) =
            writes.create(&Vec::from_iter(&pod_templates), &self.unconfirmed, &self.damper).await;
        plan.wake = plan.wake.into_iter().chain(held).min();
        let deleted = self.delete(set, &plan.delete, &writes, api).await;
        set.write_status(api, resource, &plan.status).await?;
        created.outcome.and(deleted)?;

        let is_used = |revision: &Revision| {
            let hash = revision.meta.labels.get(REVISION_LABEL);
            pods.kept.iter().any(|pod| pod.meta.labels.get(REVISION_LABEL) == hash)
        };
        let kept = usize::try_from(set.spec.revision_history_limit).unwrap_or(usize::MAX);
        let surplus = history.oldest_unused(history.others.len().saturating_sub(kept), is_used);
        history::prune(api, (resource, set), self.revisions.resource(), &surplus).await?;
        Ok(Action::requeue_if(plan.wake))
    }

    async fn delete(
        &self,
        set: &DaemonSet,
        pods: &[Arc<Pod>],
        writes: &PodWrites<'_>,
        api: &Api,
    ) -> Result<(), Error> {
        if pods.is_empty() {
            return Ok(());
        }
        set.confirm_spec(api, self.sets.resource()).await?;
        let (nodes, placement) = (self.nodes.resource(), set.spec.placement());
        let delete = async |pod: &Arc<Pod>| {
            let host = plan::node_of(pod).and_then(|name| node::named(&self.nodes, &name.into()));
            // It is evicted for its node's labels or taints.
            if let Some(host) = host.filter(|host| placement.fit(host) != Fit::Wanted) {
                let live = confirm::listed::<Node>(api, nodes, &host.meta.key).await?;
                confirm::require(
                    live.is_none_or(|live| placement.fit(&live) == placement.fit(&host)),
                    nodes,
                    &host.meta.key,
                )?;
            }
            writes.delete(std::slice::from_ref(pod), &self.unconfirmed).await
        };
        all(pods.iter().map(delete).collect()).await.outcome
    }

    /// How long a pod that has ended must still stay. If it may go, its user is told why.
    fn postpone(&self, set: &DaemonSet, pod: &Pod, context: &Context) -> Option<Duration> {
        let (key, node) = (&pod.meta.key, plan::node_of(pod).unwrap_or_default());
        if pod.phase == Phase::Succeeded {
            let message = format!("Daemon pod {key} on node {node} has succeeded, and is being replaced");
            context.note("SucceededDaemonPod", message);
            return None;
        }
        let delay = self.backoff.delay(&set.meta, node, &pod.meta, Moment::now());
        if delay.is_none() {
            let message = format!("Daemon pod {key} on node {node} has failed, and is being replaced");
            context.warn("FailedDaemonPod", message);
        }
        delay
    }
}

fn pod_template(
    set: &DaemonSet,
    template: &Template,
    hash: &str,
    node: &Text,
) -> serde_json::Result<PodTemplate> {
    let Template(mut pod) = template.clone();
    pod["metadata"]["labels"][REVISION_LABEL] = hash.into();
    if let Some(generation) = &set.annotations.template_generation {
        pod["metadata"]["labels"][GENERATION_LABEL] = generation.as_str().into();
    }
    set.spec.placement().pin(&mut pod["spec"], node);
    let mut pod_template = PodTemplate::new(&set.meta, Template(pod))?;
    pod_template.slot = node.to_string();
    Ok(pod_template)
}

#[cfg(test)]
mod tests;
