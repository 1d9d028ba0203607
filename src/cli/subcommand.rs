//! Subcommands that print one answer and end.

use std::ffi::OsString;

use clap::{ArgMatches, Command};
use regent_base::lifecycle::Exit;

use super::flags::UsageError;
use super::{complain, print};

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Usage(#[from] UsageError),
    /// What was asked for is at fault, but no one flag.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Other(String),
}

pub(super) fn run(
    command: Command,
    arguments: &[OsString],
    answer: impl FnOnce(&ArgMatches) -> Result<String, Failure>,
) -> Exit {
    parse(command, arguments).map_or_else(|exit| exit, |matches| conclude(answer(&matches)))
}

pub(super) fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Failure::Other(format!("cannot start a runtime: {error}")))?;
    let outcome = runtime.block_on(work);
    // Dropping it would wait for blocking work, such as a name lookup that hangs.
    runtime.shutdown_background();
    outcome
}

/// The error is for when help or a complaint has been printed instead.
pub(super) fn parse(command: Command, arguments: &[OsString]) -> Result<ArgMatches, Exit> {
    let name = command.get_name().to_owned();
    let command = command.no_binary_name(true).bin_name(&name).args_override_self(true);
    command.try_get_matches_from(arguments).map_err(|error| {
        let text = error.to_string();
        if !error.use_stderr() {
            return print(&text);
        }
        let problem: Vec<_> = text.lines().map(str::trim).take_while(|line| !line.is_empty()).collect();
        complain(
            &format!("{}; see `{name} --help`", problem.join(" ").trim_start_matches("error: ")),
            Exit::Usage,
        )
    })
}

pub(super) fn conclude(answer: Result<String, Failure>) -> Exit {
    match answer {
        Ok(text) => print(&text),
        Err(failure @ (Failure::Usage(_) | Failure::Refused(_))) => complain(&failure, Exit::Usage),
        Err(failure @ Failure::Other(_)) => complain(&failure, Exit::Failure),
    }
}
