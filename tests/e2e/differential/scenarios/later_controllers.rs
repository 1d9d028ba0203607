//! The controllers that 1.34 runs only with a gate, or on request. The secluded rig has them on.

use jiff::{SignedDuration, Timestamp};
use regent::sandbox::User;
use serde_json::{Value, json};

use crate::differential::cluster_manifests::{devices, placed};
use crate::differential::in_tree_manifests::iscsi;
use crate::differential::manifests::{With, held, object, pod, spec};
use crate::differential::{Scenario, Side, World};
use crate::harness::{Auth, eventually, holds};

const DRIVER: &str = "{ns}.example.com";

fn taint() -> Value {
    json!({"key": "broken", "effect": "NoExecute", "timeAdded": Timestamp::now() - SignedDuration::from_mins(5)})
}

fn is_evicted(w: &World, name: &str) -> bool {
    let key = format!("Pod/{name}");
    w.reason(&key, "DisruptionTarget") == "DeletionByDeviceTaintManager"
        && w.get(&key)["metadata"]["deletionTimestamp"].is_string()
}

#[tokio::test]
async fn a_pod_is_evicted_for_a_taint_of_its_device_unless_its_claim_tolerates_that() {
    let mut s = Scenario::secluded("device-taints").await;
    let bearing = |seconds: Option<u32>| json!([{"key": "broken", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]);
    let users = [
        ("plain", json!([])),
        ("overdue", bearing(Some(60))),
        ("patient", bearing(Some(3600))),
        ("tolerant", bearing(None)),
        ("ruled", json!([])),
    ];
    let published = |is_tainted: bool| {
        let taints = |name| Value::from_iter((is_tainted && name != "ruled").then(taint));
        Value::from_iter(users.iter().map(|(name, _)| json!({"name": name, "taints": taints(*name)})))
    };
    let pool = json!({"name": "a", "generation": 1, "resourceSliceCount": 1});
    let slice = json!({"driver": DRIVER, "pool": pool, "allNodes": true, "devices": published(false)});
    s.create(object("ResourceSlice", "{ns}").with(spec(slice))).await;
    for (name, tolerations) in &users {
        let (claim, result) = (
            format!("ResourceClaim/{name}"),
            json!({"request": "gpu", "driver": DRIVER, "pool": "a", "device": name, "tolerations": tolerations}),
        );
        s.create(object("ResourceClaim", name).with(spec(devices()))).await;
        s.patch_status(&claim, json!({"allocation": {"devices": {"results": [result]}}})).await;
        let wanted = json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": name}]});
        s.create(placed(name, "node-0").with(spec(wanted)).with(held())).await;
    }
    s.checkpoint("reserved", |w| w.all("ResourceClaim").all(|it| it["status"]["reservedFor"].is_array()))
        .await;

    let evicted =
        |w: &World| Vec::from_iter(users.iter().map(|(name, _)| *name).filter(|name| is_evicted(w, name)));
    s.patch("ResourceSlice/{ns}", spec(json!({"devices": published(true)}))).await;
    s.checkpoint("tainted", |w| evicted(w) == ["plain", "overdue"]).await;
    let rule = json!({"deviceSelector": {"driver": DRIVER, "device": "ruled"}, "taint": taint()});
    s.create(object("DeviceTaintRule", "{ns}").with(spec(rule))).await;
    s.checkpoint("ruled", |w| evicted(w) == ["plain", "overdue", "ruled"]).await;
    s.sides[1].cluster.reports(&s.namespace, "DeviceTaintManagerEviction").await;
    s.has_stocks_metrics("device_taint_eviction_controller_").await;
}

#[tokio::test]
async fn the_root_ca_is_the_one_trust_bundle_of_its_signer() {
    let mut s = Scenario::secluded("bundles").await;
    let list =
        "get clustertrustbundles --output=jsonpath={.items[*].metadata.name},{.items[*].spec.trustBundle}";
    let is_alone = async |side: &Side<'_>| {
        eventually("there is one bundle", async || {
            let all = side.kubectl.run(list).await;
            holds!(all.matches("kubernetes.io:").count() == 1 && !all.contains("stray"), "{all}")
                .map(|()| all)
        })
        .await
    };
    let first = is_alone(&s.sides[0]).await;
    assert_eq!(is_alone(&s.sides[1]).await, first);
    let (name, pem) = first.split_once(',').unwrap();
    let stray = json!({"signerName": "kubernetes.io/kube-apiserver-serving", "trustBundle": pem});
    s.kubectl(&format!("delete clustertrustbundle {name} --wait=false")).await;
    s.create(object("ClusterTrustBundle", "kubernetes.io:kube-apiserver-serving:stray").with(spec(stray)))
        .await;
    for side in &s.sides {
        assert_eq!(is_alone(side).await, first);
    }
    s.has_stocks_metrics("clustertrustbundle_publisher_").await;
}

