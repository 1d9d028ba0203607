//! Decides from the audit logs alone whether a write committed that the fence had to refuse.
//!
//! A log is one life of one server. That server *had seen* the end of a term from the moment at which it
//! logged a refusal that only a later copy of the Lease can cause. There is no tolerance: whatever stale write
//! commits before that moment is reported too, under a name of its own.

mod evidence;
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use jiff::SignedDuration;

use super::scheduling::BARE_USER;
use super::summary::Summary;
use crate::harness::{AuditEvent, read_audit};
use evidence::{History, Proofs, Term};

/// How many writes of each remarkable kind are quoted.
const QUOTES: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Writer {
    Stamped,
    /// Regent, without a stamp.
    Unstamped,
    Stock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// Committed within its term.
    Rightful,
    /// Received before its term ended, and perhaps committed after.
    InFlight,
    /// Stale, and committed by a server that had not yet shown that it knew.
    Lagging,
    /// Stale, and committed by a server whose fence had refused nothing since it started.
    Starting,
    /// Stale, and committed by a server that had seen its term end.
    Violation,
    /// Committed for a process that never held the Lease.
    Termless,
    Refused,
    /// Stale, and turned down for another reason, such as a conflict.
    Rejected,
    /// Stale, and answered with a server error, which leaves open whether it committed.
    Unknown,
}

/// A successor waits for its own server's fence, and then checks its caches and sends its first write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Overlap {
    OnItsServerBeforeItBegan,
    OnItsServerAfterItBegan,
    ElsewhereBeforeItBegan,
    ElsewhereAfterItBegan,
    /// The term was released, or the successor was stock or never wrote.
    NobodyWaited,
}

const ROWS: [(Outcome, &str); 9] = [
    (Outcome::Rightful, "committed within their term"),
    (Outcome::InFlight, "in flight when their term ended"),
    (Outcome::Refused, "stale, refused by the fence"),
    (Outcome::Rejected, "stale, refused for another reason"),
    (Outcome::Unknown, "stale, outcome unknown"),
    (Outcome::Lagging, "stale, committed before the server had seen"),
    (Outcome::Starting, "stale, committed by a starting server"),
    (Outcome::Violation, "stale, committed after the server had seen"),
    (Outcome::Termless, "committed without any term"),
];

#[derive(Default)]
pub struct Verdict {
    counts: BTreeMap<(Writer, Outcome), usize>,
    quotes: Vec<String>,
    /// How many terms Regent and stock had.
    terms: (usize, usize),
    /// From each end of a term to each running server's proof of it: how tight the judgement is.
    proof_delays: Vec<SignedDuration>,
    /// The stale commits of Regent that a lagging server admitted, by how they lie to the successor's first write.
    lagging: BTreeMap<Overlap, usize>,
}

impl Writer {
    pub fn is_regent(self) -> bool {
        self != Self::Stock
    }

    fn of(write: &AuditEvent) -> Self {
        match Term::stamped_on(write) {
            Some(_) => Self::Stamped,
            None if write.user_agent.starts_with("kube-controller-manager/") => Self::Stock,
            None if write.user.username == BARE_USER => Self::Stock,
            None => Self::Unstamped,
        }
    }
}

impl Verdict {
    pub fn of(logs: &[PathBuf]) -> Self {
        let is_read = |line: &str| {
            ["get", "list", "watch"].iter().any(|verb| line.contains(&format!("\"verb\":\"{verb}\"")))
        };
        let logs: Vec<_> = logs.iter().map(|log| read_audit(log, &mut 0, |line| !is_read(line))).collect();
        Self::of_events(&logs)
    }

    fn of_events(logs: &[Vec<AuditEvent>]) -> Self {
        let history = History::of(logs.iter().flatten());
        let mut verdict = Self { terms: history.terms(), ..Self::default() };
        let mut first_writes = HashMap::new();
        for (life, write) in
            logs.iter().enumerate().flat_map(|(life, log)| log.iter().map(move |write| (life, write)))
        {
            if let Some(term) = Term::stamped_on(write).filter(|_| write.is_work()) {
                let first = first_writes.entry(term).or_insert((write.received, life));
                *first = (write.received, life).min(*first);
            }
        }
        let overlap = |write: &AuditEvent, life| {
            let (began, its_server) = first_writes.get(&history.end_of(&Term::stamped_on(write)?)?.term)?;
            Some(match (*its_server == life, write.stage_time < *began) {
                (true, true) => Overlap::OnItsServerBeforeItBegan,
                (true, false) => Overlap::OnItsServerAfterItBegan,
                (false, true) => Overlap::ElsewhereBeforeItBegan,
                (false, false) => Overlap::ElsewhereAfterItBegan,
            })
        };
        for (life, log) in logs.iter().enumerate() {
            let proofs = Proofs::of(log);
            verdict.proof_delays.extend(proofs.delays(&history));
            // Only the managers come through proxies.
            for write in log.iter().filter(|event| event.is_work() && event.source() != Ipv4Addr::LOCALHOST) {
                if let Some((outcome, lateness)) = judge(write, &history, &proofs) {
                    verdict.record(write, life, outcome, lateness);
                    if outcome == Outcome::Lagging && Writer::of(write).is_regent() {
                        *verdict
                            .lagging
                            .entry(overlap(write, life).unwrap_or(Overlap::NobodyWaited))
                            .or_default() += 1;
                    }
                }
            }
        }
        verdict
    }

