//! The indexes that the built-in views add to their caches.

use std::sync::Arc;

use regent_runtime::Key;
use regent_runtime::view::{IndexKey, View};

/// Objects that refer to a name in a Namespace, in a sense that their view defines.
pub(crate) const fn referring<'a>(namespace: &'a str, name: &'a str) -> IndexKey<'a> {
    IndexKey::Custom { index: "referring", namespace, value: [name, ""] }
}

/// Objects in a Namespace whose selector requires this label; with `None`, whose selector requires none.
pub(crate) fn selecting<'a>(namespace: &'a str, label: Option<(&'a str, &'a str)>) -> IndexKey<'a> {
    IndexKey::Custom { index: "selecting", namespace, value: label.unwrap_or_default().into() }
}

/// Pods in this Namespace that ask for devices.
pub(crate) fn wanting_devices(namespace: &str) -> IndexKey<'_> {
    IndexKey::Custom { index: "devices", namespace, value: ["", ""] }
}

/// Pods and attachments that name one disk inline.
pub(crate) fn disk<'a>(driver: &'a str, handle: &'a str) -> IndexKey<'a> {
    IndexKey::Custom { index: "disk", namespace: "", value: [driver, handle] }
}

pub(crate) fn keys<V: View>(objects: Vec<Arc<V>>) -> Vec<Key> {
    objects.iter().map(|object| object.meta().key.clone()).collect()
}
