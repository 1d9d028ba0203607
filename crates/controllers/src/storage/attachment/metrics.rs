//! Stock's metrics of attachments.

use std::collections::HashSet;

use prometheus::{
    HistogramVec, IntCounterVec, Registry, register_histogram_vec_with_registry,
    register_int_counter_vec_with_registry,
};
use regent_runtime::Cache;
use regent_runtime::view::Text;

use super::view::Attachment;
use super::{Reconciler, Task, needs_volumes};
use crate::label::BoundedLabel;
use crate::scrape_gauge;
use crate::storage::metrics::{SECONDS, plugin_name, time};
use crate::storage::volume::Csi;

pub(super) struct Metrics {
    pub(super) forced: IntCounterVec,
    durations: HistogramVec,
}

impl Metrics {
    pub(super) fn new(registry: &Registry) -> prometheus::Result<Self> {
        Ok(Self {
            forced: register_int_counter_vec_with_registry!(
                "attach_detach_controller_attachdetach_controller_forced_detaches",
                "Volumes that were detached while their node said that they were in use.",
                &["reason"],
                registry
            )?,
            durations: register_histogram_vec_with_registry!(
                "storage_operation_duration_seconds",
                "Time that a driver took to attach or detach a volume.",
                &["migrated", "operation_name", "status", "volume_plugin"],
                SECONDS.into(),
                registry
            )?,
        })
    }

    pub(super) fn follow(&self, attachments: &Cache<Attachment>) {
        let observer = |operation: &'static str| {
            let (durations, drivers) = (self.durations.clone(), BoundedLabel::default());
            move |driver: &str, seconds| {
                durations
                    .with_label_values(&["false", operation, "success", &plugin_name(drivers.admit(driver))])
                    .observe(seconds)
            }
        };
        let attacher = |it: &Attachment| {
            (!it.status.attached && !it.meta.is_deleting()).then(|| it.spec.attacher.clone())
        };
        time(attachments, attacher, |it| it.is_some_and(|it| it.status.attached), observer("volume_attach"));
        let detacher = |it: &Attachment| it.meta.is_deleting().then(|| it.spec.attacher.clone());
        time(attachments, detacher, |it| it.is_none(), observer("volume_detach"));
    }
}

pub(super) fn count(registry: &Registry, this: &'static Reconciler) -> prometheus::Result<()> {
    let about = ("storage_count_attachable_volumes_in_use", "Mounts of CSI volumes by a node's pods.");
    scrape_gauge::register(registry, about, ["node", "volume_plugin"], move || {
        mounts(this).iter().map(|(node, disk)| ([node.to_string(), plugin_name(&disk.driver)], 1.)).collect()
    })?;
    let about = ("attachdetach_controller_total_volumes", "Attachments that are wanted, and that are made.");
    scrape_gauge::register(registry, about, ["plugin_name", "state"], move || {
        let row = |driver: &Text, state: &str| ([plugin_name(driver), state.into()], 1.);
        let (wanted, made) = (HashSet::<_>::from_iter(mounts(this)), this.attachments.list());
        let wanted = wanted.iter().filter(|(_, disk)| this.needs_attaching(disk));
        let made = made.iter().filter(|it| it.status.attached);
        wanted
            .map(|(_, disk)| row(&disk.driver, "desired_state_of_world"))
            .chain(made.map(|it| row(&it.spec.attacher, "actual_state_of_world")))
            .collect()
    })
}

/// Each pod's disks, with its node.
fn mounts(controller: &Reconciler) -> Vec<(Text, Csi)> {
    let mut mounts = Vec::new();
    for pod in controller.pods.list().iter().filter(|pod| needs_volumes(pod)) {
        for task in controller.tasks_of(pod) {
            if let Task::Disk(disk) = task {
                mounts.push((pod.node.0.clone(), disk));
            }
        }
    }
    mounts
}
