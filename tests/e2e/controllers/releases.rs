//! What follows from the API server's release. The server is real, and a proxy changes the release that it names.

use http::Method;
use regent::sandbox::{ControlPlane, Signal, User};
use serde_json::{Value, json};

use super::stage::reaches;
use crate::differential::manifests::{
    With, autoscaler, external, job, metadata, object, pod, spec, workload,
};
use crate::differential::{Side, World};
use crate::harness::{Auth, Cluster, Fault, Match, Proxy, Replica, Rule, USAGE, eventually, holds};

const KINDS: &[(&str, &str)] = &[("v1", "Pod"), ("apps/v1", "ReplicaSet")];

fn version() -> Match {
    Match::request(Method::GET, "/version")
}

pub fn pose_as<const MINOR: u32>(proxy: &Proxy) -> Rule {
    let edit = |info: &mut Value| info["emulationMinor"] = MINOR.to_string().into();
    proxy.inject(version(), Fault::EditObjects(edit))
}

async fn compatibility(replica: &Replica) -> Value {
    eventually("it knows the server's release", async || {
        let status = replica.get("/status", Auth::Certificate(User::admin())).await?.body;
        let status: Value = serde_json::from_str(&status)?;
        holds!(status["kubernetes"].is_object(), "{status}").map(|()| status["kubernetes"].clone())
    })
    .await
}

fn counts_terminating(w: &World) -> bool {
    w.get("ReplicaSet/web")["status"]["terminatingReplicas"] == 0
}

#[tokio::test]
async fn the_controllers_wait_for_the_servers_release_and_follow_it_at_each_term() {
    let gate = "--feature-gates=DeploymentReplicaSetTerminatingReplicas=true";
    let cluster = Cluster::start(ControlPlane::builder().api_server_flag(gate)).await;
    let (proxy, namespace) = (cluster.proxy(), cluster.inhabitable("releases").await);
    let mut side = Side::new(&cluster, &namespace, KINDS);
    side.create(workload("ReplicaSet", 1)).await;
    let launch = || cluster.regent().via(&proxy).flag("--controllers=replicaset");

    let (outage, newer) = (proxy.inject(version(), Fault::Refuse(403, None)), pose_as::<35>(&proxy));
    let leader = launch().start().await;
    leader.logged("controller started").await;
    let asked = outage.hits();
    eventually("it has asked again", async || holds!(outage.hits() > asked + 5, "not yet")).await;
    assert_eq!(side.observe().await.count("Pod"), 0);
    outage.release();
    reaches(&mut side, "it behaves as 1.35", |w| w.count("Pod") == 1 && counts_terminating(w)).await;

    let standby = launch().start().await;
    assert_eq!(
        compatibility(&standby).await,
        json!({"server": "1.35", "behavesAs": "1.35", "shortfalls": []})
    );
    newer.release();
    leader.signal(Signal::Terminate);
    reaches(&mut side, "the next leader behaves as 1.34", |w| !counts_terminating(w)).await;
}

#[tokio::test]
async fn a_release_that_is_too_new_or_withheld_shows_in_the_status_and_a_metric() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let start = async |flags: &[&str]| {
        let launch = cluster.regent().via(&proxy).flags(["--controllers=", "--leader-elect=false"]);
        launch.flags(flags.iter().copied()).start().await
    };
    let newer = pose_as::<99>(&proxy);
    let replica = start(&[]).await;
    let report = compatibility(&replica).await;
    assert!(
        report["shortfalls"][0].as_str().unwrap().contains("Kubernetes 1.99, and Regent supports"),
        "{report}"
    );
    let labels = [("server", "1.99"), ("behaves_as", "1.37")];
    let counted = replica.metric("regent_kubernetes_shortfalls", &labels).await.unwrap();
    assert_eq!(counted as usize, report["shortfalls"].as_array().unwrap().len());

    let emulating = compatibility(&start(&["--emulated-version=1.35"]).await).await;
    assert_eq!(emulating, json!({"server": "1.99", "behavesAs": "1.35", "shortfalls": []}));

    newer.release();
    let _refusal = proxy.inject(version(), Fault::Refuse(403, None));
    let report = compatibility(&start(&[]).await).await;
    assert_eq!([&report["server"], &report["behavesAs"]], ["unknown", "1.33"]);
    assert!(report["shortfalls"][0].as_str().unwrap().contains("non-resource URL /version"), "{report}");
}

