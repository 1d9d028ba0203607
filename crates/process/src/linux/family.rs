//! A program and the descendants in its reach: finding and signalling them, and nobody else.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};

use parking_lot::Mutex;
use procfs::process::Stat;
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, test_kill_process_group, waitid,
};

use super::process_table::{self, Identity, ProcessMark};
use crate::Reach;

#[derive(Debug)]
pub struct Family {
    reach: Reach,
    mark: ProcessMark,
    /// Also the ID of its process group and its session.
    founder: Option<Pid>,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    founder: Founder,
    /// The members at the last scan. One that has shed the mark is not lost when its parent dies.
    known: Vec<Identity>,
    /// Nobody is left, so nobody can be born.
    is_extinct: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Founder {
    /// Our child, living or not. Until we reap it, its ID cannot be given to a stranger.
    Unreaped,
    /// The ID was its own up to this tick.
    Reaped(u64),
    /// The child of an earlier supervisor. Only the mark proves anything.
    Recorded,
}

impl Family {
    pub(super) fn of(child: &Child, reach: Reach, mark: ProcessMark) -> Self {
        Self::new(reach, mark, Some(Pid::from_child(child)), Founder::Unreaped)
    }

    /// What may be left of a child that another process started.
    pub fn recorded(reach: Reach, mark: ProcessMark, founder: Option<u32>) -> Self {
        let founder = founder.and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Self::new(reach, mark, founder, Founder::Recorded)
    }

    fn new(reach: Reach, mark: ProcessMark, id: Option<Pid>, founder: Founder) -> Self {
        let state = Mutex::new(State { founder, known: Vec::new(), is_extinct: false });
        Self { reach, mark, founder: id, state }
    }

    /// Blocks until the program has ended.
    pub fn reap(&self, mut child: Child) -> ExitStatus {
        let id = Pid::from_child(&child);
        let _ = retry_on_intr(|| waitid(WaitId::Pid(id), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
        let mut state = self.state.lock();
        state.founder = Founder::Reaped(process_table::now());
        // The status is lost if this process ignores SIGCHLD.
        child.wait().unwrap_or(ExitStatus::from_raw(255 << 8))
    }

    /// Signals the program alone, unless it has been reaped.
    pub fn signal_founder(&self, signal: Signal) -> std::io::Result<()> {
        let state = self.state.lock();
        match self.founder {
            Some(id) if state.founder == Founder::Unreaped => Ok(kill_process(id, signal)?),
            _ => Ok(()),
        }
    }

    pub(crate) fn ask_to_stop(&self) {
        // A frozen process would otherwise sit out its grace.
        self.signal(&[Signal::TERM, Signal::CONT]);
    }

    pub fn kill(&self) {
        self.signal(&[Signal::KILL]);
    }

    pub fn is_empty(&self) -> bool {
        let mut state = self.state.lock();
        if state.founder == Founder::Unreaped || state.known.iter().any(|member| member.is_alive()) {
            return false;
        }
        // A scan can miss a member that forks and exits meanwhile, so an empty one is repeated.
        state.is_extinct =
            (0..2).all(|_| self.find(&mut state).is_empty()) && self.blind_group(&state).is_none();
        state.is_extinct
    }

    fn signal(&self, signals: &[Signal]) {
        let mut state = self.state.lock();
        let own = self.founder.filter(|_| state.founder == Founder::Unreaped);
        let group = own.filter(|_| self.reach != Reach::Process).or_else(|| self.blind_group(&state));
        // Found before any signal, while their parents still vouch for them.
        let mut others =
            if own.is_some() && self.reach != Reach::Tree { Vec::new() } else { self.find(&mut state) };
        // A second SIGTERM tells many programs to skip their clean stop.
        others.retain(|member| group.is_none_or(|group| member.pgrp != group.as_raw_pid()));
        for &signal in signals {
            let _ = match (group, own) {
                (Some(group), _) => kill_process_group(group, signal),
                (None, Some(founder)) => kill_process(founder, signal),
                (None, None) => Ok(()),
            };
            others.iter().for_each(|member| Identity::of(member).signal(signal));
        }
    }

    /// Without `/proc`, the process group of our own child is all that can be known, for as long as it exists.
    fn blind_group(&self, state: &State) -> Option<Pid> {
        let is_followed =
            self.reach != Reach::Process && state.founder != Founder::Recorded && !state.is_extinct;
        self.founder.filter(|id| {
            is_followed && test_kill_process_group(*id).is_ok() && !process_table::can_see_processes()
        })
    }

    fn find(&self, state: &mut State) -> Vec<Stat> {
        let is_plainly_over = match self.reach {
            Reach::Process => state.founder != Founder::Recorded,
            Reach::Group => self.founder.is_none_or(|id| test_kill_process_group(id) == Err(Errno::SRCH)),
            Reach::Tree => false,
        };
        if state.is_extinct || is_plainly_over || !process_table::can_see_processes() {
            return Vec::new();
        }
        let (mut members, mut others): (Vec<_>, Vec<_>) =
            process_table::take().into_iter().partition(|process| self.includes(process, state));
        let mut next = 0;
        while let Some(parent) =
            members.get(next).map(|member| member.pid).filter(|_| self.reach == Reach::Tree)
        {
            members.extend(others.extract_if(.., |process| process.ppid == parent));
            next += 1;
        }
        members.retain(|member| Identity::of(member).can_be_signalled());
        state.known = members.iter().map(Identity::of).collect();
        members
    }

    fn includes(&self, process: &Stat, state: &State) -> bool {
        let is_founder = |id| self.founder.is_some_and(|founder| founder.as_raw_pid() == id);
        let is_in_reach = match self.reach {
            Reach::Process => is_founder(process.pid),
            Reach::Group => is_founder(process.pgrp),
            Reach::Tree => true,
        };
        // A session is entered only by birth.
        let is_born_in_session = is_founder(process.session)
            && match state.founder {
                Founder::Unreaped => true,
                Founder::Reaped(tick) => process.starttime <= tick,
                Founder::Recorded => false,
            };
        let identity = Identity::of(process);
        is_in_reach && (is_born_in_session || state.known.contains(&identity) || identity.wears(self.mark))
    }
}
