//! What a seed decides. The processes are real, so it repeats the faults but not their interleaving.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    TerminateLeader,
    KillLeader,
    /// SIGSTOP until another leads.
    FreezeLeader,
    /// SIGSTOP for a time that the term may or may not survive.
    PauseLeader,
    /// No byte passes until another leads, and then all that was sent arrives.
    PartitionLeader,
    /// Its writes, renewals included, arrive when another leads.
    DelayUntilDeposed,
    /// Its work arrives when it has been killed and another leads.
    DelayUntilDead,
    /// Likewise, at a server that has just opened its port after a crash.
    DelayAcrossRestart,
    TerminateStandby,
    KillStandby,
    PartitionStandby,
    /// SIGTERM for every Regent, so that stock leads.
    YieldToStock,
    RestartServer,
    /// SIGSTOP for the leader's server, which then wakes with an old copy of the Lease.
    FreezeServer,
    /// SIGSTOP for up to 6 s, which should cost no term.
    StallEtcd,
    /// The same, for every API server.
    StallServers,
}

const WEIGHTS: [(Fault, usize); 16] = [
    (Fault::TerminateLeader, 18),
    (Fault::KillLeader, 4),
    (Fault::FreezeLeader, 4),
    (Fault::PauseLeader, 4),
    (Fault::PartitionLeader, 4),
    (Fault::DelayUntilDeposed, 5),
    (Fault::DelayUntilDead, 5),
    (Fault::DelayAcrossRestart, 1),
    (Fault::TerminateStandby, 4),
    (Fault::KillStandby, 4),
    (Fault::PartitionStandby, 4),
    (Fault::YieldToStock, 2),
    (Fault::RestartServer, 1),
    (Fault::FreezeServer, 2),
    (Fault::StallEtcd, 1),
    (Fault::StallServers, 1),
];

#[derive(Debug, PartialEq, Eq)]
pub struct Step {
    pub fault: Fault,
    /// Before the fault.
    pub calm: Duration,
    /// How long the fault outlasts the change of leader. Often zero, which races the fence.
    pub linger: Duration,
    /// The length of a fault that waits for no change of leader.
    pub length: Duration,
    /// Chooses among standbys or servers.
    pub pick: usize,
}

/// Every kind of fault once, which is all without a `count`, and then by weight.
pub fn draw(seed: u64, count: Option<usize>) -> Vec<Step> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut opening = WEIGHTS.map(|(fault, _)| fault);
    random.shuffle(&mut opening);
    let deck: Vec<_> =
        WEIGHTS.iter().flat_map(|&(fault, weight)| std::iter::repeat_n(fault, weight)).collect();
    let step = |index| Step {
        fault: opening.get(index).copied().unwrap_or_else(|| deck[random.usize(..deck.len())]),
        calm: Duration::from_millis(random.u64(..400)),
        linger: Duration::from_millis(random.u64(..600).saturating_sub(300)),
        length: Duration::from_millis(random.u64(200..1800)),
        pick: random.u8(..).into(),
    };
    (0..count.unwrap_or(WEIGHTS.len())).map(step).collect()
}

#[test]
fn a_seed_fixes_the_schedule_and_a_longer_run_extends_it() {
    assert_eq!(draw(1, Some(50)), draw(1, Some(500))[..50]);
    assert_ne!(draw(1, None), draw(2, None));
}
