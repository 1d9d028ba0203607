//! The end of a batch: stock is restarted, so that it has looked at everything, and then the candidate takes its cluster over.

use std::collections::BTreeSet;

use regent::sandbox::Signal;

use super::{Batch, QUIET, Run, quiet};
use crate::differential::{Difference, compared};
use crate::generated::allowed::{self, Case};
use crate::generated::outcome::{Ending, Judge, Outcome};
use crate::generated::script::{Fault, Script};
use crate::generated::stage::{Holdings, Program, Slot, View};
use crate::harness::{AuditEvent, Replica};

async fn kill(manager: &Replica) {
    manager.signal(Signal::Kill);
    manager.exit_code().await;
}

/// Drops the differences that are allowed, and returns the row of one.
fn overlook(
    differences: &mut BTreeSet<Difference>,
    stock: &Holdings,
    candidate: &Holdings,
    script: &Script,
) -> Option<Ending> {
    let was_killed = script.0.iter().any(|step| matches!(step.fault, Some(Fault::Killed(_))));
    let (stock, candidate, mut row) = (&Vec::from_iter(stock.raw()), &Vec::from_iter(candidate.raw()), None);
    differences.retain(|difference| {
        Case { difference, stock, candidate, was_killed }
            .explanation()
            .inspect(|it| row = Some(*it))
            .is_none()
    });
    row.map(Ending::Excused)
}

impl Batch<'_> {
    pub(super) async fn conclude(self, mut runs: Vec<Run>) -> Vec<Outcome> {
        let (stock, long_quiet) = (self.stock, self.period + QUIET);
        for manager in &self.managers {
            kill(manager).await;
        }
        let (ours, theirs) = (stock.mirror.save(), self.candidate.mirror.save());
        self.candidate.mirror.stop();
        self.candidate.cluster.stop_api_server().await.unwrap();
        let restarted = stock.run(&stock.launch(&Program::Stock).flags(&self.flags)).await;
        quiet(&[stock], long_quiet).await;
        kill(&restarted).await;
        quiet(&[stock], QUIET / 4).await;
        for run in runs.iter_mut().filter(|run| run.ending.is_none() && !run.differences.is_empty()) {
            let excused = overlook(&mut run.differences, &ours[run.slot.0], &theirs[run.slot.0], &run.taken);
            let still = run.compare([stock, self.candidate]);
            run.differences
                .retain(|it| still.iter().any(|other| (&other.key, &other.path) == (&it.key, &it.path)));
            run.ending = Some(if run.differences.is_empty() {
                excused.unwrap_or(Ending::StockWasLate)
            } else {
                Ending::Differed
            });
        }

        let settled = stock.mirror.save();
        let launch = stock.as_successor(stock.launch(&self.setup.candidate).flags(&self.flags));
        let successor = stock.run(&(self.setup.plant.in_successor)(launch, stock)).await;
        quiet(&[stock], long_quiet).await;
        assert!(successor.is_running(), "the successor has ended");
        let writes = stock.successors_writes();

        let outcome = |((run, mut before), mut after): ((Run, Holdings), Holdings)| {
            let mut outcome = Outcome {
                script: run.taken,
                has_void_step: stock.void_steps.lock().contains(&run.slot),
                ending: run.ending.unwrap_or(Ending::Completed),
                differences: Vec::new(),
            };
            if outcome.ending != Ending::Restless && allowed::excuse(&Vec::from_iter(before.raw())).is_none()
            {
                let mut written = self.written(run.slot, &before.view(), &after.view(), &writes);
                outcome.ending =
                    overlook(&mut written, &before, &after, &outcome.script).unwrap_or(outcome.ending);
                outcome.differences.extend(run.differences.into_iter().map(|it| (Judge::State, it)));
                outcome.differences.extend(written.into_iter().map(|it| (Judge::Takeover, it)));
            }
            outcome
        };
        runs.into_iter().zip(settled).zip(stock.mirror.save()).map(outcome).collect()
    }

    /// What the successor changed, or else the writes that changed nothing that is compared.
    fn written(
        &self,
        slot: Slot,
        before: &View,
        after: &View,
        writes: &[AuditEvent],
    ) -> BTreeSet<Difference> {
        if before != after {
            return compared(&before.world(), &after.world());
        }
        let describe = |write: &AuditEvent| Difference {
            key: format!(
                "{}/{}",
                write.object.resource,
                self.stock.mirror.with(slot, |it| it.normalized(&write.object.name))
            ),
            path: write.object.subresource.clone(),
            stock: "come to rest".into(),
            candidate: format!("sends {:?}", write.verb),
        };
        writes.iter().filter(|it| Slot::named_in(&it.uri) == Some(slot)).map(describe).collect()
    }
}
