//! The sandbox keeps its promises.

use std::process::Command;

use k8s_openapi::api::core::v1::{ConfigMap, Pod, ServiceAccount};
use kube::Api;
use kube::api::Patch;
use regent::sandbox::{ControlPlane, Error, PodBehavior, Process, Signal, User};
use serde_json::json;

use crate::harness::{Cluster, ensure, eventually};

#[tokio::test]
async fn a_server_that_cannot_start_is_quoted() {
    let error = ControlPlane::builder().api_server_flag("--no-such-flag").start().await.unwrap_err();
    assert!(
        matches!(&error, Error::Start { log_tail, .. } if log_tail.contains("--no-such-flag")),
        "{error}"
    );
}

#[tokio::test]
async fn users_are_held_to_rbac() {
    let client = Cluster::shared().await.client(&User::named("stranger")).unwrap();
    let refusal = Api::<Pod>::all(client).list(&Default::default()).await.unwrap_err();
    assert!(matches!(&refusal, kube::Error::Api(status) if status.is_forbidden()), "{refusal}");
}

#[tokio::test]
async fn data_survives_a_restart_of_the_api_server_and_nothing_survives_a_drop() {
    let cluster = Cluster::dedicated().await;
    let kept: ConfigMap = cluster.create("default", json!({"metadata": {"name": "kept"}})).await;

    cluster.stop_api_server().await.unwrap();
    assert!(cluster.admin().apiserver_version().await.is_err());
    cluster.start_api_server().await.unwrap();
    assert_eq!(cluster.api::<ConfigMap>("default").get("kept").await.unwrap(), kept);

    let pids = [cluster.etcd().id(), cluster.api_server().unwrap().id()];
    let directory = cluster.directory().to_owned();
    cluster.etcd().signal(Signal::Stop).unwrap();
    drop(cluster);
    assert_eq!(pids.map(|pid| std::fs::exists(format!("/proc/{pid}")).unwrap()), [false, false]);
    assert!(!directory.exists());
}

#[tokio::test]
async fn a_child_outlives_the_thread_that_started_it() {
    let directory = tempfile::tempdir().unwrap();
    let log = directory.path().join("log");
    let mut command = Command::new("sleep");
    command.arg("600");
    let child = std::thread::spawn(|| Process::spawn(command, log).unwrap()).join().unwrap();

    child.signal(Signal::Terminate).unwrap();

    let signal = std::os::unix::process::ExitStatusExt::signal(&child.exited().await);
    assert_eq!(signal, Some(signal_hook::consts::SIGTERM));
}

#[tokio::test]
async fn nodes_treat_each_pod_as_its_annotation_asks() {
    use PodBehavior::{Failing, Ignored, Lingering, Unready};
    let cluster = Cluster::shared().await;
    let namespace = cluster.namespace("nodes").await;
    let pods = cluster.api::<Pod>(&namespace);
    let become_ = async |expected: &[&str]| {
        eventually("the pods are as expected", async || {
            let states: Vec<_> = pods.list(&Default::default()).await?.iter().map(state).collect();
            ensure!(states == expected, "{states:?}");
            Ok(())
        })
        .await;
    };
    cluster.create::<ServiceAccount>(&namespace, json!({"metadata": {"name": "default"}})).await;
    for name in [Ignored, Unready, Failing, Lingering].map(PodBehavior::as_str).into_iter().chain(["plain"]) {
        let metadata = json!({"name": name, "annotations": {PodBehavior::ANNOTATION: name}});
        let spec = json!({"containers": [{"name": "app", "image": "app"}]});
        cluster.create::<Pod>(&namespace, json!({"metadata": metadata, "spec": spec})).await;
    }
    become_(&["failing Failed", "ignored Pending", "lingering Ready", "plain Ready", "unready Running"])
        .await;

    for name in ["lingering", "plain"] {
        pods.delete(name, &Default::default()).await.unwrap();
    }
    become_(&["failing Failed", "ignored Pending", "lingering Ready", "unready Running"]).await;

    let plain = Patch::Merge(json!({"metadata": {"annotations": null}}));
    for name in ["ignored", "lingering", "unready"] {
        pods.patch(name, &Default::default(), &plain).await.unwrap();
    }
    become_(&["failing Failed", "ignored Ready", "unready Ready"]).await;
}

fn state(pod: &Pod) -> String {
    let status = pod.status.as_ref().unwrap();
    let ready = status.conditions.iter().flatten().any(|c| c.type_ == "Ready" && c.status == "True");
    let state = if ready { "Ready" } else { status.phase.as_ref().unwrap() };
    format!("{} {state}", pod.metadata.name.as_ref().unwrap())
}
