//! Shadow mode's report: the writes that we would make, and that the real leader does not.
//!
//! Nothing here watches the leader. A write that it makes changes our caches, and the next reconcile no longer
//! wants it. So a write is reported once every reconcile of its key has wanted it for a while.

mod diff;
mod futility;
mod intent;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::time::Duration;

use intent::{Intent, Target, Verdict};
use parking_lot::Mutex;
use prometheus::{
    IntCounterVec, IntGauge, Registry, register_int_counter_vec_with_registry,
    register_int_gauge_with_registry,
};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::ObjectRef;
use crate::client::divert::Diverted;
use crate::client::{Address, Api};

/// The findings that `/status` lists. The log has them all.
const LISTED: usize = 200;
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// The pause before a write is judged again doubles this often.
const DOUBLINGS: u32 = 5;

pub(crate) struct Shadow {
    patience: Duration,
    state: Mutex<State>,
    writes: IntCounterVec,
    outstanding: IntGauge,
}

#[derive(Default)]
struct State {
    /// By controller and key. A key that wants no write has no entry.
    keys: HashMap<(String, String), Wishes>,
    reported: u64,
    withdrawn: u64,
    forbidden: BTreeSet<String>,
}

/// What the last reconcile of one key wanted.
#[derive(Default)]
struct Wishes {
    by_fingerprint: HashMap<u64, Wish>,
    findings: Vec<(Target, WantedWrite)>,
}

#[derive(Clone, Copy)]
struct Wish {
    /// When it is next judged.
    due: Instant,
    verdicts: u32,
}

impl Wish {
    fn is_pending(&self) -> bool {
        self.verdicts == 0
    }
}

/// A write that we would make.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct WantedWrite {
    pub controller: String,
    pub verb: String,
    /// With its subresource, as in RBAC.
    pub resource: String,
    /// `namespace/name`, with `*` for a generated suffix or a whole collection.
    pub object: String,
    /// How many such writes there are.
    pub count: usize,
    pub diff: Vec<String>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Summary {
    /// Writes that were reported since the start.
    pub reported: u64,
    /// Writes that ceased to be needed before they were due to be reported.
    pub withdrawn: u64,
    /// Writes that the leader still has time to make.
    pub pending: usize,
    /// Those of them whose time is up, and that have not been judged yet.
    #[serde(default)]
    pub overdue: usize,
    /// Reported writes that are still needed, and the first of them.
    pub outstanding: usize,
    pub writes: Vec<WantedWrite>,
    /// The resources that a reconcile needed and might not read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub forbidden: Vec<String>,
}

impl Shadow {
    pub(crate) fn new(patience: Duration, registry: &Registry) -> prometheus::Result<Self> {
        register_int_gauge_with_registry!("regent_shadow_mode", "1 on a replica in shadow mode.", registry)?
            .set(1);
        let writes = register_int_counter_vec_with_registry!(
            "regent_shadow_writes_total",
            "Writes that this replica would have made, and that the leader did not make in time.",
            &["controller", "verb", "resource"],
            registry
        )?;
        let outstanding = register_int_gauge_with_registry!(
            "regent_shadow_outstanding_writes",
            "Reported writes that this replica would still make.",
            registry
        )?;
        Ok(Self { patience, state: Mutex::default(), writes, outstanding })
    }

    /// Takes a controller, a key, its object and what one reconcile left undone. Returns when its key must be
    /// reconciled again.
    pub(super) async fn review(
        &self,
        id: (String, String),
        object: Option<ObjectRef>,
        Diverted { writes, forbidden_reads }: Diverted,
        api: &Api,
    ) -> Option<Duration> {
        self.state.lock().forbidden.extend(forbidden_reads.iter().map(Address::resource));
        let intents = Intent::gather(writes);
        let due = self.due(&id, &intents);
        let is_refused = match object.filter(|_| !due.is_empty() && intents.iter().any(Intent::is_create)) {
            Some(owner) => futility::is_refused_creates(api, &owner).await,
            None => false,
        };
        for intent in due {
            let verdict = intent.assess(api, is_refused).await;
            self.judge(&id, intent, verdict);
        }
        let next = self.state.lock().keys.get(&id)?.by_fingerprint.values().map(|wish| wish.due).min()?;
        // A reported write is looked at again too, since the change that ends the need for it may wake nothing.
        Some(next.saturating_duration_since(Instant::now()).min(self.patience.max(SHORTEST_PAUSE)))
    }

