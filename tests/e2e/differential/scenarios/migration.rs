//! In-tree volumes whose work a CSI driver does. The test plays the driver.

use serde_json::json;

use crate::differential::cluster_manifests::{attaching_node, claim, volume};
use crate::differential::in_tree_manifests::{
    are_bound, claimed, csi_node, ebs, gce, listed, migrated, portworx, through_claim, using,
};
use crate::differential::manifests::{With, metadata, object, spec};
use crate::differential::{Scenario, World};

#[tokio::test]
async fn every_migrated_source_is_attached_moved_and_detached_with_a_claim_and_inline() {
    let mut s = Scenario::new("migrated").await.comparing("storage.k8s.io/v1", "VolumeAttachment");
    let is_at = |made: usize, lists: [usize; 2]| {
        move |w: &World| w.count("VolumeAttachment") == made && listed(w) == lists
    };
    for manifest in [
        attaching_node("a"),
        attaching_node("b"),
        csi_node("a", "kubernetes.io/cinder,kubernetes.io/portworx-volume"),
        csi_node("b", "kubernetes.io/cinder"),
    ] {
        s.create(manifest).await;
    }
    let origin = metadata(json!({
        "labels": {"topology.kubernetes.io/zone": "us-east1-b__us-east1-c"},
        "annotations": {"kubernetes.io/azure-file-resource-group": "group"},
    }));
    let mut claims = Vec::new();
    for source in migrated("claimed") {
        let name = format!("c{}", claims.len());
        let [volume, claim] = claimed(&name, source);
        s.create(volume.with(origin.clone())).await;
        s.create(claim).await;
        claims.push(through_claim(&name));
    }
    s.checkpoint("bound", are_bound).await;
    s.create(using("claiming", "a", claims)).await;
    s.create(using("inline", "a", migrated("inline").into_iter().chain([gce("shared", true)]))).await;
    s.checkpoint("attaching", is_at(15, [0, 0])).await;
    s.attach().await;
    s.checkpoint("attached", is_at(15, [15, 0])).await;

    s.create(using("blocked-claim", "b", [through_claim("c0")])).await;
    s.create(using("blocked-inline", "b", [ebs("inline")])).await;
    s.create(using("reader", "b", [gce("shared", true), portworx("by-kubelet")])).await;
    s.checkpoint("only the shared disk is on both", |w| {
        is_at(16, [15, 0])(w) && w.has_event("FailedAttachVolume")
    })
    .await;
    s.kubectl("delete pod claiming inline --force --wait=false").await;
    s.checkpoint("moving", is_at(3, [0, 0])).await;
    s.attach().await;
    s.checkpoint("moved", is_at(3, [0, 3])).await;
    s.kubectl("delete pod --all --force --wait=false").await;
    s.checkpoint("detached", is_at(0, [0, 0])).await;
}

#[tokio::test]
async fn the_driver_is_asked_to_provision_grow_and_delete_a_volume_of_an_in_tree_class() {
    const DRIVER: &str = "ebs.csi.aws.com";
    const PLUGIN: &str = "kubernetes.io/aws-ebs";
    const MIGRATED_TO: &str = "pv.kubernetes.io/migrated-to";
    let annotated = |w: &World, claim: &str, name: &str| {
        w.get(&format!("PersistentVolumeClaim/{claim}"))["metadata"]["annotations"][name] == DRIVER
    };
    let mut s = Scenario::new("in-tree-class").await;
    s.create(
        object("StorageClass", "{ns}").with(json!({"provisioner": PLUGIN, "allowVolumeExpansion": true})),
    )
    .await;
    s.create(claim("data", "1Gi")).await;
    let earlier = metadata(json!({"annotations": {"volume.beta.kubernetes.io/storage-provisioner": PLUGIN}}));
    s.create(claim("old", "1Gi").with(earlier).with(spec(json!({"volumeName": "absent"})))).await;
    s.checkpoint("asked", |w| {
        annotated(w, "data", "volume.kubernetes.io/storage-provisioner") && annotated(w, "old", MIGRATED_TO)
    })
    .await;

    let made = |name, provisioner: &str| {
        let finalizers =
            ["kubernetes.io/pv-controller", "external-provisioner.volume.kubernetes.io/finalizer"];
        let annotations = json!({"pv.kubernetes.io/provisioned-by": provisioner, MIGRATED_TO: "example.com"});
        let reserved = json!({"csi": null, "claimRef": {"namespace": "{ns}", "name": name}, "persistentVolumeReclaimPolicy": "Delete"});
        volume(name, "1Gi")
            .with(metadata(json!({"annotations": annotations, "finalizers": finalizers})))
            .with(spec(ebs(name).with(reserved)))
    };
    for manifest in [made("data", PLUGIN), made("external", DRIVER), made("removed", "kubernetes.io/rbd")] {
        s.create(manifest).await;
    }
    s.checkpoint("bound", |w| w.get("PersistentVolumeClaim/data")["status"]["phase"] == "Bound").await;
    s.patch("PersistentVolumeClaim/data", spec(json!({"resources": {"requests": {"storage": "2Gi"}}}))).await;
    s.checkpoint("left to the resizer", |w| {
        annotated(w, "data", "volume.kubernetes.io/storage-resizer") && w.has_event("ExternalExpanding")
    })
    .await;
    s.delete("PersistentVolumeClaim/data").await;
    s.checkpoint("left to the provisioner", |w| {
        let is_left = |it: &serde_json::Value| it["metadata"]["annotations"][MIGRATED_TO] == DRIVER;
        w.all("PersistentVolume").any(|it| it["status"]["phase"] == "Released" && is_left(it))
    })
    .await;
}
