//! The protocol's requests, as calls to the API server.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::machine::{LeaseSpec, RELEASED_DURATION, Record, Reply, Request};
use super::{DeadCaches, Election, Marks, dead_caches, handover, overlap};
use crate::cache::{Lines, Trail, Witness, next_chunk};
use crate::client::{Client, Error, Resource, request, spread};

/// The latest resourceVersion that the watch has shown; `None` after a deletion.
pub(super) type Hint = Option<String>;

pub(super) struct LeaseClient {
    pub(super) client: Client,
    pub(super) election: Election,
    pub(super) identity: Arc<str>,
    pub(super) controllers: Vec<String>,
    /// To be left with the release.
    pub(super) marks: OnceLock<Marks>,
    /// To be stated with each renewal.
    pub(super) dead_caches: Mutex<Vec<String>>,
    /// The Lease changes all the time, which makes its watch the best witness of the cluster's history.
    pub(super) trail: Trail,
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
            Request::Acquire(None, _) => (Method::POST, leases.collection(&key.namespace)),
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
        let mut spec = json!({"holderIdentity": self.identity, "renewTime": now});
        let base = match asked {
            Request::Read => return Ok(Bytes::new()),
            Request::Renew(base, duration) => {
                spec["leaseDurationSeconds"] = duration.as_secs().into();
                Some(base)
            }
            Request::Acquire(base, duration) => {
                spec["leaseDurationSeconds"] = duration.as_secs().into();
                let is_ours = |claim: &LeaseSpec| claim.holder.as_ref() == Some(&self.identity);
                let next = |claim: &LeaseSpec| claim.transitions.saturating_add(i32::from(!is_ours(claim)));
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
        handover::write(&mut lease, self.marks.get().filter(|_| matches!(asked, Request::Release(_))));
        overlap::write(&mut lease, asked, &self.identity, &self.controllers, self.election.timing);
        dead_caches::write(&mut lease, asked, &self.identity, self.dead_caches.lock().clone());
        Ok(lease.to_string().into())
    }

    /// Puts our name beside the leader's dead caches, unless they have changed. The claim is left as it is, so
    /// nobody takes this for a renewal.
    pub(super) async fn offer(&self, stated: &DeadCaches) -> Result<(), Error> {
        let path = self.election.lease.path(&Resource::of::<Lease>());
        let mut lease: Value =
            serde_json::from_slice(&self.client.call(request(Method::GET, &path, "")?).await?)?;
        if let Some(mut offer) = DeadCaches::read(&lease).filter(|stored| stored == stated) {
            offer.successor = Some(self.identity.to_string());
            offer.store(&mut lease);
            self.client.call(request(Method::PUT, &path, lease.to_string())?).await?;
        }
        Ok(())
    }

    fn decode(&self, json: &[u8]) -> Result<Record, Error> {
        let WireLease { metadata, spec } = serde_json::from_slice(json)?;
        let claim = LeaseSpec {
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
            let error = self.watch_once(hints).await.err();
            self.trail.broke();
            tracing::debug!(error = error.as_ref().map(ToString::to_string), "the watch of the Lease ended");
            let pause =
                error.and_then(|error| error.retry_after()).unwrap_or(self.election.timing.retry_period / 2);
            tokio::time::sleep_until(opened + spread(pause)).await;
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
        let read = async {
            while let Some(chunk) = next_chunk(&mut body, patience).await? {
                lines.feed(&chunk, |line| {
                    let WireEvent { r#type, object: WireLease { metadata, spec } } =
                        serde_json::from_slice(line)?;
                    let (WireMeta { uid, resource_version }, exists) = (metadata, r#type != "DELETED");
                    hints.send_replace(exists.then(|| resource_version.to_string()));
                    if let Ok(version) = resource_version.parse() {
                        let witness = Witness { key: lease.clone(), uid, version, renewed: spec.renew_time };
                        self.trail.showed_life(Some(version), exists.then_some(witness));
                    }
                    Ok(())
                })?;
            }
            Ok(())
        };
        // Beside the reading, since a hint must wait for nothing. Until then the trail takes nothing in.
        let confirm = async {
            while self.trail.history.confirm().await.is_err() {
                tokio::time::sleep(timing.retry_period).await;
            }
            self.trail.opened();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            never = confirm => never,
            outcome = read => outcome,
        }
    }
}
