//! Nothing is destroyed for a reason that only a cache has.

use http::Method;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::differential::Side;
use crate::differential::cluster_manifests::{
    attaching_node, claim, conditions, device_template, mounting, placed, running_at, service, volume,
};
use crate::differential::manifests::{
    With, autoscaler, cron, daemon, guest_node, job, metadata, object, out_of_service, pod_spec, spec,
    stateful, with_claim, workload,
};
use crate::harness::{Cluster, Fault, Match, Proxy, eventually, holds};

/// An overlay, which lists and watches show and no other read does.
const MIRAGE: &str = "example.com/cached";

fn show_mirage(object: &mut Value) {
    if let Some(overlay) = object["metadata"]["annotations"][MIRAGE].as_str().map(|it| it.parse().unwrap()) {
        *object = object.take().with(overlay);
    }
}

async fn mislead(side: &Side<'_>, key: &str, overlay: Value) {
    side.patch(key, "", &metadata(json!({"annotations": {MIRAGE: overlay.to_string()}}))).await;
}

/// A second read shows that the first one stopped the write.
async fn asks_twice(proxy: &Proxy, path: &str, query: &str) {
    let (end, reads) = (path.to_owned(), Match::request(Method::GET, path).query(query));
    let reads = reads.and(move |read| read.path.ends_with(&end));
    eventually(&format!("it has read {path}?{query} twice"), async || holds!(proxy.seen(&reads).len() >= 2))
        .await;
    let deletes = proxy.seen(&Match::request(Method::DELETE, ""));
    assert!(deletes.is_empty(), "{deletes:?}");
}

