//! A model check of [`Elector`] itself, against a server that stores one Lease and a network that does its worst.
//!
//! Time moves in whole ticks, and may move while any process or message stands still. That covers pauses, late
//! requests and late replies. Beyond that, a bounded number of faults make a candidate give up on a request
//! which may be lost, may have committed, or may yet.

use std::time::Duration;

use regent_base::lifecycle::Moment;
use stateright::{Checker, Model, Property};

use super::machine::{Elector, Goal, LeaseSpec, RELEASED_DURATION, Record, Reply, Request, Step};
use super::options::Timing;

const TICK: Duration = Duration::from_secs(1);
const TIMING: Timing = Timing {
    lease_duration: TICK.saturating_mul(3),
    renew_deadline: TICK.saturating_mul(2),
    retry_period: TICK,
};
/// Long enough for any term to be waited out, once nothing else goes wrong.
const RECOVERY_TICKS: u32 = 6;

const SAFE: &str = "never two open gates";
const LIVE: &str = "once faults end, a remaining candidate leads";
const SUCCEEDED: &str = "a second candidate gets to lead";

/// A safety rule, taken out by changing what the real machine is told.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Sabotage {
    TermCountsFromTheReply,
    WritesAreUnconditional,
    RivalIsNotWaitedOut,
    GateStaysOpenDuringTheRelease,
    /// Safe, but a dead leader is never replaced.
    LeaseNeverExpires,
}

