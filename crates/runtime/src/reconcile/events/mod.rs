//! Events, recorded without ever blocking a worker.

mod batch;
mod history;
mod writer;

use std::borrow::Cow;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Event, ObjectReference};
use prometheus::IntCounter;
use regent_base::lifecycle::Scope;
use serde::Serialize;
use tokio::sync::mpsc;

use super::{Metrics, Settings};
use crate::cache::{Key, Meta, SharedCache, Text};
use crate::client::{Client, Resource};

/// As many as client-go holds. Events that come faster than they can be written would only add to the server's load.
const BUFFER: usize = 1000;

/// The object that an event is about. Make one with [`Cache::object_ref`](crate::Cache::object_ref), or from what
/// kube's `object_ref` returns.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    pub(crate) api_version: String,
    pub(crate) kind: Text,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub(crate) namespace: Text,
    pub(crate) name: Text,
    pub(crate) uid: Text,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) resource_version: String,
}

impl ObjectRef {
    /// One version of an object.
    pub fn new(resource: &Resource, meta: &Meta) -> Self {
        Self {
            resource_version: meta.version.to_string(),
            ..Self::unversioned(resource, &meta.key, &meta.uid)
        }
    }

    /// An object, whatever its version.
    pub fn unversioned(resource: &Resource, key: &Key, uid: &Text) -> Self {
        Self {
            api_version: resource.api_version(),
            kind: resource.kind.clone(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            uid: uid.clone(),
            resource_version: String::new(),
        }
    }

    /// False if none of `caches` holds objects of its kind.
    fn is_gone_from(&self, caches: &[Arc<SharedCache>]) -> bool {
        let key = Key { namespace: self.namespace.clone(), name: self.name.clone() };
        let is_of_kind = |it: &Resource| it.kind == self.kind && it.api_version() == self.api_version;
        let mut of_kind = caches.iter().filter(|cache| is_of_kind(&cache.source().resource)).peekable();
        of_kind.peek().is_some() && of_kind.all(|cache| cache.get_meta(&key).is_none())
    }
}

impl From<ObjectReference> for ObjectRef {
    fn from(reference: ObjectReference) -> Self {
        let text = |part: Option<String>| part.map(Text::from).unwrap_or_default();
        Self {
            api_version: reference.api_version.unwrap_or_default(),
            kind: text(reference.kind),
            namespace: text(reference.namespace),
            name: text(reference.name),
            uid: text(reference.uid),
            resource_version: reference.resource_version.unwrap_or_default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
enum Severity {
    Normal,
    Warning,
}

#[derive(Debug)]
struct Occurrence {
    subject: ObjectRef,
    severity: Severity,
    reason: Cow<'static, str>,
    message: String,
    time: jiff::Timestamp,
}

impl Occurrence {
    fn into_event(self) -> Event {
        let ObjectRef { api_version, kind, namespace, name, uid, .. } = &self.subject;
        let [api_version, kind, namespace, name, uid] = [&**api_version, kind, namespace, name, uid]
            .map(|part| Some(part.to_owned()).filter(|it| !it.is_empty()));
        Event {
            involved_object: ObjectReference {
                api_version,
                kind,
                namespace,
                name,
                uid,
                ..Default::default()
            },
            type_: Some(format!("{:?}", self.severity)),
            reason: Some(self.reason.into()),
            message: Some(self.message),
            ..Event::default()
        }
    }
}

/// Records events. It never waits, and repeats are counted in one event.
#[derive(Clone, Debug)]
pub struct Recorder {
    /// Boxed, since even an empty channel has room for 32.
    buffer: mpsc::Sender<Box<Occurrence>>,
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

    /// A recorder that writes nothing, and a function that returns what it has been given.
    pub(crate) fn collecting() -> prometheus::Result<(Self, impl FnOnce() -> Vec<Event>)> {
        let (buffer, mut pending) = mpsc::channel(BUFFER);
        let collect = move || {
            std::iter::from_fn(|| pending.try_recv().ok())
                .map(|it: Box<Occurrence>| it.into_event())
                .collect()
        };
        Ok((Self { buffer, dropped: IntCounter::new("dropped", "Events lost to a full buffer.")? }, collect))
    }

    /// Records a Normal event on `object`.
    pub fn note(&self, object: &ObjectRef, reason: impl Into<Cow<'static, str>>, message: impl Into<String>) {
        self.record(object, Severity::Normal, reason.into(), message.into());
    }

    /// Records a Warning on `object`.
    pub fn warn(&self, object: &ObjectRef, reason: impl Into<Cow<'static, str>>, message: impl Into<String>) {
        self.record(object, Severity::Warning, reason.into(), message.into());
    }

    fn record(&self, subject: &ObjectRef, severity: Severity, reason: Cow<'static, str>, message: String) {
        let time = jiff::Timestamp::now();
        if self
            .buffer
            .try_send(Box::new(Occurrence { subject: subject.clone(), severity, reason, message, time }))
            .is_err()
        {
            self.dropped.inc();
        }
    }
}

#[cfg(test)]
mod tests;
