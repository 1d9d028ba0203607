//! Attaches CSI volumes to the nodes whose pods need them, and detaches them when that is safe.
//!
//! All its state is in VolumeAttachments and in nodes' status, so a new leader has nothing to rebuild. A key is a
//! disk, whatever volumes name it, so no two decisions about one are ever made at once.

mod metrics;
pub(super) mod plan;
mod view;
mod writes;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{self, PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::{CSIDriver, VolumeAttachment};
use parking_lot::Mutex;
use plan::{Link, NodeState, UNMOUNT_TIMEOUT};
use regent_base::lifecycle::Moment;
use regent_runtime::view::{IndexKey, Meta, Text, decodable_only};
use regent_runtime::{Action, Cache, Change, Context, Controller, Key, Queue};
use view::{Attachment, Driver};

use super::IN_TREE;
use super::volume::{self, Csi, Volume};
use crate::flags::Flag;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::claim::{Phase, VolumeClaim};
use crate::workload::node::{self, Node};
use crate::workload::pod::Pod;
use crate::{Failure, index, undecodable};

/// An attachment names its disk only through its volume. Without that, its changes wake nothing.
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
    let this = keep(Reconciler {
        pods: setup.cache::<v1::Pod, _>(),
        nodes: setup.cache::<v1::Node, _>(),
        claims: setup.cache::<PersistentVolumeClaim, _>(),
        volumes: setup.cache::<PersistentVolume, _>(),
        attachments: setup.cache::<VolumeAttachment, _>(),
        drivers: setup.cache::<CSIDriver, _>(),
        has_timeout: !setup.flag(&NO_TIMEOUT)?,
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
    .on_start(|_| this.metrics.follow(&this.attachments))
    .watches(&this.pods, |pod| this.tasks_of(pod))
    .watches(&this.claims, |claim| this.disk_named(&claim.spec.volume_name))
    .watches(&this.attachments, |it| this.disk_named(&it.spec.source.persistent_volume_name))
    .watches(&this.volumes, |volume| volume.spec.csi.clone().map(Task::Disk))
    .watches(&this.drivers, |_| this.backlog())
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

#[derive(Clone, PartialEq, Eq, Hash)]
enum Task {
    Disk(Csi),
    /// A pod with a volume that we cannot attach.
    Warn(Key),
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disk(disk) => disk.fmt(f),
            Self::Warn(pod) => write!(f, "pod {pod}"),
        }
    }
}

struct Reconciler {
    pods: Cache<Pod>,
    nodes: Cache<Node>,
    claims: Cache<VolumeClaim>,
    volumes: Cache<Volume>,
    attachments: Cache<Attachment>,
    drivers: Cache<Driver>,
    has_timeout: bool,
    memories: Mutex<HashMap<Csi, Memory>>,
    /// The last state of each deleted node that still has attachments.
    departed: Mutex<HashMap<Text, Departed>>,
    metrics: metrics::Metrics,
}

/// By node.
#[derive(Default)]
struct Memory {
    unwanted_since: HashMap<Text, Moment>,
    /// With the name of the volume that the attachment was for.
    doubtful: HashMap<Text, Text>,
}

struct Departed {
    volumes_in_use: Vec<Text>,
    is_out_of_service: bool,
}

/// One disk on one node.
#[derive(Default)]
struct Place {
    node: Option<Arc<Node>>,
    attachment: Option<Arc<Attachment>>,
    /// Those that need it, each with the name of the volume that it knows it by.
    pods: Vec<(Arc<Pod>, Text)>,
}

fn needs_volumes(pod: &Pod) -> bool {
    !pod.node.is_empty() && !pod.has_ended() && !pod.rare().has_stopped
}

fn is_bound(claim: &VolumeClaim, volume: &Volume) -> bool {
    matches!(claim.status.phase, Phase::Bound | Phase::Other(_))
        && claim.spec.volume_name == volume.meta.key.name
        && volume.is_for(claim)
}

impl Reconciler {
    fn volume_of(&self, claim: &VolumeClaim) -> Option<Arc<Volume>> {
        self.volumes.get(&volume::key(&claim.spec.volume_name)).filter(|it| is_bound(claim, it))
    }

    fn tasks_of(&self, pod: &Pod) -> Vec<Task> {
        let claims = pod
            .rare()
            .mounts
            .iter()
            .filter_map(|mount| self.claims.get(&pod.meta.key.sibling(mount.claim.clone())));
        let volumes = Vec::from_iter(claims.filter_map(|claim| self.volume_of(&claim)));
        let is_stuck = needs_volumes(pod)
            && !pod.is_ready
            && (pod.rare().has_in_tree_volume || volumes.iter().any(|it| it.is_in_tree()));
        volumes
            .iter()
            .filter_map(|it| it.spec.csi.clone())
            .map(Task::Disk)
            .chain(is_stuck.then(|| Task::Warn(pod.meta.key.clone())))
            .collect()
    }

