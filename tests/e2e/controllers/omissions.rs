//! What needs a volume plug-in that Regent lacks is told so, and is not harmed.

use serde_json::json;

use crate::differential::Side;
use crate::differential::cluster_manifests::{claim, placed, volume};
use crate::differential::manifests::{With, object, spec};
use crate::harness::Cluster;

#[tokio::test]
async fn an_object_that_needs_a_missing_plug_in_gets_a_warning() {
    let cluster = Cluster::dedicated().await;
    let namespace = cluster.inhabitable("plug-ins").await;
    let (_leader, mut side) = (cluster.regent().start().await, Side::new(&cluster, &namespace, &[]));
    let abandoned = |name, policy| {
        let reference = json!({"namespace": "{ns}", "name": "gone", "uid": "gone"});
        volume(name, "1Gi").with(spec(json!({"csi": null, "cinder": {"volumeID": name}, "claimRef": reference, "persistentVolumeReclaimPolicy": policy})))
    };
    for manifest in [
        object("StorageClass", "{ns}").with(json!({"provisioner": "kubernetes.io/rbd"})),
        claim("data", "1Gi"),
        placed("web", "a").with(spec(json!({"volumes": [{"name": "v", "flexVolume": {"driver": "a"}}]}))),
        abandoned("deleted", "Delete"),
        abandoned("recycled", "Recycle"),
    ] {
        side.create(manifest).await;
    }
    for (namespace, reason) in [
        (&*namespace, "ProvisioningFailed"),
        (&namespace, "FailedAttachVolume"),
        ("default", "VolumeFailedDelete"),
        ("default", "VolumeFailedRecycle"),
    ] {
        cluster.reports(namespace, reason).await;
    }
    assert!(
        side.kubectl
            .run("get events --field-selector=type=Warning")
            .await
            .contains("move the volume to a CSI driver")
    );
}
