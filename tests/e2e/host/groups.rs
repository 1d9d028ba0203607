//! Controller groups.

use k8s_openapi::api::coordination::v1::Lease;
use regent::sandbox::{File, Port, Program, Signal, User};
use serde_json::{Value, json};

use super::rig::{REGENT, Rig};
use crate::harness::{Auth, Cluster, Replica, eventually, holds};

const EXAMPLE: &str = include_str!("../../../manifests/host/controller-groups.yaml");
const RBAC: &str = include_str!("../../../manifests/host/controller-groups-rbac.yaml");

async fn holder(cluster: &Cluster, lease: &str) -> String {
    eventually(&format!("{lease} is held"), async || {
        let spec = cluster.api::<Lease>("kube-system").get(lease).await?.spec.unwrap_or_default();
        Ok(spec.holder_identity.filter(|holder| !holder.is_empty()).ok_or("it is free")?)
    })
    .await
}

#[tokio::test]
async fn the_shipped_example_splits_the_work_with_stock() {
    let cluster = Cluster::dedicated().await.with_nodes(1).await;
    let (kubectl, ports) = (cluster.kubectl("default"), [(); 3].map(|()| Port::reserve().unwrap()));
    cluster.kubectl("kube-system").apply(RBAC).await;
    let kubeconfig = cluster.kubeconfig(&User::controller_manager()).unwrap();
    let pki = cluster.path(File::CaCertificate).with_file_name("");
    let stock = Program::ControllerManager.locate().await.unwrap();
    let mut example = EXAMPLE
        .replace("/etc/kubernetes/controller-manager.conf", kubeconfig.to_str().unwrap())
        .replace("/etc/kubernetes/pki/", pki.to_str().unwrap())
        .replace("- regent\n", &format!("- {REGENT}\n"))
        .replace(
            "- kube-controller-manager\n",
            &format!("- {}\n      - --flex-volume-plugin-dir=plugins\n", stock.display()),
        );
    for (usual, port) in ["10261", "10262", "10257"].into_iter().zip(&ports) {
        example = example.replace(usual, &port.number().to_string());
    }
    let rig = Rig::new(&example);
    let supervisor = rig.start();
    let others = [rig.runs("cleanup", 0).await, rig.runs("stock", 0).await];
    let (first, cleanup) =
        (holder(&cluster, "regent-workloads").await, holder(&cluster, "regent-cleanup").await);

    rig.order("restart workloads").await;
    rig.runs("workloads", 1).await;

    // Stock makes the ServiceAccount that the pods need, one group the pods, and the other removes them.
    kubectl.run("create deployment web --image=web --replicas=2").await;
    kubectl.run("rollout status deployment/web").await;
    kubectl.run("delete deployment web --cascade=foreground").await;
    assert_eq!(kubectl.run("get pods --output=name").await, "");
    assert_ne!(holder(&cluster, "regent-workloads").await, first);
    assert_eq!(holder(&cluster, "regent-cleanup").await, cleanup);
    assert_eq!([rig.runs("cleanup", 0).await, rig.runs("stock", 0).await], others);

    rig.configure(&example.replace("-replicaset,", ""));
    let refusal = rig.ask("reload").await.text;
    assert!(refusal.contains("workloads and stock would both run replicaset-controller, and"), "{refusal}");
    rig.stop(&supervisor).await;
}

#[tokio::test]
async fn one_controller_under_two_leases_is_refused_however_it_is_spelt() {
    let other = "--leader-elect-resource-name=other";
    let cases = [
        (
            "regent, --controllers=deployment",
            format!("regent, --controllers=deployment-controller, {other}"),
            false,
        ),
        ("regent, --controllers=deployment", format!("/bin/kube-controller-manager, {other}"), false),
        ("regent, --controllers, deployment", "regent, $FLAGS".into(), false),
        ("regent, --leader-elect=false", "regent, --leader-elect=false".into(), false),
        ("regent", "regent, --leader_elect_resource_namespace=other".into(), false),
        (
            "kube-controller-manager, --from-a-later-release=1",
            format!("kube-controller-manager, --controllers=ttl, {other}"),
            false,
        ),
        ("regent, --controllers=deployment", "regent, --controllers=deployment".into(), true),
        (
            "regent, --controllers=deployment",
            format!("kube-controller-manager, '--controllers=*', --controllers=-deployment, {other}"),
            true,
        ),
        (
            "regent, --controllers=deployment",
            format!("kube-controller-manager, '--controllers=*,-newer', {other}"),
            false,
        ),
        ("regent-exporter", format!("regent, {other}"), true),
        ("regent, host", format!("regent, {other}"), true),
    ];
    for (first, second, is_valid) in cases {
        let rig = Rig::new(&format!(
            "processes:\n  - {{name: a, command: [{first}]}}\n  - {{name: b, command: [{second}, --secure-port=0], env: {{FLAGS: '{other}'}}}}"
        ));
        let answer = rig.ask("check --offline").await;
        let expected =
            if is_valid { "The configuration is valid" } else { "host.yaml:5: a and b would both run" };
        assert!(
            answer.text.contains(expected) && !answer.text.contains("warning"),
            "{first} | {second}: {}",
            answer.text
        );
    }
}

/// Whether each of its controllers is active, with the reason if it is refused.
async fn duties(replica: &Replica, expected: Value) {
    eventually("the replica has its duties", async || {
        let report: Value =
            serde_json::from_str(&replica.get("/status", Auth::Certificate(User::admin())).await?.body)?;
        let controllers = report["controllers"].as_array().ok_or("no controllers")?.iter();
        let seen: Value = controllers.map(|it| json!([it["active"], it["refused"]])).collect();
        holds!(seen == expected, "{seen}")
    })
    .await;
}

#[tokio::test]
async fn a_leader_keeps_off_a_controller_for_as_long_as_another_lease_has_it() {
    let cluster = Cluster::dedicated().await;
    cluster.kubectl("kube-system").apply(RBAC).await;
    let group = |lease: &str, controllers: &str| {
        cluster
            .regent()
            .flags([format!("--leader-elect-resource-name={lease}"), format!("--controllers={controllers}")])
    };
    let refused_for = async |lease| {
        let holder = holder(&cluster, lease).await;
        json!([false, format!("{holder} already runs it under the Lease kube-system/{lease}")])
    };
    let (earlier, active) = (group("regent-workloads", "deployment,replicaset"), json!([true, null]));
    let first = earlier.start().await;
    duties(&first, json!([active, active])).await;

    let second = group("regent-cleanup", "namespace,replicaset")
        .flags(["--takeover-after=2s", "--leader-elect-renew-deadline=14s"])
        .start()
        .await;
    duties(&second, json!([active, refused_for("regent-workloads").await])).await;
    second.logged("not starting replicaset-controller").await;
    duties(&first, json!([active, active])).await;

    first.signal(Signal::Terminate);
    duties(&second, json!([active, active])).await;
    assert_eq!(first.exit_code().await, Some(0));
    let third = earlier.start().await;
    duties(&third, json!([active, refused_for("regent-cleanup").await])).await;

    // Nobody releases this one, so its claim has to run out. That takes longer than its Lease, as it may only have paused.
    let killed = std::time::Instant::now();
    second.signal(Signal::Kill);
    duties(&third, json!([active, active])).await;
    assert!(killed.elapsed().as_secs() >= 10, "{:?}", killed.elapsed());
}
