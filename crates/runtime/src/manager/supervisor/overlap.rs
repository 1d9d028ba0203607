//! Starts the controllers, except those that the leader of another Lease already runs.

use std::collections::BTreeMap;
use std::time::Duration;

use regent_base::lifecycle::Moment;
use tokio::time::{sleep, timeout};

use crate::client::Error;
use crate::election::OverlapCheck;
use crate::manager::controllers::Entry;

const PATIENCE: Duration = Duration::from_secs(1);
const LOOK_AGAIN: Duration = Duration::from_secs(2);

/// Returns once all have started.
pub(super) async fn start_unclaimed(
    mut waiting: Vec<Entry>,
    overlap_check: Option<OverlapCheck>,
    start: impl Fn(Entry),
) {
    let Some(mut overlap_check) = overlap_check else { return waiting.into_iter().for_each(start) };
    // Controllers that nobody runs would be worse than a guard that was skipped.
    let answer = timeout(PATIENCE, overlap_check.taken()).await;
    let mut taken =
        answer.unwrap_or_else(|late| Err(Error::Unanswered(late.to_string()))).unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot check that no other Lease has our controllers");
            BTreeMap::new()
        });
    loop {
        for entry in waiting.extract_if(.., |entry| !taken.contains_key(&entry.settings.name)) {
            if entry.refusal.lock().take().is_some() {
                // The caches may lag the last writes of the other leader.
                let now = Moment::now();
                entry.settings.caches.iter().for_each(|cache| cache.catch_up(now, None));
            }
            start(entry);
        }
        if waiting.is_empty() {
            return;
        }
        for entry in &waiting {
            let (controller, refusal) = (&entry.settings.name, taken[&entry.settings.name].to_string());
            if entry.refusal.lock().replace(refusal.clone()).as_ref() != Some(&refusal) {
                tracing::error!(
                    "not starting {controller}: {refusal}; take it out of the --controllers of one"
                );
            }
        }
        sleep(LOOK_AGAIN).await;
        if let Ok(Ok(now_taken)) = timeout(LOOK_AGAIN, overlap_check.taken()).await {
            taken = now_taken;
        }
    }
}