#[tokio::test]
async fn under_1_37_a_claim_says_whether_it_is_used_and_a_suspended_job_loses_its_start_time() {
    let cluster = Cluster::dedicated().await;
    let (proxy, namespace) = (cluster.proxy(), cluster.inhabitable("newest").await);
    let _newer = pose_as::<37>(&proxy);
    // The roles of this server do not have 1.37's rules.
    let launch = cluster.regent().via(&proxy).kubeconfig(proxy.kubeconfig(&User::admin()));
    let flags = ["--controllers=pvc-protection,job", "--use-service-account-credentials=false"];
    let _leader = launch.flags(flags).start().await;
    let mut side = Side::new(&cluster, &namespace, KINDS);

    let (claim, size) = ("PersistentVolumeClaim/data", json!({"requests": {"storage": "1Gi"}}));
    let wanted = spec(json!({"accessModes": ["ReadWriteOnce"], "resources": size}));
    side.create(object("PersistentVolumeClaim", "data").with(wanted)).await;
    side.patch(claim, "status", &json!({"status": {"phase": "Bound"}})).await;
    reaches(&mut side, "unused", |w| w.reason(claim, "Unused") == "NoPodsUsingPVC").await;
    let volumes = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    side.create(pod("user").with(spec(volumes))).await;
    reaches(&mut side, "used", |w| w.reason(claim, "Unused") == "PodUsingPVC").await;
    side.patch("Pod/user", "status", &json!({"status": {"phase": "Succeeded"}})).await;
    reaches(&mut side, "unused again", |w| w.reason(claim, "Unused") == "NoPodsUsingPVC").await;

    side.create(job(json!({}))).await;
    let status = |w: &World| w.all("Job").next().map_or(Value::Null, |job| job["status"].clone());
    reaches(&mut side, "started", |w| status(w)["startTime"].is_string()).await;
    side.kubectl.run("patch job web --type=merge --patch={\"spec\":{\"suspend\":true}}").await;
    reaches(&mut side, "suspended", |w| {
        status(w)["conditions"].is_array() && status(w)["startTime"].is_null()
    })
    .await;
}

#[tokio::test]
async fn under_1_37_an_autoscaler_brings_back_only_the_target_that_it_took_to_zero() {
    let plane = ControlPlane::builder().api_server_flag("--feature-gates=HPAScaleToZero=true");
    let cluster = Cluster::start(plane).await.with_metrics_api().await;
    let (proxy, namespace) = (cluster.proxy(), cluster.namespace("zero").await);
    let _newer = pose_as::<37>(&proxy);
    // This server gives an autoscaler no generation.
    let count = |it: &mut Value| it["metadata"]["generation"] = it["spec"]["maxReplicas"].clone();
    let _generations = proxy.inject(Match::any().path("horizontalpodautoscalers"), Fault::EditObjects(count));
    let flags =
        ["--controllers=horizontalpodautoscaling", "--horizontal-pod-autoscaler-downscale-stabilization=1ms"];
    let launch =
        cluster.regent().via(&proxy).flags(flags).flag("--horizontal-pod-autoscaler-sync-period=100ms");
    let _leader = launch.start().await;

    let (mut side, scaler) = (Side::new(&cluster, &namespace, KINDS), "HorizontalPodAutoscaler/web");
    let load = |value, most: u32| {
        let metric = external(&[value], json!({"type": "AverageValue", "averageValue": "1"}));
        json!({"minReplicas": 0, "maxReplicas": most, "metrics": [metric]})
    };
    let has = |w: &World, replicas: u64| w.get("ReplicaSet/web")["spec"]["replicas"] == replicas;
    side.create(workload("ReplicaSet", 2)).await;
    side.patch("ReplicaSet/web", "status", &json!({"status": {"replicas": 2}})).await;
    side.create(autoscaler("ReplicaSet", "web", load("0", 7))).await;
    reaches(&mut side, "zero", |w| has(w, 0) && w.reason(scaler, "ScaledToZero") == "ScaledToZero").await;

    side.patch(scaler, "", &spec(load("3", 8))).await;
    reaches(&mut side, "back", |w| has(w, 3) && w.reason(scaler, "ScaledToZero") == "NotScaledToZero").await;
    assert_eq!(side.observe().await.status(scaler, "observedGeneration"), 8);

    side.patch("ReplicaSet/web", "", &spec(json!({"replicas": 0}))).await;
    reaches(&mut side, "paused", |w| has(w, 0) && w.reason(scaler, "ScalingActive") == "ScalingDisabled")
        .await;
}

