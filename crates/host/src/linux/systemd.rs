//! One unit of systemd, through systemctl, which needs no message bus.

use std::collections::HashMap;
use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::time::Duration;

use regent_process::os::ProcessMark;
use regent_process::{Child, Reach, Setup};
use rustix::time::{ClockId, clock_gettime};

use crate::config::{DumpSignal, Name};
use crate::environment::Environment;
use crate::launch::aside;
use crate::monitor::Unit;

const PATIENCE: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: u64 = 16 << 10;
const PROPERTIES: &str = "--property=LoadState,ActiveState,Result,Job,RemainAfterExit,InvocationID,InactiveExitTimestampMonotonic,\
    ActiveEnterTimestampMonotonic,ActiveExitTimestampMonotonic,ExecMainExitTimestampMonotonic";

#[derive(Debug, thiserror::Error)]
pub(crate) enum UnitError {
    #[error("cannot run systemctl: {0}; monitors need systemd")]
    Run(#[from] io::Error),
    #[error("systemctl {verb} failed: {reason}")]
    Refused { verb: &'static str, reason: String },
    #[error("systemctl {0} gave no answer within {PATIENCE:?}")]
    Silent(&'static str),
}

pub(crate) struct ServiceManager {
    unit: Name,
    mark: ProcessMark,
}

impl ServiceManager {
    pub(crate) fn new(unit: Name, mark: ProcessMark) -> Self {
        Self { unit, mark }
    }

    pub(crate) async fn observe(&self) -> Result<Unit, UnitError> {
        let shown = self.call("show", &[PROPERTIES]).await?;
        let now = clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default();
        interpret(&shown, now).ok_or_else(|| refusal("show", &shown))
    }

    pub(crate) async fn signal(&self, signal: DumpSignal) -> Result<(), UnitError> {
        self.call("kill", &["--kill-who=main", &format!("--signal={signal}")]).await.map(drop)
    }

    /// Only asks. It fails rather than replace a stop that someone has asked for.
    pub(crate) async fn restart(&self) -> Result<(), UnitError> {
        // A unit that has hit its start limit would be refused. Our own budget takes that limit's place.
        let _ = self.call("reset-failed", &[]).await;
        self.call("restart", &["--no-block", "--job-mode=fail"]).await.map(drop)
    }

    async fn call(&self, verb: &'static str, options: &[&str]) -> Result<String, UnitError> {
        let (reader, writer) = io::pipe()?;
        let mut command = Command::new("systemctl");
        command.args(["--no-ask-password", verb]).args(options).args(["--", &self.unit]);
        command.env_clear().envs(Environment::inherited().pairs());
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let setup = Setup { mark: self.mark, ..Setup::default() };
        let exchange = async {
            let child = aside(|| Child::spawn(command, Reach::Group, setup)).await?;
            let answer = aside(|| io::read_to_string(reader.take(MAX_ANSWER_BYTES))).await?;
            if child.exited().await.success() { Ok(answer) } else { Err(refusal(verb, &answer)) }
        };
        tokio::time::timeout(PATIENCE, exchange).await.map_err(|_| UnitError::Silent(verb))?
    }
}

fn refusal(verb: &'static str, answer: &str) -> UnitError {
    UnitError::Refused { verb, reason: answer.lines().next().unwrap_or("it gave no reason").into() }
}

/// systemd does not say who ended a unit, but its times do. A stop takes the unit out of the active state and
/// then ends its process; when the process ends by itself, the order is the reverse.
fn interpret(shown: &str, now: Duration) -> Option<Unit> {
    let properties: HashMap<_, _> = shown.lines().filter_map(|line| line.split_once('=')).collect();
    let text = |name: &str| properties.get(name).copied().unwrap_or_default();
    let [began, entered, left, exited] = ["InactiveExit", "ActiveEnter", "ActiveExit", "ExecMainExit"]
        .map(|event| Duration::from_micros(text(&format!("{event}TimestampMonotonic")).parse().unwrap_or(0)));
    let was_active = !entered.is_zero() && entered >= began;
    let was_stopped = was_active && left < exited && text("Result") != "watchdog";
    let has_job = !matches!(text("Job"), "" | "0");
    Some(match *properties.get("ActiveState")? {
        "deactivating" => Unit::Stopping,
        "active" if has_job => Unit::Stopping,
        "active" => Unit::Running { life: text("InvocationID").into(), age: now.saturating_sub(entered) },
        "inactive" | "failed" if has_job => Unit::Starting,
        "inactive" | "failed" if text("LoadState") != "loaded" => Unit::Missing,
        "inactive" | "failed" if was_stopped => Unit::Stopped,
        "failed" => Unit::Down,
        "inactive" if exited.is_zero() => Unit::Idle,
        "inactive" if was_active && text("RemainAfterExit") != "yes" => Unit::Down,
        // Stopped while it was starting, or waiting to be started again.
        "inactive" => Unit::Stopped,
        _ => Unit::Starting,
    })
}
