//! Writes one component's events, one at a time, through its controller's gated client.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use prometheus::IntCounter;
use serde_json::json;
use tokio::sync::mpsc::Receiver;
use tokio_util::sync::CancellationToken;

use super::Occurrence;
use super::batch::{Batch, Entry};
use super::history::History;
use crate::cache::{SharedCache, Text};
use crate::client::{Api, Client, Error, Patch, Resource};
use crate::reconcile::Settings;

/// How long a stop keeps writing buffered events. The next leader is waiting, and events are only a record.
const FLUSH: Duration = Duration::from_millis(20);
/// How long it waits for the answer to the last of them. An event that commits late misleads nobody.
const LAST_ANSWER: Duration = Duration::from_millis(200);
const RETRY_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];
/// A Namespace that is being deleted is not made anew this soon after it has refused an event.
const CLOSED_FOR: SignedDuration = SignedDuration::from_secs(1);
/// An object's name may be as long as an Event's, and leave no room for the suffix.
const LONGEST_STEM: usize = 230;

pub(super) struct Writer {
    component: String,
    api: Api,
    events: Resource,
    history: History,
    batch: Batch,
    caches: Vec<Arc<SharedCache>>,
    dropped: IntCounter,
    /// The last Namespace that refused an event because it is being deleted, and until when it would refuse others.
    closed: Option<(Text, Timestamp)>,
}

impl Writer {
    pub(super) fn new(settings: &Settings, client: Client, dropped: IntCounter) -> Self {
        let api = Api::new(client, CancellationToken::new()).brief();
        Self {
            component: settings.component.clone(),
            caches: settings.caches.clone(),
            api,
            events: Resource::of::<Event>(),
            history: History::new(),
            batch: Batch::default(),
            dropped,
            closed: None,
        }
    }

    pub(super) async fn run(mut self, mut pending: Receiver<Box<Occurrence>>, stop: CancellationToken) {
        let abandoned = tokio::select! {
            () = self.write_all(&mut pending, &stop) => 0,
            () = stop.cancelled().then(|()| tokio::time::sleep(LAST_ANSWER)) => 1,
        };
        self.dropped.inc_by((pending.len() + self.batch.len()) as u64 + abandoned);
    }

    async fn write_all(&mut self, pending: &mut Receiver<Box<Occurrence>>, stop: &CancellationToken) {
        while !stop.is_cancelled() {
            if let Some(entry) = self.next(pending) {
                self.store(entry, stop).await;
            } else if let Some(Some(occurrence)) = stop.run_until_cancelled(pending.recv()).await {
                self.admit(*occurrence);
            } else {
                break;
            }
        }
        let flushing = tokio::time::Instant::now();
        while flushing.elapsed() < FLUSH
            && let Some(entry) = self.next(pending)
        {
            self.store(entry, stop).await;
        }
    }

    /// Looks ahead, so that repeats which are already waiting share a write.
    fn next(&mut self, pending: &mut Receiver<Box<Occurrence>>) -> Option<Entry> {
        while !self.batch.is_full()
            && let Ok(occurrence) = pending.try_recv()
        {
            self.admit(*occurrence);
        }
        self.batch.pop()
    }

    fn admit(&mut self, mut occurrence: Occurrence) {
        self.history.forget_gone(occurrence.time, |subject| subject.is_gone_from(&self.caches));
        if let Some(series) = self.history.admit(&mut occurrence) {
            self.batch.push(occurrence, series);
        }
    }

    async fn store(&mut self, entry: Entry, stop: &CancellationToken) {
        let occurrence = &entry.occurrence;
        let namespace = occurrence.subject.namespace.clone();
        if self
            .closed
            .as_ref()
            .is_some_and(|(closed, until)| *closed == namespace && occurrence.time < *until)
        {
            return;
        }
        let mut pauses = RETRY_PAUSES.into_iter();
        while let Err(error) = self.write(&entry).await {
            if error.is_namespace_terminating() {
                self.closed = Some((namespace.clone(), Timestamp::now() + CLOSED_FOR));
            }
            if error.is_already_exists() || error.is_namespace_terminating() {
                return;
            }
            let pause = pauses.next().filter(|_| matches!(error, Error::NotSent(_) | Error::Unanswered(_)));
            let paused = async { stop.run_until_cancelled(tokio::time::sleep(pause?)).await };
            if paused.await.is_none() {
                tracing::debug!(component = self.component, reason = &*occurrence.reason, %error, "event dropped");
                return self.dropped.inc();
            }
        }
    }

    async fn write(&self, Entry { occurrence, series, is_new }: &Entry) -> Result<(), Error> {
        let Occurrence { subject, severity, reason, message, time } = occurrence;
        let namespace = if subject.namespace.is_empty() { "default" } else { &subject.namespace };
        let name = event_name(&subject.name, series.first);
        if !is_new {
            let repeat = json!({"count": series.count, "lastTimestamp": Time(*time), "message": message});
            match self.api.patch(self.events.object(namespace, &name), Patch::Merge, &repeat).await {
                // It has expired, or its first occurrence was never written.
                Err(error) if error.is_not_found() => {}
                other => return other.map(drop),
            }
        }
        let event = json!({
            "metadata": {"name": name},
            "involvedObject": subject,
            "type": severity,
            "reason": reason,
            "message": message,
            "count": series.count,
            "firstTimestamp": Time(series.first),
            "lastTimestamp": Time(*time),
            "source": {"component": self.component},
            "reportingComponent": self.component,
        });
        self.api.create(self.events.collection(namespace), &event).await.map(drop)
    }
}

fn event_name(subject: &str, first: Timestamp) -> String {
    let stem = &subject[..subject.floor_char_boundary(LONGEST_STEM)];
    format!("{}.{:x}", stem.trim_end_matches(['.', '-']), first.as_nanosecond())
}
