//! Metrics, read from the state at each scrape, so that an entry's series go when it does.

use std::time::Instant;

use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry};

use super::state::{HostState, Shared};
use super::status::State;

struct BoardMetrics {
    host_state: Shared,
    rejected: IntGauge,
}

pub(super) fn register(host_state: Shared, registry: &Registry) -> prometheus::Result<()> {
    let rejected = IntGauge::new("regent_host_config_rejected", "1 if the last reload was refused.")?;
    registry.register(Box::new(BoardMetrics { host_state, rejected }))
}

impl Collector for BoardMetrics {
    fn desc(&self) -> Vec<&Desc> {
        self.rejected.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let host_state = self.host_state.lock();
        self.rejected.set(host_state.rejection.is_some().into());
        [self.rejected.collect(), of_entries(&host_state).unwrap_or_default()].concat()
    }
}

fn of_entries(host_state: &HostState) -> prometheus::Result<Vec<MetricFamily>> {
    let options = |name, help| Opts::new(name, help).namespace("regent_host");
    let gauge = |name, help, labels| IntGaugeVec::new(options(name, help), labels);
    let counter = |name, help, labels| IntCounterVec::new(options(name, help), labels);
    let state = gauge("state", "1 for the state that a process or unit is in.", &["name", "state"])?;
    let held = gauge("held", "1 while it is on hold.", &["name"])?;
    let restarts = counter("restarts_total", "Starts after the first; for a unit, our restarts.", &["name"])?;
    let probes = counter("probes_total", "Probes, by result.", &["name", "result"])?;
    let repairs = counter(
        "repairs_total",
        "Restarts of a unit, by whether it came back healthy.",
        &["name", "result"],
    )?;
    let dropped = counter("output_dropped_bytes_total", "Output that could not be written.", &["name"])?;

    for entry in host_state.report(Instant::now()).entries() {
        let name = &*entry.name;
        for each in State::ALL {
            state.with_label_values(&[name, &each.to_string()]).set((each == entry.state).into());
        }
        held.with_label_values(&[name]).set(entry.held.into());
        restarts.with_label_values(&[name]).inc_by(entry.restarts);
    }
    let by_result = |counter: &IntCounterVec, name: &str, counts: &[(&str, u64)]| {
        counts.iter().for_each(|(result, count)| counter.with_label_values(&[name, result]).inc_by(*count));
    };
    let probed = host_state.processes.iter().filter(|process| process.spec.probe.is_some());
    let probed = probed.map(|process| (process.name(), &process.vitals));
    for (name, vitals) in
        probed.chain(host_state.monitors.iter().map(|monitor| (&*monitor.spec.unit, &monitor.vitals)))
    {
        by_result(
            &probes,
            name,
            &[("success", vitals.passed), ("failure", vitals.failed), ("error", vitals.unusable)],
        );
    }
    for monitor in &host_state.monitors {
        let tally = monitor.repairs;
        by_result(&repairs, &monitor.spec.unit, &[("success", tally.confirmed), ("failure", tally.failed)]);
    }
    for process in &host_state.processes {
        dropped.with_label_values(&[&**process.name()]).inc_by(process.sink.dropped_bytes());
    }
    let all: [&dyn Collector; 6] = [&state, &held, &restarts, &probes, &repairs, &dropped];
    Ok(all.iter().flat_map(|collector| collector.collect()).collect())
}
