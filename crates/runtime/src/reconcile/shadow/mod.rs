//! Shadow mode's report: the writes that we would make, and that the real leader does not.
//!
//! Nothing here watches the leader. A write that it makes changes our caches, and the next reconcile no longer
//! wants it. So a write is reported once every reconcile of its key has wanted it for a while.

mod diff;
mod intent;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use intent::{Intent, Target};
use parking_lot::Mutex;
use prometheus::{
    IntCounterVec, IntGauge, Registry, register_int_counter_vec_with_registry,
    register_int_gauge_with_registry,
};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::client::Api;

/// The findings that `/status` lists. The log has them all.
const LISTED: usize = 200;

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
}

/// What the last reconcile of one key wanted.
#[derive(Default)]
struct Wishes {
    /// By fingerprint: since when it has been wanted, or `None` once it has been judged.
    since: HashMap<u64, Option<Instant>>,
    findings: Vec<(Target, Finding)>,
}

/// A write that we would make.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Finding {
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
    /// Reported writes that are still needed, and the first of them.
    pub outstanding: usize,
    pub writes: Vec<Finding>,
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

    /// Takes a controller, a key and the diverted writes of one reconcile. Returns when its key must be reconciled again.
    pub(super) async fn review(
        &self,
        id: (String, String),
        diverted: Vec<Request<Bytes>>,
        api: &Api,
    ) -> Option<Duration> {
        let intents = Intent::gather(diverted);
        for intent in self.due(&id, &intents) {
            let diff = intent.diff(api).await;
            self.judge(&id, intent, diff);
        }
        let state = self.state.lock();
        // A reported write is looked at again too, since the change that ends the need for it may wake nothing.
        Some(match state.keys.get(&id)?.since.values().flatten().min() {
            Some(first) => self.patience.saturating_sub(first.elapsed()),
            None => self.patience.max(Duration::from_secs(1)),
        })
    }

    /// Forgets what the key no longer wants, and returns what it has wanted for long enough.
    fn due<'a>(&self, id: &(String, String), intents: &'a [Intent]) -> Vec<&'a Intent> {
        let mut state = self.state.lock();
        let Wishes { since: mut before, mut findings } = state.keys.remove(id).unwrap_or_default();
        let now = Instant::now();
        let since: HashMap<_, _> = intents
            .iter()
            .map(|intent| (intent.fingerprint, before.remove(&intent.fingerprint).unwrap_or(Some(now))))
            .collect();
        state.withdrawn += before.values().flatten().count() as u64;
        for (_, gone) in findings.extract_if(.., |(target, _)| intents.iter().all(|it| it.target != *target))
        {
            self.outstanding.sub(gone.count as i64);
        }
        let is_due =
            |intent: &&Intent| since[&intent.fingerprint].is_some_and(|since| now - since >= self.patience);
        let due = intents.iter().filter(is_due).collect();
        if !since.is_empty() {
            state.keys.insert(id.clone(), Wishes { since, findings });
        }
        due
    }

    /// `diff` is `None` if the server has a newer object than the write was decided from.
    fn judge(&self, id: &(String, String), intent: &Intent, diff: Option<Vec<String>>) {
        let state = &mut *self.state.lock();
        let Some(wishes) = state.keys.get_mut(id) else { return };
        wishes.since.insert(intent.fingerprint, diff.is_none().then(Instant::now));
        let Some(diff) = diff else { return };
        let finding = intent.finding(&id.0, diff);
        if wishes.findings.iter().any(|(_, known)| *known == finding) {
            return;
        }
        // One reconcile may create several kinds of pod under one prefix, but it updates an object one way.
        let replaced = |(target, _): &mut (Target, Finding)| *target == intent.target && intent.is_update();
        wishes.findings.extract_if(.., replaced).for_each(|(_, old)| self.outstanding.sub(old.count as i64));
        tracing::info!(controller = finding.controller, "shadow: would {finding}");
        let labels = [&finding.controller, &finding.verb, &finding.resource];
        self.writes.with_label_values(&labels).inc_by(finding.count as u64);
        self.outstanding.add(finding.count as i64);
        state.reported += finding.count as u64;
        wishes.findings.push((intent.target.clone(), finding));
    }

    pub(crate) fn summary(&self) -> Summary {
        let state = self.state.lock();
        let mut findings: Vec<_> =
            state.keys.values().flat_map(|wishes| &wishes.findings).map(|(_, finding)| finding).collect();
        findings.sort_unstable();
        Summary {
            reported: state.reported,
            withdrawn: state.withdrawn,
            pending: state.keys.values().map(|wishes| wishes.since.values().flatten().count()).sum(),
            outstanding: findings.iter().map(|finding| finding.count).sum(),
            writes: findings.into_iter().take(LISTED).cloned().collect(),
        }
    }
}

impl fmt::Display for Finding {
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
