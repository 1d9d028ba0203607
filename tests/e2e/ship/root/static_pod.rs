//! In the place of kubeadm's controller manager, under a real kubelet.

use super::node::{IMAGE, MANIFEST, Node, TAKES_OVER_QUICKLY, command_of};
use crate::ship::{text_of, yaml};

fn sorted(words: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut words: Vec<_> = words.into_iter().collect();
    words.sort();
    words
}

#[tokio::test]
#[ignore = "needs root, systemd, containerd and .ci/ship"]
async fn kubeadms_manifest_needs_only_the_image_and_an_edit_hands_over_by_sigterm() {
    let node = Node::boot().await.with_control_plane().await.with_kubelet().await;
    assert_eq!(node.sh("stat --format=%a:%U /etc/kubernetes/pki/sa.key").await, "600:root");
    let mut pod = node.generated("kube-controller-manager");
    pod["spec"]["containers"][0]["image"] = IMAGE.into();
    // Talos and kOps name these two paths.
    node.sh(&format!("ctr --namespace=k8s.io run --rm {IMAGE} paths /go-runner /usr/local/bin/kube-controller-manager --version | grep Regent")).await;
    node.rig.write("swapped.yaml", pod.to_string());
    node.deploy("swapped.yaml").await;
    let first = node.static_pod_after("").await;
    node.leads_on(10257).await;
    node.controllers_work("first").await;

    node.sh("sed -i s/10257/10258/ /etc/regent/regent.env && systemctl start regent").await;
    node.is("regent", "StatusText", "standing by").await;
    // kubelet removes the log with the pod.
    node.sh("ln /var/log/pods/*/kube-controller-manager/0.log /var/log/first").await;
    let ours = yaml(&text_of("manifests/static-pod.yaml"));
    let expected =
        node.generated_command("kube-controller-manager").into_iter().chain(["--takeover-after=2s".into()]);
    assert_eq!(sorted(command_of(&ours)), sorted(expected));
    node.deploy("release/manifests/static-pod.yaml").await;

    node.leads_on(10258).await;
    node.until("grep -q SIGTERM /var/log/first && grep -q 'released the Lease' /var/log/first").await;
    node.static_pod_after(&first).await;
    node.sh("systemctl stop regent").await;
    node.leads_on(10257).await;
    node.controllers_work("second").await;
    node.until(TAKES_OVER_QUICKLY).await;
    is_confined(&node).await;
}

#[tokio::test]
#[ignore = "needs root, systemd, containerd and .ci/ship"]
async fn the_patches_keep_regent_through_kubeadm_upgrade_and_without_them_stock_returns() {
    let node = Node::boot().await.with_control_plane().await.with_kubelet().await;
    node.sh(
        "ctr --namespace=k8s.io images tag localhost/pause:latest localhost/kube-controller-manager:v1.34.3",
    )
    .await;
    node.with_kubeadms_pods().await;
    let upgrade = "kubeadm upgrade node phase control-plane --certificate-renewal=false --etcd-upgrade=false";
    node.sh(&format!("{upgrade} --patches=release/manifests/kubeadm-patches")).await;
    assert_eq!(
        command_of(&yaml(&node.sh(&format!("cat {MANIFEST}")).await)),
        node.generated_command("kube-controller-manager")
    );
    node.static_pod_after("").await;
    node.leads_on(10257).await;
    node.controllers_work("patched").await;
    node.until(TAKES_OVER_QUICKLY).await;
    is_confined(&node).await;

    // A dry run, since there is no real image of stock to wait for.
    let plan = node.sh(&format!("{upgrade} --dry-run")).await;
    assert!(
        plan.contains("/kube-controller-manager:v") && !plan.contains(&format!("image: {IMAGE}")),
        "{plan}"
    );
}

/// As the kernel sees the one container.
async fn is_confined(node: &Node) {
    let process = format!("/proc/{}", node.sh("pgrep --full ^kube-controller-manager").await);
    let status = node.sh(&format!("cat {process}/status")).await;
    for line in ["CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"] {
        assert!(status.contains(line), "{status}");
    }
    node.sh(&format!("grep '^overlay / overlay ro,' {process}/mounts")).await;
}
