//! A diverted write, reduced to what makes it the same write the next time.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use bytes::Bytes;
use http::{Method, Request};
use serde_json::Value;

use super::{WantedWrite, diff, futility};
use crate::client::{Address, Api, Error};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Target {
    method: Method,
    address: Address,
}

pub(super) struct Intent {
    pub(super) target: Target,
    /// Equal for writes that differ only in times, random names and secrets.
    pub(super) fingerprint: u64,
    count: usize,
    body: Value,
}

pub(super) enum Verdict {
    /// It was decided from a version that the server has since replaced.
    Stale,
    /// The leader sends it too, and it changes nothing.
    Futile,
    /// With the fields that it would change.
    Differs(Vec<String>),
}

impl Intent {
    /// Creates under one prefix become one intent. Its count is part of what it is, so a leader that is making
    /// progress on a large scale-up is not reported.
    pub(super) fn gather(diverted: Vec<Request<Bytes>>) -> Vec<Self> {
        let (mut intents, mut places) = (Vec::<Self>::new(), HashMap::new());
        for intent in diverted.iter().filter_map(Self::new) {
            let place = *places.entry(intent.fingerprint).or_insert(intents.len());
            match intents.get_mut(place) {
                Some(twin) => twin.count += 1,
                None => intents.push(intent),
            }
        }
        intents.iter_mut().for_each(|intent| intent.fingerprint = hash((intent.fingerprint, intent.count)));
        intents
    }

    fn new(request: &Request<Bytes>) -> Option<Self> {
        let (method, mut address) = (request.method().clone(), Address::parse(request.uri().path())?);
        let mut body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
        diff::hide_patched_secrets(&mut body);
        if address.name.is_empty() {
            let [prefix, name] = ["generateName", "name"].map(|field| body["metadata"][field].as_str());
            // A StatefulSet's pods have a prefix too, but names that are not random.
            let is_random = |prefix: &&str| name.is_none_or(|name| name.len() >= (prefix.len() + 5).min(63));
            address.name = match prefix.filter(is_random) {
                Some(prefix) => format!("{prefix}*"),
                None => name.unwrap_or("*").into(),
            };
        }
        let content = if method == Method::POST { Vec::new() } else { diff::changes(&Value::Null, &body) };
        let target = Target { method, address };
        Some(Self { fingerprint: hash((&target, content)), target, count: 1, body })
    }

    pub(super) fn is_update(&self) -> bool {
        self.target.method != Method::PATCH
    }

    pub(super) fn is_create(&self) -> bool {
        self.target.method == Method::POST
    }

    /// `is_refused` says that the leader cannot make this reconcile's creates. A status that it writes assumes
    /// that those had worked.
    pub(super) async fn assess(&self, api: &Api, is_refused: bool) -> Verdict {
        let before = match self.target.method {
            Method::DELETE => {
                let grace = self.body["gracePeriodSeconds"].as_i64();
                let is_futile = futility::is_deleted_already(api, &self.target.address, grace).await
                    || futility::is_swept_in_vain(api, &self.target.address.namespace).await;
                return if is_futile { Verdict::Futile } else { Verdict::Differs(Vec::new()) };
            }
            _ if is_refused && (self.is_create() || self.target.address.subresource == "status") => {
                return Verdict::Futile;
            }
            Method::PATCH => Value::Null,
            Method::PUT => match self.live(api).await {
                Ok(live) => live,
                Err(error) => {
                    return Verdict::Differs(vec![format!("cannot read the object to compare: {error}")]);
                }
            },
            _ => return Verdict::Differs(Vec::new()),
        };
        let version = |object: &Value| object["metadata"]["resourceVersion"].clone();
        match self.target.method == Method::PATCH || version(&before) == version(&self.body) {
            true => Verdict::Differs(diff::shorten(diff::changes(&before, &self.body))),
            false => Verdict::Stale,
        }
    }

    async fn live(&self, api: &Api) -> Result<Value, Error> {
        let address = &self.target.address;
        if address.subresource == "scale" {
            let scale = api.get(address.collection().join(&address.name).join("scale")).await?;
            return Ok(scale.map(|json| serde_json::from_slice(&json)).transpose()?.unwrap_or_default());
        }
        Ok(api.find(address.collection(), &address.name).await?.unwrap_or_default())
    }

    pub(super) fn described(&self, controller: &str, diff: Vec<String>) -> WantedWrite {
        let address @ Address { namespace, name, .. } = &self.target.address;
        let verb = match self.target.method {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            _ => "delete",
        };
        WantedWrite {
            controller: controller.into(),
            verb: verb.into(),
            resource: address.resource(),
            object: if namespace.is_empty() { name.clone() } else { format!("{namespace}/{name}") },
            count: self.count,
            diff,
        }
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
