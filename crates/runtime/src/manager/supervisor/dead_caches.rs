//! A leader that cannot work says so, and gives way to a standby that can.

use std::sync::Arc;
use std::time::Duration;

use regent_base::lifecycle::{Cause, Tree};
use regent_base::serve::Check;

use crate::cache::SharedCache;
use crate::election::{Campaign, DeadCaches};

const PERIOD: Duration = Duration::from_secs(1);
/// Longer than a frozen watch takes to be noticed, and than the leader pauses between two tries. So a standby
/// neither takes a fault that it shares for health, nor a fault that has just ended for the leader's own.
const PROVEN_WELL: Duration = Duration::from_secs(25);

/// The caches that the replica cannot work without at the moment.
pub(super) type Needed = Arc<dyn Fn() -> Vec<Arc<SharedCache>> + Send + Sync>;

pub(super) async fn look_after(needed: Needed, campaign: Campaign, tree: Tree) {
    let mut reported = Vec::new();
    loop {
        tokio::time::sleep(PERIOD).await;
        let caches = needed();
        let stated = campaign.observed_lease.borrow().as_ref().and_then(|lease| lease.dead_caches.clone());
        if campaign.acquisition().is_none() {
            if let Some(stated) =
                stated.filter(|stated| stated.successor.is_none() && does_better(&caches, stated))
            {
                campaign.offer_to_lead(&stated).await;
            }
            continue;
        }
        let dead = caches.iter().filter(|cache| cache.status().borrow().is_dead());
        let dead: Vec<_> = dead.map(|cache| cache.source().to_string()).collect();
        if dead != reported && !dead.is_empty() {
            tracing::error!(
                caches = dead.join(","),
                "leading with dead caches; a standby that has them may take over"
            );
        }
        campaign.report_dead_caches(dead.clone());
        if let Some(successor) = stated.filter(|stated| stated.caches == dead).and_then(|it| it.successor) {
            return tree.stop(Cause::Failed {
                component: format!("the cache of {}", dead.join(", ")),
                reason: format!("it cannot be kept current here, so the standby {successor:?} takes over; check this replica's rights and its way to the API server"),
            });
        }
        reported = dead;
    }
}

pub(super) fn check(needed: Needed) -> Check {
    Check::new("watches", move || match needed().iter().find(|cache| cache.status().borrow().is_dead()) {
        Some(cache) => Err(format!("the cache of {} is dead", cache.source())),
        None => Ok(()),
    })
}

/// Strictly better, so that the Lease never comes back for the same reason.
fn does_better(caches: &[Arc<SharedCache>], leader: &DeadCaches) -> bool {
    let (shared, others): (Vec<_>, Vec<_>) =
        caches.iter().partition(|cache| leader.caches.contains(&cache.source().to_string()));
    shared.iter().any(|cache| cache.status().borrow().watching_for() >= Some(PROVEN_WELL))
        && others.iter().all(|cache| cache.status().borrow().failing_for().is_none())
}
