//! The controller's keys, and which of them a change concerns.

use std::fmt;
use std::sync::Arc;

use regent_runtime::view::{IndexKey, Text};
use regent_runtime::{Change, Key, Queue};

use super::view::Attachment;
use super::{Reconciler, needs_volumes};
use crate::index;
use crate::storage::disk::Disk;
use crate::storage::in_tree::Unattachable;
use crate::storage::volume::{self, Volume};
use crate::workload::claim::{Phase, VolumeClaim};
use crate::workload::node::Node;
use crate::workload::pod::Pod;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Task {
    Disk(Disk),
    /// An attachment whose volume has gone.
    Orphan(Key),
    /// A pod with a volume that we cannot attach.
    Warn(Key),
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disk(disk) => disk.fmt(f),
            Self::Orphan(attachment) => write!(f, "attachment {attachment}"),
            Self::Warn(pod) => write!(f, "pod {pod}"),
        }
    }
}

fn listed_by(node: &Node) -> impl Iterator<Item = Task> {
    node.volumes_attached.iter().filter_map(|it| Disk::parse(&it.name)).map(Task::Disk)
}

impl Reconciler {
    pub(super) fn volume_of(&self, claim: &VolumeClaim) -> Option<Arc<Volume>> {
        let is_bound = matches!(claim.status.phase, Phase::Bound | Phase::Other(_));
        self.volumes.get(&volume::key(&claim.spec.volume_name)).filter(|it| is_bound && it.is_for(claim))
    }

    pub(super) fn disk_named(&self, volume: &Text) -> Option<Disk> {
        self.volumes.get(&volume::key(volume))?.disk()
    }

    /// Each with the name of its volume.
    pub(super) fn disks_of(&self, pod: &Pod) -> Vec<(Text, Result<Disk, Unattachable>)> {
        let claimed = pod.rare().mounts.iter().filter_map(|mount| {
            let volume = self.volume_of(&*self.claims.get(&pod.meta.key.sibling(mount.claim.clone()))?)?;
            Some((volume.meta.key.name.clone(), volume.attachable()?))
        });
        claimed.chain(pod.rare().inline_volumes.iter().map(|it| (it.name.clone(), it.disk.clone()))).collect()
    }

    pub(super) fn tasks_of(&self, pod: &Pod) -> Vec<Task> {
        let warning = || (needs_volumes(pod) && !pod.is_ready).then(|| Task::Warn(pod.meta.key.clone()));
        let disks = self.disks_of(pod).into_iter();
        disks.filter_map(|(_, disk)| disk.ok().map(Task::Disk).or_else(warning)).collect()
    }

    pub(super) fn tasks_of_pods_on(&self, node: &str) -> Vec<Task> {
        self.pods.find([IndexKey::OnNode(node)]).iter().flat_map(|pod| self.tasks_of(pod)).collect()
    }

    pub(super) fn task_for(&self, attachment: &Attachment) -> Task {
        let source = &attachment.spec.source;
        let inline = source.inline_volume_spec.as_ref().map(|it| Disk::Csi(it.csi.clone()));
        let disk = inline.or_else(|| self.disk_named(&source.persistent_volume_name));
        disk.map_or_else(|| Task::Orphan(attachment.meta.key.clone()), Task::Disk)
    }

    pub(super) fn volume_changed(&self, change: Change<'_, Volume>, queue: &Queue<Task>) {
        queue.add_all(change.both().filter_map(Volume::disk).map(Task::Disk));
        if let Some(volume) = change.gone() {
            let attachments = self.attachments.find([index::referring("", &volume.meta.key.name)]);
            queue.add_all(index::keys(attachments).into_iter().map(Task::Orphan));
        }
    }

    pub(super) fn node_changed(&self, change: Change<'_, Node>, queue: &Queue<Task>) {
        let name = &change.key().name;
        if change.old.and(change.new).is_none() {
            self.note_departure(name, change.gone());
        }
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
            queue.add_all(change.both().flat_map(listed_by));
            // A LUN that is no longer listed may still have been in use.
            let used = change.both().flat_map(|node| &node.volumes_in_use).filter_map(|it| Disk::parse(it));
            queue.add_all(used.filter(|disk| disk.csi().is_none()).map(Task::Disk));
            queue.add_all(self.attachments.find([IndexKey::OnNode(name)]).iter().map(|it| self.task_for(it)));
            queue.add_all(self.tasks_of_pods_on(name));
        }
    }

    pub(super) fn backlog(&self) -> Vec<Task> {
        let mut tasks = Vec::from_iter(self.volumes.list().iter().filter_map(|it| it.disk()).map(Task::Disk));
        tasks.extend(self.nodes.list().iter().flat_map(|node| listed_by(node)));
        tasks.extend(self.attachments.list().iter().map(|it| self.task_for(it)));
        tasks.extend(self.pods.list().iter().flat_map(|pod| self.tasks_of(pod)));
        // After a restore, only these lead to a LUN on a node that has gone.
        tasks.extend(self.memories.lock().keys().cloned());
        tasks
    }
}
