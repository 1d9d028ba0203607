//! Runs the protocol against the API server, and keeps the gate in step with it.

use std::sync::Arc;
use std::time::Duration;

use prometheus::{IntCounter, IntGauge};
use regent_base::lifecycle::Moment;
use tokio::sync::watch;

use super::campaign::{AcquireReason, Acquired, ElectionState, ObservedLease};
use super::lease::{Hint, LeaseClient};
use super::machine::{Elector, Goal, Record, Reply, Request, Step, Term};
use super::watchdog::{LONGEST_SLEEP, LeaseLoss, Watchdog};
use super::workers::Workers;
use super::{DeadCaches, fence, handover};
use crate::client::{Passage, Stamp};

pub(super) struct Driver {
    pub(super) elector: Elector,
    pub(super) lease: Arc<LeaseClient>,
    /// Whether a request has timed out since the last answer.
    pub(super) was_unanswered: bool,
    pub(super) lease_loss: Arc<LeaseLoss>,
    pub(super) workers: Workers,
    pub(super) is_leader: IntGauge,
    pub(super) pauses: IntCounter,
    pub(super) goals: watch::Receiver<Goal>,
    pub(super) hints: watch::Receiver<Hint>,
    pub(super) observed_lease: watch::Sender<Option<ObservedLease>>,
    pub(super) election_state: watch::Sender<ElectionState>,
    pub(super) _watchdog: Watchdog,
}

impl Driver {
    pub(super) async fn run(mut self) {
        loop {
            let now = Moment::now();
            self.election_state.send_modify(|election_state| election_state.pulse = now);
            self.take_goal(now);
            match self.elector.step(now) {
                Step::Send { request, timeout } => {
                    self.elector
                        .term()
                        .iter()
                        .for_each(|term| self.lease_loss.gate.renew(term.open_until, term.deadline));
                    self.exchange(&request, timeout, now).await;
                }
                Step::WaitUntil(due) => tokio::select! {
                    () = tokio::time::sleep(due.since(now).min(LONGEST_SLEEP)) => {}
                    Ok(()) = self.goals.changed() => {}
                    Ok(()) = self.hints.changed() => self.elector.hint(self.hints.borrow().as_deref()),
                },
                Step::Lost(loss) => self.lease_loss.lose(&loss),
                Step::Finished(release_outcome) => {
                    return self.election_state.send_modify(|election_state| {
                        election_state.release_outcome = Some(release_outcome)
                    });
                }
            }
        }
    }

    fn take_goal(&mut self, now: Moment) {
        let goal = match *self.goals.borrow_and_update() {
            // Read from the root, since the signal gets there before it gets to our owner.
            Goal::Lead if self.lease_loss.tree.is_stopping() => Goal::Observe,
            goal => goal,
        };
        if goal == Goal::Resign {
            self.lease_loss.gate.close();
            self.is_leader.set(0);
        }
        self.elector.set_goal(goal, now);
    }

    async fn exchange(&mut self, request: &Request, timeout: Duration, sent: Moment) {
        let mut goals = self.goals.clone();
        // Once we resign, only the answer to an acquisition is still worth waiting for: it may have won.
        let worth_awaiting = matches!(request, Request::Acquire(..)) || *goals.borrow() == Goal::Resign;
        let outcome = tokio::select! {
            outcome = self.attempt(request, timeout) => outcome,
            Ok(_) = goals.wait_for(|goal| *goal == Goal::Resign), if !worth_awaiting => return,
        };
        let failure = outcome.as_ref().err().cloned();
        let previous = std::mem::replace(&mut self.lease_loss.history.lock().last_failure, failure.clone());
        let rival = self.elector.rival().cloned();
        self.elector.reply(request, outcome.unwrap_or(Reply::Failed), sent, Moment::now());
        if failure.is_none() {
            self.publish(request);
        } else {
            self.lease.trail.history.doubt();
        }

        let lease = &self.lease_loss.lease;
        if let Some(error) = failure.filter(|failure| Some(failure) != previous.as_ref()) {
            tracing::warn!(%lease, error, "cannot reach the Lease; retrying");
        }
        if let Some(holder) = self.elector.rival().filter(|new| Some(*new) != rival.as_ref()) {
            tracing::info!(%lease, %holder, "standing by");
        }
    }

