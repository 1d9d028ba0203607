//! What a Lease's timings cost: requests, and patience with etcd.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use regent::sandbox::Signal;
use tokio::time::sleep;

use crate::pair::Pair;
use crate::record::Record;

/// In seconds.
pub const STALLS: [f64; 4] = [0.5, 1.0, 2.0, 4.0];
/// A multiple of the usual retry periods.
const WINDOW: Duration = Duration::from_secs(6);
/// For a leader whose deadline passed while its renewal was being answered.
const EXIT_TIME: Duration = Duration::from_millis(200);

/// Of the leader and its standby together, probes of the fence included.
pub async fn request_rate(pair: &mut Pair<'_>) -> f64 {
    pair.prepare().await;
    let (mut record, start) = (Record::from_now(pair.setup.cluster), Instant::now());
    sleep(WINDOW).await;
    record.refresh();
    let requests = record.events.iter().filter(|event| event.object.resource == "leases");
    requests.count() as f64 / start.elapsed().as_secs_f64()
}

/// The longest of [`STALLS`] after which the leader still renews, or 0.
pub async fn longest_stall(pair: &Pair<'_>) -> f64 {
    let (etcd, mut survived) = (pair.setup.cluster.etcd(), 0.0);
    for stall in STALLS {
        let mut record = Record::from_now(pair.setup.cluster);
        etcd.signal(Signal::Stop).unwrap();
        sleep(Duration::from_secs_f64(stall)).await;
        let thawed = Timestamp::now();
        etcd.signal(Signal::Continue).unwrap();
        let is_decided = |record: &Record| {
            (!pair.leader.is_running() || record.claims().any(|(_, write)| write.stage_time > thawed))
                .then_some(())
        };
        record.until("the leader renews or exits", is_decided).await;
        sleep(EXIT_TIME).await;
        if !pair.leader.is_running() {
            break;
        }
        survived = stall;
    }
    survived
}
