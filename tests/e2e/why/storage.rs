use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim, Pod};
use k8s_openapi::api::storage::v1::{StorageClass, VolumeAttachment};
use kube::{Api, ResourceExt};
use regent::sandbox::PodBehavior;
use serde_json::json;

use super::desk::{Desk, behaving, claim, mounting};
use crate::controllers::objects::workload;
use crate::harness::eventually;

pub async fn a_claim_names_what_it_lacks(desk: Desk<'_>) {
    desk.bound_claim("twin").await;
    let [remote, lazy] = ["remote", "lazy"].map(|it| format!("{}-{it}", desk.namespace));
    desk.put::<StorageClass>(&remote, json!({"provisioner": "nfs.example.com"})).await;
    desk.put::<StorageClass>(
        &lazy,
        json!({"provisioner": "nfs.example.com", "volumeBindingMode": "WaitForFirstConsumer"}),
    )
    .await;
    let cases = [
        ("typo", Some("fsat"), "NoStorageClass", "StorageClass fsat, which does not exist"),
        ("classless", None, "NoStorageClass", "has no StorageClass"),
        ("static", Some(""), "NoVolume", "no free volume fits"),
        (
            "remote",
            Some(&*remote),
            "NoProvisioner",
            "nfs.example.com, which has made no volume; there is no CSIDriver",
        ),
        ("lazy", Some(&*lazy), "NoConsumer", "is used by no pod"),
    ];
    for (name, class, reason, words) in cases {
        desk.put::<PersistentVolumeClaim>(name, claim(class)).await;
        desk.blames(&format!("pvc/{name}"), reason, &[words, "(for "]).await;
    }
    desk.pod("pinned", Some(PodBehavior::Ignored), mounting("lazy", Some("node-0"))).await;
    desk.blames("pvc/lazy", "NoConsumer", &["never saw pod pinned"]).await;

    let mut web = behaving(workload("web", 1), Some(PodBehavior::Ignored));
    web["spec"]["template"]["spec"]["volumes"] = mounting("typo", None)["volumes"].take();
    desk.put::<Deployment>("web", web).await;
    desk.blames("deploy/web", "NoStorageClass", &["    └ persistentvolumeclaim/typo"]).await;
}

/// The case plays the attacher.
pub async fn a_disk_that_is_attached_elsewhere_names_its_holder(desk: Desk<'_>) {
    let (volume, old, new) = (desk.bound_claim("data").await, desk.node("a").await, desk.node("b").await);
    desk.pod("first", Some(PodBehavior::Ignored), mounting("data", Some(&old))).await;
    let attachments = Api::<VolumeAttachment>::all(desk.cluster.admin());
    let attachment = eventually("it is asked for", async || {
        Ok(attachments
            .list(&Default::default())
            .await?
            .into_iter()
            .find(|it| it.spec.node_name == old)
            .ok_or("not yet")?
            .name_any())
    })
    .await;
    desk.patch::<VolumeAttachment>(
        &attachment,
        json!({"status": {"attached": false, "attachError": {"message": "zone is full"}}}),
    )
    .await;
    desk.blames("po/first", "NotAttached", &["waits for disk.example.com to attach it", "zone is full"])
        .await;
    desk.patch::<VolumeAttachment>(&attachment, json!({"status": {"attached": true, "attachError": null}}))
        .await;
    desk.patch::<Pod>("first", json!({"metadata": {"annotations": null}})).await;
    desk.patch::<Node>(
        &old,
        json!({"status": {"volumesInUse": [format!("kubernetes.io/csi/disk.example.com^{volume}")]}}),
    )
    .await;
    desk.is_healthy("po/first").await;
    desk.is_healthy("pvc/data").await;

    desk.pod("second", Some(PodBehavior::Ignored), mounting("data", Some(&new))).await;
    let elsewhere = format!("it is needed on {new}, and is still attached to {old}");
    for object in ["po/second", "pvc/data"] {
        desk.blames(object, "AttachedElsewhere", &[&elsewhere, "pod/first uses it"]).await;
    }
    desk.delete::<Pod>("first").await;
    desk.blames("po/second", "AttachedElsewhere", &["still has it mounted"]).await;
    desk.node_reports(&old, "Unknown").await;
    desk.blames("po/second", "AttachedElsewhere NodeNotReady", &[&elsewhere, "out-of-service"]).await;
}

pub async fn a_released_volume_waits_for_its_provisioner(desk: Desk<'_>) {
    let (kept, erased) = (desk.bound_claim("kept").await, desk.bound_claim("erased").await);
    let provisioned = json!({"annotations": {"pv.kubernetes.io/provisioned-by": "disk.example.com"}});
    desk.patch::<k8s_openapi::api::core::v1::PersistentVolume>(
        &erased,
        json!({"metadata": provisioned, "spec": {"persistentVolumeReclaimPolicy": "Delete"}}),
    )
    .await;
    desk.kubectl.run("delete pvc kept erased --wait=false").await;
    desk.blames(&format!("pv/{erased}"), "NotReclaimed", &["has not been reclaimed"]).await;
    desk.blames(&format!("pv/{kept}"), "", &["Healthy: ", "as its policy Retain asks"]).await;
}
