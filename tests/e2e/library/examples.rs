//! The examples, as processes.

use std::process::Command;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use regent::sandbox::{ControlPlane, Signal, User};
use regent::{Election, FenceManifest};
use serde_json::json;

use super::in_process::stage::get;
use crate::harness::{Cluster, Launch, Verb, eventually, example, holds};

/// With none of kube-controller-manager's flags, and its Lease in `default`.
pub(super) fn launch<'a>(cluster: &'a Cluster, name: &str, user: &User) -> Launch<'a> {
    let kubeconfig = format!("--kubeconfig={}", cluster.kubeconfig(user).unwrap().display());
    cluster.program(example(name)).bare().flag(kubeconfig).unless_given("--health-address=127.0.0.1:0")
}

#[tokio::test]
async fn the_greeter_works_under_a_namespaced_role_and_behind_the_fence() {
    let cluster = Cluster::dedicated().await;
    let kubectl = cluster.kubectl("default");
    let printed = Command::new(example("greeter")).arg("--print-crd").output().unwrap();
    cluster.install(&serde_json::from_slice(&printed.stdout).unwrap()).await.unwrap();
    let rule = |group, resource, verbs: &[&str]| json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
    let rules = [
        rule("example.com", "greetings", &["list", "watch"]),
        rule("", "configmaps", &["list", "watch", "create", "patch"]),
        rule("", "events", &["create", "patch"]),
        rule("coordination.k8s.io", "leases", &["get", "list", "watch", "create", "update"]),
    ];
    kubectl.apply(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "greeter"}, "rules": rules})).await;
    kubectl.run("create rolebinding greeter --role=greeter --user=greeter").await;
    let greet = async |name: &str, whom: &str| {
        kubectl.apply(json!({"apiVersion": "example.com/v1", "kind": "Greeting", "metadata": {"name": name}, "spec": {"whom": whom}})).await;
    };
    let says = async |whom: &str| {
        let maps = cluster.api::<ConfigMap>("default");
        eventually("it greets", async || {
            holds!(maps.get("hi").await?.data.unwrap_or_default()["hello"] == whom)
        })
        .await;
    };
    let launch = launch(&cluster, "greeter", &User::named("greeter"));
    let leader = launch.start().await;
    leader.logged("leading").await;
    let port = regent::sandbox::Port::reserve().unwrap();
    let health = format!("--health-address={}", port.address());
    let standby = launch.flag(health).start().await;
    standby.logged("standing by").await;
    eventually("it is ready", async || holds!(get(&port, "/readyz").await.ends_with("ok"))).await;
    assert!(get(&port, "/metrics").await.contains(r#"leader_election_master_status{name="greeter"} 0"#));

    greet("empty", "").await;
    greet("hi", "world").await;
    says("world").await;
    leader.logged("not retrying").await;
    eventually("it says so", async || {
        holds!(kubectl.run("get events").await.contains("Said hello to world"))
    })
    .await;
    kubectl.run("delete configmap hi").await;
    says("world").await;

    kubectl.apply(FenceManifest::new(&Election::new("default", "greeter"), "greeter")).await;
    standby.logged("the fence is live").await;
    leader.signal(Signal::Terminate);
    assert_eq!(leader.exit_code().await, Some(0));
    greet("hi", "again").await;
    says("again").await;
    let refused = cluster
        .audit_since(&mut 0, "\"username\":\"greeter\"")
        .into_iter()
        .filter(|event| event.code() == 403);
    assert_eq!(refused.filter(|event| matches!(event.verb, Verb::List | Verb::Watch)).count(), 0);
}

#[tokio::test]
async fn a_controller_of_kubes_own_runs_on_the_leader_alone_and_is_drained_before_the_release() {
    let cluster = Cluster::dedicated().await;
    let launch = launch(&cluster, "adopt", &User::admin()).flag("--work=3000");
    let leader = launch.start().await;
    leader.logged("leading").await;
    let standby = launch.start().await;
    standby.logged("standing by").await;
    let ask = async |name: &str| {
        cluster
            .create::<ConfigMap>("default", json!({"metadata": {"name": name, "labels": {"adopt": "me"}}}))
            .await;
    };
    ask("first").await;
    leader.logged("adopting first").await;

    leader.signal(Signal::Terminate);

    assert_eq!(leader.exit_code().await, Some(0));
    ask("second").await;
    standby.logged("adopting second").await;
    assert_eq!(
        cluster
            .kubectl("default")
            .run("get configmaps --selector=adopt=done --output=name")
            .await
            .lines()
            .next(),
        Some("configmap/first")
    );
    assert!(!standby.log().contains("adopting first"));
}

/// `REGENT_VIEWS_PODS` sets the number of pods, and `--nocapture` shows the figures.
#[tokio::test]
async fn the_views_example_finds_every_pod_in_each_form() {
    let count: usize = std::env::var("REGENT_VIEWS_PODS").map_or(3, |count| count.parse().unwrap());
    let cluster = Cluster::unaudited(
        ControlPlane::builder().api_server_flag("--disable-admission-plugins=ServiceAccount"),
    )
    .await;
    let create = async |number: usize| {
        let spec = json!({"nodeName": format!("node-{}", number % 100), "containers": [{"name": "app", "image": "web:1"}]});
        let pod = json!({"metadata": {"generateName": "web-", "labels": {"app": "web"}}, "spec": spec});
        cluster.create::<Pod>("default", pod).await;
    };
    futures::stream::iter(0..count).for_each_concurrent(8, create).await;
    let views = launch(&cluster, "views", &User::admin()).start().await;
    assert_eq!(views.exit_code().await, Some(0));
    let log = views.log();
    assert!(
        log.matches(&format!(": {count} pods in ")).count() == 3
            && log.contains(&format!("{count} have a node")),
        "{log}"
    );
    println!("{log}");
}
