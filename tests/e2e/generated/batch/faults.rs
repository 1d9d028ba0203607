//! A round in which the candidate suffers a fault.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

use regent::sandbox::Signal;

use super::{Batch, QUIET, Steps, quiet, take};
use crate::generated::script::Fault;
use crate::generated::stage::{Program, Slot};
use crate::harness::{self, Match, Rule, Seen, eventually, holds};

impl Batch<'_> {
    pub(super) async fn round(&mut self, steps: &Steps, fault: Option<Fault>) {
        let Some(fault) = fault else { return self.take_on_both(steps).await };
        let proxy = self.proxy;
        let hold = |path: &str| proxy.inject(Match::watch(path), harness::Fault::HoldEvents);
        match fault {
            Fault::Cut => {
                let count = AtomicUsize::new(0);
                let some = Match::write("").and(move |_| count.fetch_add(1, SeqCst).is_multiple_of(3));
                let rule = proxy.inject(some, harness::Fault::CutReply);
                self.take_on_both(steps).await;
                proxy.close_connections();
                self.rest().await;
                rule.release();
            }
            Fault::Frozen | Fault::Refused => {
                if fault == Fault::Frozen {
                    proxy.blackhole()
                } else {
                    proxy.refuse()
                }
                self.take_and_rest(steps).await;
                proxy.restore();
            }
            Fault::Lagging(kind) => {
                let rule = hold(&format!("/{}", kind.resource()));
                self.take_and_rest(steps).await;
                rule.release();
            }
            Fault::Expired => {
                let rule = hold("");
                self.take_and_rest(steps).await;
                rule.expire();
            }
            Fault::Restarted => {
                self.take_on_both(steps).await;
                self.candidate.mirror.stop();
                self.candidate.cluster.stop_api_server().await.unwrap();
                self.candidate.cluster.start_api_server().await.unwrap();
                self.candidate.mirror.follow().await;
            }
            Fault::Restored => {
                let (mirror, cluster) = (&self.candidate.mirror, &self.candidate.cluster);
                let (snapshot, saved) = (cluster.snapshot().unwrap(), mirror.save());
                take(self.candidate, &self.managers[1], steps).await;
                self.rest().await;
                mirror.stop();
                self.managers[1].signal(Signal::Stop);
                cluster.restore(&snapshot).await.unwrap();
                mirror.load(saved);
                mirror.follow().await;
                self.take_on_both(steps).await;
                // Kubernetes' manual asks for that after a restore.
                if let Program::Stock = self.setup.candidate {
                    self.restart_candidate(None).await;
                }
            }
            Fault::Killed(_) => {
                let rule = self.ration(steps);
                self.take_and_rest(steps).await;
                self.restart_candidate(Some(rule)).await;
            }
        }
        self.disturbed_at = Instant::now();
    }

    async fn rest(&self) {
        quiet(&[self.stock, self.candidate], QUIET).await;
    }

    async fn take_and_rest(&self, steps: &Steps) {
        self.take_on_both(steps).await;
        self.rest().await;
    }

    /// Lets each scenario have its own number of writes, so that one kill comes at another write for each.
    fn ration(&self, steps: &Steps) -> Rule {
        let allowances = Vec::from_iter(steps.iter().filter_map(|(slot, step)| match step.fault {
            Some(Fault::Killed(writes)) => Some((*slot, writes, AtomicUsize::new(0))),
            _ => None,
        }));
        let is_over = move |request: &Seen| {
            let slot = Slot::named_in(&request.path).filter(|_| !request.path.contains("/events"));
            allowances
                .iter()
                .any(|(own, writes, used)| slot == Some(*own) && used.fetch_add(1, SeqCst) >= *writes)
        };
        self.proxy.inject(Match::write("").and(is_over), harness::Fault::Unavailable)
    }

    async fn restart_candidate(&mut self, ration: Option<Rule>) {
        self.managers[1].signal(Signal::Kill);
        self.managers[1].exit_code().await;
        // A write that commits after the successor has listed is the fence's business.
        self.proxy.close_connections();
        eventually("no write is under way", async || holds!(self.proxy.open_writes() == 0)).await;
        ration.iter().for_each(Rule::release);
        let launch = self.candidate.launch(&self.setup.candidate).flags(&self.flags).via(self.proxy);
        self.managers[1] = self.candidate.run(&(self.setup.plant.after_kill)(launch)).await;
    }
}
