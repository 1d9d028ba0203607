//! `horizontal_pod_autoscaler_controller_*`, under stock's names, labels and buckets.

use std::cmp::Ordering;
use std::time::Instant;

use prometheus::{
    HistogramVec, IntCounterVec, Registry, exponential_buckets, register_histogram_vec_with_registry,
    register_int_counter_vec_with_registry,
};
use regent_runtime::Cache;

use super::view::Autoscaler;
use crate::scrape_gauge;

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

pub(super) fn count(registry: &Registry, autoscalers: &'static Cache<Autoscaler>) -> prometheus::Result<()> {
    let name = format!("{PREFIX}_num_horizontal_pod_autoscalers");
    scrape_gauge::register(registry, (&name, "Autoscalers."), [], || {
        vec![([], autoscalers.keys().len() as f64)]
    })?;
    let (name, help) =
        (format!("{PREFIX}_desired_replicas"), "The replicas that each autoscaler last asked for.");
    scrape_gauge::register(registry, (&name, help), ["namespace", "hpa_name"], || {
        let series = |it: &Autoscaler| {
            (
                [&it.meta.key.namespace, &it.meta.key.name].map(ToString::to_string),
                it.status.desired_replicas as f64,
            )
        };
        autoscalers.list().iter().map(|it| series(it)).collect()
    })
}
