//! What needs one of stock's built-in volume plug-ins is told so, and is not harmed.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::Api;
use serde_json::json;

use crate::differential::Side;
use crate::differential::cluster_manifests::{claim, placed, volume};
use crate::differential::manifests::{With, object, spec};
use crate::harness::{Cluster, eventually, holds, throughout};

#[tokio::test]
async fn an_object_that_needs_a_built_in_plug_in_gets_a_warning() {
    let cluster = Cluster::dedicated().await;
    let namespace = cluster.inhabitable("plug-ins").await;
    let (_leader, mut side) = (cluster.regent().start().await, Side::new(&cluster, &namespace, &[]));
    let abandoned = |name, policy| {
        let reference = json!({"namespace": "{ns}", "name": "gone", "uid": "gone"});
        volume(name, "1Gi").with(spec(json!({"csi": null, "hostPath": {"path": "/data"}, "claimRef": reference, "persistentVolumeReclaimPolicy": policy})))
    };
    for manifest in [
        object("StorageClass", "{ns}").with(json!({"provisioner": "kubernetes.io/aws-ebs"})),
        claim("data", "1Gi"),
        placed("web", "a").with(spec(json!({"volumes": [{"name": "v", "fc": {"wwids": ["a"]}}]}))),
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

#[tokio::test]
async fn a_disk_that_stock_attached_for_a_plug_in_stays_and_one_without_a_volume_goes() {
    let cluster = Cluster::dedicated().await;
    let kubectl = cluster.kubectl("default");
    let managed = json!({"volumes.kubernetes.io/controller-managed-attach-detach": "true"});
    let disks = ["translated", "orphaned"];
    let listed = disks
        .map(|disk| json!({"name": format!("kubernetes.io/csi/ebs.csi.aws.com^{disk}"), "devicePath": ""}));
    let node =
        json!({"metadata": {"name": "a", "annotations": managed}, "status": {"volumesAttached": listed}});
    Api::<Node>::all(cluster.admin())
        .create(&Default::default(), &serde_json::from_value(node).unwrap())
        .await
        .unwrap();
    let source = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "awsElasticBlockStore": {"volumeID": "translated"}});
    kubectl.apply(object("PersistentVolume", "translated").with(spec(source))).await;
    for disk in disks {
        let digest =
            ring::digest::digest(&ring::digest::SHA256, format!("{disk}ebs.csi.aws.coma").as_bytes());
        let name = digest.as_ref().iter().fold("csi-".to_owned(), |name, byte| format!("{name}{byte:02x}"));
        let spec =
            json!({"attacher": "ebs.csi.aws.com", "nodeName": "a", "source": {"persistentVolumeName": disk}});
        kubectl.apply(json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": name}, "spec": spec})).await;
    }
    let _leader = cluster.regent().flag("--controllers=attachdetach").start().await;
    let only_one_is_left = async || {
        let attached = kubectl.run("get volumeattachments --output=jsonpath={..persistentVolumeName}").await;
        let listed = kubectl.run("get node a --output=jsonpath={.status.volumesAttached[*].name}").await;
        holds!(
            attached == "translated" && listed == "kubernetes.io/csi/ebs.csi.aws.com^translated",
            "{attached}; {listed}"
        )
    };
    eventually("the orphan is detached", only_one_is_left).await;
    throughout(Duration::from_secs(2), "the other stays", only_one_is_left).await;
}
