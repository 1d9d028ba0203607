//! `regent check`: is this cluster safe to move? A shadow keeps the same findings in its log and its status.
//!
//! What the controllers would do comes from running them as a shadow. The rest comes from lists and reviews.

mod access;
mod fence;
mod findings;
mod objects;
mod rehearsal;
mod report;
mod settings;
mod stock;

use std::ffi::OsString;
use std::time::Duration;

use findings::Findings;
use regent_base::lifecycle::Exit;
use regent_runtime::unstable::status::{Compatibility, Finding, Severity, Topic};
use regent_runtime::unstable::{self, Inspector};
pub(super) use report::table;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::config::Config;
use super::flags::{self, Request, UsageError};
use super::run::{self, Failure};
use super::{complain, print};
use crate::Manager;
use crate::api::{Api, Path};

const HELP: &str = "\
Say whether this cluster is safe to move to Regent. It only reads.

Usage: regent check [-o table|json] [flags]

Give it the flags and the kubeconfig that Regent would run with; `regent --help` lists them. If the controllers would
write something, it waits for --shadow-patience to see whether the present leader does the same.

Exit codes: 0 if no blocker was found, 1 for a blocker or if the API server does not answer, 2 for bad flags.
";
/// How often a shadow lists again, and how often it looks at what its controllers want.
const SURVEY_PERIOD: Duration = Duration::from_secs(600);
const REHEARSAL_PERIOD: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
enum Output {
    Table,
    Json,
}

pub(super) fn run(arguments: &[OsString]) -> Exit {
    let parsed = split_output(arguments).and_then(|(output, flags)| Ok((output, flags::parse(flags)?)));
    let (output, config) = match parsed {
        Ok((output, Request::Run(config))) => (output, *config),
        Ok((_, Request::Help | Request::Version)) => return print(HELP),
        Err(error) => return complain(&error, Exit::Usage),
    };
    match run::block_on(check(config)) {
        Ok(findings) => {
            let has_blocker = findings.iter().any(|finding| finding.severity == Severity::Blocker);
            let printed = print(&match output {
                Output::Table => format!("{}\n{}\n", table(&findings), report::verdict(&findings)),
                Output::Json => {
                    super::table::json(&serde_json::json!({"blocked": has_blocker, "findings": findings}))
                }
            });
            if has_blocker { Exit::Failure } else { printed }
        }
        Err(failure) => complain(&failure, failure.exit()),
    }
}

/// Takes `-o` out of the manager's flags.
fn split_output(arguments: &[OsString]) -> Result<(Output, Vec<OsString>), UsageError> {
    let (mut output, mut rest, mut arguments) = (Output::Table, Vec::new(), arguments.iter());
    while let Some(argument) = arguments.next() {
        let text = argument.to_str().unwrap_or_default();
        let value = match ["--output=", "-o=", "-o"].iter().find_map(|prefix| text.strip_prefix(prefix)) {
            _ if text == "-o" || text == "--output" => arguments.next().and_then(|it| it.to_str()),
            Some(value) => Some(value),
            None => {
                rest.push(argument.clone());
                continue;
            }
        };
        output = match value {
            Some("table") => Output::Table,
            Some("json") => Output::Json,
            _ => return Err(UsageError::flag("output", "use table or json")),
        };
    }
    Ok((output, rest))
}

async fn check(mut config: Config) -> Result<Vec<Finding>, Failure> {
    let mut manager = run::connect(&mut config)?;
    manager.shadow(config.shadow_patience)?;
    let release = run::add_controllers(&mut manager, &config)?;
    let survey = Survey::new(&manager, config, release);
    let answer =
        tokio::time::timeout(PATIENCE, survey.api.get_as(Path::root("version"), "application/json")).await;
    match answer {
        Ok(Err(error)) if !error.has_code(http::StatusCode::FORBIDDEN) => {
            return Err(Failure::Unreachable(error.to_string()));
        }
        Err(_) => return Err(Failure::Unreachable(format!("no answer within {PATIENCE:?}"))),
        Ok(_) => {}
    }
    let mut findings = Findings::default();
    let work = async {
        findings = survey.lists().await;
        let has_ended = rehearsal::wait(&survey.inspector, survey.config.shadow_patience).await;
        rehearsal::judge(&survey, has_ended, &mut findings);
    };
    manager.run_until(work).await?;
    Ok(findings.complete())
}

/// For a shadow. Call it when every controller has been added.
pub(super) fn keep_checking(
    manager: &mut Manager,
    config: Config,
    release: watch::Receiver<Option<Compatibility>>,
) {
    let (survey, shown) = (Survey::new(manager, config, release), watch::Sender::new(Vec::new()));
    unstable::show_findings(manager, shown.subscribe());
    manager.beside_caches("the check", async move {
        let (mut listed, mut listed_at) = (survey.lists().await, Instant::now());
        let mut has_ended = rehearsal::wait(&survey.inspector, survey.config.shadow_patience).await;
        loop {
            let mut findings = listed.clone();
            rehearsal::judge(&survey, has_ended, &mut findings);
            let before = shown.send_replace(findings.complete());
            let is_news = |new: &&Finding| before.iter().all(|old| old.summary != new.summary);
            shown.borrow().iter().filter(is_news).for_each(report::log);
            sleep(REHEARSAL_PERIOD).await;
            has_ended |= !survey.inspector.is_filling();
            if listed_at.elapsed() >= SURVEY_PERIOD {
                (listed, listed_at) = (survey.lists().await, Instant::now());
            }
        }
    });
}

struct Survey {
    config: Config,
    api: Api,
    inspector: Inspector,
    release: watch::Receiver<Option<Compatibility>>,
}

impl Survey {
    fn new(manager: &Manager, config: Config, release: watch::Receiver<Option<Compatibility>>) -> Self {
        Self { config, api: manager.reader("check"), inspector: Inspector::new(manager), release }
    }

    /// All that does not come from the controllers.
    async fn lists(&self) -> Findings {
        let mut findings = Findings::default();
        // Which controllers run depends on it.
        let mut release = self.release.clone();
        let _ = tokio::time::timeout(PATIENCE, release.wait_for(Option::is_some)).await;
        let release = release.borrow().clone();
        match release.filter(|it| it.server != super::server_version::UNKNOWN) {
            Some(Compatibility { shortfalls, .. }) => {
                for (summary, remedy) in shortfalls.iter().map(|it| it.split_once("; ").unwrap_or((it, ""))) {
                    findings.add(Severity::Blocker, Topic::Release, summary, remedy);
                }
            }
            None => findings.add(
                Severity::Unchecked,
                Topic::Release,
                "the API server's release cannot be read",
                "let this identity get the non-resource URL /version",
            ),
        }
        rehearsal::until_answered(&self.inspector).await;
        settings::check(self, &mut findings).await;
        objects::check(self, &mut findings).await;
        if self.config.shadow {
            for topic in [Topic::Permissions, Topic::Fence] {
                let remedy =
                    "run `regent check` without --shadow, and with the kubeconfig that Regent will lead with";
                findings.add(
                    Severity::Unchecked,
                    topic,
                    "a shadow may have another identity than the leader",
                    remedy,
                );
            }
        } else {
            access::check(self, &mut findings).await;
            fence::check(self, &mut findings).await;
        }
        findings
    }

    fn runs(&self, controller: &str) -> bool {
        self.inspector.names().contains(&controller)
    }
}
