//! Stock's metrics of the two controllers that keep slices.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounterVec, Registry, exponential_buckets,
    register_histogram_vec_with_registry, register_histogram_with_registry,
    register_int_counter_vec_with_registry,
};
use regent_runtime::Cache;

use super::pack::Plan;
use super::view::Slice;
use crate::label::BoundedLabel;
use crate::network::view::Service;
use crate::scrape_gauge;

pub(super) const SELECTED: &str = "endpoint_slice_controller";
pub(super) const MIRRORED: &str = "endpoint_slice_mirroring_controller";

/// What one reconcile does to an owner's slices.
#[derive(Debug, Default, PartialEq, Eq)]
pub(in crate::network) struct Churn {
    pub(in crate::network) slices: usize,
    pub(in crate::network) added: usize,
    pub(in crate::network) updated: usize,
    pub(in crate::network) removed: usize,
}

impl Churn {
    /// An endpoint that only moves to another slice is not counted.
    pub(in crate::network) fn of(plan: &Plan) -> Self {
        let touched = plan.write.iter().filter_map(|it| it.slice.as_ref()).chain(&plan.delete);
        let mut before: HashMap<_, _> =
            touched.flat_map(|slice| slice.body.endpoints()).map(|it| (it.identity(), it)).collect();
        let mut churn = Self { slices: plan.write.len() + plan.delete.len(), ..Self::default() };
        for endpoint in plan.write.iter().flat_map(|it| &it.endpoints) {
            match before.remove(&endpoint.identity()) {
                None => churn.added += 1,
                Some(old) => churn.updated += usize::from(old != endpoint),
            }
        }
        Self { removed: before.len(), ..churn }
    }
}

fn per_sync(registry: &Registry, prefix: &str, name: &str, help: &str) -> prometheus::Result<Histogram> {
    let buckets = exponential_buckets(2., 2., 15)?;
    register_histogram_with_registry!(format!("{prefix}_{name}_per_sync"), help, buckets, registry)
}

/// Those that both have.
pub(super) struct Shared {
    pub(super) changes: IntCounterVec,
    added: Histogram,
    removed: Histogram,
}

impl Shared {
    /// `owned` gives each owner's slices.
    pub(super) fn new(
        registry: &Registry,
        prefix: &str,
        per_slice: usize,
        owned: impl Fn() -> Vec<Vec<Arc<Slice>>> + Clone + Send + Sync + 'static,
    ) -> prometheus::Result<Self> {
        let gauge = |name: &str, help, count: fn(&[Arc<Slice>], usize) -> usize| {
            let owned = owned.clone();
            scrape_gauge::register(registry, (&format!("{prefix}_{name}"), help), [], move || {
                vec![([], owned().iter().map(|slices| count(slices, per_slice)).sum::<usize>() as f64)]
            })
        };
        gauge("num_endpoint_slices", "Slices.", |slices, _| slices.len())?;
        gauge("endpoints_desired", "Endpoints in all slices.", |slices, _| {
            slices.iter().map(|it| it.body.endpoints().len()).sum()
        })?;
        gauge("desired_endpoint_slices", "The fewest slices that could hold them.", |slices, most| {
            let mut sizes = BTreeMap::<_, usize>::new();
            slices
                .iter()
                .for_each(|it| *sizes.entry(it.body.kind()).or_default() += it.body.endpoints().len());
            sizes.values().map(|size| size.div_ceil(most.max(1)).max(1)).sum()
        })?;
        Ok(Self {
            changes: register_int_counter_vec_with_registry!(
                format!("{prefix}_changes"),
                "Slices written.",
                &["operation"],
                registry
            )?,
            added: per_sync(registry, prefix, "endpoints_added", "Endpoints that a reconcile added.")?,
            removed: per_sync(registry, prefix, "endpoints_removed", "Endpoints that a reconcile removed.")?,
        })
    }

    pub(super) fn observe(&self, churn: &Churn) {
        self.added.observe(churn.added as f64);
        self.removed.observe(churn.removed as f64);
    }
}

/// Of the Services that have a selector.
pub(super) struct Selected {
    syncs: IntCounterVec,
    changed: HistogramVec,
    distributions: BoundedLabel,
}

impl Selected {
    pub(super) fn new(registry: &Registry, services: Cache<Service>) -> prometheus::Result<Self> {
        let name = format!("{SELECTED}_services_count_by_traffic_distribution");
        scrape_gauge::register(
            registry,
            (&name, "Services that ask for one."),
            ["traffic_distribution"],
            move || {
                let all = services.list();
                let asked = all.iter().filter(|it| it.selects_pods()).map(|it| distribution(it));
                asked.filter(|it| !it.is_empty()).map(|it| ([it.into()], 1.)).collect()
            },
        )?;
        Ok(Self {
            distributions: BoundedLabel::default(),
            syncs: register_int_counter_vec_with_registry!(
                format!("{SELECTED}_syncs"),
                "Reconciles of one Service's slices.",
                &["result"],
                registry
            )?,
            changed: register_histogram_vec_with_registry!(
                HistogramOpts::new(
                    format!("{SELECTED}_endpointslices_changed_per_sync"),
                    "Slices written in one reconcile."
                ),
                &["topology", "traffic_distribution"],
                registry
            )?,
        })
    }

    /// `churn` is `None` after a failure.
    pub(super) fn observe(&self, service: &Service, churn: Option<&Churn>) {
        self.syncs.with_label_values(&[if churn.is_some() { "success" } else { "error" }]).inc();
        let topology = if service.wants_proportional_hints() { "Auto" } else { "Disabled" };
        let changed =
            self.changed.with_label_values(&[topology, self.distributions.admit(distribution(service))]);
        churn.inspect(|churn| changed.observe(churn.slices as f64));
    }
}

/// The annotation overrules the field.
fn distribution(service: &Service) -> &str {
    if service.wants_proportional_hints() { "" } else { &service.spec.traffic_distribution }
}

/// Of the Endpoints that users keep.
pub(super) struct Mirrored {
    pub(super) updated: Histogram,
    pub(super) skipped: Histogram,
    pub(super) duration: Histogram,
}

impl Mirrored {
    pub(super) fn new(registry: &Registry) -> prometheus::Result<Self> {
        Ok(Self {
            updated: per_sync(
                registry,
                MIRRORED,
                "endpoints_updated",
                "Endpoints that a reconcile changed.",
            )?,
            skipped: per_sync(
                registry,
                MIRRORED,
                "addresses_skipped",
                "Addresses that a reconcile left out.",
            )?,
            duration: register_histogram_with_registry!(
                format!("{MIRRORED}_endpoints_sync_duration"),
                "Seconds that one reconcile took.",
                exponential_buckets(0.001, 2., 15)?,
                registry
            )?,
        })
    }
}
