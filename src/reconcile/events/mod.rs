//! Events, recorded without ever blocking a worker.

mod history;
mod writer;

use std::borrow::Cow;
use std::sync::Arc;

use prometheus::IntCounter;
use serde::Serialize;
use tokio::sync::mpsc;

use super::{Metrics, Settings};
use crate::cache::{AnyCache, Key, Meta, Text};
use crate::client::{Client, Resource};
use crate::lifecycle::Scope;

/// As many as client-go holds. Events that come faster than they can be written would only add to the server's load.
const BUFFER: usize = 1000;

/// The object that an event is about.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Subject {
    pub(crate) api_version: String,
    pub(crate) kind: Text,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub(crate) namespace: Text,
    pub(crate) name: Text,
    pub(crate) uid: Text,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) resource_version: String,
}

impl Subject {
    pub(crate) fn new(resource: &Resource, meta: &Meta) -> Self {
        Self {
            resource_version: meta.version.to_string(),
            ..Self::unversioned(resource, &meta.key, &meta.uid)
        }
    }

    pub(crate) fn unversioned(resource: &Resource, key: &Key, uid: &Text) -> Self {
        Self {
            api_version: resource.api_version(),
            kind: resource.kind.clone(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            uid: uid.clone(),
            resource_version: String::new(),
        }
    }

    pub(crate) fn cached(cache: &dyn AnyCache, key: &Key) -> Option<Self> {
        Some(Self::new(&cache.source().resource, &cache.get_meta(key)?))
    }

    /// False if none of `caches` holds objects of its kind.
    fn is_gone_from(&self, caches: &[Arc<dyn AnyCache>]) -> bool {
        let key = Key::new(self.namespace.clone(), self.name.clone());
        let is_of_kind = |it: &Resource| it.kind == self.kind && it.api_version() == self.api_version;
        let mut of_kind = caches.iter().filter(|cache| is_of_kind(&cache.source().resource)).peekable();
        of_kind.peek().is_some() && of_kind.all(|cache| cache.get_meta(&key).is_none())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
enum Severity {
    Normal,
    Warning,
}

#[derive(Debug)]
struct Occurrence {
    subject: Subject,
    severity: Severity,
    reason: Cow<'static, str>,
    message: String,
    time: jiff::Timestamp,
}

#[derive(Clone)]
pub(crate) struct Recorder {
    buffer: mpsc::Sender<Occurrence>,
    dropped: IntCounter,
}

impl Recorder {
    /// Starts the task that writes a controller's events. When `scope` stops it flushes briefly, then ends.
    pub(crate) fn start(settings: &Settings, client: Client, metrics: &Metrics, scope: &Scope) -> Self {
        let component = &settings.component;
        let (buffer, pending) = mpsc::channel(BUFFER);
        let dropped = metrics.dropped_events(component);
        let writer = writer::Writer::new(settings, client, dropped.clone());
        scope.spawn(format!("events of {component}"), writer.run(pending, scope.token().clone()));
        Self { buffer, dropped }
    }

    pub(crate) fn note(&self, subject: &Subject, reason: &'static str, message: String) {
        self.record(subject, Severity::Normal, reason.into(), message);
    }

    pub(crate) fn warn(&self, subject: &Subject, reason: impl Into<Cow<'static, str>>, message: String) {
        self.record(subject, Severity::Warning, reason.into(), message);
    }

    fn record(&self, subject: &Subject, severity: Severity, reason: Cow<'static, str>, message: String) {
        let time = jiff::Timestamp::now();
        if self
            .buffer
            .try_send(Occurrence { subject: subject.clone(), severity, reason, message, time })
            .is_err()
        {
            self.dropped.inc();
        }
    }
}

#[cfg(test)]
mod tests;
