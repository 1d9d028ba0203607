//! Confirms with the server that a disk may be taken from a node.

use std::collections::BTreeSet;

use regent_runtime::Key;
use regent_runtime::api::{Api, Error};
use regent_runtime::view::{Text, View, decodable_only};

use super::places::Place;
use super::view::Driver;
use super::{Reconciler, needs_volumes};
use crate::storage::disk::Disk;
use crate::storage::in_tree::Plugin;
use crate::storage::volume;
use crate::workload::claim::{Phase, VolumeClaim};
use crate::workload::node::Node;
use crate::workload::pod::Pod;
use crate::{confirm, index};

impl Reconciler {
    /// `volumes` are those that name the disk.
    pub(super) async fn confirm_detach(
        &self,
        (disk, mut volumes): (&Disk, BTreeSet<Text>),
        (node, place): (&Text, &Place),
        api: &Api,
    ) -> Result<(), Error> {
        let unique_name = disk.to_string();
        self.confirm_node(node, place.node.as_deref(), |name| name == unique_name, api).await?;
        if let Some(csi) = disk.csi().filter(|_| !self.needs_attaching(disk)) {
            let (drivers, key) = (self.drivers.resource(), volume::key(&csi.driver));
            let live = confirm::live::<Driver>(api, drivers, &key).await?;
            return confirm::require(live.is_some_and(|it| it.skips_attaching()), drivers, &key);
        }
        // With pods, the reason is in the Node: it is down, and its kubelet attaches for itself.
        if !place.users.is_empty() {
            return Ok(());
        }
        volumes.extend(place.attachment.as_ref().and_then(|it| it.volume_name()).cloned());
        self.confirm_unclaimed(&volumes, node, api).await?;
        if disk.csi().is_none_or(|csi| Plugin::has_moved_to(&csi.driver)) {
            self.confirm_not_inline(node, |other| other == disk, api).await?;
        }
        Ok(())
    }

    /// Fails unless the server's node says what ours did about the disk. One that our cache lacks may be there.
    pub(super) async fn confirm_node(
        &self,
        name: &Text,
        cached: Option<&Node>,
        is_it: impl Fn(&str) -> bool,
        api: &Api,
    ) -> Result<(), Error> {
        let (nodes, key) = (self.nodes.resource(), Key::cluster_scoped(name.clone()));
        let state = |node: &Node| {
            let is_listed = node.volumes_attached.iter().any(|it| is_it(&it.name));
            let is_in_use = node.volumes_in_use.iter().any(|it| is_it(it));
            [is_listed, is_in_use, node.is_ready(), node.is_out_of_service(), node.delegates_attachment]
        };
        let live = confirm::live::<Node>(api, nodes, &key).await?;
        confirm::require(live.as_ref().map(state) == cached.map(state), nodes, &key)
    }

    /// Fails if the server has a pod on the node, in any Namespace, that needs the disk without a claim.
    pub(super) async fn confirm_not_inline(
        &self,
        node: &Text,
        is_it: impl Fn(&Disk) -> bool,
        api: &Api,
    ) -> Result<(), Error> {
        let pods = self.pods.resource();
        let needs = |json: &str| {
            let pod = Pod::decode(json.as_bytes())?;
            Ok(needs_volumes(&pod) && pod.rare().inline_volumes.iter().filter_map(|it| it.disk()).any(&is_it))
        };
        let is_needed = api.any(pods.collection("").with_field("spec.nodeName", node), needs).await?;
        confirm::require(!is_needed, pods, &Key::cluster_scoped(node.clone()))
    }

    /// Fails if the server has a pod on the node that needs one of the volumes.
    pub(super) async fn confirm_unclaimed(
        &self,
        volumes: &BTreeSet<Text>,
        node: &Text,
        api: &Api,
    ) -> Result<(), Error> {
        for volume in volumes {
            // Also the claims that name the volume, in case it or its `claimRef` was removed under a running pod.
            let naming = decodable_only(|| self.claims.find([index::referring("", volume)]));
            let reference = self.volumes.get(&volume::key(volume)).and_then(|it| it.spec.claim_ref.clone());
            let named = reference.iter().filter(|it| it.is_addressable()).map(|it| it.key());
            for key in BTreeSet::from_iter(named.chain(index::keys(naming))) {
                self.confirm_unmounted(&key, volume, node, api).await?;
            }
        }
        Ok(())
    }

    async fn confirm_unmounted(&self, key: &Key, volume: &Text, node: &Text, api: &Api) -> Result<(), Error> {
        // Stock's role may only list claims.
        let claim = confirm::listed::<VolumeClaim>(api, self.claims.resource(), key).await?;
        let has_had_it =
            |claim: &VolumeClaim| claim.spec.volume_name == *volume && claim.status.phase != Phase::Pending;
        let Some(claim) = claim.filter(has_had_it) else { return Ok(()) };
        let pods = self.pods.resource();
        let on_node = pods.collection(&key.namespace).with_field("spec.nodeName", node);
        let needs = |json: &str| {
            Pod::decode(json.as_bytes()).map(|pod| needs_volumes(&pod) && claim.is_mounted_by(&pod))
        };
        confirm::require(!api.any(on_node, needs).await?, pods, key)
    }
}
