//! How long to leave a server alone after it has failed a request that is tried without end.

use std::time::Duration;

use http::StatusCode;

use super::Error;

#[derive(Default)]
pub(crate) struct Backoff {
    /// Counted apart: a server that returns is not owed the pauses that built up while it was away.
    unreachable: u32,
    failures: u32,
}

impl Backoff {
    /// Doubles with each failure in a row. It is drawn from a range, so that callers who failed together do not
    /// return together, and is never less than the server asked for.
    pub(crate) fn after(&mut self, error: &Error) -> Duration {
        let (first, longest) = match error {
            // A refused connection costs the server nothing, and its return should be noticed soon.
            Error::NotSent(_) => (100, 2_000),
            // Neither is a sign of trouble. A kind whose CRD is new will soon be served.
            _ if error.has_code(StatusCode::GONE) => (100, 16_000),
            _ if error.is_not_found() => (100, 30_000),
            Error::Refused(_) => (2_000, 16_000),
            _ => (500, 16_000),
        };
        let count =
            if matches!(error, Error::NotSent(_)) { &mut self.unreachable } else { &mut self.failures };
        let doublings = std::mem::replace(count, (*count + 1).min(10));
        let most = Duration::from_millis((first << doublings).min(longest));
        let told = error.retry_after().map_or(Duration::ZERO, spread);
        most.mul_f64(0.5 + fastrand::f64() / 2.).max(told)
    }
}

/// `wait`, and up to a quarter more.
pub(crate) fn spread(wait: Duration) -> Duration {
    wait.mul_f64(1. + fastrand::f64() / 4.)
}
