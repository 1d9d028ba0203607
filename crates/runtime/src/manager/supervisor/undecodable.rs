//! Tells the owners of objects that cannot be decoded.

use std::collections::HashSet;

use crate::cache::Caches;
use crate::reconcile::{ObjectRef, Recorder};

/// Gives each one Warning for each thing that is wrong with it, however often it changes.
pub(super) async fn warn_of(caches: Caches, events: Recorder) {
    let mut warned = HashSet::new();
    loop {
        let before = std::mem::take(&mut warned);
        for cache in caches.declared() {
            for object in cache.undecodable() {
                let warning = (object.meta.uid.clone(), object.decode_error.to_string());
                if !before.contains(&warning) && !warned.contains(&warning) {
                    let message = format!(
                        "Work that needs this object's content waits, because {}. Correct that, or upgrade the controller.",
                        warning.1
                    );
                    events.warn(
                        &ObjectRef::new(&cache.source().resource, &object.meta),
                        "Undecodable",
                        message,
                    );
                }
                warned.insert(warning);
            }
        }
        // Each round looks at all of them, so a stream of changes shares one.
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        caches.undecodable_changed().await;
    }
}
