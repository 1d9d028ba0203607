//! Holds a key until its controller's caches show what it wrote.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, select};
use regent_base::lifecycle::Moment;

use crate::cache::{CacheState, SharedCache};
use crate::client::journal::{Effect, Entry};

/// How long a watch may take to show a write before the cache is listed instead.
const PATIENCE: Duration = Duration::from_secs(25);

/// Returns when every cache shows the writes, or is unfresh until a list that will.
pub(super) async fn until_shown(caches: &[Arc<SharedCache>], writes: &[Entry]) {
    let written = Moment::now();
    let concerned =
        caches.iter().filter(|cache| writes.iter().any(|it| it.is_about(&cache.source().resource)));
    let waits = concerned.map(async |cache| {
        // The write has shown that the resource is served now.
        let state = cache.status().borrow().state();
        if state == CacheState::NotServed {
            cache.catch_up(written, None);
        }
        if tokio::time::timeout(PATIENCE, until_shown_by(cache, writes)).await.is_err() {
            if cache.status().borrow().is_fresh() {
                tracing::warn!(resource = %cache.source(), "the watch has not shown our own write in {PATIENCE:?}; listing again");
            }
            cache.catch_up(written, None);
        }
    });
    join_all(waits).await;
}

async fn until_shown_by(cache: &SharedCache, writes: &[Entry]) {
    let (mut versions, mut departures) = (Vec::new(), Vec::new());
    for write in writes.iter().filter(|write| write.is_about(&cache.source().resource)) {
        match write.hidden_from.iter().find(|(name, _)| *name == cache.source().to_string()) {
            None => versions.extend(cache.wait_for(&write.effect)),
            Some((_, uid)) => departures.push((&write.effect, uid)),
        }
    }
    join_all(versions).await;
    // Only now, since an earlier write may have brought in the object that a later one took out.
    for (stored, uid) in departures {
        if let Some(gone) = cache.wait_for(&Effect::Deleted(uid.clone()))
            && let Some(reached) = cache.wait_for(stored)
        {
            select(gone, reached).await;
        }
    }
}
