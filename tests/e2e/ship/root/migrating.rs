//! Runs every command of docs/migrating.md as it is printed, in order, on a kubeadm node with odd objects.

use std::collections::VecDeque;

use serde_json::json;

use super::node::{IMAGE, Node};
use crate::ship::text_of;

struct Manual<'a> {
    node: &'a Node,
    blocks: VecDeque<String>,
    /// The UIDs of the VolumeAttachments so far.
    attachments: Vec<String>,
}

impl Manual<'_> {
    /// The next block, which must begin with `start`. Only the registry's name is filled in.
    fn next(&mut self, start: &str) -> String {
        let block = self.blocks.pop_front().expect("the manual has no further block");
        assert!(block.starts_with(start), "{block}");
        format!("cd release\n{}", block.replace("REGISTRY", "localhost"))
    }

    async fn run(&mut self, start: &str) -> String {
        let block = self.next(start);
        self.node.sh(&block).await
    }

    /// Shows that whoever leads serves a new node, and has moved no disk.
    async fn cluster_works(&mut self, name: &str) {
        self.node.controllers_work(name).await;
        self.node.sh(&format!("sed s/NAME/{name}/g arrival.yaml | kubectl create -f -")).await;
        for (object, words) in [
            ("node", "10.244."),
            ("node", "kubernetes.io/iscsi/"),
            ("node", "kubernetes.io/fc/"),
            ("pvc", "ebs.csi.aws.com"),
        ] {
            self.node.until(&format!("kubectl get {object} {name} -o json | grep -F {words}")).await;
        }
        let uids = "kubectl get volumeattachments -o jsonpath='{.items[*].metadata.uid}'";
        let count = self.attachments.len() + 1;
        let now =
            self.node.until(&format!("all=$({uids}); [[ $(wc -w <<<$all) == {count} ]] && echo $all")).await;
        assert!(self.attachments.iter().all(|uid| now.contains(uid)), "{now}");
        self.attachments = now.split(' ').map(String::from).collect();
    }
}

async fn moves_grows_and_releases_the_old_disk(node: &Node) {
    let attached = "kubectl get volumeattachments --no-headers | awk '$3 == \"old\" { print $4 }'";
    for place in ["before", "swapped"] {
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "old"}}]);
        let pod =
            json!({"spec": {"nodeName": place, "tolerations": [{"operator": "Exists"}], "volumes": volumes}});
        node.sh(&format!("kubectl run user --image=localhost/pause --overrides='{pod}'")).await;
        node.until(&format!("[[ $({attached}) == {place} ]]")).await;
        node.sh("kubectl delete pod user --force").await;
    }
    node.until(&format!("[[ -z $({attached}) ]]")).await;
    node.sh(r#"kubectl patch pvc old --patch='{"spec": {"resources": {"requests": {"storage": "2Gi"}}}}'"#)
        .await;
    node.until("kubectl get pvc old -o yaml | grep 'storage-resizer: ebs.csi.aws.com'").await;
    node.sh("kubectl delete pvc old").await;
    node.until(
        "kubectl get pv old -o json | tr -d '\\n' | grep 'migrated-to\": \"ebs.csi.aws.com.*Released'",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs root, systemd, containerd and .ci/ship"]
async fn the_manual_leads_there_and_back() {
    let node = Node::boot().await;
    node.sh("echo 'networking: {podSubnet: 10.244.0.0/16}' >>kubeadm.yaml").await;
    let node = node.with_control_plane().await.with_kubelet().await;
    node.serve("scheduler", &node.generated_command("kube-scheduler").join(" ")).await;
    node.sh("./stock-image.sh localhost/kube-controller-manager:v1.34.3").await;
    node.with_kubeadms_pods().await;
    let mut pod = node.static_pod_after("").await;
    let text = text_of("docs/migrating.md");
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0.into()).collect();
    let mut manual = Manual { node: &node, blocks, attachments: Vec::new() };
    // The first is the README's step.
    node.sh("kubectl apply -f release/manifests/fence.yaml -f odd.yaml -f disk.yaml && kubectl delete namespace doomed --wait=false").await;
    manual.cluster_works("before").await;

    let check = manual.next("sed -n");
    let refusal = node.try_sh(&check).await.unwrap_err().to_string();
    assert!(refusal.contains("configmaps default/leftover") && refusal.contains("Blockers: 1."), "{refusal}");
    node.sh("kubectl delete configmap leftover").await;

    manual.run("{ echo").await;
    let logs = manual.next("kubectl --namespace=regent logs");
    let report = node
        .until(&format!(
            "all=$({logs}); grep -q 'fine: Regent would change nothing' <<<$all && echo \"$all\""
        ))
        .await;
    assert!(!report.contains("check: blocker") && !report.contains("shadow: would"), "{report}");

    manual.run("sed -i").await;
    pod = node.static_pod_after(&pod).await;
    manual.run("helm upgrade").await;
    manual.cluster_works("group").await;
    manual.run("kubectl --namespace=regent scale").await;
    pod = node.static_pod_after(&pod).await;

    manual.run("kubectl apply").await;
    pod = node.static_pod_after(&pod).await;
    node.leads_on(10257).await;
    node.sh(&format!(
        "kubectl -n kube-system get pod kube-controller-manager-node -o yaml | grep -F {IMAGE}"
    ))
    .await;
    manual.cluster_works("swapped").await;
    moves_grows_and_releases_the_old_disk(&node).await;
    manual.run("cp /etc/kubernetes/stock.yaml").await;
    node.static_pod_after(&pod).await;
    manual.cluster_works("restored").await;

    let stock = node.leader_after("").await;
    manual.run("kubectl --namespace=regent create secret").await;
    manual.run("holder").await;
    let ours = node.leader_after(&stock).await;
    assert!(ours.starts_with("regent-"), "{ours}");
    manual.cluster_works("chart").await;
    manual.run("helm uninstall").await;
    node.leader_after(&ours).await;
    manual.cluster_works("after").await;
    assert_eq!(manual.blocks, [""; 0]);
}
