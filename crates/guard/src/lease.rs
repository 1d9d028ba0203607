//! The Lease that the program sees. The guard plays it from memory, so polling it costs the API server nothing.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, StatusCode};
use regent_runtime::Key;
use regent_runtime::unstable::relay::Answer;
use regent_runtime::unstable::to_json;
use regent_runtime::view::protobuf::{Field, Message, Type};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::refusal::{Refusal, in_json};

/// The least time in which a program must come back for the Lease.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);
/// Until its pace is known. client-go waits up to 2.2 retry periods, and some programs have one of a minute.
const FIRST_PATIENCE: Duration = Duration::from_secs(150);
const OTHER_HOLDER: &str = "another-replica";
const CLAIM: Message = &[Field(
    2,
    "spec",
    Type::Object(&[Field(1, "holderIdentity", Type::Text), Field(2, "leaseDurationSeconds", Type::Integer)]),
)];

pub(crate) struct PlayedLease {
    pub(crate) key: Key,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    phase: Phase,
    last_request: Option<Instant>,
    /// Between its last two reads, with no update in between.
    poll_period: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Withheld,
    Offered(Instant),
    Held(Claim, Instant),
    /// The program has released it, or the guard has taken it back. A process has one term.
    Over,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Claim {
    holder_identity: Option<String>,
    lease_duration_seconds: Option<u32>,
}

#[derive(Deserialize)]
struct Sent {
    spec: Claim,
}

/// Why the program has the Lease no longer.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum End {
    #[error("has released its Lease")]
    Released,
    #[error("has not taken the free Lease in {0:.0?}")]
    NotTaken(Duration),
    #[error("has not renewed its Lease in {0:.0?}")]
    NotRenewed(Duration),
}

impl PlayedLease {
    pub(crate) fn new(key: Key) -> Self {
        Self { key, state: watch::Sender::default() }
    }

    pub(crate) fn answer(&self, request: &Request<Bytes>) -> Result<Answer, Refusal> {
        let claim = match *request.method() {
            Method::GET => self.read(),
            Method::PUT => self.update(decode(request.body()).ok_or(Refusal::NotALease)?)?,
            ref other => return Err(Refusal::LeaseMethod(other.clone())),
        };
        // A time that goes on changing also keeps off a client that ignores the duration.
        let now = format!("{:.6}", jiff::Timestamp::now());
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"namespace": &*self.key.namespace, "name": &*self.key.name, "resourceVersion": "1"},
            "spec": {
                "holderIdentity": claim.holder_identity.unwrap_or_default(),
                "leaseDurationSeconds": claim.lease_duration_seconds.unwrap_or(1),
                "acquireTime": now,
                "renewTime": now,
            },
        });
        Ok(in_json(StatusCode::OK, &lease))
    }

    fn read(&self) -> Claim {
        self.state.send_modify(|state| {
            let earlier = state.last_request.replace(Instant::now());
            if matches!(state.phase, Phase::Withheld | Phase::Offered(_)) {
                state.poll_period = earlier.map(|earlier| earlier.elapsed());
            }
        });
        match &self.state.borrow().phase {
            Phase::Offered(_) => Claim::default(),
            Phase::Held(claim, _) => claim.clone(),
            Phase::Withheld | Phase::Over => {
                Claim { holder_identity: Some(OTHER_HOLDER.into()), lease_duration_seconds: Some(3600) }
            }
        }
    }

    fn update(&self, claim: Claim) -> Result<Claim, Refusal> {
        let holder = claim.holder_identity.as_ref().filter(|holder| !holder.is_empty());
        let is_accepted = self.state.send_if_modified(|state| {
            state.phase = match (&state.phase, holder) {
                (Phase::Held(..), None) => Phase::Over,
                (Phase::Held(held, _), Some(_)) if held.holder_identity != claim.holder_identity => {
                    return false;
                }
                (Phase::Offered(_) | Phase::Held(..), Some(_)) => Phase::Held(claim.clone(), Instant::now()),
                _ => return false,
            };
            true
        });
        if is_accepted { Ok(claim) } else { Err(Refusal::LeaseHeld) }
    }

    pub(crate) fn is_held(&self) -> bool {
        matches!(self.state.borrow().phase, Phase::Held(..))
    }

    pub(crate) fn was_asked_for(&self) -> bool {
        self.state.borrow().last_request.is_some()
    }

    /// How long the program has last waited between two looks at the Lease.
    pub(crate) fn poll_period(&self) -> Option<Duration> {
        self.state.borrow().poll_period
    }

    pub(crate) fn offer(&self) {
        self.state.send_modify(|state| state.phase = Phase::Offered(Instant::now()));
    }

    pub(crate) fn take_back(&self) {
        self.state.send_modify(|state| state.phase = Phase::Over);
    }

    /// Call it after [`Self::offer`].
    pub(crate) async fn end(&self) -> End {
        let mut changes = self.state.subscribe();
        loop {
            let (due, end) = match &*changes.borrow_and_update() {
                state @ State { phase: Phase::Offered(at), .. } => {
                    (*at + state.patience(), End::NotTaken(state.patience()))
                }
                State { phase: Phase::Held(claim, renewed), .. } => {
                    let duration =
                        Duration::from_secs(claim.lease_duration_seconds.unwrap_or(0).max(1).into());
                    (*renewed + duration, End::NotRenewed(duration))
                }
                _ => return End::Released,
            };
            if timeout_at(due, changes.changed()).await.is_err() {
                return end;
            }
        }
    }

    /// A program is fit to lead while it keeps asking for the Lease. Most begin to only when their caches are filled.
    pub(crate) async fn tell_fitness(&self, fitness: watch::Sender<bool>) -> Infallible {
        let mut changes = self.state.subscribe();
        loop {
            let (is_fit, look_again) = match &*changes.borrow_and_update() {
                State { phase: Phase::Held(..), .. } => (true, FIRST_PATIENCE),
                state => {
                    (state.last_request.is_some_and(|at| at.elapsed() < state.patience()), state.patience())
                }
            };
            fitness.send_if_modified(|was_fit| std::mem::replace(was_fit, is_fit) != is_fit);
            let _ = tokio::time::timeout(look_again, changes.changed()).await;
        }
    }
}

