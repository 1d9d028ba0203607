//! controller-runtime's metrics of reconciles, under its names, labels and buckets, for its dashboards.

use std::time::Duration;

use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
};

use super::Settings;
use super::failure::Ending;

const SECONDS: [f64; 40] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1., 1.25,
    1.5, 1.75, 2., 2.5, 3., 3.5, 4., 4.5, 5., 6., 7., 8., 9., 10., 15., 20., 25., 30., 40., 50., 60.,
];

#[derive(Clone)]
pub(super) struct Families {
    results: IntCounterVec,
    errors: IntCounterVec,
    terminal_errors: IntCounterVec,
    panics: IntCounterVec,
    time: HistogramVec,
    max_workers: IntGaugeVec,
    active_workers: IntGaugeVec,
}

/// Those of one controller.
pub(super) struct Series {
    /// Success, requeue after a time, requeue at once, error.
    results: [IntCounter; 4],
    errors: IntCounter,
    terminal_errors: IntCounter,
    panics: IntCounter,
    time: Histogram,
    pub(super) active_workers: IntGauge,
}

impl Families {
    pub(super) fn new() -> prometheus::Result<Self> {
        let about = |name: &str, help: &str| Opts::new(name, help).namespace("controller_runtime");
        let counter = |name, help| IntCounterVec::new(about(name, help), &["controller"]);
        let gauge = |name, help| IntGaugeVec::new(about(name, help), &["controller"]);
        let time = HistogramOpts::from(about("reconcile_time_seconds", "Time that a reconcile took."));
        Ok(Self {
            results: IntCounterVec::new(
                about("reconcile_total", "Reconciles, by their end."),
                &["controller", "result"],
            )?,
            errors: counter("reconcile_errors_total", "Reconciles that failed.")?,
            terminal_errors: counter("terminal_reconcile_errors_total", "Failures that are not retried.")?,
            panics: counter("reconcile_panics_total", "Reconciles that panicked.")?,
            time: HistogramVec::new(time.buckets(SECONDS.into()), &["controller"])?,
            max_workers: gauge("max_concurrent_reconciles", "Reconciles that may run at once.")?,
            active_workers: gauge("active_workers", "Reconciles that are running.")?,
        })
    }

    /// A program that has registered one of these names itself keeps its own.
    pub(super) fn register(self, registry: &Registry) {
        let all: [Box<dyn Collector>; 7] = [
            Box::new(self.results),
            Box::new(self.errors),
            Box::new(self.terminal_errors),
            Box::new(self.panics),
            Box::new(self.time),
            Box::new(self.max_workers),
            Box::new(self.active_workers),
        ];
        all.into_iter().for_each(|family| drop(registry.register(family)));
    }

    pub(super) fn series(&self, settings: &Settings) -> Series {
        let name = [settings.name.as_str()];
        self.max_workers.with_label_values(&name).set(settings.workers.try_into().unwrap_or(i64::MAX));
        Series {
            results: ["success", "requeue_after", "requeue", "error"]
                .map(|result| self.results.with_label_values(&[name[0], result])),
            errors: self.errors.with_label_values(&name),
            terminal_errors: self.terminal_errors.with_label_values(&name),
            panics: self.panics.with_label_values(&name),
            time: self.time.with_label_values(&name),
            active_workers: self.active_workers.with_label_values(&name),
        }
    }
}

impl Series {
    pub(super) fn observe(&self, ending: &Ending, took: Duration) {
        let [success, requeue_after, requeue, error] = &self.results;
        let counters: &[_] = match ending {
            Ending::Succeeded(action) if action.0.is_none() => &[success],
            Ending::Succeeded(_) => &[requeue_after],
            Ending::Held(_) | Ending::PutOff(_) => &[requeue],
            Ending::Failed(_) => &[error, &self.errors],
            Ending::Terminal(_) => &[error, &self.errors, &self.terminal_errors],
            Ending::Panicked(_) => &[error, &self.errors, &self.panics],
        };
        counters.iter().for_each(|counter| counter.inc());
        self.time.observe(took.as_secs_f64());
    }
}
