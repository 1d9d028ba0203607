//! Which Lease to campaign for, and at what pace.

use std::time::Duration;

use super::Fencing;
use crate::cache::Key;

/// The Lease that replicas compete for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Election {
    pub(crate) lease: Key,
    pub(crate) timing: Timing,
    pub(crate) fencing: Fencing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Timing {
    pub(crate) lease_duration: Duration,
    pub(crate) renew_deadline: Duration,
    pub(crate) retry_period: Duration,
    /// Zero for none.
    pub(crate) takeover_after: Duration,
}

impl Timing {
    /// Rounded up, since others must wait at least as long as we count on.
    pub(super) fn stored_duration(&self) -> Duration {
        Duration::from_secs(self.lease_duration.as_secs_f64().ceil().min(i32::MAX.into()) as u64)
    }

    /// The time to a quick takeover, if there is one.
    pub(crate) fn takeover(&self) -> Option<Duration> {
        Some(self.takeover_after).filter(|after| !after.is_zero() && *after < self.lease_duration)
    }
}

#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimingError {
    #[error("the retry period must be above zero")]
    RetryPeriod,
    #[error("the renew deadline must be over 1.2 times the retry period, so that a renewal can be retried")]
    RenewDeadline,
    #[error("the lease duration must be over the renew deadline, so that a term ends before the next begins")]
    LeaseDuration,
    #[error(
        "the time to a takeover must be a whole number of seconds from 2 up, since kube-controller-manager reads the \
         Lease in whole seconds; 0 turns it off"
    )]
    TakeoverAfter,
}

impl Election {
    /// An election on this Lease, with kube-controller-manager's timing: 15 s, 10 s and 2 s.
    pub fn new(namespace: &str, name: &str) -> Self {
        let [lease_duration, renew_deadline, retry_period] = [15, 10, 2].map(Duration::from_secs);
        Self {
            lease: Key::new(namespace, name),
            timing: Timing { lease_duration, renew_deadline, retry_period, takeover_after: Duration::ZERO },
            fencing: Fencing::Auto,
        }
    }

    /// Sets how long a standby waits for a silent leader, how long a leader goes on without a successful
    /// renewal, and how often it renews. Each must be longer than the next.
    #[must_use]
    pub fn timing(
        mut self,
        lease_duration: Duration,
        renew_deadline: Duration,
        retry_period: Duration,
    ) -> Self {
        self.timing = Timing { lease_duration, renew_deadline, retry_period, ..self.timing };
        self
    }

    /// Has a standby replace a leader that has been silent for `silence`: whole seconds from 2 up, or zero for off.
    /// It has no effect unless it is under the lease duration.
    ///
    /// A leader that cannot renew in that time pauses its writes, and exits only at the renew deadline or when
    /// it learns of a successor. Its other work is not paused, and so may run beside the successor's until then:
    /// see [`Leadership::confirm`](crate::Leadership::confirm).
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let election = regent_runtime::Election::new("operators", "greeter").takeover_after(Duration::from_secs(2));
    /// ```
    #[must_use]
    pub fn takeover_after(mut self, silence: Duration) -> Self {
        self.timing.takeover_after = silence;
        self
    }

    /// Sets whether to rely on the API server to refuse the writes of a term that is over.
    #[must_use]
    pub fn fencing(self, fencing: Fencing) -> Self {
        Self { fencing, ..self }
    }

    pub(crate) fn validate(&self) -> Result<(), TimingError> {
        let Timing { lease_duration, renew_deadline, retry_period, takeover_after } = self.timing;
        if retry_period.is_zero() {
            Err(TimingError::RetryPeriod)
        } else if renew_deadline <= retry_period.saturating_add(retry_period / 5) {
            Err(TimingError::RenewDeadline)
        } else if lease_duration <= renew_deadline {
            Err(TimingError::LeaseDuration)
        } else if takeover_after.subsec_nanos() != 0 || takeover_after.as_secs() == 1 {
            Err(TimingError::TakeoverAfter)
        } else {
            Ok(())
        }
    }
}
