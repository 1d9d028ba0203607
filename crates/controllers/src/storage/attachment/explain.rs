//! Why a pod's disk is not attached to its node.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{self, PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::{CSIDriver, VolumeAttachment};
use regent_runtime::view::Text;

use super::plan::{self, Link, NodeState, Step};
use super::view::{Attachment, Driver};
use super::{SPEC, needs_volumes};
use crate::storage::volume::{self, Volume};
use crate::why::pod::Described;
use crate::why::{Finding, Found, Narrow, Reader, Reason, Subject, node};
use crate::workload::claim::VolumeClaim;
use crate::workload::node::Node;

async fn attachments(reader: &Reader, volume: &str) -> Found<Vec<Arc<Attachment>>> {
    reader
        .list::<VolumeAttachment, Attachment>("", Narrow::All, |it| {
            it.volume_name().is_some_and(|it| **it == *volume)
        })
        .await
}

/// Where a volume is attached, as far as that can be read.
pub(in crate::storage) async fn nodes_of(reader: &Reader, volume: &str) -> Vec<Text> {
    match volume.is_empty() {
        true => Vec::new(),
        false => attachments(reader, volume)
            .await
            .unwrap_or_default()
            .iter()
            .map(|it| it.spec.node_name.clone())
            .collect(),
    }
}

pub(crate) async fn unattached_disks(reader: &Reader, pod: &Described) -> Found<Vec<Finding>> {
    let mut findings = Vec::new();
    for mount in &pod.rare().mounts {
        if let Some(claim) = reader
            .get::<PersistentVolumeClaim, VolumeClaim>(&pod.meta.key.sibling(mount.claim.clone()))
            .await?
        {
            findings.extend(unattached(reader, pod, &claim).await?);
        }
    }
    Ok(findings)
}

/// One disk on one node, as the plan sees it, with the pod that needs it there.
struct Place {
    state: NodeState,
    attachment: Option<Arc<Attachment>>,
    user: Option<Arc<Described>>,
}

/// `None` if the claim's disk is attached where `pod` is, or needs no attaching.
pub(in crate::storage) async fn unattached(
    reader: &Reader,
    pod: &Described,
    claim: &VolumeClaim,
) -> Found<Option<Finding>> {
    let Some(volume) = reader.get::<PersistentVolume, Volume>(&volume::key(&claim.spec.volume_name)).await?
    else {
        return Ok(None);
    };
    let (subject, here) = (Subject::of::<PersistentVolume>(&volume.meta.key), &pod.node.0);
    let disk = volume.disk();
    let Some((disk, csi)) = disk.as_ref().and_then(|disk| Some((disk, disk.csi()?))) else { return Ok(None) };
    if reader
        .get::<CSIDriver, Driver>(&volume::key(&csi.driver))
        .await?
        .is_some_and(|it| it.skips_attaching())
    {
        return Ok(None);
    }
    let attachments = attachments(reader, &volume.meta.key.name).await?;
    let mut places = Vec::new();
    for name in
        [here].into_iter().chain(attachments.iter().map(|it| &it.spec.node_name).filter(|it| *it != here))
    {
        let node = reader.get::<v1::Node, Node>(&volume::key(name)).await?;
        if name == here && !node.as_ref().is_some_and(|it| it.delegates_attachment) {
            return Ok(None);
        }
        let users = node::pods_on(reader, &claim.meta.key.namespace, name).await?.0;
        let user = users.into_iter().find(|it| claim.is_mounted_by(it) && needs_volumes(it));
        let attachment = attachments.iter().find(|it| it.spec.node_name == *name).cloned();
        let link = attachment.as_ref().map_or(Link::Absent, |it| it.link());
        let state = NodeState {
            link,
            is_wanted: user.is_some(),
            ..NodeState::reported(name, node.as_deref(), |it| it == disk.to_string())
        };
        places.push(Place { state, attachment, user });
    }
    let steps = plan::plan(&Vec::from_iter(places.iter().map(|it| it.state.clone())), volume.is_shareable());
    let since = pod.rare().scheduled.unwrap_or(pod.meta.created);
    Ok(Some(match (steps[0], &places[0].attachment) {
        (Some(Step::Blocked), _) => {
            let others = Vec::from_iter(places[1..].iter().map(|it| &*it.state.node)).join(", ");
            let message =
                format!("can be on one node only: it is needed on {here}, and is still attached to {others}");
            let mut finding = subject.has(Reason::AttachedElsewhere, message).since(since);
            for (place, step) in places.iter().zip(steps).skip(1) {
                finding.because.push(place.hold(reader, step).await?);
            }
            finding
        }
        (None, Some(attachment)) if attachment.link() == Link::Attached => return Ok(None),
        (None, Some(attachment)) => {
            subject.says(format!("is not attached to {here}")).because([left_to_attacher(attachment)])
        }
        _ => subject
            .says(format!("is not attached to {here}"))
            .since(since)
            .because([reader.overdue(&SPEC, "attach it").await]),
    }))
}

impl Place {
    /// Why the disk stays here.
    async fn hold(&self, reader: &Reader, step: Option<Step>) -> Found {
        let node = &self.state.node;
        Ok(match (&self.user, step, &self.attachment) {
            (Some(pod), ..) if pod.meta.is_deleting() => pod.explain(reader).await,
            (Some(pod), ..) => pod.subject().has(Reason::AttachedElsewhere, format!("uses it on {node}")).since(pod.meta.created).advice(
                "stop that pod, or run both on one node; a Deployment with such a volume needs the strategy Recreate",
            ),
            (None, Some(_), _) => reader.overdue(&SPEC, &format!("detach it from {node}")).await,
            (None, None, Some(attachment)) if attachment.link() == Link::Detaching => left_to_attacher(attachment),
            (None, None, _) => node::outage(reader, node).await?.unwrap_or_else(|| {
                Subject::of::<v1::Node>(&volume::key(node))
                    .has(Reason::AttachedElsewhere, "still has it mounted, though no pod there needs it")
                    .advice("read that kubelet's log for the unmount that fails")
            }),
        })
    }
}

fn left_to_attacher(attachment: &Attachment) -> Finding {
    let Attachment { meta, spec, status, .. } = attachment;
    let (work, error) = if meta.is_deleting() {
        ("detach it from", &status.detach_error)
    } else {
        ("attach it to", &status.attach_error)
    };
    let detail = error.as_ref().map(|it| format!(": {}", it.message)).unwrap_or_default();
    Subject::of::<VolumeAttachment>(&meta.key)
        .has(Reason::NotAttached, format!("waits for {} to {work} {}{detail}", spec.attacher, spec.node_name))
        .since(meta.deleted.unwrap_or(meta.created))
        .advice("check that this driver's attacher runs, and read its log")
}