    fn record(&mut self, write: &AuditEvent, life: usize, outcome: Outcome, lateness: SignedDuration) {
        use Outcome::*;
        let writer = Writer::of(write);
        let count = self.counts.entry((writer, outcome)).or_default();
        *count += 1;
        let is_remarkable =
            writer == Writer::Unstamped || matches!(outcome, Lagging | Starting | Violation | Termless);
        if writer.is_regent() && *count <= QUOTES && is_remarkable {
            let AuditEvent { verb, uri, received, .. } = write;
            self.quotes.push(format!(
                "{outcome:?}, {writer:?}: {verb:?} {uri} from {} in log {life} at {received}, {} ms after its term",
                write.source(),
                lateness.as_millis(),
            ));
        }
    }

    pub fn add_to(&self, summary: &mut Summary) {
        summary.count("terms of Regent", self.terms.0);
        summary.count("terms of stock", self.terms.1);
        for (outcome, label) in ROWS {
            summary.count(format!("writes of Regent: {label}"), self.count(Writer::is_regent, outcome));
            summary.count(format!("writes of stock: {label}"), self.count(|it| it == Writer::Stock, outcome));
        }
        self.lagging
            .iter()
            .for_each(|(overlap, count)| summary.count(format!("lagging commits: {overlap:?}"), *count));
        summary.time(
            "a server showed a term's end",
            self.proof_delays.iter().map(SignedDuration::as_millis_f64),
        );
    }

    pub fn count(&self, by: impl Fn(Writer) -> bool, outcome: Outcome) -> usize {
        self.counts.iter().filter(|(key, _)| by(key.0) && key.1 == outcome).map(|(_, count)| count).sum()
    }
}

/// Also says how long after its term the write was received. A write that failed within its term is of no interest.
fn judge(write: &AuditEvent, history: &History, proofs: &Proofs) -> Option<(Outcome, SignedDuration)> {
    let Some(term) = Term::stamped_on(write).or_else(|| history.term_of_sender(write)) else {
        return write.succeeded().then_some((Outcome::Termless, SignedDuration::ZERO));
    };
    let end = history.end_of(&term);
    let lateness = end.map_or(SignedDuration::ZERO, |end| write.received.duration_since(end.answered));
    let had_seen = proofs.end_of(&term, end).is_some_and(|seen| seen < write.received);
    let is_stale = had_seen || lateness.is_positive();
    let outcome = match write.code() {
        _ if write.is_refused_by_the_fence() => Outcome::Refused,
        200..300 if had_seen => Outcome::Violation,
        200..300 if is_stale && proofs.began_before(write.received) => Outcome::Lagging,
        200..300 if is_stale => Outcome::Starting,
        200..300 if end.is_some_and(|end| end.received < write.stage_time) => Outcome::InFlight,
        200..300 => Outcome::Rightful,
        400..500 if is_stale => Outcome::Rejected,
        _ if is_stale => Outcome::Unknown,
        _ => return None,
    };
    Some((outcome, lateness))
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "terms: {} of Regent, {} of stock", self.terms.0, self.terms.1)?;
        writeln!(f, "{:<46}{:>10}{:>11}{:>10}", "writes", "stamped", "unstamped", "stock")?;
        for (outcome, label) in ROWS {
            let [stamped, unstamped, stock] = [Writer::Stamped, Writer::Unstamped, Writer::Stock]
                .map(|writer| self.count(|other| other == writer, outcome));
            writeln!(f, "{label:<46}{stamped:>10}{unstamped:>11}{stock:>10}")?;
        }
        self.quotes.iter().try_for_each(|quote| writeln!(f, "{quote}"))
    }
}
