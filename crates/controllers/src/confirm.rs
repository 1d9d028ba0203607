//! Asks the server whether the reason for a destructive write still holds.
//!
//! A precondition protects only the object that is written. The reason is often in another object, which a cache
//! that lags, or that has lived through a restore of etcd, may show as it no longer is.

use http::StatusCode;
use kube::core::Status;
use regent_runtime::Key;
use regent_runtime::api::{Api, Error, Resource};
use regent_runtime::view::{Metadata, View};
use serde::Deserialize;
use serde_json::Value;

use super::object::Object;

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
        #[derive(Deserialize)]
        struct Wire {
            spec: Value,
        }
        let holds = match api.get(self.meta.key.path(resource)).await? {
            Some(json) => {
                let (live, cached) = (Metadata::decode(&json)?.0, &self.meta);
                let (theirs, ours) = (serde_json::from_slice::<Wire>(&json)?, self.raw.read::<Wire>()?);
                // A newer server fills in new defaults as it reads, and no event tells of that.
                let is_same_write = (&live.version, live.generation) == (&cached.version, cached.generation);
                (&live.uid, live.is_deleting()) == (&cached.uid, cached.is_deleting())
                    && (theirs.spec == ours.spec
                        || is_same_write && shared_fields_agree(&theirs.spec, &ours.spec))
            }
            None => false,
        };
        require(holds, resource, &self.meta.key)
    }
}

fn shared_fields_agree(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(one), Value::Object(other)) => {
            one.iter().all(|(name, one)| other.get(name).is_none_or(|other| shared_fields_agree(one, other)))
        }
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len()
                && one.iter().zip(other).all(|(one, other)| shared_fields_agree(one, other))
        }
        _ => one == other,
    }
}

#[test]
fn a_new_default_is_no_change_of_spec() {
    use serde_json::json;
    let spec = json!({"replicas": 1, "containers": [{"name": "a"}]});
    assert!(shared_fields_agree(&spec, &json!({"replicas": 1, "containers": [{"name": "a", "new": 0}]})));
    assert!(!shared_fields_agree(&spec, &json!({"replicas": 3, "containers": [{"name": "a"}]})));
    assert!(!shared_fields_agree(&spec, &json!({"replicas": 1, "containers": []})));
}
