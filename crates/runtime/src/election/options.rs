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
}

impl Election {
    /// An election on this Lease, with kube-controller-manager's timing: 15 s, 10 s and 2 s.
    pub fn new(namespace: &str, name: &str) -> Self {
        let [lease_duration, renew_deadline, retry_period] = [15, 10, 2].map(Duration::from_secs);
        Self {
            lease: Key::new(namespace, name),
            timing: Timing { lease_duration, renew_deadline, retry_period },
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
        self.timing = Timing { lease_duration, renew_deadline, retry_period };
        self
    }

    /// Sets whether to rely on the API server to refuse the writes of a term that is over.
    #[must_use]
    pub fn fencing(self, fencing: Fencing) -> Self {
        Self { fencing, ..self }
    }

    pub(crate) fn validate(&self) -> Result<(), TimingError> {
        let Timing { lease_duration, renew_deadline, retry_period } = self.timing;
        if retry_period.is_zero() {
            Err(TimingError::RetryPeriod)
        } else if renew_deadline <= retry_period.saturating_add(retry_period / 5) {
            Err(TimingError::RenewDeadline)
        } else if lease_duration <= renew_deadline {
            Err(TimingError::LeaseDuration)
        } else {
            Ok(())
        }
    }
}
