//! Volumes and claims. The test plays the provisioner, the attacher and the kubelet.

use serde_json::{Value, json};

use crate::differential::cluster_manifests::{
    attaching_node, attributes_class, claim, mounting, placed, quota, volume, with_ephemeral_volume,
};
use crate::differential::manifests::{With, metadata, object, out_of_service, spec};
use crate::differential::{Scenario, World};

fn phase<'a>(w: &'a World, kind: &'a str, name: &str) -> &'a str {
    let object =
        w.all(kind).find(|it| it["metadata"]["name"].as_str().unwrap().rsplit('-').next() == Some(name));
    object.map_or("", |it| it["status"]["phase"].as_str().unwrap())
}

fn volumes<'a, const N: usize>(w: &'a World, names: [&str; N]) -> [&'a str; N] {
    names.map(|name| phase(w, "PersistentVolume", name))
}

fn claims<'a, const N: usize>(w: &'a World, names: [&str; N]) -> [&'a str; N] {
    names.map(|name| phase(w, "PersistentVolumeClaim", name))
}

fn class(mode: &str) -> Value {
    object("StorageClass", "{ns}").with(json!({"provisioner": "example.com/csi", "volumeBindingMode": mode}))
}

#[tokio::test]
async fn claims_are_matched_grown_released_and_lost() {
    let mut s = Scenario::new("binding").await;
    s.create(class("Immediate").with(json!({"allowVolumeExpansion": true}))).await;
    let reserved = spec(
        json!({"claimRef": {"namespace": "{ns}", "name": "expected"}, "persistentVolumeReclaimPolicy": "Delete"}),
    );
    for manifest in [
        volume("small", "1Gi"),
        volume("fit", "3Gi"),
        volume("large", "9Gi"),
        volume("reserved", "2Gi").with(reserved),
    ] {
        s.create(manifest).await;
    }
    s.checkpoint("on offer", |w| volumes(w, ["small", "fit", "large", "reserved"]) == ["Available"; 4]).await;
    let naming = |name| spec(json!({"volumeName": format!("{{ns}}-{name}")}));
    for manifest in [
        claim("any", "2Gi"),
        claim("expected", "1Gi"),
        claim("named", "1Gi").with(naming("large")),
        claim("greedy", "2Gi").with(naming("small")),
    ] {
        s.create(manifest).await;
    }
    s.checkpoint("bound", |w| {
        claims(w, ["any", "expected", "named", "greedy"]) == ["Bound", "Bound", "Bound", "Pending"]
            && w.has_event("VolumeMismatch")
    })
    .await;
    s.patch("PersistentVolumeClaim/any", spec(json!({"resources": {"requests": {"storage": "5Gi"}}}))).await;
    s.checkpoint("left to the resizer", |w| w.has_event("ExternalExpanding")).await;

    s.kubectl("delete pvc any expected --wait=false").await;
    s.checkpoint("released", |w| volumes(w, ["fit", "reserved"]) == ["Released"; 2]).await;
    s.delete("PersistentVolume/{ns}-large").await;
    s.delete("PersistentVolume/{ns}-fit").await;
    s.checkpoint("a bound volume is kept", |w| volumes(w, ["large", "fit"]) == ["Bound", ""]).await;
    s.patch("PersistentVolume/{ns}-large", metadata(json!({"finalizers": null}))).await;
    s.checkpoint("lost", |w| claims(w, ["named"]) == ["Lost"] && w.has_event("ClaimLost")).await;
}

