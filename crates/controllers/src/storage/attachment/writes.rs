//! Carries out one step for one disk on one node.

use std::collections::BTreeSet;
use std::sync::Arc;

use regent_runtime::api::{Api, Error};
use regent_runtime::view::{Text, View, decodable_only};
use regent_runtime::{Context, Key, ObjectRef};
use serde_json::json;

use super::plan::{Link, NodeState, Step};
use super::{Memory, Place, Reconciler, needs_volumes};
use crate::node::patch_node;
use crate::storage::volume::{self, Csi, Volume};
use crate::workload::claim::{Phase, VolumeClaim};
use crate::workload::node::{AttachedVolume, Node};
use crate::workload::pod::Pod;
use crate::{confirm, index};

impl Reconciler {
    /// Fails unless the server's node says what ours did about the disk. One that our cache lacks may be there.
    async fn confirm_node(
        &self,
        disk: &Csi,
        node_state: &NodeState,
        cached: Option<&Node>,
        api: &Api,
    ) -> Result<(), Error> {
        let (nodes, key, name) = (
            self.nodes.resource(),
            Key::cluster_scoped(node_state.node.clone()),
            Text::from(disk.to_string()),
        );
        let state = |node: &Node| {
            let is_listed = node.volumes_attached.iter().any(|it| it.name == name);
            [is_listed, node.volumes_in_use.contains(&name), node.is_ready(), node.is_out_of_service()]
        };
        let live = confirm::live::<Node>(api, nodes, &key).await?;
        confirm::require(live.as_ref().map(state) == cached.map(state), nodes, &key)
    }

    /// Fails if the server has a pod on the node that needs the volume.
    async fn confirm_unwanted(&self, volume: &Text, node_state: &NodeState, api: &Api) -> Result<(), Error> {
        // Also the claims that name the volume, in case it or its `claimRef` was removed under a running pod.
        let naming = decodable_only(|| self.claims.find([index::referring("", volume)]));
        let reference = self.volumes.get(&volume::key(volume)).and_then(|it| it.spec.claim_ref.clone());
        let named = reference.iter().filter(|it| it.is_addressable()).map(|it| it.key());
        for key in BTreeSet::from_iter(named.chain(naming.iter().map(|claim| claim.meta.key.clone()))) {
            self.confirm_unmounted(&key, volume, node_state, api).await?;
        }
        Ok(())
    }

    async fn confirm_unmounted(
        &self,
        key: &Key,
        volume: &Text,
        node_state: &NodeState,
        api: &Api,
    ) -> Result<(), Error> {
        // Stock's role may only list claims.
        let claim = confirm::listed::<VolumeClaim>(api, self.claims.resource(), key).await?;
        let has_had_it =
            |claim: &VolumeClaim| claim.spec.volume_name == *volume && claim.status.phase != Phase::Pending;
        let Some(claim) = claim.filter(has_had_it) else { return Ok(()) };
        let pods = self.pods.resource();
        let on_node = pods.collection(&key.namespace).with_field("spec.nodeName", &node_state.node);
        let needs = |json: &str| {
            Pod::decode(json.as_bytes()).map(|pod| needs_volumes(&pod) && claim.is_mounted_by(&pod))
        };
        confirm::require(!api.any(on_node, needs).await?, pods, key)
    }

    pub(super) async fn take(
        &self,
        step: Option<Step>,
        (disk, volumes): (&Csi, &[Arc<Volume>]),
        (node_state, place): (&NodeState, &Place),
        memory: &mut Memory,
        Context { api, events, .. }: &Context,
    ) -> Result<(), Error> {
        let attachments = self.attachments.resource();
        let pods = || {
            place.pods.iter().map(|(pod, volume)| (ObjectRef::new(self.pods.resource(), &pod.meta), volume))
        };
        let warn = |why: &str| {
            pods().for_each(|(pod, volume)| {
                events.warn(&pod, "FailedAttachVolume", format!("Cannot attach volume {volume}: {why}"))
            })
        };
        match (step, &place.node, &place.attachment) {
            (Some(Step::Attach), ..) => {
                let earlier = memory.doubtful.remove(&node_state.node);
                let Some(volume) = earlier.clone().or_else(|| Some(place.pods.first()?.1.clone())) else {
                    return Ok(());
                };
                let spec = json!({"attacher": disk.driver, "nodeName": node_state.node, "source": {"persistentVolumeName": volume}});
                let attachment =
                    json!({"metadata": {"name": disk.attachment_name(&node_state.node)}, "spec": spec});
                if let Err(error) = api.create(attachments.collection(""), &attachment).await {
                    // Until the cache shows it, no other node may have the disk.
                    if earlier.is_some() || error.outcome_is_unknown() || error.is_already_exists() {
                        memory.doubtful.insert(node_state.node.clone(), volume);
                    }
                    error.is_news().then(|| warn(&error.to_string()));
                    return Err(error);
                }
            }
            (Some(step @ (Step::List | Step::Unlist)), Some(node), _) => {
                let (mut listed, name) = (node.volumes_attached.clone(), disk.to_string());
                listed.retain(|it| *it.name != *name);
                listed.extend(
                    (step == Step::List)
                        .then(|| AttachedVolume { name: name.into(), ..AttachedVolume::default() }),
                );
                patch_node(api, node, Some("status"), json!({"status": {"volumesAttached": listed}})).await?;
                for (pod, volume) in pods().filter(|_| step == Step::List) {
                    events.note(&pod, "SuccessfulAttachVolume", format!("Volume {volume} is attached"));
                }
            }
            (Some(Step::Detach), node, Some(attachment)) => {
                self.confirm_node(disk, node_state, node.as_deref(), api).await?;
                if place.pods.is_empty() && self.needs_attaching(disk) {
                    let names = volumes.iter().map(|volume| &volume.meta.key.name);
                    for volume in
                        BTreeSet::from_iter(names.chain([&attachment.spec.source.persistent_volume_name]))
                    {
                        self.confirm_unwanted(volume, node_state, api).await?;
                    }
                }
                api.delete(attachment.meta.key.path(attachments), &attachment.meta.uid, None, None).await?;
                node_state
                    .force()
                    .filter(|_| node_state.is_in_use)
                    .inspect(|reason| self.metrics.forced.with_label_values(&[reason]).inc());
            }
            (Some(Step::Blocked), ..) => {
                warn("Multi-Attach error: it can be on one node only, and is still on another")
            }
            (None, _, Some(attachment)) if node_state.link == Link::Attaching => {
                attachment.status.attach_error.iter().for_each(|it| warn(&it.message))
            }
            _ => {}
        }
        Ok(())
    }
}