impl State {
    fn patience(&self) -> Duration {
        self.poll_period.map_or(FIRST_PATIENCE, |period| LEAST_PATIENCE.max(3 * period))
    }
}

fn decode(body: &[u8]) -> Option<Claim> {
    serde_json::from_slice(&to_json(body, CLAIM)).ok().map(|Sent { spec }| spec)
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    fn claim(holder: &str) -> Claim {
        Claim { holder_identity: Some(holder.into()), lease_duration_seconds: Some(15) }
    }

    fn lease() -> PlayedLease {
        PlayedLease::new(Key::new("a", "b"))
    }

    #[tokio::test]
    async fn it_can_be_taken_once_and_only_when_it_is_offered() {
        let lease = lease();
        assert!(lease.read().holder_identity.is_some() && lease.update(claim("me")).is_err());
        lease.offer();
        assert_eq!((lease.read().holder_identity, lease.is_held()), (None, false));
        assert!(lease.update(claim("me")).is_ok() && lease.is_held());
        assert!(lease.update(claim("you")).is_err());
        assert!(lease.update(claim("")).is_ok() && !lease.is_held());
        assert_eq!(lease.end().await, End::Released);
        assert!(lease.update(claim("me")).is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn a_program_has_three_of_its_own_periods_to_take_it() {
        for (period, patience) in [(1, 10), (40, 120)].map(|it| (Duration::from_secs(it.0), it.1)) {
            let lease = lease();
            lease.read();
            sleep(period).await;
            lease.read();
            lease.offer();
            assert_eq!(lease.end().await, End::NotTaken(Duration::from_secs(patience)));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_standby_is_fit_only_while_it_asks() {
        let (lease, (fitness, is_fit)) = (lease(), watch::channel(false));
        let test = async {
            let mut seen = Vec::new();
            for (reads, seconds) in [(0, 1), (2, 9), (0, 2), (1, 1)] {
                (0..reads).for_each(|_| drop(lease.read()));
                sleep(Duration::from_secs(seconds)).await;
                seen.push(*is_fit.borrow());
            }
            seen
        };
        tokio::select! {
            seen = test => assert_eq!(seen, [false, true, false, true]),
            never = lease.tell_fitness(fitness) => match never {},
        }
    }
}
