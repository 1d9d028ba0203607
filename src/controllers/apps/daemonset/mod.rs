//! Keeps one pod of a DaemonSet on each node that it belongs on.

mod backoff;
mod placement;
mod plan;
mod view;

use std::sync::Arc;
use std::time::Duration;

use backoff::Backoff;
use jiff::Timestamp;
use k8s_openapi::api::{apps, core};
use placement::Fit;
use view::{DaemonSet, GENERATION_LABEL, Status};

use super::history::{self, Author, History, REVISION_LABEL, Revision};
use crate::cache::decodable_only;
use crate::cache::{AnyCache, Cache, Key, Text};
use crate::client::{Api, Error};
use crate::controllers::confirm;
use crate::controllers::setup::{Setup, SetupError};
use crate::controllers::undecodable;
use crate::controllers::workload::bulk::all;
use crate::controllers::workload::damper::Damper;
use crate::controllers::workload::node::{self, Node};
use crate::controllers::workload::ownership::{self, Claims};
use crate::controllers::workload::pod::{Phase, Pod};
use crate::controllers::workload::pod_writes::{Blueprint, PodWrites};
use crate::controllers::workload::template::Template;
use crate::controllers::workload::unconfirmed::Unconfirmed;
use crate::lifecycle::Moment;
use crate::reconcile::{Action, Context, Failure, Queue, Reconciler, Settings, Subject, backlog_of};

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let controller = Controller {
        sets: setup.cache::<apps::v1::DaemonSet, _>(),
        pods: setup.cache::<core::v1::Pod, _>(),
        nodes: setup.cache::<core::v1::Node, _>(),
        revisions: setup.cache::<apps::v1::ControllerRevision, _>(),
        unconfirmed: Unconfirmed::default(),
        backoff: Backoff::default(),
        damper: Arc::default(),
    };
    let Controller { sets, pods, nodes, revisions, .. } = &controller;
    let settings = Settings {
        queue: "daemonset".into(),
        caches: vec![sets.clone(), pods.clone(), nodes.clone(), revisions.clone()],
        workers: setup.settings.daemonset_workers,
        is_paced: true,
        ..named
    };
    setup.add_creator(settings, Arc::new(controller));
    Ok(())
}

struct Controller {
    sets: Arc<Cache<DaemonSet>>,
    pods: Arc<Cache<Pod>>,
    nodes: Arc<Cache<Node>>,
    revisions: Arc<Cache<Revision>>,
    unconfirmed: Unconfirmed,
    backoff: Backoff,
    damper: Arc<Damper>,
}

impl Reconciler for Controller {
    type Key = Key;

    fn watch(self: &Arc<Self>, queue: &Queue<Key>, _: Moment) {
        // A failed pod has its node's backoff.
        self.damper.follow(&self.pods, |pod| pod.phase != Phase::Failed);
        ownership::wake_owners(&self.sets, &self.pods, queue);
        history::wake(&self.sets, &self.revisions, queue);
        let (sets, queue) = (self.sets.clone(), queue.clone());
        self.nodes.subscribe(move |change| {
            // Most changes of a node are heartbeats.
            let both = change.old.zip(change.new);
            if both.is_some_and(|(old, new)| old.meta.labels == new.meta.labels && old.taints == new.taints) {
                return;
            }
            for set in sets.list() {
                let [old, new] =
                    [change.old, change.new].map(|node| node.map(|it| set.spec.placement().fit(it)));
                if old != new {
                    queue.add(set.meta.key.clone());
                }
            }
        });
    }

    fn backlog(&self) -> Vec<Key> {
        backlog_of(&*self.sets)
    }

    fn subject(&self, key: &Key) -> Option<Subject> {
        Subject::cached(&*self.sets, key)
    }