#[tokio::test]
async fn a_claim_gets_the_default_class_waits_for_its_pod_and_is_provisioned() {
    const CLAIM: &str = "PersistentVolumeClaim/data";
    let mut s = Scenario::secluded("provisioning").await;
    s.create(claim("data", "1Gi").with(spec(json!({"storageClassName": null})))).await;
    s.checkpoint("no class", |w| w.has_event("FailedBinding")).await;
    s.create(
        class("WaitForFirstConsumer")
            .with(metadata(json!({"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}))),
    )
    .await;
    s.checkpoint("defaulted", |w| {
        w.get(CLAIM)["spec"]["storageClassName"].is_string() && w.has_event("WaitForFirstConsumer")
    })
    .await;
    s.patch(CLAIM, metadata(json!({"annotations": {"volume.kubernetes.io/selected-node": "node-0"}}))).await;
    s.checkpoint("asked", |w| w.has_event("ExternalProvisioning")).await;
    s.create(volume("made", "1Gi").with(spec(json!({"claimRef": {"namespace": "{ns}", "name": "data"}}))))
        .await;
    s.checkpoint("bound", |w| claims(w, ["data"]) == ["Bound"]).await;
    for prefix in ["pv_collector_", "retroactive_storageclass_", "volume_operation_total_seconds"] {
        s.has_stocks_metrics(prefix).await;
    }
}

#[tokio::test]
async fn what_is_in_use_is_kept_and_an_ephemeral_claim_comes_and_goes_with_its_pod() {
    let mut s = Scenario::new("protection").await;
    s.create(attributes_class()).await;
    s.create(claim("data", "1Gi").with(spec(json!({"volumeAttributesClassName": "{ns}"})))).await;
    s.create(placed("user", "node-0").with(mounting("data"))).await;
    s.create(placed("brief", "node-0").with(with_ephemeral_volume())).await;
    let left =
        |count| move |w: &World| w.count("PersistentVolumeClaim") + w.count("VolumeAttributesClass") == count;
    s.checkpoint("made", left(3)).await;
    s.has_stocks_metrics("ephemeral_volume_controller_").await;
    s.delete("PersistentVolumeClaim/data").await;
    s.delete("VolumeAttributesClass/{ns}").await;
    s.checkpoint("kept", left(3)).await;
    s.kubectl("delete pod --all --force --wait=false").await;
    s.checkpoint("let go", left(0)).await;
}

#[tokio::test]
async fn a_volume_is_on_one_node_at_a_time_and_stays_while_it_is_mounted() {
    let mut s = Scenario::new("attachment").await.comparing("storage.k8s.io/v1", "VolumeAttachment");
    let (namespace, disk) = (s.namespace.clone(), json!(["kubernetes.io/csi/{ns}^disk"]));
    // Where the attachments are, and which nodes list the volume.
    let is_at = |attached: &'static str, listed: &'static str| {
        let last = |name: &Value| name.as_str().unwrap().chars().last().unwrap();
        move |w: &World| {
            let listing = w.all("Node").filter(|node| node["status"]["volumesAttached"].is_array());
            w.all("VolumeAttachment").map(|it| last(&it["spec"]["nodeName"])).eq(attached.chars())
                && listing.map(|it| last(&it["metadata"]["name"])).eq(listed.chars())
        }
    };
    for manifest in [attaching_node("a"), attaching_node("b"), volume("disk", "1Gi")] {
        s.create(manifest).await;
    }
    s.checkpoint("on offer", |w| volumes(w, ["disk"]) == ["Available"]).await;
    s.create(claim("data", "1Gi")).await;
    s.checkpoint("bound", |w| claims(w, ["data"]) == ["Bound"]).await;
    s.create(placed("first", "guest-{ns}-a").with(mounting("data"))).await;
    s.checkpoint("attaching", is_at("a", "")).await;
    s.attach().await;
    s.checkpoint("attached", is_at("a", "a")).await;

    s.patch_status("Node/guest-{ns}-a", json!({"volumesInUse": disk})).await;
    s.create(placed("second", "guest-{ns}-b").with(mounting("data"))).await;
    s.checkpoint("blocked", |w| is_at("a", "a")(w) && w.has_event("FailedAttachVolume")).await;
    s.kubectl("delete pod first --force --wait=false").await;
    s.checkpoint("still mounted", is_at("a", "a")).await;
    s.patch_status("Node/guest-{ns}-a", json!({"volumesInUse": null})).await;
    s.checkpoint("moving", is_at("b", "")).await;
    s.attach().await;
    s.checkpoint("moved", is_at("b", "b")).await;
    for prefix in ["attachdetach_controller_", "storage_count_", "storage_operation_"] {
        s.has_stocks_metrics(prefix).await;
    }

    s.patch_status(&format!("Node/guest-{namespace}-b"), json!({"volumesInUse": disk})).await;
    s.patch("Node/guest-{ns}-b", out_of_service()).await;
    s.kubectl("delete pod second --force --wait=false").await;
    s.checkpoint("forced", is_at("", "")).await;
    s.has_stocks_metrics("attach_detach_controller_").await;
}

#[tokio::test]
async fn huge_sizes_are_told_apart_and_a_grown_volume_shows_its_earlier_size() {
    let mut s = Scenario::new("sizes").await;
    let earlier =
        |size| metadata(json!({"annotations": {"volume.alpha.kubernetes.io/pre-resize-capacity": size}}));
    s.create(class("Immediate")).await;
    s.create(volume("huge", "9Pi").with(earlier("garbled"))).await;
    s.create(volume("grown", "2Gi").with(earlier("1024Mi"))).await;
    s.checkpoint("on offer", |w| volumes(w, ["huge", "grown"]) == ["Available"; 2]).await;
    s.create(claim("greedy", "100Pi")).await;
    s.checkpoint("too large", |w| {
        claims(w, ["greedy"]) == ["Pending"] && w.has_event("ExternalProvisioning")
    })
    .await;
    s.create(claim("huge", "9Pi")).await;
    s.create(claim("grown", "1Gi")).await;
    s.checkpoint("bound", |w| {
        let size = |name| &w.get(&format!("PersistentVolumeClaim/{name}"))["status"]["capacity"]["storage"];
        size("huge") == "9Pi" && size("grown") == "1Gi" && w.has_event("ExternalExpanding")
    })
    .await;
    s.create(quota("all", &["requests.storage"], json!({}))).await;
    s.checkpoint("summed", |w| {
        w.get("ResourceQuota/all")["status"]["used"]["requests.storage"] == "114294785Gi"
    })
    .await;
}

#[tokio::test]
async fn a_deleted_node_keeps_only_the_disk_that_it_had_mounted() {
    let mut s = Scenario::new("departure").await.comparing("storage.k8s.io/v1", "VolumeAttachment");
    s.create(attaching_node("a")).await;
    for (name, size) in [("idle", "1Gi"), ("mounted", "2Gi")] {
        s.create(volume(name, size)).await;
        s.checkpoint("on offer", |w| volumes(w, [name]) == ["Available"]).await;
        s.create(claim(name, size)).await;
        s.checkpoint("bound", |w| claims(w, [name]) == ["Bound"]).await;
        s.create(placed(name, "guest-{ns}-a").with(mounting(name))).await;
        s.checkpoint("attaching", |w| w.count("VolumeAttachment") == w.count("Pod")).await;
    }
    s.attach().await;
    s.checkpoint("attached", |w| w.all("Node").all(|node| node["status"]["volumesAttached"][1].is_object()))
        .await;
    s.patch_status("Node/guest-{ns}-a", json!({"volumesInUse": ["kubernetes.io/csi/{ns}^mounted"]})).await;
    s.delete("Node/guest-{ns}-a").await;
    s.checkpoint("the node has gone", |w| w.count("Node") == 0 && w.count("VolumeAttachment") == 2).await;
    s.kubectl("delete pod --all --force --wait=false").await;
    s.checkpoint("one is detached", |w| {
        let sources = w
            .all("VolumeAttachment")
            .map(|it| it["spec"]["source"]["persistentVolumeName"].as_str().unwrap());
        sources.map(|name| name.ends_with("mounted")).eq([true])
    })
    .await;
}
