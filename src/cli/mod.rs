//! The `regent` command line. It is public only for the binary's sake, and no part of the library's API.

#[cfg(test)]
mod chart_data;
mod check;
mod config;
mod configz;
#[cfg(target_os = "linux")]
mod dev;
mod fence;
mod flags;
mod go_runner;
#[cfg(target_os = "linux")]
mod guard;
mod heap;
mod host;
mod kubeconfig;
mod leader_migration;
mod log;
mod process_metrics;
mod run;
mod scheduling;
mod server_version;
#[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
mod static_libc;
mod status;
mod subcommand;
mod table;
mod why;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use regent_base::lifecycle::Exit;
use regent_base::log::one_line;

use self::flags::Request;

/// The release of kube-controller-manager whose flags and behaviour we have.
const KUBERNETES: (&str, &str) = ("1", "34");
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Runs the program with the process's arguments, and returns its exit code.
#[must_use]
pub fn main() -> ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
    static_libc::use_built_in_sources();
    let mut arguments = std::env::args_os();
    let program = std::path::PathBuf::from(arguments.next().unwrap_or_default());
    if program.file_stem().is_some_and(|name| name == why::PLUGIN) {
        return why::run("kubectl why", &Vec::from_iter(arguments)).into();
    }
    if !program.ends_with(go_runner::NAME) {
        return dispatch(arguments.collect());
    }
    match go_runner::parse(arguments.collect()) {
        Ok((log, arguments)) => manage_with(arguments, log).into(),
        Err(error) => complain(&error, Exit::Usage).into(),
    }
}

fn dispatch(arguments: Vec<OsString>) -> ExitCode {
    let Some((first, rest)) = arguments.split_first() else { return manage(arguments).into() };
    let with = |flag: &str| rest.iter().cloned().chain([flag.into()]).collect();
    let exit = match first.to_str().unwrap_or_default() {
        #[cfg(target_os = "linux")]
        "dev" => dev::run(rest),
        // It exits with its program's code, which may be any.
        #[cfg(target_os = "linux")]
        "guard" => return guard::run(rest),
        #[cfg(not(target_os = "linux"))]
        name @ ("dev" | "guard") => complain(&format!("regent {name} needs Linux"), Exit::Usage),
        "check" => check::run(rest),
        "fence" => fence::run(rest),
        "host" => host::run(rest),
        "status" => status::run(rest),
        "why" => why::run("regent why", rest),
        "help" if rest.first().is_some_and(|topic| topic == "version") => print(&flags::help()),
        "help" => return dispatch(with("--help")),
        "version" => manage(with("--version")),
        _ => manage(arguments),
    };
    exit.into()
}

/// `regent [flags]`, without a subcommand.
fn manage(arguments: Vec<OsString>) -> Exit {
    manage_with(arguments, io::stderr())
}

fn manage_with(arguments: Vec<OsString>, log: impl Write + Send + 'static) -> Exit {
    let (major, minor) = KUBERNETES;
    match flags::parse(arguments) {
        Ok(Request::Help) => print(&flags::help()),
        Ok(Request::Version) => print(&format!("Regent v{VERSION} for Kubernetes v{major}.{minor}\n")),
        Ok(Request::Run(config)) => run::run(*config, Box::new(log)),
        Err(error) => complain(&error, Exit::Usage),
    }
}

fn complain(problem: &impl std::fmt::Display, exit: Exit) -> Exit {
    // Not `eprintln!`, which panics when nobody listens.
    let _ = writeln!(io::stderr(), "error: {}", one_line(&problem.to_string()));
    exit
}

fn print(text: &str) -> Exit {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Exit::Failure,
        _ => Exit::Clean,
    }
}
