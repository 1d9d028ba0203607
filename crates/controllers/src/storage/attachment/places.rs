//! Finds the nodes that have or need a disk, and what the caches say of it on each.

use std::collections::BTreeMap;
use std::sync::Arc;

use regent_runtime::Key;
use regent_runtime::view::{Meta, Text, decodable_only};
use serde_json::{Value, json};

use super::plan::{Link, NodeState};
use super::view::Attachment;
use super::{Memory, Reconciler, needs_volumes};
use crate::storage::disk::Disk;
use crate::storage::in_tree::{InlineVolume, Plugin};
use crate::storage::volume::{self, Volume};
use crate::workload::node::{self, Node};
use crate::workload::pod::Pod;
use crate::{index, undecodable};

/// One disk on one node.
#[derive(Default)]
pub(super) struct Place {
    pub(super) node: Option<Arc<Node>>,
    pub(super) attachment: Option<Arc<Attachment>>,
    pub(super) users: Vec<User>,
}

/// A pod that needs the disk.
pub(super) struct User {
    pub(super) pod: Arc<Pod>,
    through: Through,
}

enum Through {
    Claim(Arc<Volume>),
    /// The position among the pod's inline volumes.
    Inline(usize),
}

impl User {
    pub(super) fn inline(&self) -> Option<&InlineVolume> {
        match self.through {
            Through::Claim(_) => None,
            Through::Inline(at) => Some(&self.pod.rare().inline_volumes[at]),
        }
    }

    pub(super) fn volume_name(&self) -> &Text {
        match &self.through {
            Through::Claim(volume) => &volume.meta.key.name,
            Through::Inline(at) => &self.pod.rare().inline_volumes[*at].name,
        }
    }

    /// For a new attachment.
    pub(super) fn source(&self) -> Value {
        match self.inline() {
            Some(inline) => json!({"inlineVolumeSpec": inline.spec(&self.pod.meta.key.namespace)}),
            None => json!({"persistentVolumeName": self.volume_name()}),
        }
    }

    fn plugin(&self) -> Option<Plugin> {
        match &self.through {
            Through::Claim(volume) => volume.plugin(),
            Through::Inline(_) => self.inline()?.plugin(),
        }
    }
}

impl Reconciler {
    /// A detach reads the pods of its node again, and so fails on one that cannot be decoded.
    fn users(&self, disk: &Disk, volumes: &[Arc<Volume>]) -> Vec<User> {
        let mut users = Vec::new();
        for volume in volumes {
            let claim = volume.spec.claim_ref.as_ref().and_then(|it| self.claims.get(&it.key()));
            let is_bound =
                |claim: &Arc<_>| self.volume_of(claim).is_some_and(|it| it.meta.uid == volume.meta.uid);
            let Some(claim) = claim.filter(is_bound) else { continue };
            let Key { namespace, name } = &claim.meta.key;
            let pods = decodable_only(|| self.pods.find([index::referring(namespace, name)]));
            let mounting = pods.into_iter().filter(|pod| claim.is_mounted_by(pod));
            users.extend(mounting.map(|pod| User { pod, through: Through::Claim(volume.clone()) }));
        }
        for pod in decodable_only(|| self.pods.find([disk.index_key()])) {
            let at = pod.rare().inline_volumes.iter().position(|it| it.disk() == Some(disk));
            users.extend(at.map(|at| User { pod, through: Through::Inline(at) }));
        }
        users.retain(|user| needs_volumes(&user.pod));
        users
    }

    pub(super) fn places(
        &self,
        disk: &Disk,
        volumes: &[Arc<Volume>],
        memory: &Memory,
    ) -> BTreeMap<Text, Place> {
        let mut places = BTreeMap::<Text, Place>::new();
        if self.needs_attaching(disk) {
            for user in self.users(disk, volumes) {
                places.entry(user.pod.node.0.clone()).or_default().users.push(user);
            }
        }
        let is_of_disk = |attachment: &Meta| {
            let mut names = self.nodes.keys().into_iter().filter_map(|node| disk.attachment_name(&node.name));
            names.any(|name| *attachment.key.name == name)
        };
        let index_keys = volumes.iter().map(|it| index::referring("", &it.meta.key.name));
        let attached = undecodable::read_needing(&self.attachments, is_of_disk, || {
            self.attachments.find(index_keys.chain([disk.index_key()]))
        });
        // Only a node's own list shows that it has a LUN.
        let listing = undecodable::read_needing(
            &self.nodes,
            |_| disk.csi().is_none(),
            || self.nodes.find([index::referring("", &disk.to_string())]),
        );
        let names = attached
            .iter()
            .map(|it| &it.spec.node_name)
            .chain(listing.iter().map(|it| &it.meta.key.name))
            .chain(memory.doubtful.keys())
            .chain(&memory.connected)
            // Once it is unlisted, nothing else leads to an attachment whose volume has gone.
            .chain(memory.unwanted_since.keys());
        for name in names {
            places.entry(name.clone()).or_default();
        }
        for (name, place) in &mut places {
            place.node = node::named(&self.nodes, name);
            place.attachment =
                disk.attachment_name(name).and_then(|it| self.attachments.get(&Key::cluster_scoped(it)));
        }
        places
    }

    /// Also brings `memory` up to date.
    pub(super) fn node_state(
        &self,
        disk: &Disk,
        name: &Text,
        place: &Place,
        memory: &mut Memory,
    ) -> NodeState {
        let (Place { node, attachment, users }, unique_name) = (place, disk.to_string());
        let is_it = |other: &str| other == unique_name;
        if disk.csi().is_none() && node.iter().flat_map(|it| &it.volumes_attached).any(|it| is_it(&it.name)) {
            memory.connected.insert(name.clone());
        }
        if attachment.is_some() {
            memory.doubtful.remove(name);
        }
        let link = match attachment {
            Some(attachment) => attachment.link(),
            None if memory.connected.contains(name) => Link::Attached,
            None if memory.doubtful.contains_key(name) => Link::Doubtful,
            None => Link::Absent,
        };
        let is_there = !matches!(link, Link::Absent | Link::Doubtful);
        // What is attached stays until its pods have gone, even if the Node or the CSINode has gone before.
        let is_wanted = node.as_ref().map_or(is_there, |node| node.delegates_attachment)
            && users.iter().any(|user| is_there || self.is_left_to_us(user, name));
        let unwanted = memory.time_unwanted(name, users.is_empty() && is_there);
        NodeState { link, is_wanted, ..self.report((name, node.as_deref()), is_it, unwanted) }
    }

    /// Not if the node's kubelet still uses the in-tree plug-in, which attaches the disk as it mounts it.
    fn is_left_to_us(&self, user: &User, node: &Text) -> bool {
        user.plugin().filter(|plugin| plugin.is_kubelets_choice()).is_none_or(|plugin| {
            self.csi_nodes.get(&volume::key(node)).is_some_and(|it| it.migrated.contains(&plugin))
        })
    }
}

impl Attachment {
    pub(super) fn link(&self) -> Link {
        match self.status.attached {
            _ if self.meta.is_deleting() => Link::Detaching,
            true => Link::Attached,
            false => Link::Attaching,
        }
    }
}
