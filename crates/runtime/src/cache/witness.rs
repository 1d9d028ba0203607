//! A change that we saw, by which to ask the server whether its history is still the one that we know.

use std::time::Duration;

use http::Method;
use http_body_util::BodyExt;
use serde::Deserialize;

use super::{Key, Meta, Text, Version};
use crate::client::{Client, Error, Resource, request};

/// A witness that hangs must not hold up the others for long.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub(crate) struct Witness {
    pub(crate) key: Key,
    pub(crate) uid: Text,
    pub(crate) version: u64,
    /// A Lease's `renewTime`. On a quiet cluster either history is likely to have a renewal at any given revision.
    pub(crate) renewed: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Testimony {
    /// The server has this change at this revision, and so all that came before it.
    Confirmed,
    Contradicted,
    /// The object has changed since, and the server no longer has that revision.
    Compacted,
    /// The object has changed since, and its server does not list the past.
    Unknown,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct List {
    metadata: Identity,
    items: Vec<Item>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    metadata: Identity,
    spec: serde_json::Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    uid: Text,
    resource_version: String,
}

impl Identity {
    fn version(&self) -> Option<u64> {
        Version::parse(&self.resource_version).number()
    }
}

impl Witness {
    pub(super) fn of(meta: &Meta) -> Option<Self> {
        Some(Self {
            key: meta.key.clone(),
            uid: meta.uid.clone(),
            version: meta.version.number()?,
            renewed: None,
        })
    }

    pub(super) async fn ask(&self, client: &Client, resource: &Resource) -> Result<Testimony, Error> {
        let now = self.read(client, resource, None).await?;
        // A restore may have raised the server's revision, but leaves an object's as it was.
        let mut versions = now.items.iter().map(|item| &item.metadata).chain([&now.metadata]);
        if versions.any(|it| it.version().is_some_and(|version| version < self.version)) {
            return Ok(Testimony::Contradicted);
        }
        if self.is_in(&now) {
            return Ok(Testimony::Confirmed);
        }
        Ok(match self.read(client, resource, Some(self.version)).await {
            // An aggregated server may answer with the present, whatever it is asked for.
            Ok(then) if then.metadata.version() != Some(self.version) => Testimony::Unknown,
            Ok(then) if self.is_in(&then) => Testimony::Confirmed,
            Ok(_) => Testimony::Contradicted,
            Err(error) => match error.status().map(|status| status.code) {
                Some(410) => Testimony::Compacted,
                Some(400 | 422) => Testimony::Unknown,
                _ => return Err(error),
            },
        })
    }

    fn is_in(&self, list: &List) -> bool {
        list.items.iter().any(|Item { metadata, spec }| {
            (&metadata.uid, metadata.version()) == (&self.uid, Some(self.version))
                && self.renewed.as_ref().is_none_or(|renewed| spec["renewTime"] == **renewed)
        })
    }

    /// By a list of one name, which needs no right beyond those of a cache.
    async fn read(&self, client: &Client, resource: &Resource, at: Option<u64>) -> Result<List, Error> {
        let mut path = resource.collection(&self.key.namespace).named(&self.key.name);
        if let Some(revision) = at {
            path =
                path.query("resourceVersion", &revision.to_string()).query("resourceVersionMatch", "Exact");
        }
        let mut request = request(Method::GET, &path, "")?;
        if self.renewed.is_none() {
            request
                .headers_mut()
                .insert(http::header::ACCEPT, http::HeaderValue::from_static(super::METADATA_LIST));
        }
        // Not `call`, which would wait out a 429 until the patience is over, and so hide its `Retry-After`.
        let answer = async { client.stream(request).await?.into_body().collect().await };
        let answer = tokio::time::timeout(PATIENCE, answer).await.map_err(|_| {
            client.discard_idle_connections();
            Error::Unanswered(format!("silent for {PATIENCE:?}"))
        });
        Ok(crate::json::from_slice(&answer??.to_bytes())?)
    }
}