    async fn attempt(&mut self, request: &Request, timeout: Duration) -> Result<Reply, String> {
        // A halt also ends the drain, which then looks complete. Nothing may be released on that.
        if self.lease_loss.tree.is_halted() {
            return std::future::pending().await;
        }
        let deadline = tokio::time::Instant::now() + timeout;
        // A replica whose workers cannot run must not keep the Lease from one whose workers can.
        let runs = match request {
            Request::Acquire(..) => self.workers.run_by(deadline).await,
            Request::Renew(..) => self.workers.ran_lately() || self.workers.run_by(deadline).await,
            Request::Read | Request::Release(_) => true,
        };
        if !runs {
            return Err("not sent, because every thread of the workers' runtime is blocked".into());
        }
        match tokio::time::timeout_at(deadline, self.lease.send(request)).await {
            Ok(Ok(reply)) => {
                // A new connection works where an old one did not.
                if std::mem::take(&mut self.was_unanswered) {
                    self.lease.client.suspect_connections();
                }
                Ok(reply)
            }
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => {
                self.was_unanswered = true;
                self.lease.client.discard_idle_connections();
                Err("the API server did not answer in time".into())
            }
        }
    }

    fn publish(&self, request: &Request) {
        let record = self.elector.record();
        if let Some((term, record)) = self.elector.term().zip(record) {
            self.lease_loss.history.lock().renewed = term.renewed;
            match request {
                Request::Acquire(before, _) => self.begin_term(before.as_ref(), record, &term),
                _ => self.extend_term(&term),
            }
        }
        let (holder, version) =
            record.map(|record| (record.claim.holder.clone(), record.version.clone())).unzip();
        let dead_caches =
            record.and_then(|record| DeadCaches::read(&serde_json::from_str(&record.json).ok()?));
        self.observed_lease.send_replace(Some(ObservedLease {
            holder: holder.flatten(),
            version,
            dead_caches,
        }));
    }

    fn extend_term(&self, term: &Term) {
        let LeaseLoss { gate, lease, .. } = &*self.lease_loss;
        let was_paused = gate.passage() == Passage::Paused;
        gate.renew(term.open_until, term.deadline);
        if was_paused && gate.is_open() {
            self.pauses.inc();
            tracing::warn!(%lease, "writes had paused, because a renewal was late; nobody else has led, so they go on");
        }
    }

    fn begin_term(&self, before: Option<&Record>, won: &Record, term: &Term) {
        let Term { open_until, deadline, vacant_since, .. } = *term;
        let LeaseLoss { gate, lease, history, .. } = &*self.lease_loss;
        let (holder, term) = (self.lease.identity.clone(), won.version.clone());
        let acquire_reason = match before.map(|before| before.claim.holder.as_ref()) {
            None => AcquireReason::Missing,
            Some(None) => AcquireReason::Released,
            Some(Some(previous)) if *previous == holder => AcquireReason::Reclaimed,
            Some(Some(_)) => AcquireReason::Expired,
        };
        history.lock().acquired = Moment::now();
        // A standby's watches may all have frozen before a restore.
        self.lease.trail.history.doubt_unless_alive();
        gate.set_stamp(Stamp {
            lease: lease.to_string(),
            holder,
            term: term.clone(),
            refusal: fence::refusal(lease),
        });
        gate.renew(open_until, deadline);
        self.is_leader.set(1);
        let marks = before.and_then(|before| handover::read(&before.json)).unwrap_or_default();
        let acquisition = Acquired { term, lease_uid: won.uid.clone(), acquire_reason, vacant_since, marks };
        self.election_state
            .send_modify(|election_state| election_state.acquisition = Some(Arc::new(acquisition)));
    }
}
