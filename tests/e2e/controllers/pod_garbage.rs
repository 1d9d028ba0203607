//! The pod garbage collector's threshold, which counts the whole cluster's pods.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::Patch;
use serde_json::json;

use crate::differential::manifests::pod;
use crate::harness::Cluster;

#[tokio::test]
async fn the_threshold_keeps_the_same_pods_as_under_stock() {
    let cluster = Cluster::dedicated().await;
    for launch in [cluster.stock(), cluster.regent()] {
        let namespace = cluster.inhabitable("threshold").await;
        for (name, status) in [
            ("a-running", json!({"phase": "Running"})),
            ("b-oldest", json!({"phase": "Succeeded"})),
            ("c-newer", json!({"phase": "Failed"})),
            ("d-evicted", json!({"phase": "Failed", "reason": "Evicted"})),
        ] {
            cluster.create::<Pod>(&namespace, pod(name)).await;
            let patch = Patch::Merge(json!({"status": status}));
            cluster.api::<Pod>(&namespace).patch_status(name, &Default::default(), &patch).await.unwrap();
        }
        let flags = ["--controllers=podgc", "--terminated-pod-gc-threshold=1", "--leader-elect=false"];
        let _manager = launch.flags(flags).start().await;
        cluster.has_pods(&namespace, 2).await;
        assert_eq!(
            Vec::from_iter(cluster.pods(&namespace).await.iter().map(Pod::name_any)),
            ["a-running", "c-newer"]
        );
        cluster.kubectl(&namespace).run("delete pod --all").await;
    }
}
