//! `rest_client_*`, under client-go's names, labels and buckets.

use prometheus::{
    HistogramVec, IntCounterVec, Registry, register_histogram_vec_with_registry,
    register_int_counter_vec_with_registry,
};

const SECONDS: [f64; 12] = [0.005, 0.025, 0.1, 0.25, 0.5, 1., 2., 4., 8., 15., 30., 60.];
const BYTES: [f64; 11] =
    [64., 256., 512., 1024., 4096., 16384., 65536., 262144., 1048576., 4194304., 16777216.];

#[derive(Clone)]
pub(super) struct Metrics {
    pub(super) requests: IntCounterVec,
    pub(super) retries: IntCounterVec,
    pub(super) duration: HistogramVec,
    pub(super) throttled: HistogramVec,
    pub(super) request_size: HistogramVec,
    pub(super) response_size: HistogramVec,
}

impl Metrics {
    pub(super) fn new(registry: &Registry) -> prometheus::Result<Self> {
        let histogram = |name: &str, help: &str, buckets: &[f64]| {
            register_histogram_vec_with_registry!(name, help, &["host", "verb"], buckets.to_vec(), registry)
        };
        Ok(Self {
            requests: register_int_counter_vec_with_registry!(
                "rest_client_requests_total",
                "Requests to the API server, by outcome.",
                &["code", "host", "method"],
                registry
            )?,
            retries: register_int_counter_vec_with_registry!(
                "rest_client_request_retries_total",
                "Requests that were sent again, by the answer that asked for it.",
                &["code", "host", "verb"],
                registry
            )?,
            duration: histogram("rest_client_request_duration_seconds", "Time until the answer.", &SECONDS)?,
            throttled: histogram(
                "rest_client_rate_limiter_duration_seconds",
                "Time spent waiting for the client's own budget.",
                &SECONDS,
            )?,
            request_size: histogram("rest_client_request_size_bytes", "Size of request bodies.", &BYTES)?,
            response_size: histogram(
                "rest_client_response_size_bytes",
                "Size of response bodies, apart from streamed lists and watches.",
                &BYTES,
            )?,
        })
    }
}
