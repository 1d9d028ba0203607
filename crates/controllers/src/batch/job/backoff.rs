//! The pause before a failed pod is replaced.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use regent_runtime::view::Text;

use super::view::{Job, end_of, is_dismissed};
use crate::workload::pod::{Phase, Pod};

const FIRST: SignedDuration = SignedDuration::from_secs(10);
const LONGEST: SignedDuration = SignedDuration::from_mins(10);
/// This many failures reach the longest pause.
const REMEMBERED: usize = 7;

/// A Job's failures since its last success. It is read off the pods, and remembers those that are then deleted.
#[derive(Clone, Debug, Default)]
pub(super) struct Streak {
    /// The latest last.
    failures: Vec<(Timestamp, Text)>,
    last_success: Option<Timestamp>,
}

impl Streak {
    pub(super) fn observe(&mut self, job: &Job, pods: &[Arc<Pod>]) {
        let successes = pods.iter().filter(|pod| pod.phase == Phase::Succeeded).map(|pod| end_of(pod));
        self.last_success = self.last_success.max(successes.max());
        for pod in pods.iter().filter(|pod| job.spec.has_failed(pod) && !is_dismissed(pod)) {
            if self.failures.iter().take(REMEMBERED).all(|(_, uid)| *uid != pod.meta.uid) {
                self.failures.push((end_of(pod), pod.meta.uid.clone()));
            }
        }
        self.failures.retain(|(time, _)| Some(*time) >= self.last_success);
        self.failures.sort_unstable();
        self.failures.drain(..self.failures.len().saturating_sub(REMEMBERED));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.failures.is_empty()
    }

    /// When the next pod may be made, if that is later than `now`.
    pub(super) fn pause(&self, now: Timestamp) -> Option<Timestamp> {
        pause(self.failures.len() as u32, self.failures.last()?.0, now)
    }
}

pub(super) fn pause(failures: u32, last: Timestamp, now: Timestamp) -> Option<Timestamp> {
    let delay = (FIRST * (1 << failures.checked_sub(1)?.min(REMEMBERED as u32))).min(LONGEST);
    // A node whose clock is far ahead must not hold the Job back until we get there.
    last.checked_add(delay).ok().filter(|until| *until > now && last.duration_since(now) < LONGEST)
}
