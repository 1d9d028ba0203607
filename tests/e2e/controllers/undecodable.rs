//! An object that cannot be decoded counts as present, and stops no work on the others.

use serde_json::{Value, json};

use super::stage::reaches;
use crate::differential::cluster_manifests::{
    attaching_node, claim, conditions, mounting, placed, quota, running_at, service, volume,
};
use crate::differential::manifests::{With, budget, daemon, metadata, pod_spec, spec, workload};
use crate::differential::{Side, World};
use crate::harness::{Cluster, Fault, Match};

fn garble(object: &mut Value) {
    if object["metadata"]["annotations"]["garbled"].is_string() {
        object["status"] = json!({"conditions": 1, "phase": [1]});
    }
}

fn garbled() -> Value {
    metadata(json!({"annotations": {"garbled": "yes"}}))
}

fn published(w: &World) -> [usize; 2] {
    let length = |list: &Value| list.as_array().map_or(0, Vec::len);
    [
        w.all("EndpointSlice").map(|it| length(&it["endpoints"])).sum(),
        length(&w.get("Endpoints/web")["subsets"][0]["addresses"]),
    ]
}

#[tokio::test]
async fn one_bad_node_volume_or_pod_stops_no_work_on_the_others() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.inhabitable("garbled").await, cluster.proxy());
    let kinds = [
        ("v1", "Endpoints"),
        ("discovery.k8s.io/v1", "EndpointSlice"),
        ("storage.k8s.io/v1", "VolumeAttachment"),
    ];
    let mut side = Side::new(&cluster, &namespace, &kinds);
    proxy.inject(Match::request(http::Method::GET, "/api/v1/"), Fault::EditObjects(garble));
    let node = |name| attaching_node(name).with(json!({"status": conditions(&[("Ready", "True")])}));
    side.create(node("bad").with(garbled()).with(spec(json!({"podCIDRs": ["10.244.0.0/24"]})))).await;
    side.create(node("good")).await;
    side.create(volume("bad", "1Gi").with(garbled())).await;
    let launch =
        cluster.regent().via(&proxy).flags(["--node-monitor-grace-period=1h", "--leader-elect=false"]);
    let _leader = launch.start().await;

    for manifest in [
        volume("good", "1Gi"),
        claim("data", "1Gi"),
        placed("a", "guest-{ns}-good").with(mounting("data")),
        placed("b", "guest-{ns}-bad"),
        service("web", json!({})),
    ] {
        side.create(manifest).await;
    }
    for (pod, address) in [("Pod/a", "10.1.0.1"), ("Pod/b", "10.1.0.2")] {
        side.patch(pod, "status", &json!({"status": running_at(&[address], true)})).await;
    }
    reaches(&mut side, "the good node and volume are served, and both pods published", |w| {
        let node = w.get(&format!("Node/guest-{namespace}-good"));
        node["spec"]["podCIDR"].is_string()
            && node["spec"]["taints"].is_null()
            && node["metadata"]["annotations"]["node.alpha.kubernetes.io/ttl"] == "0"
            && w.count("VolumeAttachment") == 1
            && published(w) == [2, 2]
    })
    .await;
    assert_eq!(
        side.kubectl.run("get nodes --output=jsonpath={..podCIDR}").await,
        "10.244.0.0/24 10.244.1.0/24"
    );

    side.patch("Pod/b", "", &garbled()).await;
    side.create(quota("all", &["pods"], json!({}))).await;
    side.create(budget(json!({"minAvailable": 0}))).await;
    side.kubectl.run("delete pod a --force --wait=false").await;
    reaches(&mut side, "the bad pod stays published and counted, and closes its budget", |w| {
        published(w) == [1, 1]
            && w.get("ResourceQuota/all")["status"]["used"]["pods"] == "1"
            && w.reason("PodDisruptionBudget/web", "DisruptionAllowed") == "SyncFailed"
    })
    .await;

    let namespace = cluster.inhabitable("owners").await;
    let mut owners = Side::new(&cluster, &namespace, &[("v1", "Pod")]);
    owners.create(workload("ReplicaSet", 1).with(spec(json!({"template": garbled()})))).await;
    cluster.has_pods(&namespace, 1).await;
    owners.patch("ReplicaSet/web", "", &spec(json!({"replicas": 2}))).await;
    owners.create(daemon().with(pod_spec(json!({"nodeSelector": null})))).await;
    reaches(&mut owners, "the owners go on", |w| {
        w.count("Pod") == 3
            && w.status("ReplicaSet/web", "replicas") == 2
            && w.status("DaemonSet/web", "currentNumberScheduled") == 1
    })
    .await;
}