    fn disk_named(&self, volume: &Text) -> Option<Task> {
        self.volumes.get(&volume::key(volume))?.spec.csi.clone().map(Task::Disk)
    }

    fn needs_attaching(&self, disk: &Csi) -> bool {
        self.drivers.get(&volume::key(&disk.driver)).is_none_or(|it| it.spec.attach_required != Some(false))
    }

    fn places(&self, disk: &Csi, volumes: &[Arc<Volume>], memory: &Memory) -> BTreeMap<Text, Place> {
        let mut places = BTreeMap::<Text, Place>::new();
        let is_required = self.needs_attaching(disk);
        for volume in volumes {
            let claim = volume.spec.claim_ref.as_ref().and_then(|it| self.claims.get(&it.key()));
            for claim in claim
                .filter(|claim| {
                    is_required && self.volume_of(claim).is_some_and(|it| it.meta.uid == volume.meta.uid)
                })
                .iter()
            {
                let Key { namespace, name } = &claim.meta.key;
                // A detach reads the pods of its node again, and so fails on one that cannot be decoded.
                for pod in decodable_only(|| self.pods.find([index::referring(namespace, name)]))
                    .into_iter()
                    .filter(|pod| needs_volumes(pod) && claim.is_mounted_by(pod))
                {
                    places
                        .entry(pod.node.0.clone())
                        .or_default()
                        .pods
                        .push((pod, volume.meta.key.name.clone()));
                }
            }
        }
        let is_of_disk = |attachment: &Meta| {
            self.nodes.keys().iter().any(|node| *attachment.key.name == disk.attachment_name(&node.name))
        };
        let index_keys = volumes.iter().map(|it| index::referring("", &it.meta.key.name));
        let attached =
            undecodable::read_needing(&self.attachments, is_of_disk, || self.attachments.find(index_keys));
        let listing = decodable_only(|| self.nodes.find([index::referring("", &disk.to_string())]));
        let names = attached
            .iter()
            .map(|it| &it.spec.node_name)
            .chain(listing.iter().map(|it| &it.meta.key.name))
            .chain(memory.doubtful.keys())
            // Once it is unlisted, nothing else leads to an attachment whose volume has gone.
            .chain(memory.unwanted_since.keys());
        for name in names {
            places.entry(name.clone()).or_default();
        }
        for (name, place) in &mut places {
            place.node = node::named(&self.nodes, name);
            place.attachment = self.attachments.get(&Key::cluster_scoped(disk.attachment_name(name)));
        }
        places
    }

    fn note_departure(&self, change: &Change<'_, Node>) {
        let (Some(node), None) = (change.old.or(change.new), change.old.and(change.new)) else { return };
        let (name, mut departed) = (&node.meta.key.name, self.departed.lock());
        departed.remove(name);
        if change.new.is_none() {
            let last = Departed {
                volumes_in_use: node.volumes_in_use.clone(),
                is_out_of_service: node.is_out_of_service(),
            };
            departed.insert(name.clone(), last);
            departed.retain(|name, _| !self.attachments.metadata().find([IndexKey::OnNode(name)]).is_empty());
        }
    }

