//! `regent host service`.

use std::io;
use std::path::Path;

use clap::{Arg, ArgMatches, Command};
use regent_base::lifecycle::Exit;
use regent_host::{Name, os};

use crate::cli::complain;
use crate::cli::log::Format;
use crate::cli::subcommand::{self, Failure};

pub(super) fn command() -> Command {
    let parse = |name: &str| match Name::try_from(name.to_owned()) {
        Ok(_) if name.contains('\\') => Err("a service's name has no backslash"),
        outcome => outcome,
    };
    let name = Arg::new("name").long("name").value_name("NAME").help("the service's name").global(true);
    Command::new("service")
        .about("Register the supervisor as a Windows service, or remove it.")
        .arg(name.value_parser(parse).default_value("regent"))
        .subcommand_required(true)
        .subcommands([
            Command::new("install").about("Register it, to start at boot and again after a failure."),
            Command::new("uninstall").about("Stop it and remove it."),
            Command::new("run").hide(true),
        ])
}

pub(super) fn run(matches: &ArgMatches) -> Exit {
    let (Some((verb, _)), Some(name)) = (matches.subcommand(), matches.get_one::<Name>("name")) else {
        return Exit::Usage;
    };
    let path = super::config_path(matches);
    let failed = |error| Failure::Other(format!("cannot {verb} the service {name}: {error}"));
    match verb {
        "install" => subcommand::conclude(install(name, &path, failed)),
        "uninstall" => {
            let outcome = os::uninstall_service(name).map_err(failed);
            subcommand::conclude(outcome.map(|()| format!("Removed the service {name}.\n")))
        }
        _ => os::run_as_service(name, || super::run::run(path, Format::Text))
            .map_or_else(|error| complain(&failed(error), Exit::Failure), |()| Exit::Clean),
    }
}

fn install(name: &str, path: &Path, failed: impl Fn(io::Error) -> Failure) -> Result<String, Failure> {
    super::load(path, true).map_err(|error| Failure::Refused(error.to_string()))?;
    // A service starts in the system's own directory.
    let path = std::path::absolute(path).map_err(&failed)?;
    let words = ["host", "service", "run", "--name", name, "--config"].map(Into::into);
    let caveat =
        os::install_service(name, words.into_iter().chain([path.into()]).collect()).map_err(failed)?;
    let warning = caveat.map(|caveat| format!("warning: {caveat}\n")).unwrap_or_default();
    Ok(format!("{warning}Installed the service {name}. Start it with: sc.exe start {name}\n"))
}
