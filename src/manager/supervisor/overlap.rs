//! Starts the controllers, except those that the leader of another Lease already runs.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::client::Error;
use crate::election::Survey;
use crate::lifecycle::Moment;
use crate::manager::roster::Entry;

const PATIENCE: Duration = Duration::from_secs(1);
const LOOK_AGAIN: Duration = Duration::from_secs(2);

/// Returns once all have started. `start` is told a moment by which their previous leader had finished.
pub(super) async fn start_unclaimed(
    mut waiting: Vec<Entry>,
    survey: Option<Survey>,
    began: Moment,
    start: impl Fn(Entry, Moment),
) {
    let Some(mut survey) = survey else { return waiting.into_iter().for_each(|entry| start(entry, began)) };
    // Controllers that nobody runs would be worse than a guard that was skipped.
    let answer = timeout(PATIENCE, survey.taken()).await;
    let mut taken =
        answer.unwrap_or_else(|late| Err(Error::Unanswered(late.to_string()))).unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot check that no other Lease has our controllers");
            BTreeMap::new()
        });
    loop {
        for entry in waiting.extract_if(.., |entry| !taken.contains_key(&entry.settings.name)) {
            if entry.refusal.lock().take().is_none() {
                start(entry, began);
                continue;
            }
            // The caches may lag the last writes of the other leader.
            let now = Moment::now();
            entry.settings.caches.iter().for_each(|cache| cache.catch_up(now, None));
            start(entry, now);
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
        if let Ok(Ok(now_taken)) = timeout(LOOK_AGAIN, survey.taken()).await {
            taken = now_taken;
        }
    }
}
