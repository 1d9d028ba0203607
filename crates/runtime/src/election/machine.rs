//! The election protocol as a pure state machine.
//!
//! Its driver calls [`Elector::step`], carries out at most one request, and reports the [`Reply`]. Three rules
//! keep two terms apart:
//!
//! - Our term is counted from when we *sent* the write that won or renewed it.
//! - A rival's term is counted from when we *saw* its record change, and is longer than the rival counts it.
//! - Every write is conditional on the record that the decision was based on.
//!
//! With a [`Takeover`] the term outlasts the Lease, so a fourth is needed: writes pause before the Lease lapses.

use std::sync::Arc;
use std::time::Duration;

use regent_base::lifecycle::Moment;

use super::options::Timing;
use super::takeover::Takeover;

/// What client-go writes as the duration when it releases a Lease.
pub(super) const RELEASED_DURATION: Duration = Duration::from_secs(1);
/// Some supervisors wait only five seconds for a stop, and an unreleased Lease expires by itself.
const RESIGN_LIMIT: Duration = Duration::from_secs(3);

/// A stored Lease.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Record {
    pub(super) uid: Arc<str>,
    pub(super) version: Arc<str>,
    pub(super) claim: LeaseSpec,
    /// The whole object, so that an update keeps the fields that are not ours.
    pub(super) json: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct LeaseSpec {
    pub(super) holder: Option<Arc<str>>,
    pub(super) duration: Duration,
    pub(super) transitions: i32,
    /// Another machine's clock: good for telling one renewal from the next, and for nothing else.
    pub(super) renewed: Arc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Goal {
    /// Acquire nothing, but keep a Lease that is held.
    Observe,
    Lead,
    Resign,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Request {
    Read,
    /// Over this record, and for this long; without one, by creating the Lease.
    Acquire(Option<Record>, Duration),
    Renew(Record, Duration),
    Release(Record),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Reply {
    /// The Lease as read, or as written.
    Stored(Record),
    Missing,
    /// The write was refused because the Lease has changed.
    Conflict,
    /// Anything else. A write may have committed, or may yet.
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Send { request: Request, timeout: Duration },
    WaitUntil(Moment),
    Lost(Loss),
    Finished(ReleaseOutcome),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub(super) enum Loss {
    #[error("no renewal succeeded within the renew deadline")]
    Expired,
    #[error("it was deleted")]
    Deleted,
    #[error("its holder is now {:?}", .0.as_deref().unwrap_or_default())]
    Taken(Option<Arc<str>>),
    #[error("the API server's fence refused a write of this term")]
    Fenced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ReleaseOutcome {
    NotHeld,
    Released,
    /// The Lease may still name us, and will expire.
    Unreachable,
}

pub(super) struct Term {
    pub(super) renewed: Moment,
    /// From then until the deadline, writes pause.
    pub(super) open_until: Moment,
    pub(super) deadline: Moment,
    /// A moment by which every earlier term had ended.
    pub(super) vacant_since: Moment,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Role {
    Standby,
    /// `renewed` is when the last successful write was sent.
    Leader {
        renewed: Moment,
        open_until: Moment,
    },
    Resigning {
        give_up: Moment,
    },
    Ended(Box<Step>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Elector {
    identity: Arc<str>,
    timing: Timing,
    takeover: Option<Takeover>,
    goal: Goal,
    role: Role,
    /// The Lease as last seen; `None` if it was missing.
    record: Option<Record>,
    /// When that was. `None` if it must be read before anything else is done.
    seen: Option<Moment>,
    /// When the latest term of a rival that we know of is certainly over.
    rival_until: Moment,
    /// Since when we have known the Lease to be free, without a change in between.
    vacant_since: Option<Moment>,
    /// Whether any write of ours may have put our name in the Lease.
    has_claimed: bool,
    failures: u32,
    paused_until: Moment,
}

impl Elector {
    pub(super) fn new(identity: Arc<str>, timing: Timing) -> Self {
        let takeover = |after| Takeover::new(after, timing.stored_duration());
        Self {
            identity,
            timing,
            takeover: timing.takeover().map(takeover),
            goal: Goal::Observe,
            role: Role::Standby,
            record: None,
            seen: None,
            rival_until: Moment::default(),
            vacant_since: None,
            has_claimed: false,
            failures: 0,
            paused_until: Moment::default(),
        }
    }

    /// Our term, if we lead.
    pub(super) fn term(&self) -> Option<Term> {
        let Role::Leader { renewed, open_until } = self.role else { return None };
        Some(Term { renewed, open_until, deadline: self.deadline()?, vacant_since: self.vacant_since? })
    }

    /// The Lease as last seen.
    pub(super) fn record(&self) -> Option<&Record> {
        self.record.as_ref()
    }

    /// Whom we are standing by for.
    pub(super) fn rival(&self) -> Option<&Arc<str>> {
        let record =
            self.record.as_ref().filter(|record| self.role == Role::Standby && !self.names_us(record));
        record?.claim.holder.as_ref()
    }

    /// The caller must have shut the gate before it resigns.
    pub(super) fn set_goal(&mut self, goal: Goal, now: Moment) {
        self.goal = goal;
        if goal == Goal::Resign && matches!(self.role, Role::Standby | Role::Leader { .. }) {
            self.role = Role::Resigning { give_up: now + RESIGN_LIMIT };
            (self.paused_until, self.failures) = (now, 0);
        }
    }

    /// The watch has shown this version, or with `None` a deletion. It may lag, so it only prompts a read.
    pub(super) fn hint(&mut self, version: Option<&str>) {
        if version != self.record.as_ref().map(|record| &*record.version) {
            self.seen = None;
        }
    }

    /// A step may shorten the [`Term`], which the gate must follow before the request is sent.
    pub(super) fn step(&mut self, now: Moment) -> Step {
        self.expire(now);
        let (retry_period, renew_deadline) = (self.retry_period(), self.timing.renew_deadline);
        // An attempt gets half of the time that is left, so one that hangs leaves room for the next.
        let half_of = |end: Moment| (end.since(now) / 2).max(end.since(now).min(retry_period / 10));
        let duration = self.takeover.as_ref().map_or(self.timing.stored_duration(), Takeover::lease_duration);
        let (request, due, timeout) = match (&self.role, self.seen, &self.record) {
            (Role::Ended(outcome), ..) => return Step::clone(outcome),
            (Role::Leader { renewed, .. }, Some(_), Some(record)) => {
                let period = self.takeover.as_ref().map_or(retry_period, Takeover::renewal_period);
                let due = *renewed + period.min(retry_period);
                (Request::Renew(record.clone(), duration), due, half_of(*renewed + renew_deadline))
            }
            (Role::Leader { renewed, .. }, ..) => (Request::Read, now, half_of(*renewed + renew_deadline)),
            (Role::Resigning { .. }, ..) if !self.has_claimed => {
                return Step::Finished(ReleaseOutcome::NotHeld);
            }
            (Role::Resigning { give_up }, ..) if now >= *give_up => {
                return Step::Finished(ReleaseOutcome::Unreachable);
            }
            (Role::Resigning { give_up }, None, _) => (Request::Read, now, half_of(*give_up)),
            (Role::Resigning { give_up }, _, Some(record)) if self.names_us(record) => {
                (Request::Release(record.clone()), now, half_of(*give_up))
            }
            (Role::Resigning { .. }, ..) => return Step::Finished(ReleaseOutcome::NotHeld),
            (Role::Standby, seen, record) => {
                // Short at first, to get off a frozen connection; longer after that, for a slow server.
                let timeout = retry_period.saturating_mul(1 << self.failures.min(8)).min(renew_deadline / 2);
                match seen.map(|seen| seen + self.read_period()) {
                    Some(poll) if self.goal == Goal::Lead && self.rival_until <= poll => {
                        (Request::Acquire(record.clone(), duration), self.rival_until, timeout)
                    }
                    poll => (Request::Read, poll.unwrap_or(now), timeout),
                }
            }
        };
        let due = due.max(self.paused_until);
        if now < due {
            return Step::WaitUntil(self.deadline().map_or(due, |deadline| due.min(deadline)));
        }
        self.has_claimed |= matches!(request, Request::Acquire(..));
        // A Lease that becomes shorter binds us from the moment at which it may have been stored.
        if let (Some(_), Request::Renew(..), Role::Leader { open_until, .. }) =
            (&self.takeover, &request, &mut self.role)
        {
            *open_until = (*open_until).min(now + Takeover::open_for(duration));
        }
        Step::Send { request, timeout }
    }

    /// Takes in the reply to `request`, which was sent no earlier than `sent`.
    pub(super) fn reply(&mut self, request: &Request, reply: Reply, sent: Moment, now: Moment) {
        self.expire(now);
        if matches!(self.role, Role::Ended(_)) {
            return;
        }
        self.failures = if reply == Reply::Failed { self.failures.saturating_add(1) } else { 0 };
        match (request, reply) {
            (_, Reply::Failed) => {
                let share = if self.role == Role::Standby { 2 } else { 20 };
                self.paused_until = now + self.retry_period() / share;
                // A renewal or a release is simply tried again: if the first did commit, it conflicts.
                if matches!(request, Request::Acquire(..)) {
                    self.seen = None;
                }
            }
            (Request::Read, Reply::Stored(record)) => self.observe(Some(record), now),
            (Request::Read, Reply::Missing) => self.observe(None, now),
            (_, Reply::Missing | Reply::Conflict) => self.seen = None,
            (Request::Release(_), Reply::Stored(_)) => self.end(Step::Finished(ReleaseOutcome::Released)),
            (Request::Acquire(base, _), Reply::Stored(record)) => {
                self.claimed(base.as_ref(), record, sent, now)
            }
            (Request::Renew(base, _), Reply::Stored(record)) => self.claimed(Some(base), record, sent, now),
        }
    }

    fn claimed(&mut self, base: Option<&Record>, record: Record, sent: Moment, now: Moment) {
        let deadline = sent + self.timing.renew_deadline;
        let open_until = match (&self.takeover, &self.role) {
            (None, _) => deadline,
            _ if Takeover::is_seen_by_all(base, &record) => sent + Takeover::open_for(record.claim.duration),
            (_, Role::Leader { open_until, .. }) => *open_until,
            _ => sent,
        };
        self.takeover.iter_mut().for_each(|takeover| takeover.wrote(now.since(sent)));
        (self.record, self.seen) = (Some(record), Some(now));
        // After a long pause the term that this write won is over before it began.
        if now < deadline && !matches!(self.role, Role::Resigning { .. }) {
            self.role = Role::Leader { renewed: sent, open_until: open_until.min(deadline) };
            self.vacant_since.get_or_insert(now);
        }
    }

    fn retry_period(&self) -> Duration {
        self.timing.retry_period.min(self.timing.takeover().unwrap_or(Duration::MAX))
    }

    fn read_period(&self) -> Duration {
        let rival = self.record.as_ref().filter(|_| self.takeover.is_some());
        rival.map_or(Duration::MAX, |rival| Takeover::read_period(&rival.claim)).min(self.timing.retry_period)
    }

    fn observe(&mut self, record: Option<Record>, now: Moment) {
        let before = std::mem::replace(&mut self.record, record.clone());
        self.seen = Some(now);
        let same_lease = before.as_ref().zip(record.as_ref()).filter(|(old, new)| old.uid == new.uid);
        if let Role::Leader { .. } = self.role {
            match same_lease {
                None => self.end(Step::Lost(Loss::Deleted)),
                Some((_, new)) if self.names_us(new) => {}
                Some((_, new)) => self.end(Step::Lost(Loss::Taken(new.claim.holder.clone()))),
            }
            return;
        }
        if same_lease.is_some_and(|(old, new)| old.claim == new.claim) {
            let period = self.read_period();
            if let Some(takeover) = &mut self.takeover {
                self.rival_until = takeover.saw_no_change(self.rival_until, period, now);
            }
            return;
        }
        self.takeover.iter_mut().for_each(|takeover| takeover.saw_change(now));
        // Only a release in due form shows that the holder has stopped. A Lease that is deleted, emptied or
        // given to someone else by hand may leave a leader behind that does not know yet. So may a restore of etcd
        // that brings an earlier release back.
        if let Some((old, new)) = same_lease
            && new.claim.transitions >= old.claim.transitions
            && new.claim.holder.is_none()
            && new.claim.duration == RELEASED_DURATION
        {
            self.rival_until = now;
        }
        if let Some(record) = record.filter(|record| record.claim.holder.is_some() && !self.names_us(record))
        {
            self.rival_until = self.rival_until.max(now + record.claim.duration);
        }
        let still_missing = before.is_none() && self.record.is_none();
        let earlier = self.vacant_since.filter(|_| still_missing);
        self.vacant_since = earlier.or((self.rival_until <= now).then_some(now));
    }

    fn deadline(&self) -> Option<Moment> {
        match self.role {
            Role::Leader { renewed, .. } => Some(renewed + self.timing.renew_deadline),
            _ => None,
        }
    }

    fn expire(&mut self, now: Moment) {
        if self.deadline().is_some_and(|deadline| now >= deadline) {
            self.end(Step::Lost(Loss::Expired));
        }
    }

    fn end(&mut self, outcome: Step) {
        self.role = Role::Ended(Box::new(outcome));
    }

    fn names_us(&self, record: &Record) -> bool {
        record.claim.holder.as_ref() == Some(&self.identity)
    }
}
