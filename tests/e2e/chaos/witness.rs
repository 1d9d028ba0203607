//! Puts evidence into each server's audit log of how far its fence has followed the Lease.
//!
//! The fence refuses a made-up holder only if its copy of the Lease has reached the stamp's version. Regent's
//! own probes show the same, but only every few seconds.

use std::convert::Infallible;
use std::time::Duration;

use futures::TryStreamExt;
use futures::future::select_all;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{WatchEvent, WatchParams};
use kube::{Api, Client, ResourceExt};
use regent::sandbox::{ApiServer, User};
use serde_json::json;
use tokio::time::sleep;

use crate::harness::{Check, Cluster, MANAGER_LEASE, eventually, holds};

const PAUSE: Duration = Duration::from_millis(5);
const RECONNECT: Duration = Duration::from_millis(50);

/// Probes every server after each change of holder, and after its restart, until it refuses.
pub async fn follow(cluster: &Cluster) -> Infallible {
    let follow_one = async |server| {
        let client = client(server);
        loop {
            // Servers come and go. The verdict says how long the proofs took.
            let _ = follow_until_cut(&client).await;
            sleep(RECONNECT).await;
        }
    };
    select_all(cluster.api_servers().iter().map(|server| Box::pin(follow_one(server)))).await.0
}

/// Waits until every server's fence has reached the present Lease.
pub async fn prove(cluster: &Cluster) {
    for client in cluster.api_servers().iter().map(client) {
        let lease = leases(&client).get(MANAGER_LEASE).await.unwrap();
        eventually("the fence refuses a probe", async || holds!(is_refused(&client, &lease).await?)).await;
    }
}

pub fn client(server: &ApiServer) -> Client {
    let mut config = server.config(&User::admin()).unwrap();
    config.default_retry = false;
    config.try_into().unwrap()
}

fn leases(client: &Client) -> Api<Lease> {
    Api::namespaced(client.clone(), "kube-system")
}

async fn follow_until_cut(client: &Client) -> Check {
    let holder = |lease: &Lease| lease.spec.as_ref().and_then(|spec| spec.holder_identity.clone());
    let mut lease = leases(client).get(MANAGER_LEASE).await?;
    let only_ours = WatchParams::default().fields(&format!("metadata.name={MANAGER_LEASE}"));
    let version = lease.resource_version().unwrap_or_default();
    let mut changes = Box::pin(leases(client).watch(&only_ours, &version).await?);
    loop {
        while !is_refused(client, &lease).await? {
            sleep(PAUSE).await;
        }
        lease = loop {
            match changes.try_next().await? {
                Some(WatchEvent::Modified(next)) if holder(&next) != holder(&lease) => break next,
                Some(WatchEvent::Error(_)) | None => return Ok(()),
                Some(_) => {}
            }
        };
    }
}

async fn is_refused(client: &Client, lease: &Lease) -> Check<bool> {
    let probe = http::Request::post("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases?dryRun=All")
        .header("content-type", "application/json")
        .header("impersonate-user", "witness")
        .header("impersonate-group", "system:masters")
        .header("impersonate-extra-regent-lease", format!("kube-system/{MANAGER_LEASE}"))
        .header("impersonate-extra-regent-holder", "probe")
        .header("impersonate-extra-regent-term", lease.resource_version().unwrap_or_default())
        .body(json!({"metadata": {"name": MANAGER_LEASE}}).to_string().into_bytes().into())?;
    let answer = client.send(probe).await?.into_body().collect_bytes().await?;
    Ok(str::from_utf8(&answer)?.contains("the term of this write is over"))
}
