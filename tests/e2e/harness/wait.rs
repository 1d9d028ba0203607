//! Waiting on conditions.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

/// How long a condition may take. It bounds a failing test, and asserts nothing about speed.
pub const PATIENCE: Duration = Duration::from_secs(90);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// The error says what was seen instead.
pub type Check<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Fails a [`Check`] with a message, or with the text of the condition.
macro_rules! ensure {
    ($condition:expr) => {
        $crate::harness::ensure!($condition, "not so: {}", stringify!($condition))
    };
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => return Err(format!($($message)+).into()),
        }
    };
}
pub(crate) use ensure;

/// [`ensure`] as the last expression of a [`Check`].
macro_rules! holds {
    ($($arguments:tt)+) => {{
        $crate::harness::ensure!($($arguments)+);
        Ok(())
    }};
}
pub(crate) use holds;

/// Repeats `check` until it succeeds. Panics with `what` and the last error if it never does.
pub async fn eventually<T>(what: &str, check: impl AsyncFnMut() -> Check<T>) -> T {
    eventually_within(PATIENCE, what, check).await
}

pub async fn eventually_within<T>(
    limit: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> Check<T>,
) -> T {
    let mut last = String::from("the first check never returned");
    let attempts = async {
        let mut pause = FIRST_PAUSE;
        loop {
            match check().await {
                Ok(value) => return value,
                Err(error) => last = error.to_string(),
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    };
    let outcome = timeout(limit, attempts).await;
    outcome.unwrap_or_else(|_| panic!("waited {limit:?} in vain until {what}: {last}"))
}

/// Panics if `check` fails at any time during `period`. For showing that something does not happen.
pub async fn throughout(period: Duration, what: &str, mut check: impl AsyncFnMut() -> Check) {
    let start = Instant::now();
    loop {
        let last = start.elapsed() >= period;
        if let Err(error) = check().await {
            panic!("after {:?} it no longer holds that {what}: {error}", start.elapsed());
        }
        if last {
            return;
        }
        sleep(LONGEST_PAUSE).await;
    }
}
