//! A gauge that is counted from the caches at each scrape, so that it cannot drift.

use std::collections::HashMap;

use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{GaugeVec, Opts, Registry};

struct ScrapeGauge<F> {
    gauge: parking_lot::Mutex<GaugeVec>,
    description: Vec<Desc>,
    count: F,
}

/// `count` gives amounts with their labels' values, and those with equal values are added up.
pub(super) fn register<const N: usize>(
    registry: &Registry,
    (name, help): (&str, &str),
    labels: [&str; N],
    count: impl Fn() -> Vec<([String; N], f64)> + Send + Sync + 'static,
) -> prometheus::Result<()> {
    let gauge = GaugeVec::new(Opts::new(name, help), &labels)?;
    let description = gauge.desc().into_iter().cloned().collect();
    let count = move || {
        let mut sums = HashMap::<_, f64>::new();
        count().into_iter().for_each(|(values, amount)| *sums.entry(values.to_vec()).or_default() += amount);
        sums
    };
    registry.register(Box::new(ScrapeGauge { gauge: gauge.into(), description, count }))
}

impl<F: Fn() -> HashMap<Vec<String>, f64> + Send + Sync> Collector for ScrapeGauge<F> {
    fn desc(&self) -> Vec<&Desc> {
        self.description.iter().collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let gauge = self.gauge.lock();
        gauge.reset();
        (self.count)().iter().for_each(|(values, sum)| gauge.with_label_values(values).set(*sum));
        gauge.collect()
    }
}