#[derive(Clone, Copy)]
struct Election {
    candidates: usize,
    ticks: u32,
    faults: u8,
    may_delete: bool,
    /// The deletion comes only when every candidate has seen the current record.
    deletion_is_seen_coming: bool,
    sabotage: Option<Sabotage>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct World {
    tick: u32,
    lease: Option<Record>,
    /// Stands for etcd's revision.
    writes: u32,
    candidates: Vec<Candidate>,
    /// Requests that their senders have given up on, and that are still on their way.
    abandoned: Vec<(usize, Request)>,
    faults: u8,
    was_deleted: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Candidate {
    elector: Elector,
    /// The request under way, when it was sent, and the reply if the server has made one.
    exchange: Option<(Request, Moment, Option<Reply>)>,
    /// As the driver sets it.
    gate_open_until: Moment,
    has_led: bool,
    is_resigning: bool,
    has_ended: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Move {
    Tick,
    Step(usize),
    Serve(usize),
    Answer(usize),
    GiveUp(usize),
    ServeAbandoned(usize),
    Resign(usize),
    Delete,
}

impl World {
    fn now(&self) -> Moment {
        Moment::default() + TICK * self.tick
    }

    fn open_gates(&self) -> usize {
        self.candidates.iter().filter(|candidate| self.now() < candidate.gate_open_until).count()
    }

    fn next_move(&self, who: usize) -> Option<Move> {
        match &self.candidates[who] {
            Candidate { has_ended: true, .. } => None,
            Candidate { exchange: None, .. } => Some(Move::Step(who)),
            Candidate { exchange: Some((_, _, None)), .. } => Some(Move::Serve(who)),
            Candidate { exchange: Some(_), .. } => Some(Move::Answer(who)),
        }
    }
}

impl Election {
    fn is(&self, sabotage: Sabotage) -> bool {
        self.sabotage == Some(sabotage)
    }

    fn serve(&self, world: &mut World, who: usize, request: &Request) -> Reply {
        let (base, holder) = match request {
            Request::Read => return world.lease.clone().map_or(Reply::Missing, Reply::Stored),
            Request::Acquire(base) => (base.as_ref(), Some(who)),
            Request::Renew(base) => (Some(base), Some(who)),
            Request::Release(base) => (Some(base), None),
        };
        if base != world.lease.as_ref() && !self.is(Sabotage::WritesAreUnconditional) {
            return Reply::Conflict;
        }
        world.writes += 1;
        let version: std::sync::Arc<str> = world.writes.to_string().into();
        let duration = match holder {
            None => RELEASED_DURATION,
            Some(_) if self.is(Sabotage::RivalIsNotWaitedOut) => TIMING.renew_deadline - TICK,
            Some(_) if self.is(Sabotage::LeaseNeverExpires) => TICK * 1000,
            Some(_) => TIMING.lease_duration,
        };
        let claim = LeaseSpec {
            holder: holder.map(|who| who.to_string().into()),
            duration,
            transitions: 0,
            renewed: version.clone(),
        };
        let uid = base.map_or_else(|| version.clone(), |base| base.uid.clone());
        Reply::Stored(world.lease.insert(Record { uid, version, claim, json: "".into() }).clone())
    }

    /// `None` if the move changes nothing.
    fn apply(&self, world: &mut World, next: Move) -> Option<()> {
        let now = world.now();
        match next {
            Move::Tick => world.tick += 1,
            Move::Step(who) => {
                let candidate = &mut world.candidates[who];
                match candidate.elector.step(now) {
                    Step::Send { request, .. } => candidate.exchange = Some((request, now, None)),
                    Step::WaitUntil(_) => return None,
                    Step::Lost(_) | Step::Finished(_) => {
                        (candidate.has_ended, candidate.gate_open_until) = (true, Moment::default())
                    }
                }
            }
            Move::Serve(who) => {
                let (request, sent, _) = world.candidates[who].exchange.take()?;
                let reply = self.serve(world, who, &request);
                world.candidates[who].exchange = Some((request, sent, Some(reply)));
            }
            Move::Answer(who) | Move::GiveUp(who) => {
                let candidate = &mut world.candidates[who];
                let (request, sent, reply) = candidate.exchange.take()?;
                if next == Move::GiveUp(who) {
                    world.faults -= 1;
                    world.abandoned.extend(
                        (reply.is_none() && request != Request::Read).then(|| (who, request.clone())),
                    );
                }
                let reply = reply.filter(|_| next == Move::Answer(who)).unwrap_or(Reply::Failed);
                let sent = if self.is(Sabotage::TermCountsFromTheReply) { now } else { sent };
                candidate.elector.reply(&request, reply, sent, now);
                if let Some(term) = candidate.elector.term() {
                    (candidate.gate_open_until, candidate.has_led) = (term.deadline, true);
                }
            }
            Move::ServeAbandoned(index) => {
                let (who, request) = world.abandoned.remove(index);
                self.serve(world, who, &request);
            }
            Move::Resign(who) => {
                let candidate = &mut world.candidates[who];
                world.faults -= 1;
                candidate.is_resigning = true;
                candidate.elector.set_goal(Goal::Resign, now);
                if !self.is(Sabotage::GateStaysOpenDuringTheRelease) {
                    candidate.gate_open_until = Moment::default();
                }
            }
            Move::Delete => (world.lease, world.was_deleted) = (None, true),
        }
        Some(())
    }

    /// Lets every process and message run on time from here. A process that ends is not restarted.
    fn recovers(&self, world: &World) -> bool {
        let mut world = world.clone();
        for _ in 0..=RECOVERY_TICKS {
            for who in 0..self.candidates {
                while world.next_move(who).and_then(|next| self.apply(&mut world, next)).is_some() {}
            }
            if world.open_gates() == 1 {
                return true;
            }
            world.tick += 1;
        }
        world.candidates.iter().all(|candidate| candidate.has_ended)
    }

    /// The properties that fail, or for [`SUCCEEDED`] that hold, and the number of states.
    fn check(self) -> (Vec<&'static str>, usize) {
        let checker = self.checker().spawn_dfs().join();
        let mut found: Vec<_> = checker.discoveries().into_keys().collect();
        found.sort_unstable();
        (found, checker.unique_state_count())
    }

    fn breaks(self, property: &'static str) -> bool {
        let stop = stateright::HasDiscoveries::AnyOf([property].into());
        self.checker().finish_when(stop).spawn_bfs().join().discovery(property).is_some()
    }
}

impl Model for Election {
    type State = World;
    type Action = Move;

    fn init_states(&self) -> Vec<World> {
        let candidate = |who: usize| {
            let mut elector = Elector::new(who.to_string().into(), TIMING);
            elector.set_goal(Goal::Lead, Moment::default());
            let gate_open_until = Moment::default();
            Candidate {
                elector,
                exchange: None,
                gate_open_until,
                has_led: false,
                is_resigning: false,
                has_ended: false,
            }
        };
        let candidates = (0..self.candidates).map(candidate).collect();
        vec![World {
            tick: 0,
            lease: None,
            writes: 0,
            candidates,
            abandoned: Vec::new(),
            faults: self.faults,
            was_deleted: false,
        }]
    }

    fn actions(&self, world: &World, moves: &mut Vec<Move>) {
        moves.extend((world.tick < self.ticks).then_some(Move::Tick));
        moves.extend((0..world.abandoned.len()).map(Move::ServeAbandoned));
        for (who, candidate) in world.candidates.iter().enumerate() {
            moves.extend(world.next_move(who));
            if world.faults > 0 && !candidate.has_ended {
                moves.extend(candidate.exchange.is_some().then_some(Move::GiveUp(who)));
                moves.extend((!candidate.is_resigning).then_some(Move::Resign(who)));
            }
        }
        let is_known =
            || world.candidates.iter().all(|candidate| candidate.elector.record() == world.lease.as_ref());
        if self.may_delete
            && !world.was_deleted
            && world.lease.is_some()
            && (!self.deletion_is_seen_coming || is_known())
        {
            moves.push(Move::Delete);
        }
    }

    fn next_state(&self, world: &World, next: Move) -> Option<World> {
        let mut world = world.clone();
        self.apply(&mut world, next).map(|()| world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(SAFE, |_, world: &World| world.open_gates() < 2),
            Property::always(LIVE, Self::recovers),
            Property::sometimes(SUCCEEDED, |_, world: &World| {
                world.candidates.iter().filter(|candidate| candidate.has_led).count() > 1
            }),
        ]
    }
}

const SOUND: Election = Election {
    candidates: 2,
    ticks: 4,
    faults: 1,
    may_delete: false,
    deletion_is_seen_coming: false,
    sabotage: None,
};

/// `REGENT_MODEL=candidates,ticks,faults` checks a larger model.
#[test]
fn no_two_gates_are_ever_open_and_someone_leads_in_the_end() {
    let mut election = SOUND;
    if let Ok(size) = std::env::var("REGENT_MODEL") {
        let size: Vec<u8> = size.split(',').map(|number| number.parse().unwrap()).collect();
        (election.candidates, election.ticks, election.faults) = (size[0].into(), size[1].into(), size[2]);
    }
    let (found, states) = election.check();
    println!("{states} states");
    assert_eq!(found, [SUCCEEDED]);
}

#[test]
fn taking_out_any_safety_rule_opens_two_gates() {
    use Sabotage::*;
    for sabotage in
        [TermCountsFromTheReply, WritesAreUnconditional, RivalIsNotWaitedOut, GateStaysOpenDuringTheRelease]
    {
        assert!(Election { sabotage: Some(sabotage), ..SOUND }.breaks(SAFE), "{sabotage:?}");
    }
}

#[test]
fn a_lease_that_never_expires_leaves_nobody_leading() {
    assert!(Election { sabotage: Some(Sabotage::LeaseNeverExpires), ..SOUND }.breaks(LIVE));
}

#[test]
fn deleting_the_lease_is_safe_only_if_every_standby_has_seen_the_latest_renewal() {
    let deleting = Election { may_delete: true, faults: 0, ..SOUND };
    assert!(deleting.breaks(SAFE));
    assert_eq!(Election { deletion_is_seen_coming: true, ..deleting }.check().0, [SUCCEEDED]);
}
