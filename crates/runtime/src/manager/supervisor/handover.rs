//! Both ends of a change of leader. A warm cache is a lagging cache: before it is acted on, it must show what
//! the previous leader wrote.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use regent_base::lifecycle::Moment;
use tokio::time::{Instant, sleep, timeout};

use crate::cache::{CacheMark, Caches, Health, SharedCache, Status};
use crate::election::{AcquireReason, Acquired, Campaign, Marks};

/// How long a release waits for our own watches to show our deletions. After that the successor lists.
const OWN_WATCH: Duration = Duration::from_millis(100);
/// How long a watch may take to reach the predecessor's mark before a list is the quicker way.
const MARK_PATIENCE: Duration = Duration::from_secs(2);
/// The same, for a mark that the server has just given from the cache that feeds the watch.
const SHORT_PATIENCE: Duration = Duration::from_millis(200);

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

/// Holds every cache to the predecessor's mark, to one from the server, or to a new list. The returned task sees that
/// through.
pub(super) async fn catch_up(
    caches: Caches,
    campaign: Campaign,
    acquisition: Arc<Acquired>,
) -> impl Future<Output = ()> {
    let (won, is_quick) = (Moment::now(), campaign.takeover.is_some());
    let mut began = acquisition.vacant_since;
    if is_quick && matches!(acquisition.acquire_reason, AcquireReason::Expired) {
        // The late writes that the server admits meanwhile are then among those that the caches must show.
        campaign.await_fence(&acquisition.term).await;
        began = Moment::now();
    }
    let (fenced, mut held) = (Moment::now(), Vec::new());
    for cache in caches.declared() {
        let mark = acquisition.marks.get(&cache.source().to_string()).copied();
        let lacks_mark = is_quick && mark.is_none() && cache.await_mark(began);
        if !lacks_mark {
            cache.catch_up(began, mark);
        }
        held.push((cache, lacks_mark));
    }
    async move {
        let is_settled = |status: &Status| {
            status.is_fresh() || matches!(status.health, Health::NotServed | Health::Failing(_))
        };
        let settle = held.iter().filter(|(cache, _)| !cache.is_idle()).map(async |(cache, lacks_mark)| {
            if *lacks_mark {
                caches.fetch_mark(cache, began).await;
            }
            let (mut status, patience) =
                (cache.status(), if *lacks_mark { SHORT_PATIENCE } else { MARK_PATIENCE });
            if timeout(patience, status.wait_for(Status::is_fresh)).await.is_err() {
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
            acquiring = ?won.since(acquisition.vacant_since),
            awaiting_fence = ?fenced.since(won),
            catching_up = ?Moment::now().since(fenced),
            relisted,
            "leading",
        );
    }
}
