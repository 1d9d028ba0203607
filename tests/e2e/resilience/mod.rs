//! Caches and the server in trouble: restores, dead watches, objects that cannot be decoded, and the load that follows.

mod load;
mod restore;
mod undecodable;
mod watches;

use std::time::Duration;

use http::Method;

use crate::harness::{Match, Replica, eventually, holds};

/// A Lease that outlasts a restart of the control plane on a busy machine.
const LONG_LEASE: [Duration; 3] =
    [Duration::from_secs(150), Duration::from_secs(140), Duration::from_secs(2)];

/// Lists of a whole resource.
fn lists(path: &'static str) -> Match {
    Match::request(Method::GET, path).and(|request| !request.is_watch() && request.query.contains("limit="))
}

async fn is_failing(replica: &Replica, resource: &str) -> bool {
    replica.metric("regent_cache_failing", &[("resource", resource)]).await.is_ok()
}

async fn fails_to_watch(replica: &Replica, resource: &str) {
    eventually("the cache is reported", async || holds!(is_failing(replica, resource).await)).await;
}

async fn watches_everything(replica: &Replica) {
    eventually("no cache is failing", async || {
        replica.metric("leader_election_master_status", &[]).await?;
        holds!(replica.metric("regent_cache_failing", &[]).await.is_err())
    })
    .await;
}
