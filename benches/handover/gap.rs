//! How long the cluster is without controllers. All times are in milliseconds.

use std::time::Duration;

use jiff::Timestamp;
use regent::sandbox::Signal;
use tokio::time::{sleep, timeout};

use crate::harness::{PATIENCE, Replica};
use crate::pair::Pair;
use crate::record::{Record, milliseconds};

/// More than a leader can create between a signal and noticing it.
const PODS: u32 = 5;
/// How long a second create of the same pod is waited for.
const AFTERMATH: Duration = Duration::from_millis(500);

struct Gap {
    from_signal: f64,
    /// From the last renewal's commit plus the lease duration.
    from_expiry: f64,
}

pub struct ScaleUp {
    pub gap: f64,
    pub exit: f64,
    /// Pods that were created beyond those asked for.
    pub surplus: usize,
}

pub async fn after_sigterm(pair: &mut Pair<'_>) -> f64 {
    after(pair, Signal::Terminate).await.from_signal
}

pub async fn after_sigkill(pair: &mut Pair<'_>) -> f64 {
    after(pair, Signal::Kill).await.from_expiry
}

/// The work is asked for just after the signal, so the gap includes that request.
async fn after(pair: &mut Pair<'_>, signal: Signal) -> Gap {
    let mut record = Record::from_now(pair.setup.cluster);
    let job = pair.prepare().await;
    let old = record.holder().await;
    let signalled = Timestamp::now();
    pair.leader.signal(signal);
    job.ask_for(PODS).await;
    let first = record.successors_first_pod(&old, &job).await;
    pair.promote();
    let (_, renewal) = record.claims().filter(|(holder, _)| *holder == old).last().unwrap();
    let expiry = renewal.stage_time + pair.setup.timing[0];
    Gap { from_signal: milliseconds(signalled, first), from_expiry: milliseconds(expiry, first) }
}

pub async fn during_scale_up(pair: &mut Pair<'_>, pods: u32) -> ScaleUp {
    let mut record = Record::from_now(pair.setup.cluster);
    let job = pair.prepare().await;
    let old = record.holder().await;
    job.ask_for(pods).await;
    record
        .until("a third of the pods exist", |record| record.pods(&job).nth(pods as usize / 3).map(drop))
        .await;
    let signalled = Timestamp::now();
    pair.leader.signal(Signal::Terminate);
    let exited =
        timeout(PATIENCE, exit_time(&pair.leader)).await.expect("the leader does not exit on SIGTERM");
    let first = record.successors_first_pod(&old, &job).await;
    pair.promote();

    job.is_done(pods).await;
    sleep(AFTERMATH).await;
    let surplus = record
        .until("every create is logged", |record| record.pods(&job).count().checked_sub(pods as usize))
        .await;
    job.clear().await;
    ScaleUp { gap: milliseconds(signalled, first), exit: milliseconds(signalled, exited), surplus }
}

/// Finer than [`Replica::exit_code`].
async fn exit_time(replica: &Replica) -> Timestamp {
    while replica.is_running() {
        sleep(Duration::from_millis(1)).await;
    }
    Timestamp::now()
}
