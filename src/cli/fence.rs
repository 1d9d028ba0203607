//! `regent fence manifest`.

use std::ffi::OsString;

use clap::{Arg, ArgAction, ArgMatches, Command};
use regent_base::lifecycle::Exit;
use regent_controllers::service_accounts;
use regent_runtime::unstable::{with_other_accounts, with_service_accounts};

use super::flags::{UsageError, namespaced_name};
use super::subcommand;
use crate::{Election, FenceManifest, Key};

/// The one identity that Kubernetes lets act as the controllers' accounts.
const STOCK_USER: &str = "system:kube-controller-manager";

pub(super) fn run(arguments: &[OsString]) -> Exit {
    subcommand::run(command(), arguments, |matches| {
        Ok(manifest(matches.subcommand_matches("manifest").unwrap_or(matches))?.to_string())
    })
}

/// The one that `regent fence manifest` prints by default.
#[cfg(target_os = "linux")]
pub(super) fn for_stocks_place() -> FenceManifest {
    let manifest = FenceManifest::new(&Election::new("kube-system", "kube-controller-manager"), STOCK_USER);
    with_service_accounts(manifest, service_accounts())
}

fn command() -> Command {
    let option = |name: &'static str, value: &'static str, help: &'static str| {
        Arg::new(name).long(name).value_name(value).help(help)
    };
    let manifest = Command::new("manifest").about("Print the objects that install the fence, for `kubectl apply -f -`.").args([
        option("lease", "NAMESPACE/NAME", "the Lease that the replicas compete for").default_value("kube-system/kube-controller-manager"),
        option("user", "NAME", "their identity, as `kubectl auth whoami` shows it").default_value(STOCK_USER),
        option("group", "NAME", "each group that it is in, apart from those that Kubernetes adds").action(ArgAction::Append),
        option("service-account", "NAMESPACE/NAME", "each ServiceAccount whose tokens a guarded program creates and uses").action(ArgAction::Append),
        option(
            "use-service-account-credentials",
            "BOOL",
            "let it act as the controllers' ServiceAccounts; only for an identity that may create their tokens \
             [default: true for system:kube-controller-manager]",
        )
        .value_parser(clap::value_parser!(bool))
        .num_args(0..=1)
        .require_equals(true)
        .default_missing_value("true"),
    ]);
    Command::new("regent fence")
        .about("The admission policy that refuses a deposed leader's writes.")
        .subcommand(manifest)
        .subcommand_required(true)
}

fn manifest(matches: &ArgMatches) -> Result<FenceManifest, UsageError> {
    let [lease, user] =
        ["lease", "user"].map(|name| matches.get_one::<String>(name).map_or("", String::as_str));
    let (namespace, name) = namespaced_name(lease).map_err(|fix| UsageError::flag("lease", fix))?;
    if user.is_empty() {
        return Err(UsageError::flag("user", "name the user that the replicas authenticate as"));
    }
    let has_accounts =
        matches.get_one("use-service-account-credentials").copied().unwrap_or(user == STOCK_USER);
    let manifest = FenceManifest::new(&Election::new(&namespace, &name), user)
        .groups(matches.get_many::<String>("group").into_iter().flatten());
    let others = matches.get_many::<String>("service-account").into_iter().flatten();
    let others =
        others.map(|account| namespaced_name(account).map(|(namespace, name)| Key::new(&namespace, &name)));
    let others = others.collect::<Result<_, _>>().map_err(|fix| UsageError::flag("service-account", fix))?;
    let manifest = with_other_accounts(manifest, others);
    Ok(with_service_accounts(manifest, if has_accounts { service_accounts() } else { Vec::new() }))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_shipped_manifest_of_the_scheduler_is_the_printed_one() {
        let flags = ["--lease=kube-system/kube-scheduler", "--user=system:kube-scheduler"];
        let matches = super::command().get_matches_from([["fence", "manifest"], flags].concat());
        let printed = super::manifest(matches.subcommand_matches("manifest").unwrap()).unwrap().to_string();
        assert_eq!(printed, include_str!("../../manifests/guard/scheduler-fence.yaml"));
    }

    #[test]
    fn the_shipped_manifest_is_the_default_one() {
        let matches = super::command().get_matches_from(["fence", "manifest"]);
        let printed = super::manifest(matches.subcommand_matches("manifest").unwrap()).unwrap().to_string();
        let shipped = include_str!("../../manifests/fence.yaml");
        assert!(printed == shipped, "run `cargo run -- fence manifest > manifests/fence.yaml`");
    }
}
