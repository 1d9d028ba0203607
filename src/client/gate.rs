//! The one gate that every write of leader-only work passes just before it is sent.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::{Notify, watch};

use super::stamp::{Stamp, Stamping};
use crate::lifecycle::Moment;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Term {
    #[default]
    NotBegun,
    Until(Moment),
    /// There is no election.
    Endless,
    /// The API server's fence has refused a write of this term.
    Fenced,
    Over,
}

/// Open during the term. A process has one term: once the gate has shut, nothing opens it again.
#[derive(Clone, Debug, Default)]
pub(crate) struct Gate(Arc<Inner>);

#[derive(Debug, Default)]
struct Inner {
    term: Mutex<Term>,
    diverts: bool,
    term_ended: Condvar,
    stamp: OnceLock<Stamp>,
    stamping: watch::Sender<Stamping>,
    stamping_doubted: Notify,
}

impl Gate {
    pub(crate) fn endless() -> Self {
        Self(Arc::new(Inner { term: Mutex::new(Term::Endless), ..Inner::default() }))
    }

    /// Shadow mode's: it never opens, and writes are turned aside before they reach it.
    pub(crate) fn diverting() -> Self {
        Self(Arc::new(Inner { term: Mutex::new(Term::Over), diverts: true, ..Inner::default() }))
    }

    pub(super) fn diverts(&self) -> bool {
        self.0.diverts
    }

    pub(crate) fn is_open(&self) -> bool {
        match *self.0.term.lock() {
            Term::Until(deadline) => Moment::now() < deadline,
            Term::Endless => true,
            Term::NotBegun | Term::Fenced | Term::Over => false,
        }
    }

    /// Begins or extends the term, unless its deadline has passed.
    pub(crate) fn open_until(&self, deadline: Moment) {
        let mut term = self.0.term.lock();
        // The clock is read under the lock, so nobody who found the gate shut is contradicted later.
        match *term {
            Term::NotBegun => *term = Term::Until(deadline),
            Term::Until(current) if Moment::now() < current => *term = Term::Until(deadline),
            Term::Until(_) | Term::Endless | Term::Fenced | Term::Over => {}
        }
    }

    pub(crate) fn close(&self) {
        self.end(Term::Over);
    }

    pub(super) fn end(&self, ending: Term) {
        let mut term = self.0.term.lock();
        if !matches!(*term, Term::Fenced | Term::Over) {
            *term = ending;
            self.0.term_ended.notify_all();
        }
    }

    /// Blocks the thread until the term has ended, and returns its last state. No sleep is longer than
    /// `longest_sleep`, because sleeps are timed by a clock that stands still during a suspend.
    pub(crate) fn wait_for_end(&self, longest_sleep: Duration) -> Term {
        let mut term = self.0.term.lock();
        loop {
            let left = match *term {
                Term::NotBegun | Term::Endless => longest_sleep,
                Term::Until(deadline) => deadline.since(Moment::now()),
                Term::Fenced | Term::Over => Duration::ZERO,
            };
            if left.is_zero() {
                return *term;
            }
            self.0.term_ended.wait_for(&mut term, left.min(longest_sleep));
        }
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
