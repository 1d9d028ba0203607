//! `/metrics/slis`: the outcomes of the health checks, as Kubernetes' own components export them.

use axum::Router;
use prometheus::{
    IntCounterVec, IntGaugeVec, Registry, register_int_counter_vec_with_registry,
    register_int_gauge_vec_with_registry,
};

use super::metrics::{self, MetricFilter};

#[derive(Clone)]
pub struct Slis {
    registry: Registry,
    last: IntGaugeVec,
    all: IntCounterVec,
}

impl Slis {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        Ok(Self {
            last: register_int_gauge_vec_with_registry!(
                "kubernetes_healthcheck",
                "1 if the check passed when it was last asked for.",
                &["name", "type"],
                registry
            )?,
            all: register_int_counter_vec_with_registry!(
                "kubernetes_healthchecks_total",
                "Runs of the check, by their outcome.",
                &["name", "type", "status"],
                registry
            )?,
            registry,
        })
    }

    pub fn routes(&self) -> Router {
        metrics::routes_at("/metrics/slis", self.registry.clone(), MetricFilter::default())
    }

    pub(super) fn count(&self, check: &str, endpoint: &str, has_passed: bool) {
        self.last.with_label_values(&[check, endpoint]).set(has_passed.into());
        self.all.with_label_values(&[check, endpoint, if has_passed { "success" } else { "error" }]).inc();
    }
}
