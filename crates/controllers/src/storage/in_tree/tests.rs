use serde_json::{Value, json};

use super::Unattachable::{AzureBlob, EbsUrl, FlexVolume, NoRegion, NoSecretNamespace};
use crate::sample::{decode, running, with};
use crate::storage::disk::Disk;
use crate::storage::volume::Volume;

fn volume(source: Value, metadata: Value) -> Volume {
    decode(json!({"metadata": with(json!({"name": "pv"}), metadata), "spec": source}))
}

#[test]
fn a_volume_has_the_name_that_a_kubelet_expects_or_is_told_why_not() {
    let ebs = |id| json!({"awsElasticBlockStore": {"volumeID": id}});
    let gce = || json!({"gcePersistentDisk": {"pdName": "a"}});
    let zones = |old, new| json!({"labels": {"failure-domain.beta.kubernetes.io/zone": old, "topology.kubernetes.io/zone": new}});
    let share = |secret| json!({"azureFile": {"secretName": secret, "shareName": "a"}, "claimRef": {"namespace": "team"}});
    let none = || json!({});
    for (source, metadata, expected) in [
        (ebs("vol-1"), none(), Ok("csi/ebs.csi.aws.com^vol-1")),
        (ebs("aws://eu-west-1a/vol-1"), none(), Ok("csi/ebs.csi.aws.com^vol-1")),
        (ebs("aws:///vol-1/?a#b"), none(), Ok("csi/ebs.csi.aws.com^vol-1")),
        (ebs("aws://vol-1"), none(), Err(EbsUrl)),
        (ebs("aws://zone/vol-1/more"), none(), Err(EbsUrl)),
        (gce(), none(), Ok("csi/pd.csi.storage.gke.io^projects/UNSPECIFIED/zones/UNSPECIFIED/disks/a")),
        (gce(), zones("old", "new"), Ok("csi/pd.csi.storage.gke.io^projects/UNSPECIFIED/zones/old/disks/a")),
        (
            gce(),
            zones("", "us-e1-a__us-e1-b"),
            Ok("csi/pd.csi.storage.gke.io^projects/UNSPECIFIED/regions/us-e1/disks/a"),
        ),
        (gce(), zones("", "us-e1-a__us-w1-a"), Err(NoRegion)),
        (gce(), zones("", "us-a__us-b"), Err(NoRegion)),
        (
            json!({"azureDisk": {"diskURI": "/s/a", "kind": "Managed"}}),
            none(),
            Ok("csi/disk.csi.azure.com^/s/a"),
        ),
        (json!({"azureDisk": {"diskURI": "https://a", "kind": "Shared"}}), none(), Err(AzureBlob)),
        (share("key"), none(), Ok("csi/file.csi.azure.com^#key#a#pv#team")),
        (
            with(
                share("azure-storage-account-x-secret-secret"),
                json!({"azureFile": {"secretNamespace": "keys"}}),
            ),
            json!({"annotations": {"kubernetes.io/azure-file-resource-group": "group"}}),
            Ok("csi/file.csi.azure.com^group#x-secret#a#pv#keys"),
        ),
        (json!({"azureFile": {"secretName": "key", "shareName": "a"}}), none(), Err(NoSecretNamespace)),
        (json!({"cinder": {"volumeID": "a^b"}}), none(), Ok("csi/cinder.csi.openstack.org^a^b")),
        (json!({"portworxVolume": {"volumeID": "a"}}), none(), Ok("csi/pxd.portworx.com^a")),
        (
            json!({"vsphereVolume": {"volumePath": "[s] a.vmdk"}}),
            none(),
            Ok("csi/csi.vsphere.vmware.com^[s] a.vmdk"),
        ),
        (json!({"iscsi": {"targetPortal": "a:3260", "iqn": "b", "lun": 0}}), none(), Ok("iscsi/a:3260:b:0")),
        (json!({"fc": {"targetWWNs": ["a", "b"], "lun": 0}}), none(), Ok("fc/[a b]:0")),
        (json!({"fc": {"wwids": ["a", "b"]}}), none(), Ok("fc/[a b]")),
        (json!({"flexVolume": {"driver": "a"}}), none(), Err(FlexVolume)),
    ] {
        let disk = volume(source.clone(), metadata).attachable().unwrap();
        let expected = expected.map(|name| format!("kubernetes.io/{name}"));
        assert_eq!(disk.clone().map(|it| it.to_string()), expected, "{source}");
        assert_eq!(expected.ok().and_then(|name| Disk::parse(&name)), disk.ok());
    }
    assert_eq!(volume(json!({"nfs": {"server": "a", "path": "/"}}), none()).attachable(), None);
    assert_eq!(Disk::parse("kubernetes.io/aws-ebs/vol-1"), None);
}

#[test]
fn a_gce_disk_is_shared_only_if_nobody_can_write_it() {
    for (modes, by_gce, by_others) in [
        (json!(["ReadOnlyMany"]), true, true),
        (json!(["ReadOnlyMany", "ReadWriteOnce"]), false, true),
        (json!(["ReadWriteMany"]), false, true),
        (json!(["ReadWriteOncePod"]), false, false),
    ] {
        let is_shareable =
            |source: &str| volume(json!({source: {}, "accessModes": modes}), json!({})).is_shareable();
        assert_eq!(["gcePersistentDisk", "iscsi"].map(is_shareable), [by_gce, by_others], "{modes}");
    }
}

#[test]
fn an_inline_volume_tells_its_driver_what_a_persistent_volume_would() {
    for (source, mode, csi) in [
        (
            json!({"awsElasticBlockStore": {"volumeID": "vol-1", "readOnly": true}}),
            "ReadWriteOnce",
            json!({"volumeHandle": "vol-1", "readOnly": true, "volumeAttributes": {"partition": "0"}}),
        ),
        (
            json!({"gcePersistentDisk": {"pdName": "a", "readOnly": true, "fsType": "xfs"}}),
            "ReadOnlyMany",
            json!({"fsType": "xfs", "volumeAttributes": {"partition": ""}}),
        ),
        (
            json!({"azureFile": {"secretName": "key", "shareName": "a"}}),
            "ReadWriteMany",
            json!({"volumeHandle": "#key#a#v#team", "nodeStageSecretRef": {"name": "key", "namespace": "team"}}),
        ),
        (
            json!({"portworxVolume": {"volumeID": "a", "readOnly": true}}),
            "ReadOnlyMany",
            json!({"readOnly": null}),
        ),
        (
            json!({"vsphereVolume": {"volumePath": "a", "storagePolicyName": "gold"}}),
            "ReadWriteOnce",
            json!({"volumeAttributes": {"storagepolicyname": "gold"}}),
        ),
    ] {
        let volumes = json!([{"name": "plain", "emptyDir": {}}, with(source, json!({"name": "v"}))]);
        let pod = running("a", json!({"metadata": {"namespace": "team"}, "spec": {"volumes": volumes}}));
        let [inline] = &*pod.rare().inline_volumes else { panic!("{volumes}") };
        let spec = inline.spec("team").unwrap();
        assert_eq!((&spec["accessModes"], inline.is_shareable()), (&json!([mode]), mode != "ReadWriteOnce"));
        csi.as_object()
            .unwrap()
            .iter()
            .for_each(|(name, value)| assert_eq!(spec["csi"][name], *value, "{spec}"));
    }
}
