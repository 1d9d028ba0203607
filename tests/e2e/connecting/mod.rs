//! Whatever client-go connects with, Regent connects with. kubectl stands for client-go.

mod certificates;
mod kubeconfigs;
mod plugins;
mod proxies;

use std::path::{Path, PathBuf};
use std::process::Output;

use regent::sandbox::{File, Program, User};
use serde_json::{Value, json};

use crate::differential::manifests::With;
use crate::harness::{Cluster, Replica, unique};
use crate::lifecycle::{STOCK, Seat};

type Environment<'a> = &'a [(&'a str, &'a str)];

fn save(cluster: &Cluster, content: impl AsRef<[u8]>) -> PathBuf {
    let path = cluster.directory().join(unique("connecting"));
    std::fs::write(&path, content).unwrap();
    path
}

/// `server` is laid over the cluster's address and authority.
fn kubeconfig(cluster: &Cluster, server: Value, user: Value) -> Value {
    let usual = json!({"server": format!("https://{}", cluster.address()), "certificate-authority": cluster.path(File::CaCertificate)});
    json!({
        "clusters": [{"name": "it", "cluster": usual.with(server)}],
        "users": [{"name": "it", "user": user}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "current-context": "it",
    })
}

fn admin(cluster: &Cluster) -> Value {
    let credentials = cluster.credentials(&User::admin()).unwrap();
    json!({"client-certificate": save(cluster, credentials.certificate), "client-key": save(cluster, credentials.key)})
}

async fn admin_token(cluster: &Cluster) -> String {
    let namespace = cluster.namespace("connecting").await;
    let kubectl = cluster.kubectl(&namespace);
    kubectl.run("create serviceaccount admin").await;
    let binding = format!("{namespace} --clusterrole=cluster-admin --serviceaccount={namespace}:admin");
    kubectl.run(&format!("create clusterrolebinding {binding}")).await;
    kubectl.run("create token admin").await.trim().into()
}

/// Reads `/metrics`, which an API server and a replica both keep from anonymous callers.
async fn kubectl(kubeconfig: &Path, environment: Environment<'_>) -> Output {
    let mut command = tokio::process::Command::new(Program::Kubectl.locate().await.unwrap());
    command.env_clear().envs(environment.iter().copied()).env("KUBECONFIG", kubeconfig);
    // For its cache.
    command.env("HOME", kubeconfig.parent().unwrap());
    command.args(["get", "--raw=/metrics"]).stdin(std::process::Stdio::null()).output().await.unwrap()
}

async fn regent(seat: &Seat<'_>, kubeconfig: &Path, environment: Environment<'_>) -> Replica {
    let launch = seat.regent(STOCK).flag(format!("--kubeconfig={}", kubeconfig.display())).flag("--v=10");
    environment.iter().fold(launch, |launch, (name, value)| launch.env(name, *value)).start().await
}

async fn both_connect(cluster: &Cluster, kubeconfig: impl ToString, environment: Environment<'_>) {
    let (file, seat) = (save(cluster, kubeconfig.to_string()), Seat::new(cluster));
    let output = kubectl(&file, environment).await;
    assert!(output.status.success(), "kubectl: {}", String::from_utf8_lossy(&output.stderr));
    regent(&seat, &file, environment).await.leads().await;
}

async fn both_refuse(cluster: &Cluster, kubeconfig: Value, cause: &str) -> Replica {
    let (file, seat) = (save(cluster, kubeconfig.to_string()), Seat::new(cluster));
    assert!(!kubectl(&file, &[]).await.status.success(), "kubectl accepts it");
    let replica = regent(&seat, &file, &[]).await;
    replica.logged(cause).await;
    assert_eq!(seat.holder().await, "");
    replica
}
