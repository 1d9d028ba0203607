//! Nodes that report, fall silent and come back. It is one scenario, since all of a cluster's nodes are judged together.

use std::time::Duration;

use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use crate::differential::cluster_manifests::{conditions, placed, running_at};
use crate::differential::manifests::{With, guest_node, held, metadata, spec};
use crate::differential::{Scenario, World};
use crate::harness::Cluster;

fn taints(w: &World, name: &str) -> String {
    let node = w.all("Node").find(|it| it["metadata"]["name"].as_str().unwrap().ends_with(name)).unwrap();
    let each = node["spec"]["taints"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|it| format!("{}:{}", it["key"], it["effect"]));
    Vec::from_iter(each).join(" ").replace("node.kubernetes.io/", "").replace('"', "")
}

async fn beat(clusters: [&Cluster; 2], node: &str) {
    let apis =
        clusters.map(|cluster| cluster.api::<k8s_openapi::api::coordination::v1::Lease>("kube-node-lease"));
    loop {
        let now = k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime(jiff::Timestamp::now());
        let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": node}, "spec": {"renewTime": now}});
        for api in &apis {
            api.patch(node, &PatchParams::apply("kubelet"), &Patch::Apply(&lease)).await.unwrap();
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

#[tokio::test]
async fn nodes_get_ranges_and_taints_and_a_silent_one_loses_its_pods() {
    let mut s = Scenario::secluded("nodes").await;
    let (clusters, alive) =
        ([s.sides[0].cluster, s.sides[1].cluster], format!("guest-{}-alive", s.namespace));
    let steps = async {
        let labels = |zone| {
            metadata(json!({"labels": {"kubernetes.io/os": "linux", "topology.kubernetes.io/zone": zone}}))
        };
        s.create(guest_node("alive").with(labels("a"))).await;
        s.patch_status("Node/guest-{ns}-alive", conditions(&[("Ready", "True"), ("DiskPressure", "True")]))
            .await;
        s.patch("Node/guest-{ns}-alive", spec(json!({"unschedulable": true}))).await;
        s.checkpoint("troubled", |w| {
            let node = w.get(&format!("Node/{alive}"));
            taints(w, "alive") == "disk-pressure:NoSchedule unschedulable:NoSchedule"
                && node["spec"]["podCIDRs"][1].is_string()
        })
        .await;

        s.create(guest_node("silent").with(labels("b"))).await;
        s.patch_status("Node/guest-{ns}-silent", conditions(&[("Ready", "True")])).await;
        for (name, seconds) in [("hasty", json!(2)), ("patient", json!(3600)), ("daemon", Value::Null)] {
            let bears = json!([{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]);
            s.create(
                placed(name, "guest-{ns}-silent").with(held()).with(spec(json!({"tolerations": bears}))),
            )
            .await;
            s.patch_status(&format!("Pod/{name}"), running_at(&["10.1.0.1"], true)).await;
        }
        let is_evicted = |w: &World, name: &str| {
            w.get(&format!("Pod/{name}"))["metadata"]["deletionTimestamp"].is_string()
        };
        s.pass("evicted", |w| is_evicted(w, "hasty")).await;
        s.checkpoint("unreachable", |w| {
            taints(w, "silent") == "unreachable:NoExecute unreachable:NoSchedule"
                && !is_evicted(w, "patient")
                && w.has_event("NodeNotReady")
        })
        .await;

        for (ready, expected) in [("False", "not-ready:NoExecute not-ready:NoSchedule"), ("True", "")] {
            s.patch("Node/guest-{ns}-alive", spec(json!({"unschedulable": false}))).await;
            s.patch_status("Node/guest-{ns}-alive", conditions(&[("Ready", ready)])).await;
            s.checkpoint("it says so itself", |w| taints(w, "alive") == expected).await;
        }
        s.delete("Node/guest-{ns}-silent").await;
        for prefix in ["node_collector_", "node_ipam_controller_", "taint_eviction_controller_"] {
            s.has_stocks_metrics(prefix).await;
        }
    };
    tokio::select! {
        () = steps => {}
        () = beat(clusters, &alive) => {}
    }
}
