//! A model check of [`Elector`] itself, against a server that stores one Lease and a network that does its worst.
//!
//! Time moves in whole ticks, and may move while any process or message stands still. That covers pauses, late
//! requests and late replies. Beyond that, a bounded number of faults make a candidate give up on a request
//! which may be lost, may have committed, or may yet.

mod checks;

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
    takeover_after: Duration::ZERO,
};
const QUICK_TIMING: Timing = Timing {
    lease_duration: TICK.saturating_mul(5),
    renew_deadline: TICK.saturating_mul(4),
    retry_period: TICK,
    takeover_after: TICK.saturating_mul(2),
};
/// Stock cannot tell apart the times within this many ticks.
const COARSE_TICKS: u64 = 2;
/// Long enough for any term to be waited out, once nothing else goes wrong.
const RECOVERY_TICKS: u32 = 10;

const SAFE: &str = "never two open gates";
const LIVE: &str = "once faults end, a remaining candidate leads";
const SUCCEEDED: &str = "a second candidate gets to lead";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// Without a quick takeover, which is how the first release behaves.
    Plain,
    Quick,
    /// Like [`Kind::Plain`], but it sees no renewal that is close in time to the one before.
    Stock,
}

/// A safety rule, taken out by changing what the real machine is told.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Sabotage {
    TermCountsFromTheReply,
    WritesAreUnconditional,
    RivalIsNotWaitedOut,
    GateStaysOpenDuringTheRelease,
    WritesNeverPause,
    /// Also one that stock cannot see.
    EveryRenewalCounts,
    ShorterLeaseBindsOnlyOnceAnswered,
    /// Safe, but a dead leader is never replaced.
    LeaseNeverExpires,
}

#[derive(Clone, Copy)]
struct Election {
    candidates: &'static [Kind],
    ticks: u32,
    faults: u8,
    /// Starts from the first candidate's term, which leaves room for more ticks.
    first_leads: bool,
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
    abandoned: Vec<(usize, Request, Moment)>,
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

    /// A record's `json` holds its time as stock sees it.
    fn serve(&self, world: &mut World, who: usize, request: &Request, sent: Moment) -> Reply {
        let (base, holder, duration) = match request {
            Request::Read => return world.lease.clone().map_or(Reply::Missing, |it| self.shown_to(who, it)),
            Request::Acquire(base, duration) => (base.as_ref(), Some(who), *duration),
            Request::Renew(base, duration) => (Some(base), Some(who), *duration),
            Request::Release(base) => (Some(base), None, RELEASED_DURATION),
        };
        let is_current = base.map(|it| &it.version) == world.lease.as_ref().map(|it| &it.version);
        if !is_current && !self.is(Sabotage::WritesAreUnconditional) {
            return Reply::Conflict;
        }
        world.writes += 1;
        let version: std::sync::Arc<str> = world.writes.to_string().into();
        let duration = match holder {
            Some(_) if self.is(Sabotage::RivalIsNotWaitedOut) => TIMING.renew_deadline - TICK,
            Some(_) if self.is(Sabotage::LeaseNeverExpires) => TICK * 1000,
            _ => duration,
        };
        // Without stock it would only multiply the states.
        let coarse = match self.candidates.contains(&Kind::Stock) {
            true => (sent.since(Moment::default()).as_secs() / COARSE_TICKS).to_string().into(),
            false => version.clone(),
        };
        let whole = if self.is(Sabotage::EveryRenewalCounts) { &version } else { &coarse };
        let claim = LeaseSpec {
            holder: holder.map(|who| who.to_string().into()),
            duration,
            transitions: 0,
            renewed: format!("{whole}.{version}").into(),
        };
        let uid = base.map_or_else(|| version.clone(), |base| base.uid.clone());
        self.shown_to(who, world.lease.insert(Record { uid, version, claim, json: coarse }).clone())
    }

    fn shown_to(&self, who: usize, mut record: Record) -> Reply {
        if self.candidates[who] == Kind::Stock {
            record.claim.renewed = record.json.clone();
        }
        Reply::Stored(record)
    }

    /// As the driver does, before each request and after each reply.
    fn follow_term(&self, candidate: &mut Candidate) {
        if let Some(term) = candidate.elector.term() {
            let until = if self.is(Sabotage::WritesNeverPause) { term.deadline } else { term.open_until };
            (candidate.gate_open_until, candidate.has_led) = (until, true);
        }
    }

    /// `None` if the move changes nothing.
    fn apply(&self, world: &mut World, next: Move) -> Option<()> {
        let now = world.now();
        match next {
            Move::Tick => world.tick += 1,
            Move::Step(who) => {
                let candidate = &mut world.candidates[who];
                match candidate.elector.step(now) {
                    Step::Send { request, .. } => {
                        candidate.exchange = Some((request, now, None));
                        if !self.is(Sabotage::ShorterLeaseBindsOnlyOnceAnswered) {
                            self.follow_term(candidate);
                        }
                    }
                    Step::WaitUntil(_) => return None,
                    Step::Lost(_) | Step::Finished(_) => {
                        (candidate.has_ended, candidate.gate_open_until) = (true, Moment::default())
                    }
                }
            }
            Move::Serve(who) => {
                let (request, sent, _) = world.candidates[who].exchange.take()?;
                let reply = self.serve(world, who, &request, sent);
                world.candidates[who].exchange = Some((request, sent, Some(reply)));
            }
            Move::Answer(who) | Move::GiveUp(who) => {
                let candidate = &mut world.candidates[who];
                let (request, sent, reply) = candidate.exchange.take()?;
                if next == Move::GiveUp(who) {
                    world.faults -= 1;
                    world.abandoned.extend(
                        (reply.is_none() && request != Request::Read).then(|| (who, request.clone(), sent)),
                    );
                }
                let reply = reply.filter(|_| next == Move::Answer(who)).unwrap_or(Reply::Failed);
                let sent = if self.is(Sabotage::TermCountsFromTheReply) { now } else { sent };
                candidate.elector.reply(&request, reply, sent, now);
                self.follow_term(candidate);
            }
            Move::ServeAbandoned(index) => {
                let (who, request, sent) = world.abandoned.remove(index);
                self.serve(world, who, &request, sent);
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

    fn run_until_it_waits(&self, world: &mut World, who: usize) {
        while world.next_move(who).and_then(|next| self.apply(world, next)).is_some() {}
    }

    /// Lets every process and message run on time from here. A process that ends is not restarted.
    fn recovers(&self, world: &World) -> bool {
        let mut world = world.clone();
        for _ in 0..=RECOVERY_TICKS {
            (0..self.candidates.len()).for_each(|who| self.run_until_it_waits(&mut world, who));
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
            let timing = if self.candidates[who] == Kind::Quick { QUICK_TIMING } else { TIMING };
            let mut elector = Elector::new(who.to_string().into(), timing);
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
        let candidates = (0..self.candidates.len()).map(candidate).collect();
        let mut world = World {
            tick: 0,
            lease: None,
            writes: 0,
            candidates,
            abandoned: Vec::new(),
            faults: self.faults,
            was_deleted: false,
        };
        if self.first_leads {
            self.run_until_it_waits(&mut world, 0);
        }
        vec![world]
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
