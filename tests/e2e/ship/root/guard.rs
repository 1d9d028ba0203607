//! The guard in other programs' pods, under a real kubelet.

use serde_json::{Value, json};

use super::node::{Node, command_of};
use crate::ship::{text_of, tools, yaml};

/// There is no real image of the scheduler, so an empty one gets this machine's program.
fn with_the_scheduler(pod: &mut Value, name: &str) {
    let program = json!({"path": tools::locate("kube-scheduler"), "type": "File"});
    let mount = json!({"name": "program", "mountPath": format!("/usr/local/bin/{name}")});
    pod["volumes"].as_array_mut().unwrap().push(json!({"name": "program", "hostPath": program}));
    pod["containers"][0]["volumeMounts"].as_array_mut().unwrap().push(mount);
    pod["containers"][0]["image"] = "localhost/pause:latest".into();
}

#[tokio::test]
#[ignore = "needs root, systemd, containerd and .ci/ship"]
async fn the_static_pod_schedules_and_the_patch_guards_a_pod_with_its_own_account() {
    let node = Node::boot().await.with_control_plane().await.with_kubelet().await;
    let mut pod = yaml(&text_of("manifests/guard/scheduler.yaml"));
    let ours = command_of(&pod).join(" ").replace("{kubeconfig}", "/etc/kubernetes/scheduler.conf");
    let ours = Vec::from_iter(ours.split_once(" -- ").unwrap().1.split(' '));
    assert!(node.generated_command("kube-scheduler").iter().all(|word| ours.contains(&&**word)));
    with_the_scheduler(&mut pod["spec"], "kube-scheduler");
    node.rig.write("scheduler.yaml", pod.to_string());
    node.sh("kubectl apply -f release/manifests/guard/scheduler-fence.yaml
             systemctl start regent
             cp scheduler.yaml /etc/kubernetes/manifests/kube-scheduler.yaml")
        .await;
    node.leads_on(10269).await;
    node.until("regent status --url=https://127.0.0.1:10269 | grep 'Fence: *live'").await;

    // The scheduler stands in for a cloud's manager too: it takes the same flags, and needs no cloud.
    let name = "cloud-controller-manager";
    let labels = json!({"app": name});
    let container = json!({"name": name, "imagePullPolicy": "Never", "volumeMounts": []});
    let mut spec = json!({"containers": [container], "volumes": [], "tolerations": [{"operator": "Exists"}]});
    with_the_scheduler(&mut spec, name);
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": "kube-system"},
        "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
    });
    node.rig.write("cloud.json", deployment.to_string());
    let lease = json!([{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": format!("--leader-elect-resource-name={name}")}]);
    node.sh(&format!(
        "kubectl create clusterrolebinding cloud --clusterrole=cluster-admin --serviceaccount=kube-system:default
         kubectl create -f cloud.json
         kubectl -n kube-system patch deployment {name} --patch-file=release/manifests/guard/{name}.patch.yaml
         kubectl -n kube-system patch deployment {name} --type=json --patch='{lease}'
         kubectl -n kube-system scale deployment {name} --replicas=1"
    ))
    .await;
    node.until(&format!(
        "grep -q 'successfully acquired lease kube-system/{name}' /var/log/pods/*/{name}/*.log"
    ))
    .await;

    // kubelet removes the log with the pod.
    node.sh("ln /var/log/pods/*/kube-scheduler/0.log /var/log/guard; rm /etc/kubernetes/manifests/kube-scheduler.yaml").await;
    node.until("grep -q SIGTERM /var/log/guard && grep -q 'released the Lease' /var/log/guard").await;
}
