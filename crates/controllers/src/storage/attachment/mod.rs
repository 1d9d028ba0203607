//! Attaches disks to the nodes whose pods need them, and detaches them when that is safe.
//!
//! Its state is in VolumeAttachments and in nodes' status, so a new leader has nothing to rebuild. A key is a
//! disk, whatever volumes name it, so no two decisions about one are ever made at once.

pub(crate) mod explain;
mod metrics;
mod orphans;
mod places;
pub(super) mod plan;
mod proof;
mod tasks;
mod view;
mod writes;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use k8s_openapi::api::core::v1::{self, PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::{CSIDriver, CSINode, VolumeAttachment};
use parking_lot::Mutex;
use plan::{NodeState, UNMOUNT_TIMEOUT};
use regent_base::lifecycle::Moment;
use regent_runtime::view::{IndexKey, Text};
use regent_runtime::{Action, Cache, Context, Controller, Index, Key, Leadership};
use serde_json::Value;
use tasks::Task;
pub(super) use view::Driver;
use view::{Attachment, CsiNode};

use super::disk::Disk;
use super::volume::{self, Volume};
use crate::flags::Flag;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::claim::VolumeClaim;
use crate::workload::node::Node;
use crate::workload::pod::Pod;
use crate::{Failure, undecodable};

/// An attachment names its disk only through its volume. Without that, its changes do not wake the disk.
const ORPHAN_POLL: Duration = Duration::from_secs(2);

pub(crate) const SPEC: ControllerSpec =
    ControllerSpec::new("persistentvolume-attach-detach-controller", build)
        .alias("attachdetach")
        .account("attachdetach-controller")
        .flags(&[&NO_TIMEOUT]);
const NO_TIMEOUT: Flag<bool> = Flag::switch(
    "disable-force-detach-on-timeout",
    "false",
    "never detach what an unready node has been using for 6 minutes",
);

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let volumes = setup.cache::<PersistentVolume, Volume>();
    let this = keep(Reconciler {
        pods: setup.cache::<v1::Pod, _>(),
        nodes: setup.cache::<v1::Node, _>(),
        claims: setup.cache::<PersistentVolumeClaim, _>(),
        volumes_by_disk: volumes.index(|volume| volume.disk().map(|disk| disk.to_string())),
        volumes,
        attachments: setup.cache::<VolumeAttachment, _>(),
        drivers: setup.cache::<CSIDriver, _>(),
        // Only Portworx needs them, and the chart of an earlier release does not grant them.
        csi_nodes: setup.optional::<CSINode, _>(),
        has_timeout: !setup.flag(&NO_TIMEOUT)?,
        leadership: setup.manager.leadership(),
        memories: Mutex::default(),
        departed: Mutex::default(),
        metrics: metrics::Metrics::new(setup.registry())?,
    });
    metrics::count(setup.registry(), this)?;
    let controller = Controller::keyed(
        SPEC.name,
        || this.backlog(),
        async move |task, context| this.reconcile(&task, &context).await,
    )
    .on_start(|_| this.metrics.follow(&this.attachments, &this.volumes))
    .watches(&this.pods, |pod| this.tasks_of(pod))
    .watches(&this.claims, |claim| this.disk_named(&claim.spec.volume_name).map(Task::Disk))
    .watches(&this.attachments, |attachment| [this.task_for(attachment)])
    .watches(&this.drivers, |_| this.backlog())
    .watches(&this.csi_nodes, |it| this.tasks_of_pods_on(&it.meta.key.name))
    .on(&this.volumes, |change, queue| this.volume_changed(change, queue))
    .on(&this.nodes, |change, queue| this.node_changed(change, queue))
    .on_restore(|| {
        this.memories.lock().values_mut().for_each(|memory| memory.unwanted_since.clear());
        this.departed.lock().clear();
    })
    .queue_name("volume_attachments")
    .event_source("attachdetach-controller")
    .max_backoff(Duration::from_secs(120));
    setup.add(controller)
}

struct Reconciler {
    pods: Cache<Pod>,
    nodes: Cache<Node>,
    claims: Cache<VolumeClaim>,
    volumes: Cache<Volume>,
    volumes_by_disk: Index<Volume>,
    attachments: Cache<Attachment>,
    drivers: Cache<Driver>,
    csi_nodes: Cache<CsiNode>,
    has_timeout: bool,
    leadership: Leadership,
    memories: Mutex<HashMap<Task, Memory>>,
    /// The last state of each deleted node that still has disks.
    departed: Mutex<HashMap<Text, Departed>>,
    metrics: metrics::Metrics,
}

/// By node.
#[derive(Default)]
struct Memory {
    unwanted_since: HashMap<Text, Moment>,
    /// With the `source` that the attachment was to have.
    doubtful: HashMap<Text, Value>,
    /// Where a LUN has been listed. It stands in for an attachment, which outlasts the entry and the Node.
    connected: HashSet<Text>,
}

struct Departed {
    volumes_in_use: Vec<Text>,
    is_out_of_service: bool,
}

fn needs_volumes(pod: &Pod) -> bool {
    !pod.node.is_empty() && !pod.has_ended() && !pod.rare().has_stopped
}

