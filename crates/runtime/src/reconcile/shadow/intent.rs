//! A diverted write, reduced to what makes it the same write the next time.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use bytes::Bytes;
use http::{Method, Request};
use serde_json::Value;

use super::{Finding, diff};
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

    /// `None` if the write was decided from a version that the server has since replaced.
    pub(super) async fn diff(&self, api: &Api) -> Option<Vec<String>> {
        let before = match self.target.method {
            Method::PATCH => Value::Null,
            Method::PUT => match self.live(api).await {
                Ok(live) => live,
                Err(error) => return Some(vec![format!("cannot read the object to compare: {error}")]),
            },
            _ => return Some(Vec::new()),
        };
        let version = |object: &Value| object["metadata"]["resourceVersion"].clone();
        let is_current = self.target.method == Method::PATCH || version(&before) == version(&self.body);
        is_current.then(|| diff::shorten(diff::changes(&before, &self.body)))
    }

    async fn live(&self, api: &Api) -> Result<Value, Error> {
        let address = &self.target.address;
        if address.subresource == "scale" {
            let scale = api.get(address.collection().join(&address.name).join("scale")).await?;
            return Ok(scale.map(|json| serde_json::from_slice(&json)).transpose()?.unwrap_or_default());
        }
        Ok(api.find(address.collection(), &address.name).await?.unwrap_or_default())
    }

    pub(super) fn finding(&self, controller: &str, diff: Vec<String>) -> Finding {
        let Address { group, plural, subresource, namespace, name, .. } = &self.target.address;
        let verb = match self.target.method {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            _ => "delete",
        };
        let joined = |first: &str, sign: &str, second: &str| {
            [first, second].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(sign)
        };
        Finding {
            controller: controller.into(),
            verb: verb.into(),
            resource: joined(&joined(plural, ".", group), "/", subresource),
            object: joined(namespace, "/", name),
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
