//! Carries out one step for one disk on one node.

use serde_json::json;

use super::plan::{Link, Site, Step};
use super::{Controller, Memory, Place};
use crate::cache::AnyCache;
use crate::client::Error;
use crate::controllers::node::amend;
use crate::controllers::storage::volume::Csi;
use crate::controllers::workload::node::AttachedVolume;
use crate::reconcile::{Context, Subject};

impl Controller {
    pub(super) async fn take(
        &self,
        step: Option<Step>,
        disk: &Csi,
        (site, place): (&Site, &Place),
        memory: &mut Memory,
        Context { api, events, .. }: &Context,
    ) -> Result<(), Error> {
        let attachments = &self.attachments.source().resource;
        let pods = || {
            place
                .pods
                .iter()
                .map(|(pod, volume)| (Subject::new(&self.pods.source().resource, &pod.meta), volume))
        };
        let warn = |why: &str| {
            pods().for_each(|(pod, volume)| {
                events.warn(&pod, "FailedAttachVolume", format!("Cannot attach volume {volume}: {why}"))
            })
        };
        match (step, &place.node, &place.attachment) {
            (Some(Step::Attach), ..) => {
                let earlier = memory.doubtful.remove(&site.node);
                let Some(volume) = earlier.clone().or_else(|| Some(place.pods.first()?.1.clone())) else {
                    return Ok(());
                };
                let spec = json!({"attacher": disk.driver, "nodeName": site.node, "source": {"persistentVolumeName": volume}});
                let attachment =
                    json!({"metadata": {"name": disk.attachment_name(&site.node)}, "spec": spec});
                if let Err(error) = api.create(attachments.collection(""), &attachment).await {
                    // Until the cache shows it, no other node may have the disk.
                    if earlier.is_some() || error.outcome_is_unknown() || error.is_already_exists() {
                        memory.doubtful.insert(site.node.clone(), volume);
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
                amend(api, node, Some("status"), json!({"status": {"volumesAttached": listed}})).await?;
                for (pod, volume) in pods().filter(|_| step == Step::List) {
                    events.note(&pod, "SuccessfulAttachVolume", format!("Volume {volume} is attached"));
                }
            }
            (Some(Step::Detach), node, Some(attachment)) => {
                // A node that our cache lacks may be there all the same, with the volume mounted.
                if node.is_none() {
                    let nodes = self.nodes.source().resource.collection("");
                    if api.find::<serde::de::IgnoredAny>(nodes, &site.node).await?.is_some() {
                        return Ok(());
                    }
                }
                api.delete(attachment.meta.key.path(attachments), &attachment.meta.uid, None, None).await?;
                site.force()
                    .filter(|_| site.is_in_use)
                    .inspect(|reason| self.metrics.forced.with_label_values(&[reason]).inc());
            }
            (Some(Step::Blocked), ..) => {
                warn("Multi-Attach error: it can be on one node only, and is still on another")
            }
            (None, _, Some(attachment)) if site.link == Link::Attaching => {
                attachment.status.attach_error.iter().for_each(|it| warn(&it.message))
            }
            _ => {}
        }
        Ok(())
    }
}
