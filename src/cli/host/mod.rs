//! `regent host` and its subcommands.

mod admin;
mod groups;
mod managers;
mod run;
mod service;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use regent_base::lifecycle::Exit;
use regent_host::{Checked, Config, ConfigError, Slip, os};

use super::log::Format;
use super::subcommand::{self, Failure};

pub(super) fn run(arguments: &[OsString]) -> Exit {
    if let Some(outcome) = os::run_helper(arguments) {
        return outcome.map_or(Exit::Failure, |()| Exit::Clean);
    }
    let matches = match subcommand::parse(command(), arguments) {
        Ok(matches) => matches,
        Err(exit) => return exit,
    };
    match matches.subcommand() {
        None => {
            let is_json = matches.get_one::<String>("logging-format").is_some_and(|format| format == "json");
            run::run(config_path(&matches), if is_json { Format::Json } else { Format::Text })
        }
        Some(("service", matches)) => service::run(matches),
        Some(("check", matches)) => subcommand::conclude(check(matches)),
        Some((verb, matches)) => subcommand::conclude(admin::ask(verb, matches)),
    }
}

fn command() -> Command {
    let option = |name: &'static str, help: &'static str| Arg::new(name).long(name).help(help);
    let switch = |name, help| option(name, help).action(ArgAction::SetTrue);
    let path = |argument: Arg, value| argument.value_name(value).value_parser(value_parser!(PathBuf));
    let admin = |verb: &'static str, about: &'static str| {
        let help = "the supervisor's stateDir [default: as the configuration says]";
        Command::new(verb).about(about).arg(path(option("state-dir", help), "DIR"))
    };
    let name = Arg::new("name").value_name("NAME").required(true).help("a process, or a monitor's unit");
    let config = option("config", "the configuration; the files in FILE.d add to it").global(true);
    Command::new("regent host")
        .about("Supervise processes, and repair the units of the system's service manager.")
        .args([
            path(config, "FILE").default_value(os::default_config().into_os_string()),
            option("logging-format", "the form of our own log")
                .value_parser(["text", "json"])
                .default_value("text"),
        ])
        .subcommands([
            Command::new("check").about("Validate the configuration, and start nothing.").args([
                path(Arg::new("file").help("the same as --config"), "FILE"),
                switch(
                    "offline",
                    "do not look for programs, users and files, which another machine will have",
                ),
            ]),
            admin("status", "Show each process and monitor.").arg(
                option("output", "the form of the answer")
                    .short('o')
                    .value_parser(["table", "json"])
                    .default_value("table"),
            ),
            admin("restart", "Restart one now, whatever its backoff or budget.").arg(&name),
            admin("hold", "Leave one alone until it is resumed: neither start nor restart it.")
                .args([name.clone(), switch("stop", "also stop the process")]),
            admin("resume", "End a hold.").arg(&name),
            admin("reload", "Read the configuration again, as SIGHUP does, and say what that restarts."),
            service::command(),
        ])
}

fn config_path(matches: &ArgMatches) -> PathBuf {
    matches.get_one("config").cloned().unwrap_or_else(os::default_config)
}

fn load(path: &Path, is_for_this_machine: bool) -> Result<Checked, ConfigError> {
    let config = Config::read(path)?;
    let doubts =
        groups::check(&config.processes)?.into_iter().map(|error| Slip { spoils: Vec::new(), error });
    let mut warnings = managers::slips(&config, is_for_this_machine);
    warnings.extend(doubts);
    if is_for_this_machine {
        config.check_machine()?;
        warnings.extend(config.slips());
    }
    Ok((config, warnings))
}

fn check(matches: &ArgMatches) -> Result<String, Failure> {
    let path = matches.get_one("file").cloned().unwrap_or_else(|| config_path(matches));
    let (config, warnings) =
        load(&path, !matches.get_flag("offline")).map_err(|error| Failure::Refused(error.to_string()))?;
    let names = |names: Vec<&str>| if names.is_empty() { "none".into() } else { names.join(", ") };
    let spoilt = BTreeSet::from_iter(warnings.iter().flat_map(|it| &it.spoils).map(|it| &**it));
    let verdict = match spoilt.is_empty() {
        true => "The configuration is valid.".into(),
        false => format!(
            "A start accepts the configuration, but {} will not work as written, and a reload stops nothing for that.",
            names(Vec::from_iter(spoilt))
        ),
    };
    let lines = warnings.iter().map(|warning| format!("warning: {warning}")).chain([
        verdict,
        format!("processes: {}", names(config.processes.iter().map(|spec| &**spec.name).collect())),
        format!("monitors: {}", names(config.monitors.iter().map(|spec| &**spec.unit).collect())),
    ]);
    Ok(lines.map(|line| super::one_line(&line) + "\n").collect())
}
