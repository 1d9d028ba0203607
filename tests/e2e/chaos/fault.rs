//! Carries out the faults. Each is over when it returns, though its effects may not be.

use std::rc::Rc;
use std::time::Duration;

use http::Method;
use regent::sandbox::{Process, Signal};
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::arena::{Arena, Build, Member};
use super::schedule::{Fault, Step};
use super::witness;
use crate::harness::Fault::DelayRequest;
use crate::harness::{Match, Rule};

/// How long a leader is given to get to work.
const BAIT_LIMIT: Duration = Duration::from_secs(3);
/// Longer than the Lease. If every member uses the frozen server, nobody takes over.
const SERVER_FREEZE_LIMIT: Duration = Duration::from_secs(3);
const LONGEST_STALL: Duration = Duration::from_secs(6);
/// Long enough for a takeover that a stall has caused to be counted against it.
const RECOVERY: Duration = Duration::from_secs(2);

impl Arena<'_> {
    /// Returns who led when the fault struck.
    pub async fn inflict(&mut self, step: &Step) -> Build {
        // A leader that is still filling its caches has no writes that could go stale.
        let first = self.leader().await;
        self.within(BAIT_LIMIT, |_| first.proxy.seen(&work()).pop()).await;
        self.pass(step.calm).await;
        let leader = self.leader().await;
        let standbys: Vec<_> = self.members.iter().filter(|member| !Rc::ptr_eq(member, &leader)).collect();
        let standby = standbys[step.pick % standbys.len()].clone();
        self.fault = Some(step.fault);
        for victim in self.victims(step, &leader, &standby) {
            self.strike(&victim);
        }
        match step.fault {
            Fault::TerminateLeader => end(&leader, Signal::Terminate).await,
            Fault::KillLeader => end(&leader, Signal::Kill).await,
            Fault::TerminateStandby => end(&standby, Signal::Terminate).await,
            Fault::KillStandby => end(&standby, Signal::Kill).await,
            Fault::FreezeLeader => {
                leader.replica.signal(Signal::Stop);
                self.outlast(&leader, step).await;
                leader.replica.signal(Signal::Continue);
            }
            Fault::PauseLeader => {
                leader.replica.signal(Signal::Stop);
                self.pass(step.length).await;
                leader.replica.signal(Signal::Continue);
            }
            Fault::PartitionLeader => {
                leader.proxy.blackhole();
                self.outlast(&leader, step).await;
                leader.proxy.restore();
            }
            Fault::PartitionStandby => {
                standby.proxy.blackhole();
                self.pass(step.length).await;
                standby.proxy.restore();
            }
            Fault::DelayUntilDeposed => {
                let delayed = leader.proxy.inject(Match::write("/"), DelayRequest);
                self.outlast(&leader, step).await;
                delayed.release();
            }
            Fault::DelayUntilDead => {
                let delayed = self.kill_with_work_under_way(&leader).await;
                self.outlast(&leader, step).await;
                delayed.release();
            }
            Fault::DelayAcrossRestart => {
                let delayed = self.kill_with_work_under_way(&leader).await;
                self.crash_server(leader.server).await;
                self.successor(&leader).await;
                let address = self.cluster.api_servers()[leader.server].address();
                tokio::join!(self.start_server(leader.server), async {
                    while TcpStream::connect(address).await.is_err() {
                        sleep(Duration::from_millis(10)).await;
                    }
                    sleep(step.linger).await;
                    delayed.release();
                });
            }
            Fault::YieldToStock => self.yield_to_stock().await,
            Fault::RestartServer => {
                let server = step.pick % self.cluster.api_servers().len();
                self.crash_server(server).await;
                self.start_server(server).await;
            }
            Fault::FreezeServer => {
                let server = self.cluster.api_servers()[leader.server].process().unwrap();
                server.signal(Signal::Stop).unwrap();
                let successor = |arena: &Self| arena.holder().filter(|new| !Rc::ptr_eq(new, &leader));
                self.within(SERVER_FREEZE_LIMIT, successor).await;
                server.signal(Signal::Continue).unwrap();
            }
            Fault::StallEtcd => self.stall(&[self.cluster.etcd()], step).await,
            Fault::StallServers => {
                let servers =
                    Vec::from_iter(self.cluster.api_servers().iter().map(|it| it.process().unwrap()));
                self.stall(&Vec::from_iter(servers.iter().map(|server| &**server)), step).await;
            }
        }
        self.end_fault();
        leader.build
    }

    /// The members that may rightly lose the Lease to this fault.
    fn victims(&self, step: &Step, leader: &Rc<Member>, standby: &Rc<Member>) -> Vec<Rc<Member>> {
        let is_victim = |member: &&Rc<Member>| match step.fault {
            Fault::StallEtcd | Fault::StallServers => false,
            Fault::TerminateStandby | Fault::KillStandby | Fault::PartitionStandby => {
                Rc::ptr_eq(member, standby)
            }
            Fault::YieldToStock => true,
            Fault::RestartServer => member.server == step.pick % self.cluster.api_servers().len(),
            Fault::FreezeServer | Fault::DelayAcrossRestart => member.server == leader.server,
            _ => Rc::ptr_eq(member, leader),
        };
        self.members.iter().filter(is_victim).cloned().collect()
    }

    async fn stall(&mut self, processes: &[&Process], step: &Step) {
        processes.iter().for_each(|process| process.signal(Signal::Stop).unwrap());
        self.pass((4 * step.length).min(LONGEST_STALL)).await;
        processes.iter().for_each(|process| process.signal(Signal::Continue).unwrap());
        self.pass(RECOVERY).await;
    }

    /// Delivers a dead leader's pod create once every server has shown that it knows the successor.
    pub async fn deliver_a_stale_create(&mut self) {
        let (leader, delayed) = loop {
            let leader = self.leader().await;
            let delayed = leader.proxy.inject(Match::request(Method::POST, "/pods"), DelayRequest);
            // One whose acquisition was answered too late loses the Lease without having led, and so lives on.
            let still_holds = |arena: &Self| arena.holder().is_some_and(|it| Rc::ptr_eq(&it, &leader));
            let is_over = |arena: &Self| (delayed.hits() > 0 || !still_holds(arena)).then_some(());
            self.until("the leader creates a pod", is_over).await;
            if delayed.hits() > 0 {
                break (leader, delayed);
            }
            delayed.release();
        };
        self.strike(&leader);
        end(&leader, Signal::Kill).await;
        self.successor(&leader).await;
        witness::prove(self.cluster).await;
        delayed.release();
    }

    async fn kill_with_work_under_way(&mut self, leader: &Member) -> Rule {
        let delayed = leader.proxy.inject(work(), DelayRequest);
        self.within(BAIT_LIMIT, |_| (delayed.hits() > 0).then_some(())).await;
        end(leader, Signal::Kill).await;
        delayed
    }

    async fn yield_to_stock(&mut self) {
        self.benched = Some(Build::Regent);
        let regents = self.members.iter().filter(|member| member.build == Build::Regent);
        futures::future::join_all(regents.map(|member| end(member, Signal::Terminate))).await;
        self.leader().await;
        self.benched = None;
    }

    async fn start_server(&mut self, index: usize) {
        let server = &self.cluster.api_servers()[index];
        tokio::select! {
            started = server.start() => started.unwrap(),
            () = self.pass(Duration::MAX) => {}
        }
    }

    async fn outlast(&mut self, leader: &Rc<Member>, step: &Step) {
        self.successor(leader).await;
        self.pass(step.linger).await;
    }

    async fn pass(&mut self, time: Duration) {
        self.within(time, |_| None::<()>).await;
    }
}

fn work() -> Match {
    Match::write("/namespaces/default/")
}

async fn end(member: &Member, signal: Signal) {
    member.replica.signal(signal);
    member.replica.exit_code().await;
}
