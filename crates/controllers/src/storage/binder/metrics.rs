//! Stock's metrics of provisioning and reclaiming.

use prometheus::{
    HistogramVec, IntCounter, IntCounterVec, Registry, register_histogram_vec_with_registry,
    register_int_counter_vec_with_registry, register_int_counter_with_registry,
};
use regent_runtime::view::Text;
use regent_runtime::{Cache, Key};

use super::claims::{Class, PROVISIONER};
use crate::label::BoundedLabel;
use crate::storage::metrics::{SECONDS, time};
use crate::storage::volume::{self, Reclaim, Volume};
use crate::workload::claim::{self, VolumeClaim};

/// Stands for a plug-in that we do not have.
pub(super) const NO_PLUGIN: &str = "N/A";
const LABELS: &[&str] = &["operation_name", "plugin_name"];

pub(super) struct Metrics {
    durations: HistogramVec,
    /// Under its name in 1.34, and under the one that 1.36 gave it.
    errors: [IntCounterVec; 2],
    pub(super) defaulted: IntCounter,
    pub(super) not_defaulted: IntCounter,
}

impl Metrics {
    pub(super) fn new(registry: &Registry) -> prometheus::Result<Self> {
        let errors = |name| {
            register_int_counter_vec_with_registry!(
                name,
                "Volumes that could not be made or deleted.",
                LABELS,
                registry
            )
        };
        Ok(Self {
            durations: register_histogram_vec_with_registry!(
                "volume_operation_total_seconds",
                "Time that a provisioner took to make or delete a volume.",
                LABELS,
                SECONDS.into(),
                registry
            )?,
            errors: [errors("volume_operation_total_errors")?, errors("volume_operation_errors_total")?],
            defaulted: register_int_counter_with_registry!(
                "retroactive_storageclass_total",
                "Attempts to give a claim the default class.",
                registry
            )?,
            not_defaulted: register_int_counter_with_registry!(
                "retroactive_storageclass_errors_total",
                "Attempts that failed.",
                registry
            )?,
        })
    }

    pub(super) fn follow(&self, claims: &Cache<VolumeClaim>, volumes: &Cache<Volume>, classes: Cache<Class>) {
        let observer = |operation: &'static str| {
            let (durations, drivers) = (self.durations.clone(), BoundedLabel::default());
            move |driver: &Text, seconds| {
                durations.with_label_values(&[operation, drivers.admit(driver)]).observe(seconds)
            }
        };
        // By its class, since anyone may write the annotation, and each name is a series for good.
        let maker = move |it: &VolumeClaim| {
            let is_asked =
                it.annotations.contains_key(PROVISIONER[0]) && it.status.phase == claim::Phase::Pending;
            Some(is_asked.then(|| classes.get(&Key::cluster_scoped(it.class())))??.provisioner())
        };
        let is_bound =
            |claim: Option<&VolumeClaim>| claim.is_some_and(|it| it.status.phase == claim::Phase::Bound);
        time(claims, maker, is_bound, observer("provision"));
        let remover = |it: &Volume| {
            let is_due = it.status.phase == volume::Phase::Released && it.spec.reclaim == Reclaim::Delete;
            Some(is_due.then(|| it.disk())??.csi()?.driver.clone())
        };
        time(volumes, remover, |volume| volume.is_none(), observer("delete"));
    }

    pub(super) fn note_error(&self, operation: &str, plugin: &str) {
        self.errors.iter().for_each(|errors| errors.with_label_values(&[operation, plugin]).inc());
    }
}
