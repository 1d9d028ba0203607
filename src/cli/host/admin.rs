//! The subcommands that talk to a running supervisor.

use std::io::ErrorKind;
use std::path::PathBuf;

use clap::ArgMatches;
use clap::parser::ValueSource;
use regent_base::duration::brief;
use regent_base::log::one_line;
use regent_host::{Config, EntryReport, Hold, Name, Reply, Report, Request, os};

use crate::cli::subcommand::Failure;
use crate::cli::table::{columns, json};

pub(super) fn ask(verb: &str, matches: &ArgMatches) -> Result<String, Failure> {
    let name = || {
        let name = matches.get_one::<String>("name").cloned().unwrap_or_default();
        Name::try_from(name).map_err(|remedy| Failure::Refused(remedy.into()))
    };
    let request = match verb {
        "restart" => Request::Restart(name()?),
        "hold" => Request::Hold(name()?, if matches.get_flag("stop") { Hold::Stopped } else { Hold::AsItIs }),
        "resume" => Request::Resume(name()?),
        "reload" => Request::Reload,
        _ => Request::Status,
    };
    let directory = state_dir(matches)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let reply = runtime.and_then(|runtime| runtime.block_on(regent_host::ask(&directory, &request))).map_err(
        |error| {
            let remedy = match error.kind() {
                ErrorKind::PermissionDenied => "run this as the supervisor's user, or as an administrator",
                ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
                    "start it, or name its --config or --state-dir"
                }
                _ => "see its log",
            };
            Failure::Other(format!("cannot reach a supervisor in {}: {error}; {remedy}", directory.display()))
        },
    );
    match reply? {
        Reply::Status(report) if matches.get_one::<String>("output").is_some_and(|form| form == "json") => {
            Ok(json(&report))
        }
        Reply::Status(report) => Ok(table(&report)),
        Reply::Done(news) => Ok(one_line(&news) + "\n"),
        Reply::Refused(problem) => Err(Failure::Refused(problem)),
        Reply::Failed(problem) => Err(Failure::Other(problem)),
    }
}

fn state_dir(matches: &ArgMatches) -> Result<PathBuf, Failure> {
    if let Some(directory) = matches.get_one::<PathBuf>("state-dir") {
        return Ok(directory.clone());
    }
    // A file that is being edited must not cut the administrator off from the supervisor.
    let path = super::config_path(matches);
    match Config::state_dir_of(&path) {
        Ok(directory) => Ok(directory),
        Err(_) if matches.value_source("config") == Some(ValueSource::DefaultValue) => {
            Ok(os::default_state_dir())
        }
        Err(error) => Err(Failure::Refused(format!("{error}; or use --state-dir"))),
    }
}

fn table(report: &Report) -> String {
    let heading = ["NAME", "KIND", "STATE", "PID", "RESTARTS", "DETAIL"].map(String::from);
    let processes = report.processes.iter().map(|entry| row(entry, "process"));
    let monitors = report.monitors.iter().map(|entry| row(entry, "monitor"));
    let rows: Vec<_> = [heading].into_iter().chain(processes).chain(monitors).collect();
    let rejection = report
        .config_error
        .iter()
        .map(|error| format!("\nThe last reload was refused: {}\n", one_line(error)));
    [columns(&rows)].into_iter().chain(rejection).collect()
}

fn row(entry: &EntryReport, kind: &str) -> [String; 6] {
    let ago = entry
        .last_exit_time
        .map(|time| jiff::Timestamp::now().duration_since(time).try_into().unwrap_or_default());
    let ago = ago.map(|ago| format!(", {} ago", brief(ago))).unwrap_or_default();
    let last_exit = entry.last_exit.as_ref().map(|exit| format!("last exit: {exit}{ago}"));
    let last_line = entry.last_line.as_ref().map(|line| format!("its last line: {line}"));
    let details: Vec<_> =
        entry.detail.iter().chain(&last_exit).chain(&last_line).map(String::as_str).collect();
    [
        entry.name.to_string(),
        kind.into(),
        format!("{}{}", entry.state, if entry.held { ",held" } else { "" }),
        entry.pid.map_or("-".into(), |pid| pid.to_string()),
        entry.restarts.to_string(),
        if details.is_empty() { "-".into() } else { details.join("; ") },
    ]
}
