//! The one gate that every write of leader-only work passes just before it is sent.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use regent_base::lifecycle::Moment;
use tokio::sync::{Notify, watch};

use super::stamp::{Stamp, Stamping};
use super::unanswered::Unanswered;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum GateState {
    #[default]
    NotBegun,
    /// From `open_until` to the `deadline` writes pause.
    Term {
        open_until: Moment,
        deadline: Moment,
    },
    /// There is no election.
    Endless,
    /// The API server's fence has refused a write of this term.
    Fenced,
    Over,
}

/// What a write that is ready to leave must do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Passage {
    Open,
    /// Wait: the Lease has lapsed, and a renewal may yet show that it is still ours.
    Paused,
    Shut,
}

/// Open during the term. A process has one term: once the gate has shut, nothing opens it again.
#[derive(Clone, Debug, Default)]
pub(crate) struct Gate(Arc<Inner>);

#[derive(Debug, Default)]
struct Inner {
    term: Mutex<GateState>,
    diverts: bool,
    term_ended: Condvar,
    term_changed: Notify,
    unanswered: Unanswered,
    stamp: OnceLock<Stamp>,
    stamping: watch::Sender<Stamping>,
    stamping_doubted: Notify,
}

impl Gate {
    pub(crate) fn endless() -> Self {
        Self(Arc::new(Inner { term: Mutex::new(GateState::Endless), ..Inner::default() }))
    }

    /// Shadow mode's: it never opens, and writes are turned aside before they reach it.
    pub(crate) fn diverting() -> Self {
        Self(Arc::new(Inner { term: Mutex::new(GateState::Over), diverts: true, ..Inner::default() }))
    }

    pub(super) fn diverts(&self) -> bool {
        self.0.diverts
    }

    pub(crate) fn passage(&self) -> Passage {
        match *self.0.term.lock() {
            GateState::Term { open_until, deadline } => match Moment::now() {
                now if now >= deadline => Passage::Shut,
                now if now >= open_until => Passage::Paused,
                _ => Passage::Open,
            },
            GateState::Endless => Passage::Open,
            GateState::NotBegun | GateState::Fenced | GateState::Over => Passage::Shut,
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.passage() == Passage::Open
    }

    /// Resolves when the gate is open or shut. It may have paused again by the time that the caller runs.
    pub(crate) async fn unpaused(&self) -> Passage {
        loop {
            let changed = self.0.term_changed.notified();
            match self.passage() {
                Passage::Paused => changed.await,
                passage => return passage,
            }
        }
    }

    /// Begins or extends the term, unless its deadline has passed.
    pub(crate) fn renew(&self, open_until: Moment, deadline: Moment) {
        let mut term = self.0.term.lock();
        // The clock is read under the lock, so nobody who found the gate shut is contradicted later.
        let goes_on = match *term {
            GateState::NotBegun => true,
            GateState::Term { deadline, .. } => Moment::now() < deadline,
            GateState::Endless | GateState::Fenced | GateState::Over => false,
        };
        if goes_on {
            *term = GateState::Term { open_until, deadline };
            self.0.term_changed.notify_waiters();
        }
    }

    pub(crate) fn close(&self) {
        self.end(GateState::Over);
    }

    pub(super) fn end(&self, ending: GateState) {
        let mut term = self.0.term.lock();
        if !matches!(*term, GateState::Fenced | GateState::Over) {
            *term = ending;
            self.0.term_ended.notify_all();
            self.0.term_changed.notify_waiters();
        }
    }

    /// Blocks the thread until the term has ended, and returns its last state. No sleep is longer than
    /// `longest_sleep`, because sleeps are timed by a clock that stands still during a suspend.
    pub(crate) fn wait_for_end(&self, longest_sleep: Duration) -> GateState {
        let mut term = self.0.term.lock();
        loop {
            let left = match *term {
                GateState::NotBegun | GateState::Endless => longest_sleep,
                GateState::Term { deadline, .. } => deadline.since(Moment::now()),
                GateState::Fenced | GateState::Over => Duration::ZERO,
            };
            if left.is_zero() {
                return *term;
            }
            self.0.term_ended.wait_for(&mut term, left.min(longest_sleep));
        }
    }

    pub(crate) fn unanswered(&self) -> &Unanswered {
        &self.0.unanswered
    }

    /// Must come before the gate first opens.
    pub(crate) fn set_stamp(&self, stamp: Stamp) {
        self.0.stamp.get_or_init(|| stamp);
    }

    pub(super) fn stamp(&self) -> Option<&Stamp> {
        self.0.stamp.get()
    }

    pub(crate) fn stamping(&self) -> &watch::Sender<Stamping> {
        &self.0.stamping
    }

    /// Asks whoever sets [`Self::stamping`] to look again.
    pub(crate) fn doubt_stamping(&self) {
        self.0.stamping_doubted.notify_one();
    }

    pub(crate) async fn stamping_doubted(&self) {
        self.0.stamping_doubted.notified().await;
    }
}
