//! Asks the server whether the reason for a destructive write still holds.
//!
//! A precondition protects only the object that is written. The reason is often in another object, which a cache
//! that lags, or that has lived through a restore of etcd, may show as it no longer is.

use http::StatusCode;
use kube::core::Status;
use serde::Deserialize;
use serde_json::Value;

use super::object::Object;
use crate::cache::{Key, Meta, Metadata, View};
use crate::client::{Api, Error, Resource};

/// The object as the server has it now. One that cannot be decoded is an error, and never absent.
pub(super) async fn live<V: View>(api: &Api, resource: &Resource, key: &Key) -> Result<Option<V>, Error> {
    Ok(api.get(key.path(resource)).await?.map(|json| V::decode(&json)).transpose()?)
}

/// Like [`live`], for a role that may only list.
pub(super) async fn listed<V: View>(api: &Api, resource: &Resource, key: &Key) -> Result<Option<V>, Error> {
    let collection = resource.collection(&key.namespace);
    let found = api.find::<Box<serde_json::value::RawValue>>(collection, &key.name).await?;
    Ok(found.map(|json| V::decode(json.get().as_bytes())).transpose()?)
}

/// Fails as a precondition would, so that the key is tried again and the user is told of no fault.
pub(super) fn require(holds: bool, resource: &Resource, key: &Key) -> Result<(), Error> {
    if holds {
        return Ok(());
    }
    Err(Error::Refused(Box::new(Status {
        code: StatusCode::CONFLICT.as_u16(),
        reason: "Conflict".into(),
        message: format!("the cache of {resource} is behind the server about {key}; waiting for it"),
        ..Status::default()
    })))
}

impl<S, T, A> Object<S, T, A> {
    /// Fails unless the server has this object with this spec. Generations are not compared, since a restore of etcd
    /// gives each out a second time.
    pub(super) async fn confirm_spec(&self, api: &Api, resource: &Resource) -> Result<(), Error> {
        #[derive(PartialEq, Deserialize)]
        struct Wire {
            spec: Value,
        }
        let is_same =
            |live: &Meta| live.uid == self.meta.uid && live.is_deleting() == self.meta.is_deleting();
        let holds = match api.get(self.meta.key.path(resource)).await? {
            Some(json) => {
                is_same(&Metadata::decode(&json)?.0)
                    && serde_json::from_slice::<Wire>(&json)? == self.raw.read()?
            }
            None => false,
        };
        require(holds, resource, &self.meta.key)
    }
}
