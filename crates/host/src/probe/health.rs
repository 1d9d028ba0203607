//! From single verdicts to a judgement. Pure.

use std::time::{Duration, Instant};

use super::{Miss, Verdict};
use crate::config::ProbeSpec;

/// Until the first pass, probes come sooner than their period, so that dependants start promptly.
const EAGEREST: Duration = Duration::from_millis(20);
const EAGER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Condition {
    /// It has not passed since it started, and still has time.
    #[default]
    Starting,
    Ready,
    Failing,
    /// A restart is called for.
    Sick,
}

/// The state of all that an entry comes after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ground {
    /// One of them is not ready, or the entry is on hold: its failures say nothing.
    Shaky,
    /// All are ready, and each that has a probe has passed one that began at this time or later.
    FirmAsOf(Instant),
}

/// One life of a process or unit.
pub(crate) struct Health {
    started: Instant,
    has_passed: bool,
    /// The start of a warm-up that no pass has ended yet.
    warming_since: Option<Instant>,
    /// When the present run of failures began, and its length.
    failing: Option<(Instant, u16)>,
}

impl Health {
    pub(crate) fn new(started: Instant) -> Self {
        Self { started, has_passed: false, warming_since: Some(started), failing: None }
    }

    /// Takes in the verdict of a probe that ran from `began` until `now`.
    pub(crate) fn judge(
        &mut self,
        spec: &ProbeSpec,
        verdict: &Verdict,
        ground: Ground,
        (began, now): (Instant, Instant),
    ) -> Condition {
        let failing = self.failing.take();
        let is_warming = self.warming_since.is_some_and(|since| began.duration_since(since) < spec.warm_up);
        match (verdict, ground) {
            (Ok(()), _) => {
                (self.has_passed, self.warming_since) = (true, None);
                return Condition::Ready;
            }
            // It will need time to reconnect, as it did at its start.
            (Err(_), Ground::Shaky) => self.warming_since = Some(now),
            (Err(Miss::Failed(_)), Ground::FirmAsOf(confirmed)) if !is_warming => {
                let (since, count) =
                    failing.map_or((now, 1), |(since, count)| (since, count.saturating_add(1)));
                self.failing = Some((since, count));
                // A dependency that fell at the same moment may not have been probed yet.
                if count >= spec.failures && confirmed >= since {
                    return Condition::Sick;
                }
            }
            (Err(_), Ground::FirmAsOf(_)) => {}
        }
        if is_warming && !self.has_passed { Condition::Starting } else { Condition::Failing }
    }

    /// The time from one verdict to the next probe.
    pub(crate) fn pause(&self, spec: &ProbeSpec, now: Instant) -> Duration {
        let age = now.duration_since(self.started);
        match self.has_passed || age >= spec.warm_up {
            true => spec.period,
            false => (age / 4).clamp(EAGEREST, EAGER).min(spec.period),
        }
    }
}
