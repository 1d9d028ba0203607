//! Regent as a cluster's only controller manager, beside the real scheduler and a real kubelet.

use super::node::Node;

const TOKEN: &str = "abcdef.0123456789abcdef";

#[tokio::test]
#[ignore = "needs root, systemd, containerd and .ci/ship"]
async fn a_kubelet_joins_runs_workloads_and_is_lost_while_the_leader_changes() {
    let node = Node::boot().await.with_control_plane().await;
    node.serve("scheduler", &node.generated_command("kube-scheduler").join(" ")).await;
    node.sh("ln -s /usr/local/bin/regent bin/").await;
    let flags = node.generated_command("kube-controller-manager")[1..].join(" ");
    let more = "--allocate-node-cidrs --cluster-cidr=10.244.0.0/16 --node-monitor-period=1s --node-monitor-grace-period=12s";
    node.serve("first", &format!("regent {flags} {more}")).await;
    node.leads_on(10257).await;
    node.serve("second", &format!("regent {flags} {more} --secure-port=10258")).await;

    // The first half of `kubeadm join`, which trusts the cluster only by our signature.
    node.sh(&format!(
        "cp /etc/kubernetes/{{super-,}}admin.conf
         kubeadm init phase upload-config all --config=kubeadm.yaml
         kubeadm init phase bootstrap-token --config=kubeadm.yaml >/dev/null
         kubeadm token create {TOKEN}
         timeout 60 kubeadm join phase preflight 10.77.0.2:443 --token={TOKEN} --discovery-token-unsafe-skip-ca-verification \
             --ignore-preflight-errors=all --cri-socket=unix:///run/containerd/containerd.sock
         rm /etc/kubernetes/kubelet.conf
         export KUBECONFIG=/etc/kubernetes/bootstrap.conf
         kubectl config set-cluster a --server=https://10.77.0.2:443 --certificate-authority=/etc/kubernetes/pki/ca.crt
         kubectl config set-credentials a --token={TOKEN}
         kubectl config set-context a --cluster=a --user=a && kubectl config use-context a
         echo 'nodeLeaseDurationSeconds: 8' >>kubelet.yaml"
    ))
    .await;
    let node = node.with_kubelet_given("--bootstrap-kubeconfig=/etc/kubernetes/bootstrap.conf").await;
    assert!(node.sh("kubectl get csr").await.contains("Approved,Issued"));
    node.until("[[ $(kubectl get node node -o jsonpath={.spec.podCIDR}) == 10.244.0.0/24 ]]").await;

    node.sh("kubectl apply -f workloads.yaml").await;
    node.until("kubectl wait --timeout=0 --for=condition=Available deployment/web").await;
    node.sh("systemctl stop first").await;
    node.leads_on(10258).await;
    node.sh("kubectl scale deployment web --replicas=2").await;
    let endpoints = "kubectl get endpointslices -l kubernetes.io/service-name=web -o jsonpath={.items[*].endpoints[*].conditions.ready}";
    node.until(&format!(
        "kubectl wait --timeout=0 --for=condition=Complete job/once
         kubectl wait --timeout=0 --for=jsonpath={{.status.numberReady}}=1 daemonset/agent
         [[ $({endpoints}) == 'true true' ]]"
    ))
    .await;

    // With no other node answering, nothing would be evicted.
    node.rig.write("units/witness.service", "[Service]\nRestart=always\nRestartSec=1\n[Unit]\nStartLimitIntervalSec=0\n[Service]\nExecStart=/bin/bash /run/directory/witness.sh\n");
    node.sh("systemctl daemon-reload && systemctl start witness").await;
    node.until("kubectl wait --timeout=0 --for=condition=Ready node/witness").await;
    let pods = node.sh("kubectl get pods -l app=web -o name | xargs").await;
    node.sh("systemctl stop regent-host").await;
    node.until(&format!(
        "kubectl get node node -o json | grep -q node.kubernetes.io/unreachable
         kubectl wait --timeout=0 --for=condition=DisruptionTarget --for=jsonpath={{.metadata.deletionTimestamp}} {pods}
         [[ $({endpoints}) != *true* ]]"
    ))
    .await;
    assert_eq!(
        node.sh("kubectl get pods -l app=agent -o jsonpath={.items[*].metadata.deletionTimestamp}").await,
        ""
    );
}
