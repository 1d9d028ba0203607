//! Probes the fence again and again, and sets how writes go out by what it finds.
//!
//! Standbys probe too, so that a new leader's very first write is stamped.

use std::mem::discriminant;
use std::sync::Arc;
use std::time::Duration;

use prometheus::IntGaugeVec;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::probe::{Finding, Probe};
use super::{FenceState, Fencing};
use crate::client::{Gate, Stamping};
use crate::election::ObservedLease;

const PERIOD: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(5);
const SECOND_LOOK: Duration = Duration::from_millis(200);
/// How long bad news must last to be believed. A server's copy of the Lease lags each renewal a little, and one
/// that has just started refuses impersonation for a moment.
const CONFIRMATION: Duration = Duration::from_secs(2);
/// How long probes that get no answer may keep a leader idle, where the fence is optional.
const IDLE_LIMIT: Duration = Duration::from_secs(10);

pub(in crate::election) struct Prober {
    probe: Arc<Probe>,
    gate: Gate,
    lease: watch::Receiver<Option<ObservedLease>>,
    state: watch::Sender<FenceState>,
    gauge: IntGaugeVec,
    believed: Option<Finding>,
    bad_news_since: Option<Instant>,
    idle_since: Option<Instant>,
}

impl Prober {
    pub(in crate::election) fn new(
        probe: Arc<Probe>,
        gate: Gate,
        lease: watch::Receiver<Option<ObservedLease>>,
        gauge: IntGaugeVec,
    ) -> Self {
        let state = watch::Sender::new(FenceState::Unknown);
        let prober =
            Self { probe, gate, lease, state, gauge, believed: None, bad_news_since: None, idle_since: None };
        match prober.fencing() {
            Fencing::Off => prober.publish(FenceState::Off, Stamping::Plain),
            // Until the first probe, a write could go out without a stamp that it should have had.
            _ => prober.publish(FenceState::Unknown, Stamping::Held),
        }
        prober
    }

    pub(in crate::election) fn state(&self) -> watch::Receiver<FenceState> {
        self.state.subscribe()
    }

    pub(in crate::election) async fn run(mut self) {
        if self.fencing() == Fencing::Off || self.lease.wait_for(Option::is_some).await.is_err() {
            return;
        }
        let (mut is_doubted, mut version) = (false, None);
        loop {
            // What we may impersonate is asked anew only when there is a reason to.
            let known = self.believed.as_ref().and_then(Finding::principal);
            let known = known.filter(|_| !is_doubted && self.bad_news_since.is_none()).cloned();
            let before = self.believed.as_ref().map(discriminant);
            // A second look asks for no later version, which a server that lags steadily would never have.
            if self.bad_news_since.is_none() || version.is_none() {
                version = self.lease.borrow().as_ref().and_then(|lease| lease.version.clone());
            }
            let pause = match timeout(TIMEOUT, self.probe.look(known, version.clone())).await {
                Ok(Ok(finding)) => self.weigh(finding),
                Ok(Err(error)) => self.fail(&error),
                Err(late) => self.fail(&late),
            };
            if let Some(finding) = self.believed.as_ref().filter(|now| Some(discriminant(*now)) != before) {
                self.announce(finding).await;
            }
            let lacks_lease = matches!(self.believed, Some(Finding::Untestable(_)))
                && self.bad_news_since.is_none()
                && pause == PERIOD;
            let exists =
                |lease: &Option<ObservedLease>| lease.as_ref().is_some_and(|lease| lease.version.is_some());
            is_doubted = tokio::select! {
                () = sleep(pause) => false,
                _ = futures::future::join(self.gate.stamping_doubted(), sleep(SECOND_LOOK)) => true,
                _ = self.lease.wait_for(exists), if lacks_lease => false,
            };
        }
    }

    /// Returns the time until the next look, like [`Self::fail`].
    fn weigh(&mut self, finding: Finding) -> Duration {
        let is_bad_news = match (&self.believed, &finding) {
            (Some(old), Finding::Absent { .. }) => old.principal().is_some(),
            (None, Finding::Absent { is_plain_no, .. }) => !is_plain_no,
            (old, Finding::NotEnforced(_)) => !matches!(old, Some(Finding::NotEnforced(_))),
            _ => false,
        };
        if !is_bad_news || self.bad_news_since.get_or_insert_with(Instant::now).elapsed() >= CONFIRMATION {
            self.bad_news_since = None;
            self.believe(finding);
            return PERIOD;
        }
        // Stamping does no harm, so it begins before the verdict on the policy.
        if let Some(principal) =
            finding.principal().filter(|_| !matches!(self.believed, Some(Finding::Live(_))))
        {
            self.believe(Finding::Untestable(principal.clone()));
        }
        SECOND_LOOK
    }

    /// A server that does not answer says nothing about its policies.
    fn fail(&mut self, error: &dyn std::error::Error) -> Duration {
        tracing::debug!(%error, "cannot probe the fence");
        self.probe.client.discard_idle_connections();
        self.bad_news_since = None;
        let is_idle_leader = self.gate.is_open() && *self.gate.stamping().borrow() == Stamping::Held;
        if is_idle_leader
            && self.fencing() == Fencing::Auto
            && self.idle_since.get_or_insert_with(Instant::now).elapsed() > IDLE_LIMIT
        {
            tracing::warn!(%error, "cannot probe the fence, so only the local gate protects");
            self.publish(FenceState::Unknown, Stamping::Plain);
        }
        self.probe.election.timing.retry_period.min(PERIOD) / 2
    }

    fn believe(&mut self, finding: Finding) {
        let (state, is_required) = (finding.state(), self.fencing() == Fencing::Required);
        self.publish(
            state,
            match finding.principal() {
                _ if is_required && state != FenceState::Live => Stamping::Held,
                Some(principal) => Stamping::As(principal.clone()),
                None => Stamping::Plain,
            },
        );
        self.believed = Some(finding);
    }

    async fn announce(&self, finding: &Finding) {
        let consequence = match self.fencing() {
            Fencing::Required => "no leader work is done until it is live",
            _ => "only the local gate protects",
        };
        let remedy =
            async || timeout(TIMEOUT, self.probe.remedy()).await.unwrap_or("run `regent check`".into());
        match finding {
            Finding::Untestable(_) => {}
            Finding::Live(_) => tracing::info!("the fence is live"),
            Finding::Absent { subject, .. } => {
                let remedy = remedy().await;
                tracing::warn!(
                    "the fence is not installed, so {consequence}: we may not impersonate {subject}; {remedy}"
                );
            }
            Finding::NotEnforced(_) => {
                let remedy = remedy().await;
                tracing::warn!(
                    "the fence is not enforced, so {consequence}: {remedy}; \
                     if the policy was deleted before, restart the API servers"
                );
            }
        }
    }

    fn publish(&self, state: FenceState, stamping: Stamping) {
        self.gate.stamping().send_replace(stamping);
        for other in FenceState::ALL {
            self.gauge.with_label_values(&[other.as_str()]).set((other == state).into());
        }
        self.state.send_replace(state);
    }

    fn fencing(&self) -> Fencing {
        self.probe.election.fencing
    }
}
