//! Scales the target of each HorizontalPodAutoscaler by its metrics.
//!
//! An autoscaler is looked at once in each period, whatever changed or went wrong: without a `behavior` the limit on growth is
//! for each look, so a quick retry would multiply it.

mod estimate;
pub(crate) mod explain;
mod metrics;
mod pace;
mod report;
mod round;
mod usage;
mod view;
mod zero;

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::{autoscaling, core};
use metrics::{Fault, Timed};
use pace::History;
use parking_lot::Mutex;
use regent_runtime::view::Text;
use regent_runtime::{Action, Cache, Context, Controller, Key, ObjectRef};
use report::Report;
use round::Round;
use view::{Autoscaler, Status};

use super::discovery::Discovery;
use super::setup::{Setup, SetupError};
use super::workload::pod::Pod;
use super::workload::selector::Selector;
use crate::Failure;
use crate::FeatureSource;
use crate::condition::ConditionStatus;
use crate::features::Gate;
use crate::flags::Flag;
use crate::registry::ControllerSpec;
use crate::setup::keep;

/// The flags `--horizontal-pod-autoscaler-*`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tuning {
    pub(crate) sync_period: Duration,
    pub(crate) tolerance: f64,
    pub(crate) downscale_stabilization: Duration,
    pub(crate) cpu_initialization_period: Duration,
    pub(crate) initial_readiness_delay: Duration,
}

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("horizontal-pod-autoscaler-controller", build)
    .alias("horizontalpodautoscaling")
    .account("horizontal-pod-autoscaler")
    .flags(&[&WORKERS, &SYNC_PERIOD, &TOLERANCE, &STABILIZATION, &CPU_INITIALIZATION, &READINESS_DELAY]);
const WORKERS: Flag<NonZeroUsize> =
    Flag::workers("concurrent-horizontal-pod-autoscaler-syncs", "5", "autoscalers reconciled at once")
        .in_configz("HPAController", "ConcurrentHorizontalPodAutoscalerSyncs");
const SYNC_PERIOD: Flag<Duration> = Flag::period(
    "horizontal-pod-autoscaler-sync-period",
    "15s",
    "the time between two looks at an autoscaler",
)
.in_configz("HPAController", "HorizontalPodAutoscalerSyncPeriod");
const TOLERANCE: Flag<f64> = Flag::share(
    "horizontal-pod-autoscaler-tolerance",
    "0.1",
    "how far a metric may stray from its target, as a share of it",
)
.in_configz("HPAController", "HorizontalPodAutoscalerTolerance");
const STABILIZATION: Flag<Duration> = Flag::duration(
    "horizontal-pod-autoscaler-downscale-stabilization",
    "5m0s",
    "how long a higher reading holds a scale-down back",
)
.in_configz("HPAController", "HorizontalPodAutoscalerDownscaleStabilizationWindow");
const CPU_INITIALIZATION: Flag<Duration> = Flag::duration(
    "horizontal-pod-autoscaler-cpu-initialization-period",
    "5m0s",
    "how long a new pod's CPU counts only once it is ready",
)
.in_configz("HPAController", "HorizontalPodAutoscalerCPUInitializationPeriod");
const READINESS_DELAY: Flag<Duration> = Flag::duration(
    "horizontal-pod-autoscaler-initial-readiness-delay",
    "30s",
    "a pod that turned unready this soon after its start was never ready",
)
.in_configz("HPAController", "HorizontalPodAutoscalerInitialReadinessDelay");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler {
        autoscalers: setup.cache::<autoscaling::v2::HorizontalPodAutoscaler, _>(),
        pods: setup.cache::<core::v1::Pod, _>(),
        discovery: setup.discovery()?,
        tuning: Tuning {
            sync_period: setup.flag(&SYNC_PERIOD)?,
            tolerance: setup.flag(&TOLERANCE)?,
            downscale_stabilization: setup.flag(&STABILIZATION)?,
            cpu_initialization_period: setup.flag(&CPU_INITIALIZATION)?,
            initial_readiness_delay: setup.flag(&READINESS_DELAY)?,
        },
        memories: Mutex::default(),
        selectors: Mutex::default(),
        rounds: Timed::rounds(setup.registry())?,
        estimates: Timed::estimates(setup.registry())?,
        features: setup.features(),
    });
    metrics::count(setup.registry(), &this.autoscalers)?;
    let controller = Controller::new(SPEC.name, &this.autoscalers, async move |autoscaler, context| {
        this.reconcile(&autoscaler, &context).await
    })
    .when(|change| change.differs(|it| (&it.meta.uid, it.meta.generation)))
    .when_gone(|key| {
        this.memories.lock().remove(key);
        this.selectors.lock().remove(key);
    })
    .on_restore(|| this.memories.lock().clear())
    .queue_name("horizontalpodautoscaler")
    .event_source("horizontal-pod-autoscaler")
    .workers(setup.flag(&WORKERS)?);
    setup.resync = Some(Duration::ZERO);
    setup.add(controller)
}

