//! Volumes with in-tree sources. Each disk's name holds the Namespace's, so that scenarios share none.

use serde_json::{Value, json};

use super::World;
use super::cluster_manifests::{claim, placed, volume};
use super::manifests::{With, metadata, object, spec};

pub fn ebs(disk: &str) -> Value {
    json!({"awsElasticBlockStore": {"volumeID": format!("aws://eu-west-1a/vol-{{ns}}-{disk}")}})
}

pub fn gce(disk: &str, is_read_only: bool) -> Value {
    json!({"gcePersistentDisk": {"pdName": format!("{{ns}}-{disk}"), "readOnly": is_read_only}})
}

pub fn azure_file(disk: &str) -> Value {
    json!({"azureFile": {"secretName": "azure-storage-account-main-secret", "shareName": disk, "readOnly": true}})
}

pub fn portworx(disk: &str) -> Value {
    json!({"portworxVolume": {"volumeID": format!("{{ns}}-{disk}"), "fsType": "xfs", "readOnly": true}})
}

pub fn iscsi(disk: &str) -> Value {
    json!({"iscsi": {"targetPortal": "127.0.0.1:3260", "iqn": format!("iqn.2001-04.com.example:{{ns}}-{disk}"), "lun": 1}})
}

/// One source for each plug-in that has moved to a CSI driver.
pub fn migrated(disk: &str) -> Vec<Value> {
    let id = format!("{{ns}}-{disk}");
    vec![
        ebs(disk).with(json!({"awsElasticBlockStore": {"partition": 2, "fsType": "xfs", "readOnly": true}})),
        gce(disk, false).with(json!({"gcePersistentDisk": {"partition": 3, "fsType": "xfs"}})),
        json!({"azureDisk": {"diskName": "a", "diskURI": format!("/subscriptions/a/{id}"), "kind": "Managed", "readOnly": true}}),
        azure_file(disk),
        json!({"cinder": {"volumeID": id, "fsType": "xfs", "readOnly": true}}),
        json!({"vsphereVolume": {"volumePath": format!("[store] {id}.vmdk"), "fsType": "xfs"}}),
        portworx(disk),
    ]
}

/// A volume, and the claim of the same name that asks for it.
pub fn claimed(name: &str, source: Value) -> [Value; 2] {
    [
        volume(name, "1Gi").with(spec(source.with(json!({"csi": null})))),
        claim(name, "1Gi").with(spec(json!({"volumeName": format!("{{ns}}-{name}")}))),
    ]
}

pub fn through_claim(name: &str) -> Value {
    json!({"persistentVolumeClaim": {"claimName": name}})
}

/// A pod on the guest node of that letter.
pub fn using(name: &str, node: &str, sources: impl IntoIterator<Item = Value>) -> Value {
    let volumes = sources.into_iter().enumerate().map(|(at, it)| it.with(json!({"name": format!("v{at}")})));
    placed(name, &format!("guest-{{ns}}-{node}")).with(spec(json!({"volumes": Value::from_iter(volumes)})))
}

pub fn csi_node(node: &str, migrated_plugins: &str) -> Value {
    object("CSINode", &format!("guest-{{ns}}-{node}"))
        .with(metadata(
            json!({"annotations": {"storage.alpha.kubernetes.io/migrated-plugins": migrated_plugins}}),
        ))
        .with(spec(json!({"drivers": []})))
}

/// How many disks each node lists.
pub fn listed(w: &World) -> Vec<usize> {
    w.all("Node").map(|node| node["status"]["volumesAttached"].as_array().map_or(0, Vec::len)).collect()
}

pub fn are_bound(w: &World) -> bool {
    w.all("PersistentVolumeClaim").all(|it| it["status"]["phase"] == "Bound")
}