    async fn tend(&self, disk: &Csi, memory: &mut Memory, context: &Context) -> Result<Action, Failure> {
        // If an undecodable volume is this disk's, its attachments lead to it below, and that holds the writes.
        let (volumes, name, now) = (
            decodable_only(|| self.volumes.find([disk.index_key()])),
            Text::from(disk.to_string()),
            Moment::now(),
        );
        let places = self.places(disk, &volumes, memory);
        let attachments = places.values().filter_map(|it| it.attachment.as_ref());
        let sources = Vec::from_iter(attachments.map(|it| &it.spec.source.persistent_volume_name));
        // Stock attached it for a built-in plug-in. We cannot tell which pods use it, so it must stay.
        let is_translated = |name: &&Text| {
            name.is_empty() || self.volumes.get(&volume::key(name)).is_some_and(|it| it.spec.csi.is_none())
        };
        if sources.iter().any(is_translated) {
            return Ok(Action::await_change());
        }
        let poll = sources.iter().any(|name| self.disk_named(name).is_none()).then_some(ORPHAN_POLL);
        memory.doubtful.retain(|node, _| places[node].attachment.is_none());
        memory.unwanted_since.retain(|node, _| {
            places.get(node).is_some_and(|it| it.pods.is_empty() && it.attachment.is_some())
        });
        let mut node_state = |(node_name, Place { node, attachment, pods }): (&Text, &Place)| {
            let (is_in_use, is_out_of_service) = match node {
                Some(node) => (
                    node.volumes_in_use.contains(&name) || !node.delegates_attachment,
                    node.is_out_of_service(),
                ),
                // Deleting a Node does not stop its machine. Unless we saw otherwise, the disk may be mounted there.
                None => self.departed.lock().get(node_name).map_or((true, false), |last| {
                    (last.volumes_in_use.contains(&name), last.is_out_of_service)
                }),
            };
            let since = (pods.is_empty() && attachment.is_some())
                .then(|| *memory.unwanted_since.entry(node_name.clone()).or_insert(now));
            NodeState {
                node: node_name.clone(),
                link: match attachment {
                    None if memory.doubtful.contains_key(node_name) => Link::Doubtful,
                    None => Link::Absent,
                    Some(it) if it.meta.is_deleting() => Link::Detaching,
                    Some(it) if it.status.attached => Link::Attached,
                    Some(_) => Link::Attaching,
                },
                // On a node that has gone, what is attached stays until its pods have gone too.
                is_wanted: !pods.is_empty()
                    && node.as_ref().map_or(attachment.is_some(), |node| node.delegates_attachment),
                is_listed: node.iter().flat_map(|node| &node.volumes_attached).any(|it| it.name == name),
                is_in_use,
                is_out_of_service,
                waited: since
                    .filter(|_| plan::may_time_out(node.as_deref(), self.has_timeout))
                    .map(|since| now.since(since)),
            }
        };
        let node_states = Vec::from_iter(places.iter().map(&mut node_state));
        let is_shareable =
            volumes.iter().all(|it| it.spec.access_modes.iter().any(|mode| mode.ends_with("Many")));
        let left =
            node_states.iter().filter_map(|node_state| UNMOUNT_TIMEOUT.checked_sub(node_state.waited?));
        let action = Action::requeue_if(left.chain(poll).min()).even_on_failure();
        let mut outcome = Ok(());
        for ((node_state, place), step) in
            node_states.iter().zip(places.values()).zip(plan::plan(&node_states, is_shareable))
        {
            outcome =
                outcome.and(self.take(step, (disk, &volumes), (node_state, place), memory, context).await);
        }
        outcome?;
        Ok(action)
    }

    fn node_changed(&self, change: Change<'_, Node>, queue: &Queue<Task>) {
        self.note_departure(&change);
        let is_relevant = change.differs(|it| {
            (
                &it.volumes_in_use,
                &it.volumes_attached,
                it.is_ready(),
                it.is_out_of_service(),
                it.delegates_attachment,
            )
        });
        if is_relevant {
            let here = [IndexKey::OnNode(&change.key().name)];
            let (listed, attachments) =
                (change.both().flat_map(|node| &node.volumes_attached), self.attachments.find(here));
            queue.add_all(listed.filter_map(|it| Csi::parse(&it.name)).map(Task::Disk));
            queue.add_all(
                attachments.iter().filter_map(|it| self.disk_named(&it.spec.source.persistent_volume_name)),
            );
            queue.add_all(self.pods.find(here).iter().flat_map(|pod| self.tasks_of(pod)));
        }
    }

    fn backlog(&self) -> Vec<Task> {
        let (volumes, nodes, pods) = (self.volumes.list(), self.nodes.list(), self.pods.list());
        let listed =
            nodes.iter().flat_map(|node| &node.volumes_attached).filter_map(|it| Csi::parse(&it.name));
        let disks = volumes.iter().filter_map(|it| it.spec.csi.clone()).chain(listed).map(Task::Disk);
        disks.chain(pods.iter().flat_map(|pod| self.tasks_of(pod))).collect()
    }

    async fn reconcile(&self, task: &Task, context: &Context) -> Result<Action, Failure> {
        match task {
            Task::Disk(disk) => {
                let mut memory = self.memories.lock().remove(disk).unwrap_or_default();
                let outcome = self.tend(disk, &mut memory, context).await;
                if !memory.doubtful.is_empty() || !memory.unwanted_since.is_empty() {
                    self.memories.lock().insert(disk.clone(), memory);
                }
                outcome
            }
            Task::Warn(pod) => {
                self.pods
                    .object_ref(pod)
                    .inspect(|pod| context.events.warn(pod, "FailedAttachVolume", IN_TREE));
                Ok(Action::await_change())
            }
        }
    }
}
