//! What the logs prove: who held the Lease when, and how far a server's fence had followed it.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};

use super::Writer;
use crate::harness::AuditEvent;

/// A holder, and a version of the Lease that names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    holder: String,
    version: u64,
}

impl Term {
    pub fn stamped_on(request: &AuditEvent) -> Option<Self> {
        let extra = |name| request.impersonated_user.as_ref()?.extra.get(name)?.first();
        Some(Self {
            holder: extra("regent-holder")?.clone(),
            version: extra("regent-term")?.parse().unwrap(),
        })
    }
}

/// A write of the Lease, which committed between its two times.
pub struct Entry {
    pub term: Term,
    writer: Writer,
    pub received: Timestamp,
    pub answered: Timestamp,
}

/// The Lease over time, from every log.
#[derive(Default)]
pub struct History {
    /// The writes that changed the holder, releases included, by version.
    changes: BTreeMap<u64, Entry>,
    /// Each sender's claims and renewals, oldest first, with the time at which they were received.
    claims: HashMap<IpAddr, Vec<(Timestamp, Term)>>,
}

impl History {
    pub fn of<'a>(events: impl Iterator<Item = &'a AuditEvent>) -> Self {
        let mut writes: Vec<_> = events.filter_map(|event| Some((event.lease_record()?, event))).collect();
        writes.sort_by_key(|(record, _)| record.version);
        let mut history = Self::default();
        for (record, write) in writes {
            let term = Term { holder: record.holder, version: record.version };
            if !term.holder.is_empty() {
                history.claims.entry(write.source()).or_default().push((write.received, term.clone()));
            }
            if history.changes.last_key_value().is_none_or(|(_, last)| last.term.holder != term.holder) {
                let (received, answered) = (write.received, write.stage_time);
                history
                    .changes
                    .insert(term.version, Entry { term, writer: Writer::of(write), received, answered });
            }
        }
        history
    }

    /// The term of an unstamped write: its sender's latest by then. A server that is killed may not have
    /// logged the claim, so a later renewal will do.
    pub fn term_of_sender(&self, write: &AuditEvent) -> Option<Term> {
        let claims = self.claims.get(&write.source())?;
        let latest = claims.iter().rfind(|(received, _)| *received <= write.received);
        Some(latest.or(claims.first())?.1.clone())
    }

    /// The release or takeover that ended `term`.
    pub fn end_of(&self, term: &Term) -> Option<&Entry> {
        self.changes
            .range(term.version..)
            .map(|(_, entry)| entry)
            .find(|entry| entry.term.holder != term.holder)
    }

    /// How many Regent had, and how many stock.
    pub fn terms(&self) -> (usize, usize) {
        let held = || self.changes.values().filter(|entry| !entry.term.holder.is_empty());
        let regents = held().filter(|entry| entry.writer.is_regent()).count();
        (regents, held().count() - regents)
    }
}

/// The refusals of one life of one server. Each shows that its copy of the Lease had reached the stamp's
/// version and named another holder. That copy never goes back.
#[derive(Default)]
pub struct Proofs {
    /// Rising in both version and time.
    reached: Vec<(u64, Timestamp)>,
    first_refusals: HashMap<Term, Timestamp>,
}

impl Proofs {
    pub fn of(log: &[AuditEvent]) -> Self {
        let refusals = log.iter().filter(|event| event.is_refused_by_the_fence());
        let mut refusals: Vec<_> =
            refusals.filter_map(|event| Some((Term::stamped_on(event)?, event.stage_time))).collect();
        refusals.sort_by_key(|(_, time)| *time);
        let mut proofs = Self::default();
        for (term, time) in refusals {
            if proofs.reached.last().is_none_or(|(version, _)| *version < term.version) {
                proofs.reached.push((term.version, time));
            }
            proofs.first_refusals.entry(term).or_insert(time);
        }
        proofs
    }

    /// When the server first showed that it knew `term` to be over.
    pub fn end_of(&self, term: &Term, end: Option<&Entry>) -> Option<Timestamp> {
        let by_version = end.and_then(|end| self.reached(end.term.version));
        by_version.into_iter().chain(self.first_refusals.get(term).copied()).min()
    }

    pub fn began_before(&self, time: Timestamp) -> bool {
        self.reached.first().is_some_and(|(_, first)| *first < time)
    }

    /// How long the proof took, for each change of holder while this server's fence was at work.
    pub fn delays(&self, history: &History) -> impl Iterator<Item = SignedDuration> {
        let witnessed = history.changes.values().filter(|entry| self.began_before(entry.received));
        witnessed.filter_map(|entry| Some(self.reached(entry.term.version)?.duration_since(entry.answered)))
    }

    fn reached(&self, version: u64) -> Option<Timestamp> {
        self.reached
            .get(self.reached.partition_point(|(reached, _)| *reached < version))
            .map(|(_, time)| *time)
    }
}
