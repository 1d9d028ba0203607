//! The flags of `regent guard`: the manager's for the connection, the election, serving and the log, and its own.

use std::ffi::OsString;
use std::sync::LazyLock;

use clap::Command;

use super::Kind::{Duration, Text};
use super::{Flag, Section, UsageError, honoured, manager, namespaced_name, parse, serving};
use crate::cli::config::Config;

const USAGE: &str = "regent guard --lease=NAMESPACE/NAME [flags] -- PROGRAM [ARGUMENT...]\n       regent guard install FOLDER";
const LEFT_OUT: [&str; 7] = [
    "kube-api-qps",
    "kube-api-burst",
    "kube-api-content-type",
    "use-service-account-credentials",
    "leader-elect",
    "shadow",
    "shadow-patience",
];

#[rustfmt::skip]
pub(super) const OWN: &[Flag] = &[
    honoured("lease", Text, "", "the Lease that the program competes for, as NAMESPACE/NAME",
        |c, v| namespaced_name(v.text()).map(|names| (c.lease.namespace, c.lease.name) = names).map_err(|fix| v.invalid(fix))),
    honoured("kubeconfig-link", Text, "", "link the program's kubeconfig here, for a configuration file that must name it",
        |c, v| { c.kubeconfig_link = v.path(); Ok(()) }),
    honoured("shutdown-timeout", Duration, "10s", "how long the program has to end after SIGTERM",
        |c, v| v.duration().map(|time| c.shutdown_timeout = time)),
];

static SECTIONS: LazyLock<Vec<Section>> = LazyLock::new(|| {
    let adapt = |flag: &Flag| match flag.name {
        // The program may have the usual port, and there is no usual Lease.
        "secure-port" => Flag { default: "10269", ..*flag },
        "leader-elect-resource-name" => Flag { default: "", ..*flag },
        _ => *flag,
    };
    let section = |(title, flags): (_, &[Flag])| {
        (title, flags.iter().filter(|flag| !LEFT_OUT.contains(&flag.name)).map(adapt).collect())
    };
    // After the election's, whose default Namespace `--lease` replaces.
    [("API server", manager::CONNECTION), ("Leader election", manager::ELECTION), ("Program", OWN)]
        .into_iter()
        .chain(serving::SECTIONS)
        .chain([("Logging", manager::LOGGING)])
        .map(section)
        .collect()
});

pub(in crate::cli) fn command() -> Command {
    let about = "Run an unmodified program with one writer at a time. {kubeconfig} in its arguments, and \
                 $KUBECONFIG, name the kubeconfig that it must use.";
    Command::new("regent guard").about(about).override_usage(USAGE).args(parse::arguments(&SECTIONS))
}

/// Those before `--`, spelt as [`command`] takes them, and those after it.
pub(in crate::cli) fn split(arguments: &[OsString]) -> Result<(Vec<OsString>, Vec<OsString>), UsageError> {
    let mut parts = arguments.splitn(2, |argument| argument == "--").map(<[_]>::to_vec);
    let flags = parse::normalize(parts.next().unwrap_or_default())?;
    Ok((flags.into_iter().map(OsString::from).collect(), parts.next().unwrap_or_default()))
}

pub(in crate::cli) fn read(matches: &clap::ArgMatches) -> Result<Config, UsageError> {
    let mut config = parse::read(&SECTIONS, matches)?;
    if config.lease.name.is_empty() {
        return Err(UsageError::flag(
            "lease",
            "name the program's Lease, such as kube-system/kube-scheduler",
        ));
    }
    config.lease.elect = true;
    config.complete_without_controllers()
}

/// Returns whether they name a program.
pub(super) fn check(arguments: &[OsString]) -> Result<bool, UsageError> {
    let (own, program) = split(arguments)?;
    let matches = command().no_binary_name(true).try_get_matches_from(own);
    read(&matches.map_err(|error| UsageError::Syntax(error.to_string()))?).map(|_| !program.is_empty())
}
