//! Why a claim is not bound, or a volume not reclaimed.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{self, PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::{CSIDriver, StorageClass};
use regent_runtime::api::Resource;
use regent_runtime::view::Metadata;

use super::SPEC;
use super::claims::{self, Class, Obstacle, Step};
use crate::storage::volume::{self, Reclaim, Volume};
use crate::storage::{attachment, ephemeral};
use crate::why::pod::Described;
use crate::why::{Explainer, Finding, Found, Narrow, Reader, Reason, Subject, deletion, some_of, viewed};
use crate::workload::claim::{Phase, VolumeClaim};

pub(crate) const CLAIM: Explainer = |reader, kind, key| viewed(reader, kind, key, claim);
pub(crate) const VOLUME: Explainer = |reader, kind, key| viewed(reader, kind, key, volume);

async fn claim(reader: &Reader, subject: &Subject, claim: &VolumeClaim) -> Found {
    let mounting = async |fields: &str, test: fn(&Described) -> bool| {
        let is_wanted = |pod: &Described| test(pod) && pod.is_active() && claim.is_mounted_by(pod);
        let pods = reader
            .list::<v1::Pod, _>(&claim.meta.key.namespace, Narrow::Fields(fields.into()), is_wanted)
            .await;
        pods.map(|pods| pods.into_iter().next())
    };
    if claim.status.phase == Phase::Bound {
        let bound = subject.says(format!("is bound to volume {}", claim.spec.volume_name));
        let starting =
            |pod: &Described| !pod.node.is_empty() && pod.phase == crate::workload::pod::Phase::Pending;
        let Ok(Some(pod)) = mounting("status.phase=Pending,spec.nodeName!=", starting).await else {
            return Ok(bound);
        };
        return Ok(
            bound.because(attachment::explain::unattached(reader, &pod, claim).await.unwrap_or_default())
        );
    }
    let finding = unbound(reader, subject, claim).await?;
    if finding.reason != Some(Reason::NoConsumer) {
        return Ok(finding);
    }
    Ok(match mounting("status.phase=Pending", |_| true).await? {
        Some(pod) if pod.node.is_empty() => subject
            .says("is bound only once its pod is scheduled")
            .since(claim.meta.created)
            .because([pod.unscheduled(reader).await?]),
        Some(pod) => past_the_scheduler(finding, &pod),
        None => finding,
    })
}

fn past_the_scheduler(finding: Finding, pod: &Described) -> Finding {
    let message = format!(
        "is bound only by the scheduler, which never saw pod {}: it sets nodeName",
        pod.meta.key.name
    );
    Finding { message, ..finding }.advice("place the pod with a nodeSelector instead")
}

/// Those of a pod's claims that hold it up.
pub(crate) async fn unbound_claims(reader: &Reader, pod: &Described) -> Found<Vec<Finding>> {
    let (claims, mut findings) = (Resource::of::<PersistentVolumeClaim>(), Vec::new());
    for mount in &pod.rare().mounts {
        let key = pod.meta.key.sibling(mount.claim.clone());
        let subject = Subject::new(&claims, &key);
        findings.push(match reader.get_of::<VolumeClaim>(&claims, &key).await? {
            None if mount.is_ephemeral => {
                subject.says("does not exist").because([reader.overdue(&ephemeral::SPEC, "create it").await])
            }
            None => subject
                .has(Reason::ObjectMissing, "does not exist")
                .since(pod.meta.created)
                .advice("create it, or correct the pod's volume"),
            Some(claim) if claim.meta.is_deleting() => deletion::explain(reader, &claims, &claim.meta).await,
            Some(claim) if claim.status.phase == Phase::Bound => continue,
            Some(claim) => match subject.or_unread(unbound(reader, &subject, &claim).await) {
                // The scheduler's own words then say more.
                waiting if waiting.reason == Some(Reason::NoConsumer) && pod.node.is_empty() => continue,
                waiting if waiting.reason == Some(Reason::NoConsumer) => past_the_scheduler(waiting, pod),
                other => other,
            },
        });
    }
    Ok(findings)
}

