//! Writes of a deposed leader that reach the server after the takeover.

use regent::sandbox::Signal;

use crate::harness::Fault::DelayRequest;
use crate::harness::{AuditEvent, Match};
use crate::pair::{Pair, Setup};
use crate::record::Record;

#[derive(Clone, Copy)]
pub enum Fault {
    /// SIGSTOP until the successor is at work.
    Freeze,
    /// Every write waits in the network until the leader has given up and the successor is at work.
    Delay,
}

pub struct Writes {
    pub committed: usize,
    pub refused: usize,
}

pub async fn provoke(setup: Setup<'_>, fault: Fault, pods: u32) -> Writes {
    let (proxy, mut record) = (setup.cluster.proxy(), Record::from_now(setup.cluster));
    let mut pair = Pair::led_by(setup, setup.launch().via(&proxy)).await;
    let job = pair.prepare().await;
    let old = record.holder().await;
    job.ask_for(pods).await;
    record
        .until("a third of the pods exist", |record| record.pods(&job).nth(pods as usize / 3).map(drop))
        .await;
    match fault {
        Fault::Freeze => {
            pair.leader.signal(Signal::Stop);
            record.successors_first_pod(&old, &job).await;
            pair.leader.signal(Signal::Continue);
            pair.leader.exit_code().await;
        }
        Fault::Delay => {
            let delayed = proxy.inject(Match::write("/"), DelayRequest);
            pair.leader.exit_code().await;
            record.successors_first_pod(&old, &job).await;
            delayed.release();
        }
    }
    let is_its_write = |event: &&AuditEvent| event.source() == proxy.source() && event.is_write();
    let sent = || proxy.seen(&Match::write("/")).len();
    let is_complete =
        |record: &Record| (record.events.iter().filter(is_its_write).count() >= sent()).then_some(());
    record.until("all that the old leader sent is logged", is_complete).await;
    drop(pair);
    job.clear().await;

    let takeover = record.takeover(&old).unwrap().stage_time;
    let stale = || {
        record.events.iter().filter(is_its_write).filter(|write| write.is_work() && write.received > takeover)
    };
    Writes {
        committed: stale().filter(|write| write.succeeded()).count(),
        refused: stale().filter(|write| write.is_refused_by_the_fence()).count(),
    }
}
