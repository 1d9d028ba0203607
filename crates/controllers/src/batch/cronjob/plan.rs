//! What to do about a CronJob, given its Jobs and the time.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::schedule::{Invalid, Schedule};
use super::view::{Concurrency, CronJob, Status};
use crate::batch::job::Job;

/// With more missed slots than this the user is warned. The latest runs all the same.
const MISSED_TOLERATED: usize = 100;

#[derive(Debug, Default)]
pub(super) struct Plan {
    /// With the Jobs in `replace` still active, and without the one that `start` makes.
    pub(super) status: Status,
    pub(super) replace: Vec<Arc<Job>>,
    pub(super) start: Option<jiff::Zoned>,
    /// The latest slot, if it is not run.
    pub(super) missed: Option<(Timestamp, Miss)>,
    /// Finished Jobs beyond the history limits.
    pub(super) prune: Vec<Arc<Job>>,
    pub(super) notices: Vec<Notice>,
    pub(super) wake: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Miss {
    /// Its starting deadline has passed.
    TooLate,
    /// It was over before the schedule had it.
    Rescheduled,
    Forbidden,
}

/// What the user is told in an event.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Notice {
    Finished { job: String, condition: String },
    Missing(String),
    Unexpected(String),
    Invalid(Invalid),
    ZoneInSchedule,
    NeverDue,
    TooManyMissed,
    Forbidden,
}

/// `jobs` are those that it controls or lists as active, so a listed one that is not among them is gone.
pub(super) fn plan(cron: &CronJob, jobs: &[Arc<Job>], now: Timestamp) -> Plan {
    by_schedule(cron, Schedule::parse(&cron.spec.schedule, cron.spec.time_zone.as_deref()), jobs, now)
}

pub(super) fn by_schedule(
    cron: &CronJob,
    schedule: Result<Schedule, Invalid>,
    jobs: &[Arc<Job>],
    now: Timestamp,
) -> Plan {
    let mut plan = Plan { status: cron.status.clone(), prune: beyond_history(cron, jobs), ..Plan::default() };
    plan.take_stock(cron, jobs, now);
    if cron.meta.is_deleting() || cron.spec.suspend {
        return plan;
    }
    if cron.spec.schedule.contains("TZ") {
        plan.notices.push(Notice::ZoneInSchedule);
    }
    match schedule {
        Ok(schedule) => plan.follow(cron, &schedule, jobs, now),
        Err(invalid) => plan.notices.push(Notice::Invalid(invalid)),
    }
    plan
}

impl Plan {
    fn take_stock(&mut self, cron: &CronJob, jobs: &[Arc<Job>], now: Timestamp) {
        let is_there = |uid: Option<&str>| jobs.iter().any(|job| Some(&*job.meta.uid) == uid);
        let gone = self.status.active.extract_if(.., |reference| !is_there(reference.uid.as_deref()));
        self.notices.extend(gone.map(|reference| Notice::Missing(reference.name.unwrap_or_default())));

        let recorded = cron.status.last_schedule_time.as_ref().map_or(cron.meta.created, |time| time.0);
        let mut jobs: Vec<_> = jobs.iter().map(|job| (cron.slot_of(job), job)).collect();
        jobs.sort_by_key(|(slot, _)| *slot);
        for (slot, job) in jobs {
            // A leader made it, and died before it could say so.
            if let Some(slot) =
                slot.filter(|slot| recorded < *slot && *slot <= now && !self.status.is_active(&job.meta))
            {
                self.status.begin(&job.meta, slot);
            }
            let name = job.meta.key.name.to_string();
            match (self.status.is_active(&job.meta), job.status.ending()) {
                (true, Some(ending)) => {
                    self.status.end(&job.meta.uid);
                    self.notices.push(Notice::Finished { job: name, condition: ending.kind.clone() });
                }
                (false, None) if !job.meta.is_deleting() => self.notices.push(Notice::Unexpected(name)),
                _ => {}
            }
            if job.status.is_complete() && job.status.completion_time > self.status.last_successful_time {
                self.status.last_successful_time = job.status.completion_time.clone();
            }
        }
    }

    fn follow(&mut self, cron: &CronJob, schedule: &Schedule, jobs: &[Arc<Job>], now: Timestamp) {
        let last = self.status.last_schedule_time.as_ref().map_or(cron.meta.created, |time| time.0);
        let deadline = cron.spec.starting_deadline_seconds.map(SignedDuration::from_secs);
        let since =
            deadline.and_then(|it| now.checked_sub(it).ok()).map_or(last, |earliest| earliest.max(last));
        let changed = cron.edits.changed(schedule, last);
        let since = changed.map_or(since, |changed| changed.max(since));
        // Counted from the last slot and not from the deadline, which moves: `@every` would never come.
        let latest = schedule.latest(last, now);
        self.wake = schedule.after(latest.unwrap_or(last)).next().filter(|next| *next > now);
        self.wake = self.wake.or_else(|| schedule.after(now).next());
        if self.wake.is_none() {
            self.notices.push(Notice::NeverDue);
        }
        let Some(slot) = latest.filter(|slot| *slot > last) else { return };
        if slot <= since {
            self.missed = Some((slot, if Some(slot) <= changed { Miss::Rescheduled } else { Miss::TooLate }));
            return;
        }
        if let Some([first, second]) = schedule.after(since).take(2).collect::<Vec<_>>().first_chunk()
            && now.duration_since(*first).as_secs() / second.duration_since(*first).as_secs()
                >= MISSED_TOLERATED as i64
        {
            self.notices.push(Notice::TooManyMissed);
        }
        // `@every` may have several slots in the one minute that a name stands for.
        if jobs.iter().any(|job| *job.meta.key.name == cron.job_name(slot)) {
            return;
        }
        match cron.spec.concurrency_policy {
            Concurrency::Forbid if !self.status.active.is_empty() => {
                self.missed = Some((slot, Miss::Forbidden));
                return self.notices.push(Notice::Forbidden);
            }
            Concurrency::Replace => {
                self.replace.extend(jobs.iter().filter(|job| self.status.is_active(&job.meta)).cloned())
            }
            _ => {}
        }
        self.start = Some(slot.to_zoned(schedule.zone.clone()));
    }
}

fn beyond_history(cron: &CronJob, jobs: &[Arc<Job>]) -> Vec<Arc<Job>> {
    let beyond = |is_complete: bool, limit: Option<usize>| {
        let ended = jobs
            .iter()
            .filter(|job| job.status.ending().is_some() && job.status.is_complete() == is_complete);
        let mut ended: Vec<_> = ended.filter(|job| !job.meta.is_deleting()).cloned().collect();
        ended.sort_by_key(|job| {
            (job.status.start_time.is_none(), job.status.start_time.clone(), job.meta.key.clone())
        });
        ended.truncate(ended.len().saturating_sub(limit.unwrap_or(usize::MAX)));
        ended
    };
    [
        beyond(true, cron.spec.successful_jobs_history_limit),
        beyond(false, cron.spec.failed_jobs_history_limit),
    ]
    .concat()
}
