//! What a quick takeover gains, and what it costs in requests and in patience with a server that stalls.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use regent::sandbox::{Process, Signal};
use tokio::time::sleep;

use crate::pair::{Pair, Setup};
use crate::record::{Record, milliseconds};

/// A multiple of the usual retry periods.
const WINDOW: Duration = Duration::from_secs(6);

#[derive(Clone, Copy, Debug)]
pub enum Silence {
    Kill,
    Freeze,
    CutLink,
}

/// From the fault to the successor's first pod in milliseconds, and how many caches it listed again.
pub async fn after(setup: Setup<'_>, silence: Silence) -> (f64, f64) {
    let proxy = setup.cluster.proxy();
    let mut pair = Pair::led_by(setup, setup.launch().via(&proxy)).await;
    let job = pair.prepare().await;
    // The worst moment is just after a renewal.
    let mut record = Record::from_now(setup.cluster);
    let (old, struck) = (record.holder().await, Timestamp::now());
    match silence {
        Silence::Kill => pair.leader.signal(Signal::Kill),
        Silence::Freeze => pair.leader.signal(Signal::Stop),
        Silence::CutLink => proxy.blackhole(),
    }
    job.ask_for(1).await;
    let gap = milliseconds(struck, record.successors_first_pod(&old, &job).await);
    let line = pair.standby().logged("relisted=").await;
    eprintln!("  {line}");
    (gap, line.rsplit_once('=').unwrap().1.trim().parse().unwrap())
}

/// Of the leader and its standby together, probes of the fence included.
pub async fn request_rate(pair: &mut Pair<'_>) -> f64 {
    pair.prepare().await;
    let (mut record, start) = (Record::from_now(pair.setup.cluster), Instant::now());
    sleep(WINDOW).await;
    record.refresh();
    let requests = record.events.iter().filter(|event| event.object.resource == "leases");
    requests.count() as f64 / start.elapsed().as_secs_f64()
}

/// The longest of `stalls` of `server` after which the leader still renews, or 0.
pub async fn longest_stall(pair: &Pair<'_>, server: &Process, stalls: &[f64]) -> f64 {
    let mut survived = 0.0;
    for &stall in stalls {
        if !pair.leader.is_running() {
            break;
        }
        let mut record = Record::from_now(pair.setup.cluster);
        let holder = record.holder().await;
        server.signal(Signal::Stop).unwrap();
        sleep(Duration::from_secs_f64(stall)).await;
        server.signal(Signal::Continue).unwrap();
        // Long enough for a takeover or an exit that the stall has caused.
        sleep(pair.setup.timing[0] / 5).await;
        record.refresh();
        if !pair.leader.is_running() || record.takeover(&holder).is_some() {
            break;
        }
        survived = stall;
    }
    survived
}
