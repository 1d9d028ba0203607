//! Stock's metrics of attachments.

use std::collections::HashSet;

use prometheus::{
    HistogramVec, IntCounterVec, Registry, register_histogram_vec_with_registry,
    register_int_counter_vec_with_registry,
};
use regent_runtime::Cache;
use regent_runtime::view::Text;

use super::plan::NodeState;
use super::view::Attachment;
use super::{Reconciler, needs_volumes};
use crate::label::BoundedLabel;
use crate::scrape_gauge;
use crate::storage::disk::{Disk, csi_plugin_name};
use crate::storage::metrics::{SECONDS, time};
use crate::storage::volume::{self, Volume};

pub(super) struct Metrics {
    forced: IntCounterVec,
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

    pub(super) fn note_detach(&self, node_state: &NodeState) {
        if let Some(reason) = node_state.force().filter(|_| node_state.is_in_use) {
            self.forced.with_label_values(&[reason]).inc();
        }
    }

    pub(super) fn follow(&self, attachments: &Cache<Attachment>, volumes: &'static Cache<Volume>) {
        let observer = |operation: &'static str| {
            let (durations, drivers) = (self.durations.clone(), BoundedLabel::default());
            move |(driver, is_migrated): &(Text, bool), seconds| {
                let (migrated, plugin) = (is_migrated.to_string(), csi_plugin_name(drivers.admit(driver)));
                durations.with_label_values(&[&migrated, operation, "success", &plugin]).observe(seconds)
            }
        };
        let labels = |it: &Attachment| {
            let is_in_tree = |name| volumes.get(&volume::key(name)).is_some_and(|it| it.plugin().is_some());
            (it.spec.attacher.clone(), it.volume_name().is_none_or(is_in_tree))
        };
        let attacher =
            move |it: &Attachment| (!it.status.attached && !it.meta.is_deleting()).then(|| labels(it));
        time(attachments, attacher, |it| it.is_some_and(|it| it.status.attached), observer("volume_attach"));
        let detacher = move |it: &Attachment| it.meta.is_deleting().then(|| labels(it));
        time(attachments, detacher, |it| it.is_none(), observer("volume_detach"));
    }
}

pub(super) fn count(registry: &Registry, this: &'static Reconciler) -> prometheus::Result<()> {
    let about = ("storage_count_attachable_volumes_in_use", "Mounts of disks by a node's pods.");
    scrape_gauge::register(registry, about, ["node", "volume_plugin"], move || {
        mounts(this).iter().map(|(node, disk)| ([node.to_string(), disk.plugin_name()], 1.)).collect()
    })?;
    let about = ("attachdetach_controller_total_volumes", "Attachments that are wanted, and that are made.");
    scrape_gauge::register(registry, about, ["plugin_name", "state"], move || {
        let (wanted, attachments, nodes) =
            (HashSet::<_>::from_iter(mounts(this)), this.attachments.list(), this.nodes.list());
        let wanted = wanted.iter().filter(|(_, disk)| this.needs_attaching(disk));
        let attached = attachments.iter().filter(|it| it.status.attached);
        let listed =
            nodes.iter().flat_map(|node| &node.volumes_attached).filter_map(|it| Disk::parse(&it.name));
        let luns = listed.filter(|disk| disk.csi().is_none()).map(|disk| disk.plugin_name());
        let made = attached.map(|it| csi_plugin_name(&it.spec.attacher)).chain(luns);
        wanted
            .map(|(_, disk)| ([disk.plugin_name(), "desired_state_of_world".into()], 1.))
            .chain(made.map(|plugin| ([plugin, "actual_state_of_world".into()], 1.)))
            .collect()
    })
}

/// Each pod's disks, with its node.
fn mounts(controller: &Reconciler) -> Vec<(Text, Disk)> {
    let mut mounts = Vec::new();
    for pod in controller.pods.list().iter().filter(|pod| needs_volumes(pod)) {
        let disks = controller.disks_of(pod).into_iter().filter_map(|(_, disk)| disk.ok());
        mounts.extend(disks.map(|disk| (pod.node.0.clone(), disk)));
    }
    mounts
}