    /// Forgets what the key no longer wants, and returns what it has wanted for long enough.
    fn due<'a>(&self, id: &(String, String), intents: &'a [Intent]) -> Vec<&'a Intent> {
        let mut state = self.state.lock();
        let Wishes { by_fingerprint: mut before, mut findings } = state.keys.remove(id).unwrap_or_default();
        let by_fingerprint: HashMap<_, _> = intents
            .iter()
            .map(|intent| (intent.fingerprint, before.remove(&intent.fingerprint).unwrap_or(self.wish(0))))
            .collect();
        state.withdrawn += before.values().filter(|wish| wish.is_pending()).count() as u64;
        for (_, gone) in findings.extract_if(.., |(target, _)| intents.iter().all(|it| it.target != *target))
        {
            self.outstanding.sub(gone.count as i64);
        }
        let due = intents.iter().filter(|it| by_fingerprint[&it.fingerprint].due <= Instant::now()).collect();
        if !by_fingerprint.is_empty() {
            state.keys.insert(id.clone(), Wishes { by_fingerprint, findings });
        }
        due
    }

    fn wish(&self, verdicts: u32) -> Wish {
        let pause = match verdicts.checked_sub(1) {
            None => self.patience,
            Some(repeats) => self.patience.max(SHORTEST_PAUSE).saturating_mul(1 << repeats.min(DOUBLINGS)),
        };
        Wish { due: super::queue::after(pause), verdicts }
    }

    fn judge(&self, id: &(String, String), intent: &Intent, verdict: Verdict) {
        let state = &mut *self.state.lock();
        let Some(wishes) = state.keys.get_mut(id) else { return };
        let Some(wish) = wishes.by_fingerprint.get_mut(&intent.fingerprint) else { return };
        *wish =
            self.wish(if matches!(verdict, Verdict::Stale) { 0 } else { wish.verdicts.saturating_add(1) });
        let finding = match verdict {
            Verdict::Stale => return,
            Verdict::Futile => {
                let withdrawn = wishes.findings.extract_if(.., |(target, _)| *target == intent.target);
                return withdrawn.for_each(|(_, old)| self.outstanding.sub(old.count as i64));
            }
            Verdict::Differs(diff) => intent.described(&id.0, diff),
        };
        if wishes.findings.iter().any(|(_, known)| *known == finding) {
            return;
        }
        // One reconcile may create several kinds of pod under one prefix, but it updates an object one way.
        let replaced =
            |(target, _): &mut (Target, WantedWrite)| *target == intent.target && intent.is_update();
        wishes.findings.extract_if(.., replaced).for_each(|(_, old)| self.outstanding.sub(old.count as i64));
        tracing::info!(controller = finding.controller, "shadow: would {finding}");
        let labels = [&finding.controller, &finding.verb, &finding.resource];
        self.writes.with_label_values(&labels).inc_by(finding.count as u64);
        self.outstanding.add(finding.count as i64);
        state.reported += finding.count as u64;
        wishes.findings.push((intent.target.clone(), finding));
    }

    pub(crate) fn summary(&self) -> Summary {
        self.summary_of(LISTED)
    }

    pub(crate) fn summary_of(&self, most_writes: usize) -> Summary {
        let state = self.state.lock();
        let mut findings: Vec<_> =
            state.keys.values().flat_map(|wishes| &wishes.findings).map(|(_, finding)| finding).collect();
        findings.sort_unstable();
        let pending =
            state.keys.values().flat_map(|it| it.by_fingerprint.values()).filter(|it| it.is_pending());
        Summary {
            reported: state.reported,
            withdrawn: state.withdrawn,
            pending: pending.clone().count(),
            overdue: pending.filter(|wish| wish.due.elapsed() > SHORTEST_PAUSE).count(),
            outstanding: findings.iter().map(|finding| finding.count).sum(),
            writes: findings.into_iter().take(most_writes).cloned().collect(),
            forbidden: state.forbidden.iter().cloned().collect(),
        }
    }
}

impl fmt::Display for WantedWrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.verb, self.resource, self.object)?;
        if self.count > 1 {
            write!(f, " ({} times)", self.count)?;
        }
        if !self.diff.is_empty() {
            write!(f, ": {}", self.diff.join("; "))?;
        }
        Ok(())
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { reported, outstanding, withdrawn, pending, .. } = self;
        write!(
            f,
            "{reported} writes reported, of which {outstanding} are still needed; \
             {withdrawn} overtaken by the leader; {pending} pending"
        )
    }
}
