//! One round's part of the audit log. Its times are on this machine's clock, like those of the signals.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use regent::sandbox::File;

use crate::harness::{AuditEvent, Cluster, PATIENCE, Verb, read_audit};
use crate::pair::Job;

const POLL: Duration = Duration::from_millis(10);

pub struct Record<'a> {
    cluster: &'a Cluster,
    offset: u64,
    pub events: Vec<AuditEvent>,
}

impl<'a> Record<'a> {
    pub fn from_now(cluster: &'a Cluster) -> Self {
        // Not the file's length, which may lie inside a line.
        let mut offset = 0;
        read_audit(&cluster.path(File::AuditLog), &mut offset, |_| false);
        Self { cluster, offset, events: Vec::new() }
    }

    pub fn refresh(&mut self) {
        self.events.extend(self.cluster.audit_since(&mut self.offset, ""));
    }

    pub async fn until<T>(&mut self, what: &str, found: impl Fn(&Self) -> Option<T>) -> T {
        let start = Instant::now();
        loop {
            self.refresh();
            if let Some(found) = found(self) {
                return found;
            }
            assert!(
                start.elapsed() < PATIENCE,
                "waited {PATIENCE:?} in vain until {what}; see the logs below"
            );
            tokio::time::sleep(POLL).await;
        }
    }

    /// The committed creates of the job's pods.
    pub fn pods(&self, job: &Job) -> impl Iterator<Item = &AuditEvent> {
        self.events.iter().filter(|event| {
            let object = &event.object;
            let is_pod = object.resource == "pods" && object.subresource.is_empty();
            is_pod && object.namespace == job.namespace && event.verb == Verb::Create && event.succeeded()
        })
    }

    /// The committed writes of the Lease that name a holder, with that holder.
    pub fn claims(&self) -> impl Iterator<Item = (String, &AuditEvent)> {
        let writes = self.events.iter().filter_map(|event| Some((event.lease_record()?.holder, event)));
        writes.filter(|(holder, _)| !holder.is_empty())
    }

    /// Waits for a renewal, and returns its holder.
    pub async fn holder(&mut self) -> String {
        self.until("the Lease is renewed", |record| Some(record.claims().last()?.0)).await
    }

    /// The write by which another took the Lease from `old`.
    pub fn takeover(&self, old: &str) -> Option<&AuditEvent> {
        self.claims().find(|(holder, _)| holder != old).map(|(_, write)| write)
    }

    /// Waits for the first pod that is created after the takeover, and returns when it was stored.
    pub async fn successors_first_pod(&mut self, old: &str, job: &Job) -> Timestamp {
        let what = "the successor creates a pod, which it cannot if its predecessor did all the work";
        self.until(what, |record| {
            let takeover = record.takeover(old)?.received;
            record.pods(job).filter(|pod| pod.received > takeover).map(|pod| pod.stage_time).min()
        })
        .await
    }
}

pub fn milliseconds(from: Timestamp, to: Timestamp) -> f64 {
    to.duration_since(from).as_millis_f64()
}
