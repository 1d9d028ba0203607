//! The two metrics that each of stock's publishers has.

use std::time::Instant;

use prometheus::{
    HistogramVec, IntCounterVec, Registry, exponential_buckets, register_histogram_vec_with_registry,
    register_int_counter_vec_with_registry,
};
use regent_runtime::api::Error;

pub(super) struct SyncMetrics {
    syncs: IntCounterVec,
    durations: HistogramVec,
}

impl SyncMetrics {
    pub(super) fn new(prefix: &str, registry: &Registry) -> prometheus::Result<Self> {
        Ok(Self {
            syncs: register_int_counter_vec_with_registry!(
                format!("{prefix}_sync_total"),
                "Reconciles, by the server's answer.",
                &["code"],
                registry
            )?,
            durations: register_histogram_vec_with_registry!(
                format!("{prefix}_sync_duration_seconds"),
                "Time that they took.",
                &["code"],
                exponential_buckets(0.001, 2., 15)?,
                registry
            )?,
        })
    }

    pub(super) async fn record(&self, sync: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
        let started = Instant::now();
        let outcome = sync.await;
        let code = outcome.as_ref().map_or_else(|error| error.status().map_or(500, |it| it.code), |()| 200);
        self.syncs.with_label_values(&[code.to_string()]).inc();
        self.durations.with_label_values(&[code.to_string()]).observe(started.elapsed().as_secs_f64());
        outcome
    }
}
