//! Objects kept as the server sent them, so that an update drops no field that we do not know.

use std::collections::BTreeMap;

use regent_runtime::api::{Api, Error, Path};
use regent_runtime::view::parse_time;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

/// An object's JSON, less `managedFields`: they are half of its size, and an update without them keeps them.
#[derive(Debug)]
pub(super) struct Raw(Box<str>);

type Fields<'a> = BTreeMap<&'a str, &'a RawValue>;

impl Raw {
    pub(super) fn new(json: &[u8]) -> serde_json::Result<Self> {
        let mut object: Fields<'_> = serde_json::from_slice(json)?;
        let mut metadata: Fields<'_> =
            serde_json::from_str(object.get("metadata").map_or("{}", |raw| raw.get()))?;
        metadata.remove("managedFields");
        let metadata = to_raw_value(&metadata)?;
        object.insert("metadata", &metadata);
        Ok(Self(serde_json::to_string(&object)?.into()))
    }

    /// A copy to change and send back. It carries the `uid` and `resourceVersion` that were read.
    pub(super) fn edit(&self) -> serde_json::Result<Value> {
        self.read()
    }

    /// Sends a changed copy back. It fails with a conflict if the object has changed since it was read.
    pub(super) async fn change(
        &self,
        api: &Api,
        path: Path,
        change: impl FnOnce(&mut Value),
    ) -> Result<(), Error> {
        let mut object = self.edit()?;
        change(&mut object);
        api.update(path, &object).await.map(drop)
    }

    /// Decodes the parts that `T` names.
    pub(super) fn read<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(&self.0)
    }
}

/// Replaces an object's status. A time that was read as the nearest that we can hold goes back as it came.
pub(super) fn set_status(object: &mut Value, mut status: Value) {
    keep_far_times(&mut status, &object["status"]);
    object["status"] = status;
}

fn keep_far_times(new: &mut Value, old: &Value) {
    match (new, old) {
        (Value::Object(fields), _) => {
            fields.iter_mut().for_each(|(name, field)| keep_far_times(field, &old[name]))
        }
        (Value::Array(items), Value::Array(before)) => {
            // Conditions, which change places.
            for item in items.iter_mut().filter(|item| item["type"].is_string()) {
                before
                    .iter()
                    .find(|it| it["type"] == item["type"])
                    .inspect(|twin| keep_far_times(item, twin));
            }
        }
        (Value::String(text), Value::String(before))
            if text.starts_with("9999-")
                && parse_time(text).is_some_and(|time| Some(time) == parse_time(before)) =>
        {
            text.clone_from(before)
        }
        _ => {}
    }
}
