//! Credential plugins.

use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::harness::{eventually, holds};

/// Prints a file, or fails if that is empty.
struct Plugin {
    answer: PathBuf,
    runs: PathBuf,
    kubeconfig: PathBuf,
}

impl Plugin {
    fn new(cluster: &Cluster) -> Self {
        let (answer, runs) = (save(cluster, ""), save(cluster, ""));
        let script = r#"echo >>"$1"; [ -s "$0" ] && exec cat "$0"; echo 'please log in' >&2; exit 1"#;
        let user = exec(json!({"command": "/bin/sh", "args": ["-c", script, answer, runs]}));
        Self { answer, runs, kubeconfig: save(cluster, kubeconfig(cluster, json!({}), user).to_string()) }
    }

    fn gives(&self, status: Value) {
        let staged = self.answer.with_extension("staged");
        let answer = json!({"apiVersion": VERSION, "kind": "ExecCredential", "status": status});
        std::fs::write(&staged, answer.to_string()).unwrap();
        std::fs::rename(staged, &self.answer).unwrap();
    }

    fn runs(&self) -> u64 {
        self.runs.metadata().unwrap().len()
    }
}

const VERSION: &str = "client.authentication.k8s.io/v1";

fn exec(fields: Value) -> Value {
    json!({"exec": json!({"apiVersion": VERSION, "interactiveMode": "Never"}).with(fields)})
}

#[tokio::test]
async fn a_plugin_is_run_again_after_it_fails_and_after_its_token_is_refused() {
    let cluster = Cluster::shared().await;
    let (plugin, token) = (Plugin::new(cluster), admin_token(cluster).await);
    let replica = regent(&Seat::new(cluster), &plugin.kubeconfig, &[]).await;
    replica.logged("please log in").await;

    plugin.gives(json!({"token": "revoked"}));
    let before = plugin.runs();
    eventually("a token without an expiry is replaced", async || holds!(plugin.runs() >= before + 2)).await;
    plugin.gives(json!({"token": token}));
    replica.leads().await;
    assert!(!replica.log().contains(&token));
}

#[tokio::test]
async fn a_token_serves_through_its_last_minute_without_the_plugin() {
    let cluster = Cluster::shared().await;
    let (plugin, seat, token) = (Plugin::new(cluster), Seat::new(cluster), admin_token(cluster).await);
    plugin.gives(
        json!({"token": token, "expirationTimestamp": Timestamp::now() + SignedDuration::from_secs(59)}),
    );
    let replica = regent(&seat, &plugin.kubeconfig, &[]).await;
    replica.leads().await;
    std::fs::write(&plugin.answer, "").unwrap();
    seat.is_renewed(2).await;
    assert_eq!(plugin.runs(), 1);
}

#[tokio::test]
async fn a_token_is_replaced_when_it_expires() {
    let cluster = Cluster::shared().await;
    let (plugin, seat, token) = (Plugin::new(cluster), Seat::new(cluster), admin_token(cluster).await);
    plugin.gives(
        json!({"token": token, "expirationTimestamp": Timestamp::now() + SignedDuration::from_secs(2)}),
    );
    let replica = regent(&seat, &plugin.kubeconfig, &[]).await;
    replica.leads().await;
    eventually("it has run again", async || holds!(plugin.runs() >= 2)).await;
    seat.is_renewed(1).await;
}

#[tokio::test]
async fn a_plugin_may_give_a_certificate() {
    let cluster = Cluster::shared().await;
    let (plugin, credentials) = (Plugin::new(cluster), cluster.credentials(&User::admin()).unwrap());
    plugin.gives(json!({"clientCertificateData": credentials.certificate, "clientKeyData": credentials.key}));
    both_connect(cluster, std::fs::read_to_string(&plugin.kubeconfig).unwrap(), &[]).await;
}

#[tokio::test]
async fn a_missing_plugin_shows_its_hint() {
    let cluster = Cluster::shared().await;
    let user = exec(json!({"command": "/absent/login", "installHint": "Install the login tool."}));
    both_refuse(cluster, kubeconfig(cluster, json!({}), user), "Install the login tool.").await;
}