#[tokio::test]
async fn a_migration_stores_an_old_object_anew() {
    let mut s = Scenario::secluded("storage-versions").await;
    // As JSON, where the server would store protobuf.
    let metadata = json!({"name": "old", "namespace": s.namespace, "uid": "old", "creationTimestamp": "2020-01-01T00:00:00Z"});
    let old = json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": []}});
    let version = async |side: &Side<'_>| {
        side.kubectl.run("get limitrange old -o jsonpath={.metadata.resourceVersion}").await
    };
    let mut before = Vec::new();
    for side in &s.sides {
        side.cluster.store(&format!("limitranges/{}/old", s.namespace), &old).await;
        before.push(version(side).await);
    }
    let target = json!({"resource": {"version": "v1", "resource": "limitranges"}});
    s.create(object("StorageVersionMigration", "{ns}").with(spec(target))).await;
    // Stock waits until its cache has passed that version, which on this etcd takes a write of the same kind.
    s.kubectl(&format!(
        "wait --for=jsonpath={{.status.resourceVersion}} storageversionmigration/{}",
        s.namespace
    ))
    .await;
    s.create(object("LimitRange", "new").with(spec(json!({"limits": []})))).await;
    let key = format!("StorageVersionMigration/{}", s.namespace);
    s.checkpoint("migrated", |w| w.reason(&key, "Succeeded") == "StorageVersionMigrationSucceeded").await;
    for (side, before) in s.sides.iter().zip(before) {
        assert_ne!(version(side).await, before);
    }
}

#[tokio::test]
async fn pods_that_label_one_volume_differently_are_told_so() {
    let mut s = Scenario::secluded("selinux").await;
    let user = |name, disk, security: Value| {
        let container =
            json!({"name": "app", "image": "v1", "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
        let volume = iscsi(disk).with(json!({"name": "data"}));
        let own = json!({"containers": [container], "volumes": [volume], "securityContext": security, "schedulingGates": [{"name": "held"}]});
        pod(name).with(spec(own))
    };
    let level = |level| json!({"seLinuxOptions": {"level": level}});
    let recursive = level("s0:c1").with(json!({"seLinuxChangePolicy": "Recursive"}));
    let rows = [
        ("alike", [level("s0:c1"), level("s0:c1")]),
        ("levels", [level("s0:c1"), level("s0:c2")]),
        ("policies", [level("s0:c1"), recursive]),
    ];
    for (disk, contexts) in rows {
        for (number, context) in contexts.into_iter().enumerate() {
            s.create(user(format!("{disk}-{number}").leak(), disk, context)).await;
        }
    }
    s.checkpoint("told", |w| {
        w.has_event("SELinuxLabelConflict") && w.has_event("SELinuxChangePolicyConflict")
    })
    .await;
    let mut series = Vec::new();
    for replica in s.replicas() {
        let page = replica.get("/metrics", Auth::Certificate(User::admin())).await.unwrap().body;
        let mut lines = Vec::from_iter(
            page.lines().filter(|it| it.starts_with("selinux_warning_controller")).map(String::from),
        );
        lines.sort();
        series.push(lines);
    }
    assert_eq!((series[0].len(), &series[0]), (6, &series[1]));
}
