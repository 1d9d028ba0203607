//! Both ends of a change of leader. A warm cache is a lagging cache: before it is acted on, it must show what
//! the previous leader wrote.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use regent_base::lifecycle::Moment;
use tokio::time::{Instant, sleep, timeout};

use crate::cache::{CacheMark, Health, SharedCache, Status};
use crate::election::{Acquired, Campaign, Marks};

/// How long a release waits for our own watches to show our deletions. After that the successor lists.
const OWN_WATCH: Duration = Duration::from_millis(100);
/// How long a watch may take to reach the predecessor's mark before a list is the quicker way.
const MARK_PATIENCE: Duration = Duration::from_secs(2);

/// The marks to leave for the next leader. Call it when no write is under way.
pub(super) async fn marks(caches: &[Arc<SharedCache>]) -> Marks {
    let give_up = Instant::now() + OWN_WATCH;
    while caches.iter().any(|cache| cache.awaits_deletion()) && Instant::now() < give_up {
        sleep(Duration::from_millis(1)).await;
    }
    // Two views of one source share a name.
    let mut marks = HashMap::<_, Option<CacheMark>>::new();
    for (name, mark) in caches.iter().map(|cache| (cache.source().to_string(), cache.mark())) {
        marks
            .entry(name)
            .and_modify(|known| *known = known.zip(mark).and_then(CacheMark::of_both))
            .or_insert(mark);
    }
    marks.into_iter().filter_map(|(name, mark)| Some((name, mark?))).collect()
}

/// Holds every cache to the predecessor's mark, or to a new list. The returned task sees that through.
pub(super) fn catch_up(
    caches: Vec<Arc<SharedCache>>,
    campaign: Campaign,
    acquisition: Arc<Acquired>,
) -> impl Future<Output = ()> {
    let (won, began) = (Moment::now(), acquisition.vacant_since);
    for cache in &caches {
        cache.catch_up(began, acquisition.marks.get(&cache.source().to_string()).copied());
    }
    async move {
        let is_settled = |status: &Status| {
            status.is_fresh() || matches!(status.health, Health::NotServed | Health::Failing(_))
        };
        let settle = caches.iter().filter(|cache| !cache.is_idle()).map(async |cache| {
            let mut status = cache.status();
            if timeout(MARK_PATIENCE, status.wait_for(Status::is_fresh)).await.is_err() {
                cache.catch_up(began, None);
            }
            status.wait_for(is_settled).await.is_ok_and(|status| status.listed >= Some(won))
        });
        let relisted = join_all(settle).await.into_iter().filter(|relisted| *relisted).count();
        tracing::info!(
            lease = %campaign.lease,
            identity = %campaign.identity,
            term = %acquisition.term,
            cause = ?acquisition.acquire_reason,
            acquiring = ?won.since(began),
            catching_up = ?Moment::now().since(won),
            relisted,
            "leading",
        );
    }
}
