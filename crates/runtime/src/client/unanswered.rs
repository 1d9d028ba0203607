//! Counts the writes that may still commit, so that a leader that fails can tell whether the Lease may be released.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use regent_base::lifecycle::Moment;

use super::REQUEST_TIMEOUT;

/// By then the server has given up on a write whose answer we never got.
pub(crate) const DOUBT: Duration = REQUEST_TIMEOUT.saturating_mul(2);

#[derive(Clone, Debug, Default)]
pub(crate) struct Unanswered(Arc<Mutex<Tally>>);

#[derive(Debug, Default)]
struct Tally {
    under_way: usize,
    doubted_until: Moment,
}

/// One write. If it is dropped before it is settled, its outcome is unknown.
pub(super) struct UnderWay {
    tally: Unanswered,
    is_settled: bool,
}

impl Unanswered {
    /// Call it before the gate is checked, so that a write is either counted or finds the gate shut.
    pub(super) fn begin(&self) -> UnderWay {
        self.0.lock().under_way += 1;
        UnderWay { tally: self.clone(), is_settled: false }
    }

    /// Whether an answer may still come.
    pub(crate) fn is_awaited(&self) -> bool {
        self.0.lock().under_way > 0
    }

    pub(crate) fn is_none(&self) -> bool {
        let tally = self.0.lock();
        tally.under_way == 0 && Moment::now() >= tally.doubted_until
    }
}

impl UnderWay {
    /// It has committed, or never will.
    pub(super) fn settle(&mut self) {
        self.is_settled = true;
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        let mut tally = self.tally.0.lock();
        tally.under_way -= 1;
        if !self.is_settled {
            tally.doubted_until = Moment::now() + DOUBT;
        }
    }
}
