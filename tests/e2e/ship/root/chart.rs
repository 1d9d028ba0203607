//! The chart's own pods, from the image, beside stock on a real node: the way of docs/migrating.md and back.

use std::time::Duration;

use super::node::Node;
use crate::harness::{ensure, eventually, holds, throughout};
use crate::ship::chart::in_place_of_stock;
use crate::ship::{items, yaml};

const HELM: &str = "helm upgrade --install --namespace=regent regent release/charts/regent";

/// Waits until both pods are of the latest revision and ready, and returns the fewest that were ready meanwhile.
async fn rolled_out(node: &Node) -> usize {
    let mut fewest = usize::MAX;
    eventually("the rollout is complete", async || {
        let all = yaml(&node.try_sh("kubectl -n regent get deployment,pods -o json").await?);
        let (deployment, pods) = items(&all["items"]).split_first().ok_or("there is nothing")?;
        let staying = pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        fewest =
            fewest.min(staying.filter(|pod| pod["status"]["containerStatuses"][0]["ready"] == true).count());
        let status = &deployment["status"];
        ensure!(status["observedGeneration"] == deployment["metadata"]["generation"], "{status}");
        let is_whole = status["updatedReplicas"] == 2 && status["readyReplicas"] == 2 && pods.len() == 2;
        ensure!(is_whole, "{:?}", pods.iter().map(|pod| pod["status"].to_string()).collect::<Vec<_>>());
        Ok(())
    })
    .await;
    fewest
}

#[tokio::test]
#[ignore = "needs root, systemd, containerd and .ci/ship"]
async fn restricted_pods_shadow_stock_replace_it_roll_themselves_and_hand_back() {
    let node = Node::boot().await.with_control_plane().await.with_kubelet().await;
    node.serve("scheduler", &node.generated_command("kube-scheduler").join(" ")).await;
    node.serve("stock", &node.generated_command("kube-controller-manager").join(" ")).await;
    let stock = node.leader_after("").await;
    node.sh("kubectl create namespace regent
             kubectl label namespace regent pod-security.kubernetes.io/enforce=restricted")
        .await;
    node.sh(&format!("{HELM} --set=extraArgs={{--shadow-patience=1s}}")).await;
    rolled_out(&node).await;
    assert_eq!(
        node.sh("ps -o uid= -p $(pgrep --delimiter=, --full '^regent .*--shadow') | xargs").await,
        "65532 65532"
    );

    // It has no --root-ca-file, and must not take that for a difference.
    throughout(Duration::from_secs(3), "the shadows agree with stock's CA bundle", async || {
        let logs = node.try_sh("cat /var/log/pods/regent_*/regent/*.log").await?;
        holds!(logs.contains("starting Regent") && !logs.contains("would update configmaps"), "{logs}")
    })
    .await;

    node.rig.write("all.json", in_place_of_stock().to_string());
    node.sh(&format!(
        "kubectl -n regent create secret generic keys --from-file=/etc/kubernetes/pki/{{sa.key,ca.crt,ca.key}}
         {HELM} --values=all.json --set=fence.required=true"
    ))
    .await;
    assert_eq!(rolled_out(&node).await, 2);
    node.sh("systemctl stop stock").await;
    let first = node.leader_after(&stock).await;
    assert!(first.starts_with("regent-"), "{first}");

    // Now nobody but these pods can replace them.
    node.sh(&format!("{HELM} --reuse-values --set=podLabels.revision=next")).await;
    assert_eq!(rolled_out(&node).await, 2);
    let last = node.leader_after(&first).await;
    node.sh(&format!("kubectl -n regent get pod {}", last.split_once('_').unwrap().0)).await;
    node.controllers_work("rolled").await;

    node.sh("systemctl start stock && helm uninstall --namespace=regent regent").await;
    node.leader_after(&last).await;
    node.until("[[ -z $(kubectl -n regent get pods -o name 2>&1) ]]").await;
    node.controllers_work("returned").await;
}
