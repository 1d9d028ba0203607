//! The protocol's requests, as calls to the API server.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::machine::{Claim, RELEASED_DURATION, Record, Reply, Request};
use super::{Election, Marks, bequest, claim};
use crate::cache::{Lines, next_chunk};
use crate::client::{Client, Error, Resource, request};

/// The latest resourceVersion that the watch has shown; `None` after a deletion.
pub(super) type Hint = Option<String>;

pub(super) struct LeaseClient {
    pub(super) client: Client,
    pub(super) election: Election,
    pub(super) identity: Arc<str>,
    pub(super) controllers: Vec<String>,
    /// To be left with the release.
    pub(super) marks: Arc<OnceLock<Marks>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireLease {
    metadata: WireMeta,
    spec: WireSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireMeta {
    uid: Arc<str>,
    resource_version: Arc<str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSpec {
    holder_identity: Option<Arc<str>>,
    lease_duration_seconds: Option<u64>,
    lease_transitions: Option<i32>,
    renew_time: Option<Arc<str>>,
}

#[derive(Deserialize)]
struct WireList {
    metadata: WireMeta,
    items: Vec<WireLease>,
}

#[derive(Deserialize)]
struct WireEvent {
    r#type: String,
    object: WireLease,
}

impl LeaseClient {
    pub(super) async fn send(&self, asked: &Request) -> Result<Reply, Error> {
        let key = &self.election.lease;
        let leases = Resource::of::<Lease>();
        let (method, path) = match asked {
            Request::Read => (Method::GET, leases.object(&key.namespace, &key.name)),
            Request::Acquire(None) => (Method::POST, leases.collection(&key.namespace)),
            _ => (Method::PUT, leases.object(&key.namespace, &key.name)),
        };
        match self.client.call(request(method.clone(), &path, self.body(asked)?)?).await {
            Ok(json) => self.decode(&json).map(Reply::Stored),
            // For a POST it is the Namespace that is missing.
            Err(error) if error.is_not_found() && method != Method::POST => Ok(Reply::Missing),
            Err(error) if error.is_conflict() || error.is_already_exists() => Ok(Reply::Conflict),
            Err(error) => Err(error),
        }
    }

    /// An update keeps the stored `uid` and `resourceVersion`. Without the `uid` it would bring a deleted
    /// Lease back to life.
    fn body(&self, asked: &Request) -> Result<Bytes, Error> {
        let now = format!("{:.6}", Timestamp::now());
        // Rounded up, since others must wait at least as long as we count on.
        let seconds = self.election.timing.lease_duration.as_secs_f64().ceil().min(i32::MAX.into()) as i32;
        let mut spec =
            json!({"holderIdentity": self.identity, "leaseDurationSeconds": seconds, "renewTime": now});
        let base = match asked {
            Request::Read => return Ok(Bytes::new()),
            Request::Renew(base) => Some(base),
            Request::Acquire(base) => {
                let is_ours = |claim: &Claim| claim.holder.as_ref() == Some(&self.identity);
                let next = |claim: &Claim| claim.transitions.saturating_add(i32::from(!is_ours(claim)));
                spec["acquireTime"] = now.into();
                spec["leaseTransitions"] = base.as_ref().map_or(0, |base| next(&base.claim)).into();
                base.as_ref()
            }
            Request::Release(base) => {
                spec["acquireTime"] = now.into();
                spec["holderIdentity"] = "".into();
                spec["leaseDurationSeconds"] = RELEASED_DURATION.as_secs().into();
                Some(base)
            }
        };
        let mut lease = match base {
            Some(base) => serde_json::from_str(&base.json)?,
            None => json!({"metadata": {"name": self.election.lease.name}}),
        };
        for (field, value) in spec.as_object().into_iter().flatten() {
            lease["spec"][field] = Value::clone(value);
        }
        bequest::write(&mut lease, self.marks.get().filter(|_| matches!(asked, Request::Release(_))));
        claim::write(&mut lease, asked, &self.identity, &self.controllers);
        Ok(lease.to_string().into())
    }

    fn decode(&self, json: &[u8]) -> Result<Record, Error> {
        let WireLease { metadata, spec } = serde_json::from_slice(json)?;
        let claim = Claim {
            holder: spec.holder_identity.filter(|holder| !holder.is_empty()),
            duration: spec
                .lease_duration_seconds
                .map_or(self.election.timing.lease_duration, Duration::from_secs),
            transitions: spec.lease_transitions.unwrap_or_default(),
            renewed: spec.renew_time.unwrap_or_default(),
        };
        let json = String::from_utf8_lossy(json).into();
        Ok(Record { uid: metadata.uid, version: metadata.resource_version, claim, json })
    }

    /// Reports changes as they happen. If it cannot, the election still works, at the pace of its polls.
    pub(super) async fn watch(&self, hints: &watch::Sender<Hint>) {
        loop {
            let opened = tokio::time::Instant::now();
            if let Err(error) = self.watch_once(hints).await {
                tracing::debug!(%error, "the watch of the Lease ended");
            }
            tokio::time::sleep_until(opened + self.election.timing.retry_period / 2).await;
        }
    }

    async fn watch_once(&self, hints: &watch::Sender<Hint>) -> Result<(), Error> {
        let Election { lease, timing, .. } = &self.election;
        let path = Resource::of::<Lease>().collection(&lease.namespace).named(&lease.name);
        // A held Lease changes every retry period, so a longer silence may be a frozen connection.
        let patience = timing.renew_deadline;
        let open = async {
            // A watch without a version would save the list, but fails on servers with an old etcd.
            let list = self.client.call(request(Method::GET, &path, "")?).await?;
            let WireList { metadata, items } = serde_json::from_slice(&list)?;
            hints.send_replace(items.first().map(|lease| lease.metadata.resource_version.to_string()));
            let path =
                path.clone().query("watch", "true").query("resourceVersion", &metadata.resource_version);
            self.client.stream(request(Method::GET, &path, "")?).await.map(http::Response::into_body)
        };
        let mut body = tokio::time::timeout(patience, open)
            .await
            .map_err(|late| Error::Unanswered(late.to_string()))??;
        let mut lines = Lines::default();
        while let Some(chunk) = next_chunk(&mut body, patience).await? {
            lines.feed(&chunk, |line| {
                let event: WireEvent = serde_json::from_slice(line)?;
                let version = event.object.metadata.resource_version;
                hints.send_replace((event.r#type != "DELETED").then(|| version.to_string()));
                Ok(())
            })?;
        }
        Ok(())
    }
}
