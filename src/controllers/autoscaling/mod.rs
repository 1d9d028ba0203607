//! Scales the target of each HorizontalPodAutoscaler by its metrics.
//!
//! An autoscaler is looked at once in each period, whatever changed or went wrong: without a `behavior` the limit on growth is
//! for each look, so a quick retry would multiply it.

mod estimate;
mod metrics;
mod pace;
mod report;
mod round;
mod usage;
mod view;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::{autoscaling, core};
use metrics::{Fault, Timed};
use pace::History;
use parking_lot::Mutex;
use report::Report;
use round::Round;
use view::{Autoscaler, Status};

use super::discovery::Discovery;
use super::setup::{Setup, SetupError};
use super::workload::pod::Pod;
use super::workload::selector::Selector;
use crate::cache::{AnyCache, Cache, Key, Text};
use crate::lifecycle::Moment;
use crate::reconcile::{Action, Context, Failure, Queue, Reconciler, Settings, Subject, backlog_of};

/// The flags `--horizontal-pod-autoscaler-*`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tuning {
    pub(crate) workers: usize,
    pub(crate) sync_period: Duration,
    pub(crate) tolerance: f64,
    pub(crate) downscale_stabilization: Duration,
    pub(crate) cpu_initialization_period: Duration,
    pub(crate) initial_readiness_delay: Duration,
}

pub(super) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let controller = Controller {
        autoscalers: setup.cache::<autoscaling::v2::HorizontalPodAutoscaler, _>(),
        pods: setup.cache::<core::v1::Pod, _>(),
        discovery: setup.discovery()?,
        tuning: setup.settings.autoscaler.clone(),
        memories: Mutex::default(),
        selectors: Mutex::default(),
        rounds: Timed::rounds(setup.manager.registry())?,
        estimates: Timed::estimates(setup.manager.registry())?,
    };
    let settings = Settings {
        queue: "horizontalpodautoscaler".into(),
        component: "horizontal-pod-autoscaler".into(),
        caches: vec![controller.autoscalers.clone(), controller.pods.clone()],
        workers: controller.tuning.workers,
        resync: Some(Duration::ZERO),
        ..named
    };
    setup.add(settings, Arc::new(controller));
    Ok(())
}

struct Controller {
    autoscalers: Arc<Cache<Autoscaler>>,
    pods: Arc<Cache<Pod>>,
    discovery: Arc<Discovery>,
    tuning: Tuning,
    memories: Mutex<HashMap<Key, Memory>>,
    /// Of each autoscaler's target, as last read.
    selectors: Mutex<BTreeMap<Key, Selector>>,
    rounds: Timed,
    estimates: Timed,
}

#[derive(Default)]
struct Memory {
    uid: Text,
    history: Option<History>,
    /// Those of the conditions, after the last round.
    messages: Option<Vec<String>>,
}

impl Reconciler for Controller {
    type Key = Key;

    fn watch(self: &Arc<Self>, queue: &Queue<Key>, _: Moment) {
        let queue = queue.clone();
        self.autoscalers.subscribe(move |change| {
            if change.old.map(|it| &it.meta.uid) != change.new.map(|it| &it.meta.uid) {
                change.both().take(1).for_each(|it| queue.add(it.meta.key.clone()));
            }
        });
    }

    fn restored(&self) {
        self.memories.lock().clear();
    }

    fn backlog(&self) -> Vec<Key> {
        backlog_of(&*self.autoscalers)
    }

    fn subject(&self, key: &Key) -> Option<Subject> {
        Subject::cached(&*self.autoscalers, key)
    }

    async fn reconcile(
        &self,
        key: &Key,
        Context { api, events, draining, .. }: &Context,
    ) -> Result<Action, Failure> {
        let (memory, started) = (self.memories.lock().remove(key), Instant::now());
        let Some(autoscaler) = self.autoscalers.get(key) else {
            self.selectors.lock().remove(key);
            return Ok(Action::await_change());
        };
        let (resource, uid) = (&self.autoscalers.source().resource, &autoscaler.meta.uid);
        let Memory { mut history, messages, .. } = memory.filter(|it| it.uid == *uid).unwrap_or_default();
        let subject = Subject::new(resource, &autoscaler.meta);
        let report = Report { status: autoscaler.status.clone(), events, draining, subject };
        let mut round =
            Round { controller: self, api, autoscaler: &autoscaler, history: &mut history, report };
        let mut outcome = round.run().await;

        let (report, said) = (&round.report, round.report.status.conditions.messages());
        // Stock words its conditions otherwise, which alone is no reason to write.
        let has_news = messages.is_some_and(|before| before != said)
            || wordless(&report.status) != wordless(&autoscaler.status);
        if has_news && let Err(error) = autoscaler.write_status(api, resource, &report.status).await {
            outcome = Err(Fault::Internal);
            if !error.is_conflict() {
                report.warn("FailedUpdateStatus", &error.to_string());
            }
        }
        self.rounds.record(outcome, None, started);
        self.memories.lock().insert(key.clone(), Memory { uid: uid.clone(), history, messages: Some(said) });
        Ok(Action::requeue(self.tuning.sync_period))
    }
}

impl Controller {
    /// Notes the selector of `key`'s target, and returns another autoscaler that has one of its `pods`.
    fn rival(&self, key: &Key, selector: Selector, pods: &[Arc<Pod>]) -> Option<Text> {
        let mut selectors = self.selectors.lock();
        selectors.insert(key.clone(), selector);
        let neighbours =
            selectors.range(key.sibling("")..).take_while(|(other, _)| other.namespace == key.namespace);
        let mut others = neighbours.filter(|(other, _)| *other != key);
        let (rival, _) =
            others.find(|(_, theirs)| pods.iter().any(|pod| theirs.matches(&pod.meta.labels)))?;
        Some(rival.name.clone())
    }
}

fn wordless(status: &Status) -> Status {
    let mut status = status.clone();
    status.conditions.drop_messages();
    status
}

#[cfg(test)]
mod tests;
