//! A Lease that one test's replicas compete for.

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::Api;
use kube::api::Patch;
use serde_json::Value;

use crate::harness::{AuditEvent, Cluster, Launch, ensure, eventually, unique};

/// The lease duration, the renew deadline and the retry period, in seconds.
pub type Timing = [u64; 3];

pub const STOCK: Timing = [15, 10, 2];
/// For tests that wait for a term to run out.
pub const BRISK: Timing = [8, 5, 1];
/// Longer than any test waits, so whatever happens was caused by a watch and not by a timer.
pub const GLACIAL: Timing = [3000, 2000, 1000];

pub struct Seat<'a> {
    cluster: &'a Cluster,
    pub name: String,
}

impl<'a> Seat<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self::named(cluster, &unique("seat"))
    }

    pub fn named(cluster: &'a Cluster, name: &str) -> Self {
        Self { cluster, name: name.into() }
    }

    /// Regent as a candidate without controllers, which may therefore share a cluster.
    pub fn regent(&self, timing: Timing) -> Launch<'a> {
        self.candidate(self.cluster.regent(), timing)
    }

    pub fn candidate(&self, launch: Launch<'a>, timing: Timing) -> Launch<'a> {
        self.worker(launch.flag("--controllers=-ttl"), timing)
    }

    /// A candidate that keeps its controllers.
    pub fn worker(&self, launch: Launch<'a>, [lease, renew, retry]: Timing) -> Launch<'a> {
        launch.flags([
            format!("--leader-elect-resource-name={}", self.name),
            format!("--leader-elect-lease-duration={lease}s"),
            format!("--leader-elect-renew-deadline={renew}s"),
            format!("--leader-elect-retry-period={retry}s"),
        ])
    }

    pub fn api(&self) -> Api<Lease> {
        self.cluster.api("kube-system")
    }

    pub async fn spec(&self) -> LeaseSpec {
        self.api().get_opt(&self.name).await.unwrap().and_then(|lease| lease.spec).unwrap_or_default()
    }

    /// Empty if the Lease is released or missing.
    pub async fn holder(&self) -> String {
        self.spec().await.holder_identity.unwrap_or_default()
    }

    pub async fn patch(&self, patch: Value) {
        self.api().patch(&self.name, &Default::default(), &Patch::Merge(patch)).await.unwrap();
    }

    /// Waits for `count` more renewals, and fails if the holder changes meanwhile.
    pub async fn is_renewed(&self, count: usize) {
        let mut last = self.spec().await;
        for _ in 0..count {
            last = eventually("the Lease is renewed", async || {
                let spec = self.spec().await;
                assert_eq!(spec.holder_identity, last.holder_identity);
                ensure!(spec.renew_time != last.renew_time);
                Ok(spec)
            })
            .await;
        }
    }

    /// The writes to the Lease that committed, oldest first.
    pub fn writes(&self) -> Vec<AuditEvent> {
        let mut events = self.cluster.audit_since(&mut 0, &format!("\"name\":\"{}\"", self.name));
        events.retain(|event| event.object.resource == "leases" && event.is_write() && event.succeeded());
        events
    }
}