async fn unbound(reader: &Reader, subject: &Subject, claim: &VolumeClaim) -> Found {
    let (class, name) = (claim.class(), &claim.spec.volume_name);
    let classes = reader.list::<StorageClass, Class>("", Narrow::All, |_| true).await?;
    let volumes: Vec<Arc<Volume>> = match name.is_empty() {
        true => {
            let is_on_offer = |it: &Volume| it.spec.claim_ref.is_none() || it.is_for(claim);
            reader.list::<PersistentVolume, _>("", Narrow::All, is_on_offer).await?
        }
        false => Vec::from_iter(reader.get::<PersistentVolume, _>(&volume::key(name)).await?),
    };
    let lacks = |reason, message: String, advice: &str| subject.has(reason, message).advice(advice);
    let finding = match claims::plan(claim, &volumes, &classes, true) {
        Step::Rest if claim.status.phase == Phase::Lost => {
            let message = format!("has lost volume {name}, which has gone or is another claim's");
            return Ok(lacks(
                Reason::NoVolume,
                message,
                "create that volume again, from its disk or a backup",
            ));
        }
        Step::Rest if volumes.is_empty() && !name.is_empty() => lacks(
            Reason::NoVolume,
            format!("names volume {name}, which does not exist"),
            "create that volume",
        ),
        Step::Wait(Obstacle::NoClass) => {
            let known = some_of(classes.iter().map(|it| &it.meta.key.name));
            let other = if known.is_empty() {
                String::new()
            } else {
                format!(", or make the claim anew with one of {known}")
            };
            lacks(
                Reason::NoStorageClass,
                format!("asks for the StorageClass {class}, which does not exist"),
                &format!("create that class{other}"),
            )
        }
        Step::Wait(Obstacle::NoVolume) => lacks(
            if claim.spec.storage_class_name.is_none() { Reason::NoStorageClass } else { Reason::NoVolume },
            "has no StorageClass, and no free volume fits it".into(),
            "create a volume that fits; a claim that leaves storageClassName out also takes a class that you make the default",
        ),
        Step::Wait(Obstacle::NoConsumer) => lacks(
            Reason::NoConsumer,
            format!("is used by no pod, and its class {class} waits for a first consumer"),
            "create the pod that mounts it",
        ),
        Step::Wait(Obstacle::InTreeProvisioner) => lacks(
            Reason::NoProvisioner,
            format!(
                "has the class {class}, which names no provisioner that Kubernetes has, and no free volume fits it"
            ),
            "create a volume that fits, or use a class of a CSI driver",
        ),
        Step::Wait(Obstacle::Provisioning(provisioner)) => {
            let detail = match reader.warning(&claim.meta, &["ProvisioningFailed"]).await {
                // The binder has that reason too, for a class that was missing.
                Some(warning) if warning.message.contains("failed to provision") => {
                    format!(": {}", warning.message)
                }
                _ if matches!(
                    reader.get::<CSIDriver, Metadata>(&volume::key(&provisioner)).await,
                    Ok(None)
                ) =>
                {
                    "; there is no CSIDriver of that name".into()
                }
                _ => String::new(),
            };
            let message =
                format!("waits for the provisioner {provisioner}, which has made no volume{detail}");
            lacks(
                Reason::NoProvisioner,
                message,
                "check that this provisioner is installed and runs, and read its log",
            )
        }
        Step::Wait(Obstacle::Mismatch(why)) => lacks(
            Reason::NoVolume,
            format!("cannot have volume {name}: {why}"),
            "correct the volume, or make the claim anew",
        ),
        Step::Wait(Obstacle::Taken) => lacks(
            Reason::NoVolume,
            format!("names volume {name}, whose claimRef is another claim"),
            "name another volume; clearing that claimRef would give this claim the other's data",
        ),
        _ => subject.says("is not bound").because([reader.overdue(&SPEC, "take its next step").await]),
    };
    Ok(finding.since(claim.meta.created))
}

async fn volume(reader: &Reader, subject: &Subject, volume: &Volume) -> Found {
    let (status, claim) =
        (&volume.status, volume.spec.claim_ref.as_ref().map(|it| it.key().to_string()).unwrap_or_default());
    let finding = match (&status.phase, volume.spec.reclaim) {
        (volume::Phase::Available, _) => return Ok(subject.says("is available")),
        (volume::Phase::Bound, _) => return Ok(subject.says(format!("is bound to claim {claim}"))),
        (volume::Phase::Released, Reclaim::Retain) => {
            return Ok(subject
                .says(format!("keeps the data of the deleted claim {claim}, as its policy Retain asks")));
        }
        (volume::Phase::Released, _) => subject
            .has(Reason::NotReclaimed, format!("was released by claim {claim}, and has not been reclaimed"))
            .advice("check that its provisioner runs, and read its log"),
        (volume::Phase::Failed, _) => subject
            .has(Reason::NotReclaimed, format!("could not be reclaimed: {}", status.message))
            .advice("reclaim the disk by hand, and then delete the volume"),
        _ => {
            subject.says("is neither available nor bound").because([reader.overdue(&SPEC, "offer it").await])
        }
    };
    Ok(finding.since(status.last_transition()))
}