#[tokio::test]
async fn an_autoscaler_reads_a_metrics_server_that_serves_only_v1() {
    let cluster = Cluster::dedicated().await.with_metrics_api().await;
    let namespace = cluster.inhabitable("stable").await;
    let mut side = Side::new(&cluster, &namespace, KINDS);
    let beta = side.kubectl.run("get apiservice/v1beta1.metrics.k8s.io --output=json").await;
    side.kubectl.run("delete apiservice/v1beta1.metrics.k8s.io").await;
    let created = side.kubectl.attempt(&["create", "--filename=-"], &beta.replace("v1beta1", "v1")).await;
    assert!(created.success, "{}", created.stderr);
    let flags = ["--controllers=horizontalpodautoscaling", "--horizontal-pod-autoscaler-sync-period=100ms"];
    let _leader = cluster.regent().flags(flags).start().await;

    side.create(workload("ReplicaSet", 1)).await;
    side.create(pod("busy").with(metadata(json!({"annotations": {USAGE: "app=3"}})))).await;
    side.patch("Pod/busy", "status", &json!({"status": {"phase": "Running"}})).await;
    let memory = json!({"name": "memory", "target": {"type": "AverageValue", "averageValue": "1"}});
    let metrics = json!({"metrics": [{"type": "Resource", "resource": memory}]});
    side.create(autoscaler("ReplicaSet", "web", metrics)).await;
    reaches(&mut side, "scaled", |w| w.get("ReplicaSet/web")["spec"]["replicas"] == 3).await;
}

#[tokio::test]
async fn under_1_37_an_autoscaler_acts_on_a_new_spec_at_once_and_its_conditions_name_the_generation() {
    let cluster = Cluster::dedicated().await;
    let (proxy, namespace) = (cluster.proxy(), cluster.namespace("generation").await);
    let _newer = pose_as::<37>(&proxy);
    let count = |it: &mut Value| it["metadata"]["generation"] = it["spec"]["maxReplicas"].clone();
    // This server drops the field, so it is moved to one that it keeps.
    let show = |it: &mut Value| {
        it["status"]["conditions"][0]["message"] =
            it["status"]["conditions"][0]["observedGeneration"].to_string().into()
    };
    let _shown = proxy.inject(Match::write("/status"), Fault::Rewrite(show));
    let _generations = proxy.inject(Match::watch("horizontalpodautoscalers"), Fault::EditObjects(count));
    let flags = ["--controllers=horizontalpodautoscaling", "--horizontal-pod-autoscaler-sync-period=1h"];
    let leader = cluster.regent().via(&proxy).flags(flags).start().await;
    leader.logged("controller started").await;
    let (mut side, scaler) = (Side::new(&cluster, &namespace, KINDS), "HorizontalPodAutoscaler/web");
    side.create(workload("ReplicaSet", 9)).await;
    side.create(autoscaler("ReplicaSet", "web", json!({"maxReplicas": 7}))).await;
    for most in [7, 5] {
        side.patch(scaler, "", &spec(json!({"maxReplicas": most}))).await;
        side.kubectl
            .run(&format!(
                "wait --timeout=90s --for=jsonpath={{.status.conditions[0].message}}={most} hpa/web"
            ))
            .await;
        assert_eq!(side.observe().await.get("ReplicaSet/web")["spec"]["replicas"], most);
    }
}