struct Reconciler {
    autoscalers: Cache<Autoscaler>,
    pods: Cache<Pod>,
    discovery: Arc<Discovery>,
    tuning: Tuning,
    memories: Mutex<HashMap<Key, Memory>>,
    /// Of each autoscaler's target, as last read.
    selectors: Mutex<BTreeMap<Key, Selector>>,
    rounds: Timed,
    estimates: Timed,
    features: FeatureSource,
}

#[derive(Default)]
struct Memory {
    uid: Text,
    history: Option<History>,
    /// Those of the conditions, after the last round.
    messages: Option<Vec<String>>,
}

impl Reconciler {
    async fn reconcile(
        &self,
        autoscaler: &Autoscaler,
        Context { api, events, .. }: &Context,
    ) -> Result<Action, Failure> {
        let (key, features) = (&autoscaler.meta.key, self.features.get(api).await?);
        let (memory, started) = (self.memories.lock().remove(key), Instant::now());

        let (resource, uid) = (self.autoscalers.resource(), &autoscaler.meta.uid);
        let Memory { mut history, messages, .. } = memory.filter(|it| it.uid == *uid).unwrap_or_default();
        let subject = ObjectRef::new(resource, &autoscaler.meta);
        let generation =
            Some(autoscaler.meta.generation).filter(|it| *it > 0 && features.has(Gate::AutoscalerGeneration));
        let report = Report { status: autoscaler.status.clone(), events, api, subject, generation };
        let mut round = Round { controller: self, api, autoscaler, history: &mut history, report, features };
        let mut outcome = round.run().await;

        let (report, said) = (&round.report, round.report.status.conditions.messages());
        // Stock words its conditions otherwise, which alone is no reason to write.
        let has_news = messages.is_some_and(|before| before != said)
            || without_messages(&report.status) != without_messages(&autoscaler.status);
        let mut action = Action::requeue(self.tuning.sync_period);
        if has_news && let Err(error) = autoscaler.write_status(api, resource, &report.status).await {
            outcome = Err(Fault::Internal);
            if error.is_news() {
                action = action.waiting(format!("cannot store its status: {error}"));
                report.warn("FailedUpdateStatus", &error.to_string());
            }
        }
        let conditions = [report::ABLE, report::ACTIVE].map(|kind| report.status.conditions.get(kind));
        let fault = conditions
            .into_iter()
            .flatten()
            .find(|it| outcome.is_err() && it.status == ConditionStatus::False);
        let action = fault.map_or(action, |it| action.waiting(&it.message));
        self.rounds.record(outcome, None, started);
        self.memories.lock().insert(key.clone(), Memory { uid: uid.clone(), history, messages: Some(said) });
        Ok(action)
    }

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

fn without_messages(status: &Status) -> Status {
    let mut status = status.clone();
    status.conditions.drop_messages();
    status
}

#[cfg(test)]
mod tests;
