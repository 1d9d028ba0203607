//! `regent status`.

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim};
use regent::sandbox::User;
use serde_json::{Value, json};

use super::regent;
use crate::controllers::objects::workload;
use crate::harness::{Auth, Cluster, Fault, Match, Replica, ensure, eventually, holds};

async fn status(cluster: &Cluster, replica: &Replica, user: &User, more: &[&str]) -> (Option<i32>, String) {
    let url = format!("--url=https://{}", replica.port().address());
    let kubeconfig = format!("--kubeconfig={}", cluster.kubeconfig(user).unwrap().display());
    let output = regent(&[&["status", &url, &kubeconfig], more].concat()).await;
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn of_replicasets(report: &Value) -> &Value {
    report["controllers"].as_array().unwrap().iter().find(|it| it["name"] == "replicaset-controller").unwrap()
}

#[tokio::test]
async fn status_shows_the_term_the_fence_and_what_each_controller_is_stuck_on() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy, admin) = (cluster.inhabitable("stuck").await, cluster.proxy(), User::admin());
    cluster.install_fence().await;
    let leader = cluster.regent().via(&proxy).flag("--concurrent-replicaset-syncs=1").start().await;
    leader.fence_is("live").await;
    let standby = cluster.regent().start().await;
    standby.passes("/readyz").await;

    // One failure, then the only worker hangs, and the next key has to wait.
    proxy.inject(Match::write("/pods").times(1), Fault::CutRequest);
    let hanging = proxy.inject(Match::write("/pods"), Fault::Swallow);
    cluster.create::<ReplicaSet>(&namespace, workload("failing", 1)).await;
    hanging.hit().await;
    cluster.create::<ReplicaSet>(&namespace, workload("waiting", 1)).await;
    let report = eventually("a key waits", async || {
        let report: Value =
            serde_json::from_str(&status(&cluster, &leader, &admin, &["-o", "json"]).await.1)?;
        ensure!(of_replicasets(&report)["queueDepth"] == 1, "{report:#}");
        Ok(report)
    })
    .await;
    let (holder, controller) = (cluster.stocks_seat().holder().await, of_replicasets(&report));
    assert_eq!([&report["holder"], &report["identity"], &report["fence"]], [&*holder, &*holder, "live"]);
    assert!(leader.logged("leading").await.contains(&format!("term={}", report["term"].as_str().unwrap())));
    assert_eq!((&controller["name"], &controller["synced"]), (&"replicaset-controller".into(), &true.into()));
    assert_eq!(controller["oldestWaiting"]["key"], format!("{namespace}/waiting"));
    assert_eq!(controller["lastError"]["key"], format!("{namespace}/failing"));

    let (code, table) = status(&cluster, &leader, &admin, &[]).await;
    let row = table.lines().find(|line| line.starts_with("replicaset-controller")).unwrap();
    assert!(code == Some(0) && row.contains("/waiting (") && row.contains("/failing: no answer"), "{table}");
    let (_, table) = status(&cluster, &standby, &admin, &[]).await;
    assert!(table.contains("standby") && table.contains(&holder), "{table}");

    assert_eq!(leader.get("/status", Auth::Anonymous).await.unwrap().status, 403);
    let (code, complaint) = status(&cluster, &leader, &User::named("stranger"), &[]).await;
    assert!(code == Some(1) && complaint.contains("non-resource URL /status"), "{complaint}");
}

