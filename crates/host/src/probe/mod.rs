//! Probes, for processes and monitors alike.

mod health;
mod network;
#[cfg(test)]
mod tests;
mod tls;

use std::sync::Arc;

use tokio::time::timeout;

pub(super) use self::health::{Condition, Ground, Health};
pub(super) use self::network::{Endpoint, Url};
use super::config::{CommandLine, ProbeSpec, Target};
use super::launch::{Surroundings, aside};
use regent_process::os::ProcessMark;
use regent_process::{Child, Reach, Setup};

/// Why a probe did not pass. The text holds nothing that was expanded, and none of a command's output.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Miss {
    #[error("the probe fails: {0}")]
    Failed(String),
    /// The fault is the probe's own, so a restart would not help.
    #[error("the probe cannot be used: {0}")]
    Unusable(String),
}

impl Miss {
    fn unusable(reason: impl ToString) -> Self {
        Self::Unusable(reason.to_string())
    }
}

pub(super) type Verdict = Result<(), Miss>;

/// Dropping it kills a command that still runs.
pub(super) struct Prober {
    mark: ProcessMark,
    command: Option<Child>,
}

impl Prober {
    pub(super) fn new(mark: ProcessMark) -> Self {
        Self { mark, command: None }
    }

    /// Gives its verdict by the probe's deadline, whatever the target does.
    pub(super) async fn probe(&mut self, spec: &ProbeSpec, surroundings: &Arc<Surroundings>) -> Verdict {
        let mut has_begun = false;
        let attempt = async {
            if let Target::Exec(line) = &spec.target {
                return self.execute(line, surroundings, &mut has_begun).await;
            }
            let (target, surroundings) = (spec.target.clone(), surroundings.clone());
            let call = aside(move || network::Call::prepare(&target, &surroundings)).await?;
            let addresses = call.resolve().await?;
            has_begun = true;
            call.make(&addresses).await
        };
        let verdict = timeout(spec.timeout, attempt).await;
        if let Some(command) = &self.command {
            command.abandon();
        }
        verdict.unwrap_or_else(|_| {
            Err(match has_begun {
                true => Miss::Failed(format!("no answer within {:?}", spec.timeout)),
                false => Miss::Unusable(format!("it could not begin within {:?}", spec.timeout)),
            })
        })
    }

    async fn execute(
        &mut self,
        line: &CommandLine,
        surroundings: &Arc<Surroundings>,
        has_begun: &mut bool,
    ) -> Verdict {
        // Commands that hang in the kernel must not pile up. One that does says that the target still hangs.
        if let Some(previous) = &self.command {
            *has_begun = true;
            previous.kill().await;
            *has_begun = false;
        }
        let (line, surroundings, mark) = (line.clone(), surroundings.clone(), self.mark);
        let spawn = move || surroundings.spawn(&line, Reach::Group, Setup { mark, ..Setup::default() });
        let command = self.command.insert(aside(spawn).await.map_err(Miss::unusable)?);
        *has_begun = true;
        let status = command.exited().await;
        status.success().then_some(()).ok_or_else(|| Miss::Failed(format!("its command ended with {status}")))
    }
}
