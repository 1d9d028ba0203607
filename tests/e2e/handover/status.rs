//! `regent status`.

use k8s_openapi::api::apps::v1::ReplicaSet;
use regent::sandbox::User;
use serde_json::Value;

use super::regent;
use crate::controllers::objects::workload;
use crate::harness::{Auth, Cluster, Fault, Match, Replica, ensure, eventually};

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