    async fn reconcile(&self, key: &Key, context: &Context) -> Result<Action, Failure> {
        let Some(set) = self.sets.get(key).filter(|set| !set.meta.is_deleting()) else {
            self.unconfirmed.prune(key, None, &[]);
            return Ok(Action::await_change());
        };
        let (api, resource) = (&context.api, &self.sets.source().resource);
        let pods = Claims::of(&*set, &self.pods, |_| true);
        self.unconfirmed.prune(key, Some(&set.meta), &pods.kept);
        let has_all_pods = pods.settle(api, (&*self.sets, &set.meta), &*self.pods).await?;
        let history = History::claim(api, (&*self.sets, &*set), &set.raw, &self.revisions, |_| true).await?;
        let Some(history) = history.filter(|_| has_all_pods) else { return Ok(Action::await_change()) };
        if !history.label(api, &self.revisions.source().resource).await? {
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
            (decodable_only(|| self.nodes.list()), undecodable::matching(&*self.nodes, |_| true));
        let mut plan = plan::plan(&set, &latest.hash, (&nodes, &undecodable), &pods.kept, Timestamp::now());
        for pod in std::mem::take(&mut plan.ended) {
            match self.postpone(&set, &pod, context) {
                Some(delay) => plan.wake = plan.wake.into_iter().chain([delay]).min(),
                None => plan.delete.push(pod),
            }
        }

        plan.wake = plan.wake.into_iter().chain(undecodable.first().map(|_| undecodable::POLL)).min();
        let _ = Action::requeue_if(plan.wake).even_on_failure();
        let writes = PodWrites::new(context, resource, &set.meta);
        let blueprints =
            plan.create.iter().map(|node| blueprint(&set, history.template(), &latest.hash, node));
        let blueprints = blueprints.collect::<Result<Vec<_>, _>>()?;
        let (created, held) =
            writes.create(&Vec::from_iter(&blueprints), &self.unconfirmed, &self.damper).await;
        plan.wake = plan.wake.into_iter().chain(held).min();
        let deleted = self.delete(&set, &plan.delete, &writes, api).await;
        set.write_status(api, resource, &plan.status).await?;
        created.outcome.and(deleted)?;

        let is_used = |revision: &Revision| {
            let hash = revision.meta.labels.get(REVISION_LABEL);
            pods.kept.iter().any(|pod| pod.meta.labels.get(REVISION_LABEL) == hash)
        };
        let kept = usize::try_from(set.spec.revision_history_limit).unwrap_or(usize::MAX);
        let surplus = history.oldest_unused(history.others.len().saturating_sub(kept), is_used);
        history::prune(api, (resource, &*set), &*self.revisions, &surplus).await?;
        Ok(Action::requeue_if(plan.wake))
    }
}

impl Controller {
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
        set.confirm_spec(api, &self.sets.source().resource).await?;
        let (nodes, placement) = (&self.nodes.source().resource, set.spec.placement());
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
        let subject = Subject::new(&self.sets.source().resource, &set.meta);
        if pod.phase == Phase::Succeeded {
            let message = format!("Daemon pod {key} on node {node} has succeeded, and is being replaced");
            context.events.note(&subject, "SucceededDaemonPod", message);
            return None;
        }
        let delay = self.backoff.delay(&set.meta, node, &pod.meta, Moment::now());
        if delay.is_none() {
            let message = format!("Daemon pod {key} on node {node} has failed, and is being replaced");
            context.events.warn(&subject, "FailedDaemonPod", message);
        }
        delay
    }
}

fn blueprint(set: &DaemonSet, template: &Template, hash: &str, node: &Text) -> serde_json::Result<Blueprint> {
    let Template(mut pod) = template.clone();
    pod["metadata"]["labels"][REVISION_LABEL] = hash.into();
    if let Some(generation) = &set.annotations.template_generation {
        pod["metadata"]["labels"][GENERATION_LABEL] = generation.as_str().into();
    }
    set.spec.placement().pin(&mut pod["spec"], node);
    let mut blueprint = Blueprint::new(&set.meta, Template(pod))?;
    blueprint.slot = node.to_string();
    Ok(blueprint)
}

#[cfg(test)]
mod tests;
