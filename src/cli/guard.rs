//! `regent guard`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::{fs, io};

use clap::{Arg, Command, value_parser};
use regent_base::lifecycle::Exit;
use regent_guard::Options;
use regent_runtime::unstable;

use super::config::{Config, LeaseFlags};
use super::log::Log;
use super::run::{self, Failure};
use super::{VERSION, complain, flags, kubeconfig, subcommand};
use crate::{Key, Manager};

pub(super) fn run(arguments: &[OsString]) -> ExitCode {
    if let Some(outcome) = regent_guard::run_helper(arguments, regent_host::os::shed_code) {
        return outcome.map_or(Exit::Failure, |()| Exit::Clean).into();
    }
    if let [word, rest @ ..] = arguments
        && word == "install"
    {
        return install(rest).into();
    }
    let (config, command) = match parse(arguments) {
        Ok(parsed) => parsed,
        Err(exit) => return exit.into(),
    };
    let guarded = run::logging(config, Box::new(io::stderr()), |config, log| {
        // One thread, of the usual policy: it only passes bytes on, and the program waits for each answer.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(guard(config, command, log));
        runtime.shutdown_background();
        outcome
    });
    guarded.unwrap_or_else(ExitCode::from)
}

/// For an init container, since the image has no `cp`.
fn install(arguments: &[OsString]) -> Exit {
    let folder = Arg::new("FOLDER").required(true).value_parser(value_parser!(PathBuf));
    let command =
        Command::new("regent guard install").about("Copy this program to FOLDER/regent.").arg(folder);
    subcommand::run(command, arguments, |matches| {
        let folder = matches.get_one::<PathBuf>("FOLDER").cloned().unwrap_or_default();
        // By a rename, since an earlier copy may be running.
        let (draft, target) = (folder.join(".regent.new"), folder.join("regent"));
        let copied = fs::copy("/proc/self/exe", &draft).and_then(|_| fs::rename(&draft, &target));
        copied.map(|()| String::new()).map_err(|error| {
            let _ = fs::remove_file(&draft);
            let problem =
                format!("cannot write {}: {error}; name a folder that can be written", target.display());
            subcommand::Failure::Other(problem)
        })
    })
}

fn parse(arguments: &[OsString]) -> Result<(Config, Vec<OsString>), Exit> {
    let refuse = |error| complain(&error, Exit::Usage);
    let (own, command) = flags::guard::split(arguments).map_err(refuse)?;
    let config = flags::guard::read(&subcommand::parse(flags::guard::command(), &own)?).map_err(refuse)?;
    if command.is_empty() {
        return Err(complain(
            &"no program to guard; end the flags with -- and its command line",
            Exit::Usage,
        ));
    }
    Ok((config, command))
}

async fn guard(config: Config, command: Vec<OsString>, log: &Log) -> Result<ExitCode, Failure> {
    let connection = kubeconfig::main(&config)?;
    let LeaseFlags { takeover_after, duration, .. } = config.lease;
    let options = Options {
        command,
        lease: Key::new(&config.lease.namespace, &config.lease.name),
        expiry: if takeover_after.is_zero() { duration } else { takeover_after.min(duration) },
        kubeconfig_link: config.kubeconfig_link.clone(),
        grace: config.shutdown_timeout,
        namespace: connection.default_namespace.clone(),
        authorities: unstable::kubeconfig::own_authorities(&connection),
    };
    let mut manager = Manager::new(connection)?;
    // Not the program's arguments, which may hold secrets.
    let shown = serde_json::json!({"guard": {"lease": options.lease.to_string()}});
    run::equip(&mut manager, &config, log, shown)?;
    tracing::info!(version = VERSION, lease = %options.lease, "starting the guard");
    Ok(regent_guard::run(manager, options).await?)
}
