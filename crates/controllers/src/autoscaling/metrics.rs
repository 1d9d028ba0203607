//! `horizontal_pod_autoscaler_controller_*`, under stock's names, labels and buckets.

use std::cmp::Ordering;
use std::time::Instant;

use prometheus::{
    HistogramVec, IntCounterVec, Registry, exponential_buckets, register_histogram_vec_with_registry,
    register_int_counter_vec_with_registry,
};

const PREFIX: &str = "horizontal_pod_autoscaler_controller";

/// Whose fault a failure is.
#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    Spec,
    Internal,
}

pub(super) struct Timed(IntCounterVec, HistogramVec);

impl Timed {
    pub(super) fn rounds(registry: &Registry) -> prometheus::Result<Self> {
        let names = ["reconciliations_total", "reconciliation_duration_seconds"];
        Self::new(registry, names, "Reconciles of autoscalers", &["action", "error"])
    }

    pub(super) fn estimates(registry: &Registry) -> prometheus::Result<Self> {
        let names = ["metric_computation_total", "metric_computation_duration_seconds"];
        Self::new(registry, names, "Estimates from one metric", &["action", "error", "metric_type"])
    }

    fn new(registry: &Registry, names: [&str; 2], what: &str, labels: &[&str]) -> prometheus::Result<Self> {
        let ([count, time], buckets) =
            (names.map(|name| format!("{PREFIX}_{name}")), exponential_buckets(0.001, 2., 15)?);
        Ok(Self(
            register_int_counter_vec_with_registry!(count, format!("{what}."), labels, registry)?,
            register_histogram_vec_with_registry!(
                time,
                format!("{what}: the time taken."),
                labels,
                buckets,
                registry
            )?,
        ))
    }

    /// `outcome` compares the new size with the old.
    pub(super) fn record(&self, outcome: Result<Ordering, Fault>, kind: Option<&str>, started: Instant) {
        let (action, error) = match outcome {
            Ok(Ordering::Greater) => ("scale_up", "none"),
            Ok(Ordering::Less) => ("scale_down", "none"),
            Ok(Ordering::Equal) => ("none", "none"),
            Err(Fault::Spec) => ("none", "spec"),
            Err(Fault::Internal) => ("none", "internal"),
        };
        let labels = Vec::from_iter([action, error].into_iter().chain(kind));
        self.0.with_label_values(&labels).inc();
        self.1.with_label_values(&labels).observe(started.elapsed().as_secs_f64());
    }
}
