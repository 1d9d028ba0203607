//! Carries out one step for one disk on one node.

use std::sync::Arc;

use regent_runtime::api::{Api, Error};
use regent_runtime::view::Text;
use regent_runtime::{Context, ObjectRef};
use serde_json::json;

use super::places::Place;
use super::plan::{Link, NodeState, Step};
use super::{Memory, Reconciler};
use crate::node::patch_node;
use crate::storage::disk::Disk;
use crate::storage::volume::Volume;
use crate::workload::node::{AttachedVolume, Node};

async fn set_listed(api: &Api, node: &Node, disk: &Disk, is_listed: bool) -> Result<(), Error> {
    let (mut listed, name) = (node.volumes_attached.clone(), Text::from(disk.to_string()));
    listed.retain(|it| it.name != name);
    listed.extend(is_listed.then(|| AttachedVolume { name, ..AttachedVolume::default() }));
    patch_node(api, node, Some("status"), json!({"status": {"volumesAttached": listed}})).await
}

impl Reconciler {
    pub(super) async fn take(
        &self,
        step: Option<Step>,
        (disk, volumes): (&Disk, &[Arc<Volume>]),
        (node_state, place): (&NodeState, &Place),
        memory: &mut Memory,
        Context { api, events, .. }: &Context,
    ) -> Result<(), Error> {
        let (attachments, name) = (self.attachments.resource(), &node_state.node);
        let pods = || {
            place
                .users
                .iter()
                .map(|it| (ObjectRef::new(self.pods.resource(), &it.pod.meta), it.volume_name()))
        };
        let warn = |why: &str| {
            pods().for_each(|(pod, volume)| {
                events.warn(&pod, "FailedAttachVolume", format!("Cannot attach volume {volume}: {why}"))
            })
        };
        let confirm = || {
            let names = volumes.iter().map(|volume| volume.meta.key.name.clone()).collect();
            self.confirm_detach((disk, names), (name, place), api)
        };
        match (step, disk, &place.node) {
            (Some(Step::Attach), Disk::Csi(csi), _) => {
                let earlier = memory.doubtful.remove(name);
                let Some(source) = earlier.clone().or_else(|| Some(place.users.first()?.source())) else {
                    return Ok(());
                };
                let spec = json!({"attacher": csi.driver, "nodeName": name, "source": source});
                let attachment = json!({"metadata": {"name": disk.attachment_name(name)}, "spec": spec});
                if let Err(error) = api.create(attachments.collection(""), &attachment).await {
                    // Until the cache shows it, no other node may have the disk.
                    if earlier.is_some() || error.outcome_is_unknown() || error.is_already_exists() {
                        memory.doubtful.insert(name.clone(), source);
                    }
                    error.is_news().then(|| warn(&error.to_string()));
                    return Err(error);
                }
            }
            // To list a LUN is to attach it.
            (Some(Step::Attach | Step::List), _, Some(node)) => {
                let outcome = set_listed(api, node, disk, true).await;
                // The Node may be deleted before we look at it again. A shadow's write has listed nothing.
                let may_be_listed = outcome.as_ref().err().is_none_or(Error::outcome_is_unknown);
                if disk.csi().is_none() && may_be_listed && self.leadership.confirm().await {
                    memory.connected.insert(name.clone());
                }
                outcome?;
                for (pod, volume) in pods() {
                    events.note(&pod, "SuccessfulAttachVolume", format!("Volume {volume} is attached"));
                }
            }
            (Some(Step::Unlist), _, Some(node)) => {
                // To the next leader, an unlisted LUN is free.
                if disk.csi().is_none() {
                    confirm().await?;
                }
                set_listed(api, node, disk, false).await?;
            }
            (Some(Step::Detach), ..) => {
                confirm().await?;
                let was_there = match &place.attachment {
                    Some(it) => api.delete(it.meta.key.path(attachments), &it.meta.uid, None, None).await?,
                    None => memory.connected.remove(name),
                };
                was_there.then(|| self.metrics.note_detach(node_state));
            }
            (Some(Step::Blocked), ..) => {
                warn("Multi-Attach error: it can be on one node only, and is still on another")
            }
            (None, ..) if node_state.link == Link::Attaching => place
                .attachment
                .iter()
                .flat_map(|it| &it.status.attach_error)
                .for_each(|it| warn(&it.message)),
            _ => {}
        }
        Ok(())
    }
}
