//! Volumes and devices, and what their drivers do.

use super::*;
use crate::differential::cluster_manifests::{self, allocated, attributes_class, mounting, volume};
use crate::generated::author::Pick;

fn class(rng: &mut Rng) -> Value {
    let mode = rng.pick(&["Immediate", "Immediate", "WaitForFirstConsumer"]);
    let body =
        json!({"provisioner": "example.com/csi", "volumeBindingMode": mode, "allowVolumeExpansion": true});
    Kind::StorageClass.object("{ns}").with(body)
}

pub fn binding(rng: &mut Rng) -> Theme {
    let (data, first) = (named(Kind::PersistentVolumeClaim, "data"), named(Kind::PersistentVolume, "{ns}-a"));
    let reference =
        json!({"namespace": "{ns}", "name": "data", "uid": Kind::PersistentVolumeClaim.uid("data")});
    let provisioned = volume("made", "2Gi").with(json!({
        "metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": "example.com/csi"}},
        "spec": {"claimRef": reference, "persistentVolumeReclaimPolicy": "Delete"},
    }));
    let mut opening = Vec::from_iter(rng.bool().then(|| create(class(rng))));
    opening.push(create(volume("a", "1Gi")));
    opening.extend(rng.bool().then(|| create(volume("b", "5Gi"))));
    // A claim would race with the volumes' becoming available.
    opening.extend([Action::Start, create(claim("data"))]);
    let moves = vec![
        create(provisioned),
        create(claim("data")),
        create(claim("other")),
        delete(&data, Deletion::Background),
        set(&data, "/spec/resources/requests/storage", "9Gi"),
        set(&first, "/spec/claimRef", Value::Null),
        set(&first, "/spec/capacity/storage", "9Gi"),
    ];
    Theme { opening, moves }
}

pub fn attachment(rng: &mut Rng) -> Theme {
    let host = named(Kind::Node, "{ns}-a");
    let bound = json!({"namespace": "{ns}", "name": "data", "uid": Kind::PersistentVolumeClaim.uid("data")});
    let mut opening = vec![
        create(node("{ns}-a")),
        create(claim("data").with(spec(json!({"volumeName": "{ns}-a"})))),
        create(volume("a", "1Gi").with(spec(json!({"claimRef": bound})))),
    ];
    opening.extend(
        rng.chance(30).then(|| {
            create(Kind::CSIDriver.object("{ns}").with(spec(json!({"attachRequired": rng.bool()}))))
        }),
    );
    let drivers = spec(json!({"drivers": [{"name": "{ns}", "nodeID": "a"}]}));
    opening.extend(rng.chance(30).then(|| create(Kind::CSINode.object("{ns}-a").with(drivers))));
    // Stock attaches a claim that is bound after its pod has come only minutes later.
    opening.extend([Action::Start, create(pod_on("a", "{ns}-a").with(mounting("data")))]);
    let moves = vec![
        set(&host, "/status/volumesInUse", json!(["kubernetes.io/csi/{ns}^a"])),
        set(&host, "/status/volumesInUse", Value::Null),
        all_pods(Report::Exited(0)),
        delete(&named(Kind::Pod, "a"), Deletion::Forced),
    ];
    Theme { opening, moves }
}

pub fn protection(rng: &mut Rng) -> Theme {
    let ephemeral = json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"metadata": {"labels": {"a": "b"}}, "spec": claim_spec()}}});
    let opening = vec![
        create(attributes_class()),
        create(claim("data").with(spec(json!({"volumeAttributesClassName": "{ns}"})))),
        create(rng.pick(&[pod("a"), pod_on("a", "node-a")]).with(mounting("data"))),
        create(pod("b").with(spec(json!({"volumes": [ephemeral]})))),
    ];
    let mut moves = pod_moves(rng);
    let kept = [
        named(Kind::PersistentVolumeClaim, "data"),
        named(Kind::VolumeAttributesClass, "{ns}"),
        named(Kind::PersistentVolumeClaim, "b-scratch"),
    ];
    moves.extend(kept.iter().cycle().take(5).map(|it| delete(it, Deletion::Background)));
    Theme { opening, moves }
}

pub fn devices(rng: &mut Rng) -> Theme {
    let shared = named(Kind::ResourceClaim, "gpu");
    let wanted = json!([{"name": "own", "resourceClaimTemplateName": "gpu"}, {"name": "shared", "resourceClaimName": "gpu"}]);
    let protected = json!({"metadata": {"finalizers": ["resource.kubernetes.io/delete-protection"]}});
    let opening = vec![
        create(cluster_manifests::device_template()),
        create(Kind::ResourceClaim.object("gpu").with(spec(cluster_manifests::devices())).with(protected)),
        set(&shared, "/status", allocated()),
        create(rng.pick(&[pod("a"), pod_on("a", "node-a")]).with(spec(json!({"resourceClaims": wanted})))),
    ];
    let mut moves = pod_moves(rng);
    let consumer = json!({"resource": "pods", "name": "a", "uid": Kind::Pod.uid("a")});
    moves.extend([
        set(&shared, "/status/reservedFor/0", consumer),
        set(&Target(Kind::ResourceClaim, Which::Nth(0)), "/status", allocated()),
    ]);
    Theme { opening, moves }
}

/// Only with the later gates.
pub fn tainted_devices(rng: &mut Rng) -> Theme {
    let (claim, slice, driver) =
        (named(Kind::ResourceClaim, "gpu"), named(Kind::ResourceSlice, "{ns}"), "{ns}.example.com");
    let taint = json!([{"key": "broken", "value": "fan", "effect": "NoExecute", "timeAdded": "2020-01-01T00:00:00Z"}]);
    let bearing = json!({"key": "broken", "value": "fan", "operator": "Equal", "effect": "NoExecute"});
    let tolerations = rng.pick(&[
        json!([]),
        json!([bearing]),
        json!([bearing.clone().with(json!({"tolerationSeconds": 60}))]),
    ]);
    let result =
        json!({"request": "gpu", "driver": driver, "pool": "a", "device": "b", "tolerations": tolerations});
    let pool = |name: &str, generation: u32| {
        let pool = json!({"name": "a", "generation": generation, "resourceSliceCount": 1});
        Kind::ResourceSlice
            .object(name)
            .with(spec(json!({"driver": driver, "pool": pool, "allNodes": true, "devices": [{"name": "b"}]})))
    };
    let wanted = json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]});
    let opening = vec![
        create(node("node-a")),
        create(pool("{ns}", 1)),
        create(Kind::ResourceClaim.object("gpu").with(spec(cluster_manifests::devices()))),
        set(&claim, "/status", json!({"allocation": {"devices": {"results": [result]}}})),
        create(pod_on("a", "node-a").with(spec(wanted))),
    ];
    let mut moves = pod_moves(rng);
    let rule = json!({"deviceSelector": {"driver": driver}, "taint": taint[0]});
    moves.extend(std::iter::repeat_n(create(Kind::DeviceTaintRule.object("{ns}").with(spec(rule))), 6));
    moves.extend(std::iter::repeat_n(set(&slice, "/spec/devices/0/taints", taint), 4));
    moves.extend([set(&slice, "/spec/devices/0/taints", json!([])), create(pool("{ns}-next", 2))]);
    Theme { opening, moves }
}
