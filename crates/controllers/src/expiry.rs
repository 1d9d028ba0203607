//! Objects that are deleted at a set time.

use jiff::Timestamp;
use regent_runtime::Action;
use regent_runtime::api::{Api, Resource};
use regent_runtime::view::Meta;

use crate::Failure;

/// Deletes the object once `expiry` has come, and only as we saw it, since its time may just have been extended.
pub(super) async fn delete_at(
    api: &Api,
    resource: &Resource,
    object: &Meta,
    expiry: Option<Timestamp>,
) -> Result<Action, Failure> {
    if expiry.is_none_or(|expiry| expiry > Timestamp::now()) || object.is_deleting() {
        return Ok(Action::requeue_at(expiry.filter(|_| !object.is_deleting())));
    }
    api.delete(object.key.path(resource), &object.uid, Some(&object.version.to_string()), None).await?;
    Ok(Action::await_change())
}