/// Each as `OWNER KEY STATE`, with its entry.
fn stuck(report: &Value) -> Vec<(String, &Value)> {
    let controllers = report["controllers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it["name"].as_str().unwrap(), &it["stuck"]));
    let lists = controllers.chain([("cache", &report["failingCaches"])]);
    let entries = lists.flat_map(|(owner, list)| list.as_array().unwrap().iter().map(move |it| (owner, it)));
    entries
        .map(|(owner, it)| {
            (format!("{owner} {} {}", it["key"].as_str().unwrap(), it["state"].as_str().unwrap()), it)
        })
        .collect()
}

#[tokio::test]
async fn status_lists_each_stuck_key_until_it_is_mended_and_a_normal_race_is_none() {
    let cluster = Cluster::dedicated().await.with_nodes(1).await;
    let (shop, doomed, proxy) =
        (cluster.inhabitable("shop").await, cluster.namespace("doomed").await, cluster.proxy());
    let (kubectl, leader) =
        (cluster.kubectl(&shop), cluster.regent().via(&proxy).flag("--v=3").start().await);
    let report = async || -> Value {
        serde_json::from_str(&status(&cluster, &leader, &User::admin(), &["-o", "json"]).await.1).unwrap()
    };
    leader.leads().await;

    // The ReplicaSet goes while its status is on the way, and then several workloads while their pods are being made.
    let late = proxy.inject(Match::write("/replicasets/brief/status"), Fault::DelayRequest);
    cluster.create::<ReplicaSet>(&shop, workload("brief", 1)).await;
    late.hit().await;
    kubectl.run("delete replicaset brief").await;
    late.release();
    assert!(leader.logged("lost a race").await.contains("not found"));
    let busy = cluster.kubectl(&cluster.inhabitable("busy").await);
    for command in [
        "create deployment web --image=web --replicas=20",
        "expose deployment web --port=80",
        "create job once --image=web",
    ] {
        busy.run(command).await;
    }
    busy.run("delete deployment,job,service --all --cascade=foreground").await;
    let warnings = || {
        Vec::from_iter(leader.log().lines().filter(|it| it.contains("reconcile failed")).map(String::from))
    };
    assert_eq!((warnings(), &of_replicasets(&report().await)["lastError"]), (vec![], &Value::Null));

    let unlistable =
        proxy.inject(Match::request(http::Method::GET, "/api/v1/podtemplates"), Fault::Refuse(403, None));
    kubectl.run("create quota none --hard=pods=0").await;
    kubectl.run("wait quota/none --for=jsonpath={.status.used.pods}=0").await;
    for name in ["a", "b", "c"] {
        cluster.create::<ReplicaSet>(&shop, workload(name, 1)).await;
    }
    let claim = json!({"storageClassName": "fsat", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    cluster
        .create::<PersistentVolumeClaim>(&shop, json!({"metadata": {"name": "data"}, "spec": claim}))
        .await;
    cluster
        .create::<ConfigMap>(
            &doomed,
            json!({"metadata": {"name": "held", "finalizers": ["example.com/hold"]}}),
        )
        .await;
    kubectl.run(&format!("delete namespace {doomed} --wait=false")).await;
    let mut expected = Vec::from_iter(
        ["a", "b", "c"]
            .map(|name| (format!("replicaset-controller {shop}/{name} failing"), "exceeded quota: none")),
    );
    expected.extend([
        (format!("persistentvolume-binder-controller {shop}/data waiting"), "no StorageClass fsat"),
        (format!("namespace-controller {doomed} waiting"), "example.com/hold"),
        ("cache podtemplates failing".into(), "403"),
    ]);
    eventually("each is listed", async || {
        let report = report().await;
        let listed = stuck(&report);
        for (line, reason) in &expected {
            let (_, entry) =
                listed.iter().find(|it| it.0 == *line).ok_or(format!("no {line} in {listed:#?}"))?;
            let is_timed = entry["seconds"].as_f64() > Some(0.) && entry["retrySeconds"].is_number();
            ensure!(is_timed && entry["reason"].as_str().unwrap().contains(reason), "{entry}");
        }
        holds!(listed.len() == expected.len(), "{listed:#?}")
    })
    .await;
    let longest = async || {
        leader
            .metric("regent_reconcile_longest_failure_seconds", &[("controller", "replicaset-controller")])
            .await
    };
    assert!(longest().await.unwrap() > 1.);
    let (_, table) = status(&cluster, &leader, &User::admin(), &[]).await;
    assert!(
        table
            .lines()
            .any(|it| it.contains(&format!("{shop}/b ")) && it.contains("failing") && it.contains(" in ")),
        "{table}"
    );

    unlistable.release();
    kubectl.run("delete quota/none persistentvolumeclaim/data").await;
    cluster
        .kubectl(&doomed)
        .run(r#"patch configmap held --type=merge --patch={"metadata":{"finalizers":null}}"#)
        .await;
    eventually("none is listed", async || {
        let report = report().await;
        holds!(
            stuck(&report).is_empty()
                && of_replicasets(&report)["lastError"].is_null()
                && longest().await? == 0.,
            "{:#?}",
            stuck(&report)
        )
    })
    .await;
}

#[tokio::test]
async fn a_token_is_not_sent_to_a_server_that_cannot_be_verified() {
    let cluster = Cluster::shared().await;
    let replica = crate::lifecycle::Seat::new(cluster).regent(crate::lifecycle::BRISK).start().await;
    replica.leads().await;
    let file = cluster.kubeconfig(&User::admin()).unwrap();
    crate::harness::Kubectl::new(file.clone(), "default").run("config set users.sandbox.token made-up").await;
    let (url, kubeconfig) =
        (format!("--url=https://{}", replica.port().address()), format!("--kubeconfig={}", file.display()));
    let refused = regent(&["status", &url, &kubeconfig]).await;
    assert!(String::from_utf8_lossy(&refused.stderr).contains("set --certificate-authority"), "{refused:?}");
    assert!(regent(&["status", &url, &kubeconfig, "--insecure-skip-tls-verify"]).await.status.success());
}

#[tokio::test]
async fn bad_input_to_a_subcommand_gets_exit_2_and_one_line() {
    for (arguments, remedy) in [
        (&["fence"][..], "regent fence --help"),
        (&["fence", "manifest", "--lease=no-namespace"], "--lease: use NAMESPACE/NAME"),
        (&["status", "--url=http://127.0.0.1:1"], "--url: use a URL such as"),
        (&["status", "-o", "yaml"], "regent status --help"),
        (&["--fencing=required", "--leader-elect=false"], "--fencing: there is no fence without a Lease"),
    ] {
        let output = regent(arguments).await;
        let complaint = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(2) && complaint.lines().count() == 1 && complaint.contains(remedy),
            "{complaint}"
        );
    }
}
