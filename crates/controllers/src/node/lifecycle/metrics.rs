//! Stock's metrics of nodes and zones.

use prometheus::{
    Histogram, IntCounterVec, Registry, exponential_buckets, register_histogram_with_registry,
    register_int_counter_vec_with_registry,
};
use regent_runtime::Cache;

use super::monitor::{self, Zone};
use crate::label::BoundedLabel;
use crate::scrape_gauge;
use crate::workload::node::Node;

pub(super) struct Metrics {
    pub(super) evictions: IntCounterVec,
    pub(super) zones: BoundedLabel,
    pub(super) reviews: Histogram,
    pub(super) verdicts: Histogram,
}

impl Metrics {
    pub(super) fn new(registry: &Registry, nodes: &Cache<Node>) -> prometheus::Result<Self> {
        let gauge = |name, amount: fn(&Zone) -> f64| {
            let nodes = nodes.clone();
            scrape_gauge::register(registry, name, ["zone"], move || {
                monitor::zones(&nodes.list())
                    .iter()
                    .map(|(name, zone)| ([name.clone()], amount(zone)))
                    .collect()
            })
        };
        gauge(("node_collector_zone_size", "Nodes in a zone."), |zone| zone.size as f64)?;
        gauge(("node_collector_unhealthy_nodes_in_zone", "Nodes that are not ready."), |zone| {
            zone.unready as f64
        })?;
        gauge(("node_collector_zone_health", "The percentage that is ready."), |zone| {
            100. * (1. - zone.unready as f64 / zone.size as f64)
        })?;
        Ok(Self {
            zones: BoundedLabel::default(),
            evictions: register_int_counter_vec_with_registry!(
                "node_collector_evictions_total",
                "Nodes tainted for eviction.",
                &["zone"],
                registry
            )?,
            reviews: register_histogram_with_registry!(
                "node_collector_update_all_nodes_health_duration_seconds",
                "Time that one look at all nodes took.",
                exponential_buckets(0.01, 4., 8)?,
                registry
            )?,
            verdicts: register_histogram_with_registry!(
                "node_collector_update_node_health_duration_seconds",
                "Time that it took to confirm and mark one silent node.",
                exponential_buckets(0.001, 4., 8)?,
                registry
            )?,
        })
    }
}
