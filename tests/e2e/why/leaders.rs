//! Causes that concern a whole cluster.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use regent::sandbox::{Signal, User};
use serde_json::json;

use super::desk::{blames, why};
use crate::controllers::objects::{definition, workload};
use crate::harness::{Cluster, eventually, holds};

#[tokio::test]
async fn no_leader_a_controller_that_is_off_and_an_api_that_does_not_answer_are_named() {
    let cluster = Cluster::dedicated().await.with_nodes(1).await;
    let (namespace, admin) = (cluster.inhabitable("led").await, cluster.kubeconfig(&User::admin()).unwrap());
    let (web, kubectl) = (format!("deploy/web -n {namespace}"), cluster.kubectl(&namespace));
    cluster.create::<Deployment>(&namespace, workload("web", 1)).await;
    blames(
        &admin,
        &web,
        "NoLeader",
        &["is not held", "deployment-controller has yet to create its ReplicaSet"],
    )
    .await;

    let partial = cluster.regent().flag("--controllers=-replicaset,*").start().await;
    blames(&admin, &web, "ControllerOff", &["add replicaset-controller to the leader's --controllers"]).await;
    partial.signal(Signal::Terminate);
    blames(&admin, &web, "NoLeader", &["it was released"]).await;
    assert!(why(&admin, "-A").await.text.starts_with("NoLeader (2)\n"));
    kubectl.run("create configmap parent").await;
    kubectl.run("delete configmap parent --cascade=orphan --wait=false").await;
    blames(
        &admin,
        &format!("cm/parent -n {namespace}"),
        "NoLeader",
        &["the finalizer orphan", "has yet to free its dependents"],
    )
    .await;

    // Stock does not say what it runs, but its static pod does.
    let brief = [4, 3, 1].map(std::time::Duration::from_secs);
    let stock = cluster.stock().flag("--controllers=serviceaccount").timing(brief).start().await;
    blames(&admin, &web, "Unknown", &["the cause is unknown", "check its --controllers"]).await;
    let holder = cluster.stocks_seat().holder().await;
    let container = json!({"name": "it", "image": "it", "command": ["kube-controller-manager", "--controllers=serviceaccount"]});
    let spec = json!({"nodeName": holder.rsplit_once('_').unwrap().0, "containers": [container]});
    let pod = json!({"metadata": {"name": "static", "labels": {"component": "kube-controller-manager"}}, "spec": spec});
    let pods = cluster.api::<Pod>("kube-system");
    eventually("it is created", async || {
        Ok(pods.create(&Default::default(), &serde_json::from_value(pod.clone())?).await?)
    })
    .await;
    blames(&admin, &web, "ControllerOff", &[&holder]).await;
    pods.delete("static", &kube::api::DeleteParams::default().grace_period(0)).await.unwrap();
    stock.signal(Signal::Kill);
    blames(&admin, &web, "NoLeader", &["has stopped renewing it"]).await;

    let _leader = cluster.regent().start().await;
    blames(&admin, &web, "", &["Healthy: "]).await;
    blames(&admin, "lease kube-controller-manager -n kube-system", "", &["Healthy: ", "is held by"]).await;
    eventually("nothing is stuck", async || {
        let text = why(&admin, "-A").await.text;
        holds!(text == "Nothing is stuck in the cluster.\n", "{text}")
    })
    .await;

    let released = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "kube-scheduler"}});
    cluster.kubectl("kube-system").apply(released).await;
    kubectl.run("run pending --image=web --annotations=kube-regent/sandbox-behavior=ignored").await;
    blames(
        &admin,
        &format!("po/pending -n {namespace}"),
        "NoLeader",
        &["lease/kube-scheduler in kube-system has no leader"],
    )
    .await;

    kubectl.apply(definition("Widget")).await;
    cluster
        .create_custom(
            &namespace,
            "Widget",
            json!({"metadata": {"name": "held", "finalizers": ["example.com/hold"]}}),
        )
        .await;
    kubectl.run("delete crd widgets.example.com --wait=false").await;
    blames(&admin, "crd/widgets.example.com", "Finalizer", &["widget.example.com/held in led-"]).await;

    let service = json!({"namespace": "default", "name": "absent"});
    let spec = json!({"group": "broken.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "service": service});
    kubectl.apply(json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.broken.example.com"}, "spec": spec})).await;
    let empty = cluster.namespace("empty").await;
    kubectl.run(&format!("delete namespace {empty} --wait=false")).await;
    blames(
        &admin,
        &format!("ns/{empty}"),
        "ApiUnavailable",
        &["apiservice/v1.broken.example.com does not answer", "never cleaned up"],
    )
    .await;
    blames(&admin, "apiservice/v1.broken.example.com", "Unknown", &["says that it is not Available"]).await;
    assert!(why(&admin, "gadget/x").await.text.contains("unless it is in broken.example.com/v1"));
}
