//! Nodes, when our own view of them or our own life is what fails.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::Api;
use kube::api::{Patch, PatchParams};
use regent::sandbox::Signal;
use serde_json::json;

use crate::differential::cluster_manifests::{conditions, placed, running_at};
use crate::differential::manifests::{With, spec};
use crate::harness::{Cluster, Fault, Match, ensure, eventually, holds, throughout};

const BRISK: [&str; 3] =
    ["--node-monitor-period=200ms", "--node-monitor-grace-period=6s", "--leader-elect=false"];

async fn register(cluster: &Cluster, name: &str) {
    let node = json!({"metadata": {"name": name}, "status": conditions(&[("Ready", "True")])});
    Api::<Node>::all(cluster.admin())
        .create(&Default::default(), &serde_json::from_value(node).unwrap())
        .await
        .unwrap();
}

/// Runs `work` while the node renews its Lease.
async fn alive<T>(cluster: &Cluster, node: &str, work: impl Future<Output = T>) -> T {
    let beat = async {
        let leases = cluster.api::<Lease>("kube-node-lease");
        for beat in 1.. {
            let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": node}, "spec": {"leaseTransitions": beat}});
            leases.patch(node, &PatchParams::apply("kubelet"), &Patch::Apply(lease)).await.unwrap();
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
    };
    tokio::select! {
        done = work => done,
        () = beat => unreachable!(),
    }
}

async fn is_ready(cluster: &Cluster, node: &str) -> bool {
    let status = Api::<Node>::all(cluster.admin()).get(node).await.unwrap().status.unwrap();
    status.conditions.unwrap().iter().any(|it| it.type_ == "Ready" && it.status == "True")
}

async fn intolerant_pod(cluster: &Cluster, namespace: &str, node: &str) {
    let tolerations = json!([{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0}]);
    cluster
        .create::<Pod>(namespace, placed(node, node).with(spec(json!({"tolerations": tolerations}))))
        .await;
    let status = Patch::Merge(json!({"status": running_at(&["10.1.0.1"], true)}));
    cluster.api::<Pod>(namespace).patch_status(node, &Default::default(), &status).await.unwrap();
}

#[tokio::test]
async fn a_frozen_watch_condemns_no_node_and_total_silence_evicts_nothing() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.inhabitable("silence").await, cluster.proxy());
    let watched = async {
        for node in ["a", "b"] {
            register(&cluster, node).await;
            intolerant_pod(&cluster, &namespace, node).await;
        }
        proxy.inject(Match::watch("/kube-node-lease/leases"), Fault::HoldReply);
        let leader = cluster.regent().via(&proxy).flags(BRISK).start().await;
        let live_reads = Match::any().path("/kube-node-lease/leases").query("metadata.name");
        eventually("it has asked the server", async || holds!(proxy.seen(&live_reads).len() >= 4)).await;
        assert!(is_ready(&cluster, "a").await && is_ready(&cluster, "b").await);
        leader
    };
    let _leader = alive(&cluster, "a", alive(&cluster, "b", watched)).await;
    eventually("both are marked", async || {
        holds!(!is_ready(&cluster, "a").await && !is_ready(&cluster, "b").await)
    })
    .await;
    throughout(Duration::from_secs(3), "no pod is evicted", async || {
        holds!(cluster.pods(&namespace).await.iter().all(|pod| pod.metadata.deletion_timestamp.is_none()))
    })
    .await;
}

#[tokio::test]
async fn a_successor_marks_the_pods_of_a_node_that_the_last_leader_marked() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.inhabitable("marks").await, cluster.proxy());
    register(&cluster, "a").await;
    intolerant_pod(&cluster, &namespace, "a").await;
    let refused = proxy.inject(Match::write("/pods/"), Fault::Unavailable);
    let leader = cluster.regent().via(&proxy).flags(BRISK).start().await;
    refused.hit().await;
    leader.signal(Signal::Kill);
    let pod_is = async || {
        cluster.pods(&namespace).await.remove(0).status.unwrap().conditions.unwrap().remove(0).status
    };
    assert!(!is_ready(&cluster, "a").await && pod_is().await == "True");

    let _successor = cluster.regent().flags(BRISK).start().await;
    eventually("the pod is unready", async || holds!(pod_is().await == "False")).await;
}

#[tokio::test]
async fn no_range_is_given_twice_though_a_dead_leaders_write_commits_late() {
    let cluster = Cluster::dedicated().await;
    let (proxy, nodes) = (cluster.proxy(), Api::<Node>::all(cluster.admin()));
    let flags = ["--controllers=nodeipam", "--cluster-cidr=10.244.0.0/22,fd00::/56", "--leader-elect=false"];
    let late = proxy.inject(Match::write("/nodes/b"), Fault::DelayRequest);
    for name in ["a", "b", "c"] {
        register(&cluster, name).await;
    }
    let leader = cluster.regent().via(&proxy).flags(flags).start().await;
    late.hit().await;
    leader.signal(Signal::Kill);

    // The successor has decided from a list without that write, which then gets there first.
    let second = cluster.proxy();
    let held = second.inject(Match::write("/nodes/b"), Fault::DelayRequest);
    let _successor = cluster.regent().via(&second).flags(flags).start().await;
    held.hit().await;
    late.release();
    eventually("it has committed", async || holds!(nodes.get("b").await?.spec.unwrap().pod_cidr.is_some()))
        .await;
    held.release();
    for name in ["d", "e"] {
        register(&cluster, name).await;
    }
    cluster.reports("default", "CIDRNotAvailable").await;
    eventually("four nodes have ranges of their own", async || {
        let ranges = Vec::from_iter(
            nodes
                .list(&Default::default())
                .await?
                .into_iter()
                .filter_map(|node| node.spec?.pod_cidrs)
                .flatten(),
        );
        ensure!(ranges.len() == 8, "{ranges:?}");
        assert_eq!(BTreeSet::from_iter(&ranges).len(), 8, "{ranges:?}");
        Ok(())
    })
    .await;
}