#[tokio::test]
async fn nothing_is_deleted_evicted_or_detached_for_a_reason_that_the_server_denies() {
    let cluster = Cluster::dedicated().await;
    let proxy = cluster.proxy();
    let kinds = [
        "nodes",
        "namespaces",
        "pods",
        "deployments",
        "replicasets",
        "statefulsets",
        "jobs",
        "endpoints",
        "horizontalpodautoscalers",
        "persistentvolumeclaims",
    ];
    let fills_a_cache = Match::request(Method::GET, "").and(move |read| {
        kinds.iter().any(|kind| read.path.ends_with(kind))
            && !read.path.contains("/namespaces/")
            && !read.query.contains("fieldSelector")
    });
    proxy.inject(fills_a_cache, Fault::EditObjects(show_mirage));
    let launch = cluster
        .regent()
        .via(&proxy)
        .flags(["--node-monitor-grace-period=1h", "--node-startup-grace-period=1h"])
        .flag("--horizontal-pod-autoscaler-sync-period=1s");
    let _leader = launch.start().await;
    let side = async |name| {
        let namespace = cluster.inhabitable(name).await;
        (Side::new(&cluster, &namespace, &[("v1", "Pod"), ("v1", "Namespace")]), namespace)
    };

    let retention = json!({"podManagementPolicy": "Parallel", "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}});
    for (manifest, plural, field) in [
        (with_claim(stateful(2)).with(spec(retention)), "statefulsets", "replicas"),
        (workload("ReplicaSet", 2), "replicasets", "replicas"),
        (workload("Deployment", 2), "deployments", "replicas"),
        (job(json!({"parallelism": 2})), "jobs", "parallelism"),
    ] {
        let ((mut side, ns), key) =
            (side("scaled").await, format!("{}/web", manifest["kind"].as_str().unwrap()));
        side.create(manifest).await;
        cluster.has_pods(&ns, 2).await;
        mislead(&side, &key, spec(json!({field: 0}))).await;
        asks_twice(&proxy, &format!("/{ns}/{plural}/web"), "").await;
        assert!(!side.kubectl.run("get pvc --output=json").await.contains("ownerReferences"));
    }

    let (mut replacing, ns) = side("replacing").await;
    let last_ran = |hours| {
        let time = Timestamp::now() - SignedDuration::from_hours(hours);
        json!({"status": {"lastScheduleTime": format!("{time:.0}")}})
    };
    replacing.create(cron(json!({"schedule": "@every 20h", "concurrencyPolicy": "Replace"}))).await;
    replacing.patch("CronJob/web", "status", &last_ran(25)).await;
    replacing.patch("CronJob/web", "", &spec(json!({"suspend": false}))).await;
    replacing.kubectl.run("wait cronjob/web --for=jsonpath={.status.active[0]}").await;
    // As an earlier version of it, for which a slot is still due.
    for hours in [30, 31] {
        let reads = Match::request(Method::GET, &format!("/{ns}/cronjobs/web"));
        let before = proxy.seen(&reads).len();
        mislead(&replacing, "CronJob/web", last_ran(hours).with(metadata(json!({"generation": 1})))).await;
        eventually("it has read the CronJob", async || holds!(proxy.seen(&reads).len() > before)).await;
    }

    let (mut capped, ns) = side("capped").await;
    capped.create(workload("ReplicaSet", 2)).await;
    capped.create(autoscaler("ReplicaSet", "web", json!({}))).await;
    cluster.has_pods(&ns, 2).await;
    mislead(&capped, "HorizontalPodAutoscaler/web", spec(json!({"maxReplicas": 1}))).await;
    asks_twice(&proxy, &format!("/{ns}/horizontalpodautoscalers/web"), "").await;
    assert!(proxy.seen(&Match::write("/web/scale")).is_empty());

    let (mut tainted, ns) = side("tainted").await;
    tainted.create(guest_node("a").with(json!({"status": conditions(&[("Ready", "True")])}))).await;
    tainted.create(daemon().with(pod_spec(json!({"nodeName": "guest-{ns}-a"})))).await;
    cluster.has_pods(&ns, 1).await;
    mislead(&tainted, "Node/guest-{ns}-a", spec(json!({"taints": [{"key": "a", "effect": "NoExecute"}]})))
        .await;
    asks_twice(&proxy, &format!("/nodes/guest-{ns}-a"), "").await;
    asks_twice(&proxy, "/nodes", &format!("guest-{ns}-a")).await;

    // The taint that the lifecycle controller would add is there, or its write would fail first.
    let unreachable =
        spec(json!({"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}));
    for (overlay, is_terminating) in [
        (out_of_service(), true),
        (unreachable.with(json!({"status": conditions(&[("Ready", "Unknown")])})), false),
    ] {
        let (mut side, ns) = side("lost").await;
        side.create(guest_node("a")).await;
        side.create(placed("user", "guest-{ns}-a")).await;
        side.patch("Pod/user", "status", &json!({"status": running_at(&["10.1.0.1"], true)})).await;
        if is_terminating {
            side.delete("Pod/user").await;
        }
        mislead(&side, "Node/guest-{ns}-a", overlay).await;
        asks_twice(&proxy, &format!("/nodes/guest-{ns}-a"), "").await;
        assert!(proxy.seen(&Match::write(&format!("/{ns}/pods/"))).is_empty());
    }

    let (mut disks, ns) = side("mounted").await;
    for manifest in [
        attaching_node("a"),
        volume("disk", "1Gi"),
        claim("data", "1Gi"),
        placed("user", "guest-{ns}-a").with(mounting("data")),
    ] {
        disks.create(manifest).await;
    }
    eventually("it is being attached", async || holds!(cluster.has("default", "volumeattachments").await))
        .await;
    mislead(&disks, "Pod/user", json!({"status": {"phase": "Succeeded"}})).await;
    asks_twice(&proxy, &format!("/{ns}/pods"), "spec.nodeName").await;

    let in_use = json!({"status": {"volumesInUse": ["kubernetes.io/csi/{ns}^disk"]}});
    disks.patch("Node/guest-{ns}-a", "status", &in_use).await;
    mislead(&disks, "Node/guest-{ns}-a", json!({"status": {"volumesInUse": []}})).await;
    let reads = Match::request(Method::GET, &format!("/nodes/guest-{ns}-a"));
    let reads_the_node = async |times| {
        let before = proxy.seen(&reads).len();
        eventually("it has read the node again", async || holds!(proxy.seen(&reads).len() >= before + times))
            .await;
    };
    // A try that read the node before it was in use may still be waiting for its list of pods.
    reads_the_node(1).await;
    disks.patch("Pod/user", "status", &json!({"status": {"phase": "Succeeded"}})).await;
    reads_the_node(2).await;

    let (mut mirrored, ns) = side("mirrored").await;
    mirrored.create(service("web", json!({"selector": null}))).await;
    let subset = json!({"addresses": [{"ip": "10.1.0.1"}], "ports": [{"port": 80}]});
    mirrored.create(object("Endpoints", "web").with(json!({"subsets": [subset]}))).await;
    eventually("it is mirrored", async || holds!(cluster.has(&ns, "endpointslices").await)).await;
    let skipped = metadata(json!({"labels": {"endpointslice.kubernetes.io/skip-mirror": "true"}}));
    mislead(&mirrored, "Endpoints/web", skipped).await;
    asks_twice(&proxy, &format!("/{ns}/endpoints/web"), "").await;

    let (mut equipped, ns) = side("equipped").await;
    equipped.create(device_template()).await;
    let wanted = json!([{"name": "own", "resourceClaimTemplateName": "gpu"}]);
    equipped.create(guest_node("a")).await;
    equipped.create(placed("user", "guest-{ns}-a").with(spec(json!({"resourceClaims": wanted})))).await;
    eventually("it has a claim", async || holds!(cluster.has(&ns, "resourceclaims").await)).await;
    let reads = Match::request(Method::GET, &format!("/{ns}/pods/user"));
    let before = proxy.seen(&reads).len();
    mislead(&equipped, "Pod/user", json!({"status": {"phase": "Succeeded"}})).await;
    eventually("it has read the pod", async || holds!(proxy.seen(&reads).len() > before)).await;

    let (mut bound, ns) = side("bound").await;
    bound.create(volume("disk", "1Gi")).await;
    bound.create(claim("data", "1Gi")).await;
    bound.kubectl.run("wait pvc/data --for=jsonpath={.status.phase}=Bound").await;
    mislead(&bound, "PersistentVolumeClaim/data", spec(json!({"volumeName": "another"}))).await;
    eventually("it has read the claim", async || {
        holds!(
            !proxy
                .seen(&Match::request(Method::GET, &format!("/{ns}/persistentvolumeclaims/data")))
                .is_empty()
        )
    })
    .await;

    let (mut doomed, ns) = side("doomed").await;
    doomed.create(object("ConfigMap", "kept")).await;
    mislead(&doomed, "Namespace/{ns}", metadata(json!({"deletionTimestamp": "2020-01-01T00:00:00Z"}))).await;
    asks_twice(&proxy, &format!("/namespaces/{ns}"), "").await;
    let phase = format!("get pv/{}-disk --output=jsonpath={{.status.phase}}", bound.namespace);
    assert_eq!(bound.kubectl.run(&phase).await, "Bound");

    // A bound pair comes back from a backup, and only the claim has reached the caches.
    let (mut restored, ns) = side("restored").await;
    proxy.inject(Match::watch("/persistentvolumes"), Fault::HoldEvents);
    let reserved = spec(json!({"claimRef": {"namespace": "{ns}", "name": "data"}}));
    restored.create(volume("disk", "1Gi").with(reserved)).await;
    let completed = metadata(json!({"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}));
    restored
        .create(claim("data", "1Gi").with(completed).with(spec(json!({"volumeName": "{ns}-disk"}))))
        .await;
    asks_twice(&proxy, "/persistentvolumes", &format!("{ns}-disk")).await;
    assert_ne!(restored.kubectl.run("get pvc/data --output=jsonpath={.status.phase}").await, "Lost");
}
