//! `workqueue_*` under client-go's names, labels and buckets, and our own metrics for each controller.

use prometheus::{
    Gauge, GaugeVec, Histogram, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Registry,
    exponential_buckets, register_gauge_vec_with_registry as gauge,
    register_histogram_vec_with_registry as histogram, register_int_counter_vec_with_registry as counter,
    register_int_gauge_vec_with_registry as int_gauge,
};

use super::Settings;
use super::controller_runtime::{Families, Series};

#[derive(Clone)]
pub(crate) struct Metrics {
    depth: IntGaugeVec,
    adds: IntCounterVec,
    retries: IntCounterVec,
    waited: HistogramVec,
    worked: HistogramVec,
    unfinished: GaugeVec,
    longest: GaugeVec,
    active: IntGaugeVec,
    reconciles: IntCounterVec,
    errors: IntCounterVec,
    panics: IntCounterVec,
    longest_failure: GaugeVec,
    duration: HistogramVec,
    dropped_events: IntCounterVec,
    /// `None` in a stand-in for kube-controller-manager, which has none of them.
    controller_runtime: Option<Families>,
}

pub(super) struct QueueMetrics {
    pub(super) depth: IntGauge,
    pub(super) adds: IntCounter,
    pub(super) retries: IntCounter,
    pub(super) waited: Histogram,
    pub(super) worked: Histogram,
    pub(super) unfinished: Gauge,
    pub(super) longest: Gauge,
}

pub(super) struct ControllerMetrics {
    pub(super) active: IntGauge,
    pub(super) reconciles: IntCounter,
    pub(super) errors: IntCounter,
    pub(super) panics: IntCounter,
    pub(super) longest_failure: Gauge,
    pub(super) duration: Histogram,
    pub(super) controller_runtime: Option<Series>,
}

impl Metrics {
    pub(crate) fn new(registry: &Registry) -> prometheus::Result<Self> {
        let (queue, controller) = (&["name"], &["controller"]);
        let decades = || exponential_buckets(1e-8, 10., 10);
        Ok(Self {
            controller_runtime: Some(Families::new()?),
            depth: int_gauge!("workqueue_depth", "Keys that wait for a worker.", queue, registry)?,
            adds: counter!("workqueue_adds_total", "Keys added.", queue, registry)?,
            retries: counter!("workqueue_retries_total", "Keys put off until later.", queue, registry)?,
            waited: histogram!(
                "workqueue_queue_duration_seconds",
                "Time that a key waited for a worker.",
                queue,
                decades()?,
                registry
            )?,
            worked: histogram!(
                "workqueue_work_duration_seconds",
                "Time spent on a key.",
                queue,
                decades()?,
                registry
            )?,
            unfinished: gauge!(
                "workqueue_unfinished_work_seconds",
                "Time spent so far on all the keys in progress.",
                queue,
                registry
            )?,
            longest: gauge!(
                "workqueue_longest_running_processor_seconds",
                "Time spent so far on the oldest key in progress.",
                queue,
                registry
            )?,
            active: int_gauge!(
                "regent_controller_active",
                "1 while the controller's workers run on this replica.",
                controller,
                registry
            )?,
            reconciles: counter!(
                "regent_reconcile_total",
                "Reconciles, whatever their end.",
                controller,
                registry
            )?,
            errors: counter!(
                "regent_reconcile_errors_total",
                "Reconciles that failed.",
                controller,
                registry
            )?,
            panics: counter!(
                "regent_reconcile_panics_total",
                "Reconciles that panicked.",
                controller,
                registry
            )?,
            longest_failure: gauge!(
                "regent_reconcile_longest_failure_seconds",
                "For how long the key that has failed longest has kept failing.",
                controller,
                registry
            )?,
            duration: histogram!(
                "regent_reconcile_duration_seconds",
                "Time that a reconcile took.",
                controller,
                exponential_buckets(0.001, 4., 10)?,
                registry
            )?,
            dropped_events: counter!(
                "regent_events_dropped_total",
                "Events lost to a full buffer, a failed write or a stop.",
                &["component"],
                registry
            )?,
        })
    }

    pub(super) fn queue(&self, name: &str) -> QueueMetrics {
        QueueMetrics {
            depth: self.depth.with_label_values(&[name]),
            adds: self.adds.with_label_values(&[name]),
            retries: self.retries.with_label_values(&[name]),
            waited: self.waited.with_label_values(&[name]),
            worked: self.worked.with_label_values(&[name]),
            unfinished: self.unfinished.with_label_values(&[name]),
            longest: self.longest.with_label_values(&[name]),
        }
    }

    pub(crate) fn omit_controller_runtime(&mut self) {
        self.controller_runtime = None;
    }

    /// Last of all, so that the program's own metrics have had their names.
    pub(crate) fn register_controller_runtime(&self, registry: &Registry) {
        self.controller_runtime.clone().into_iter().for_each(|families| families.register(registry));
    }

    pub(super) fn controller(&self, settings: &Settings) -> ControllerMetrics {
        let name = &settings.name;
        ControllerMetrics {
            controller_runtime: self.controller_runtime.as_ref().map(|families| families.series(settings)),
            active: self.active.with_label_values(&[name]),
            reconciles: self.reconciles.with_label_values(&[name]),
            errors: self.errors.with_label_values(&[name]),
            panics: self.panics.with_label_values(&[name]),
            longest_failure: self.longest_failure.with_label_values(&[name]),
            duration: self.duration.with_label_values(&[name]),
        }
    }

    pub(super) fn dropped_events(&self, component: &str) -> IntCounter {
        self.dropped_events.with_label_values(&[component])
    }
}