impl Memory {
    fn is_empty(&self) -> bool {
        self.unwanted_since.is_empty() && self.doubtful.is_empty() && self.connected.is_empty()
    }

    fn time_unwanted(&mut self, node: &Text, is_unwanted: bool) -> Option<Duration> {
        if !is_unwanted {
            self.unwanted_since.remove(node);
            return None;
        }
        let now = Moment::now();
        Some(now.since(*self.unwanted_since.entry(node.clone()).or_insert(now)))
    }
}

impl Reconciler {
    async fn reconcile(&self, task: &Task, context: &Context) -> Result<Action, Failure> {
        let mut memory = self.memories.lock().remove(task).unwrap_or_default();
        let outcome = match task {
            Task::Disk(disk) => self.tend(disk, &mut memory, context).await,
            Task::Orphan(key) => self.tend_orphan(key, &mut memory, context).await,
            Task::Warn(pod) => {
                self.warn_of_unattachable(pod, context);
                Ok(Action::await_change())
            }
        };
        if !memory.is_empty() {
            self.memories.lock().insert(task.clone(), memory);
        }
        outcome
    }

    async fn tend(&self, disk: &Disk, memory: &mut Memory, context: &Context) -> Result<Action, Failure> {
        // If an undecodable volume is this disk's, its attachments lead to it below, and that holds the writes.
        // A LUN has none, so it waits for any such volume.
        let volumes = undecodable::read_needing(
            &self.volumes,
            |_| disk.csi().is_none(),
            || self.volumes_by_disk.find("", &disk.to_string()),
        );
        let places = self.places(disk, &volumes, memory);
        let mut sources = places.values().filter_map(|it| it.attachment.as_ref()?.volume_name());
        let poll = sources.any(|name| self.disk_named(name).as_ref() != Some(disk)).then_some(ORPHAN_POLL);
        let node_states =
            Vec::from_iter(places.iter().map(|(name, place)| self.node_state(disk, name, place, memory)));
        let is_shareable = volumes.iter().all(|it| it.is_shareable())
            && places
                .values()
                .flat_map(|it| &it.users)
                .all(|it| it.inline().is_none_or(|it| it.is_shareable()));
        let left =
            node_states.iter().filter_map(|node_state| UNMOUNT_TIMEOUT.checked_sub(node_state.waited?));
        let mut action = Action::requeue_if(left.chain(poll).min()).even_on_failure();
        let (mut outcome, connections) = (Ok(()), memory.connected.len());
        for ((node_state, place), step) in
            node_states.iter().zip(places.values()).zip(plan::plan(&node_states, is_shareable))
        {
            if let Some(why) = node_state.obstacle(step) {
                action = action.waiting(format!("on node {}, {why}", node_state.node));
            }
            outcome =
                outcome.and(self.take(step, (disk, &volumes), (node_state, place), memory, context).await);
        }
        outcome?;
        // Letting go of a LUN writes nothing, so nothing else would wake the node that waits for it.
        Ok(if memory.connected.len() < connections { Action::requeue(Duration::ZERO) } else { action })
    }

    /// What a node says of the disk whose unique name passes `is_it`, and how long that may be believed.
    fn report(
        &self,
        (name, node): (&Text, Option<&Node>),
        is_it: impl Fn(&str) -> bool,
        unwanted: Option<Duration>,
    ) -> NodeState {
        let waited = unwanted.filter(|_| plan::may_time_out(node, self.has_timeout));
        let mut state = NodeState { waited, ..NodeState::reported(name, node, &is_it) };
        if node.is_none()
            && let Some(last) = self.departed.lock().get(name)
        {
            state.is_in_use = last.volumes_in_use.iter().any(|it| is_it(it));
            state.is_out_of_service = last.is_out_of_service;
        }
        state
    }

    fn note_departure(&self, name: &Text, node: Option<&Node>) {
        let mut departed = self.departed.lock();
        departed.remove(name);
        let Some(node) = node else { return };
        let last = Departed {
            volumes_in_use: node.volumes_in_use.clone(),
            is_out_of_service: node.is_out_of_service(),
        };
        let memories = self.memories.lock();
        departed.retain(|name, _| {
            !self.attachments.metadata().find([IndexKey::OnNode(name)]).is_empty()
                || memories.values().any(|memory| memory.connected.contains(name))
        });
        departed.insert(name.clone(), last);
    }

    fn needs_attaching(&self, disk: &Disk) -> bool {
        let driver = disk.csi().and_then(|csi| self.drivers.get(&volume::key(&csi.driver)));
        !driver.is_some_and(|it| it.skips_attaching())
    }

    fn warn_of_unattachable(&self, key: &Key, Context { events, .. }: &Context) {
        let (Some(pod), Some(subject)) = (self.pods.get(key), self.pods.object_ref(key)) else { return };
        for (volume, disk) in self.disks_of(&pod) {
            if let Err(why) = disk {
                events.warn(&subject, "FailedAttachVolume", format!("Cannot attach volume {volume}: {why}"));
            }
        }
    }
}
