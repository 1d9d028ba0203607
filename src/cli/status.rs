//! `regent status`.

use std::ffi::OsString;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use http::{StatusCode, Uri};
use regent_base::duration::brief;
use regent_base::lifecycle::Exit;
use regent_base::reload::{certificates, read_file};
use regent_runtime::unstable;
use regent_runtime::unstable::status::{Compatibility, ControllerReport, KeyState, Report, StuckKey};

use super::flags::UsageError;
use super::kubeconfig;
use super::subcommand::{self, Failure};
use super::table::columns;
use crate::api::Path;

const TIMEOUT: Duration = Duration::from_secs(15);

pub(super) fn run(arguments: &[OsString]) -> Exit {
    subcommand::run(command(), arguments, |matches| {
        let json = subcommand::block_on(fetch(matches))?;
        let malformed = |_| Failure::Other("the answer is not Regent's status; check --url".into());
        Ok(match matches.get_one::<String>("output").map(String::as_str) {
            // Not through our own type, so that a newer replica's fields are shown too.
            Some("json") => {
                super::table::json(&serde_json::from_slice::<serde_json::Value>(&json).map_err(malformed)?)
            }
            _ => table(&serde_json::from_slice(&json).map_err(malformed)?),
        })
    })
}

fn command() -> Command {
    let option = |name: &'static str, help: &'static str| Arg::new(name).long(name).help(help);
    let file = |name, help| option(name, help).value_name("FILE").value_parser(value_parser!(PathBuf));
    Command::new("regent status").about("Show who leads, and how one replica's controllers are doing.").args(
        [
            option("url", "the replica to ask").value_name("URL").default_value("https://127.0.0.1:10257"),
            file("kubeconfig", "your credentials [default: $KUBECONFIG, or ~/.kube/config]"),
            file(
                "certificate-authority",
                "what signed the replica's certificate [default: the cluster's authority]",
            ),
            option(
                "insecure-skip-tls-verify",
                "trust any certificate; a token of yours then goes to whoever answers",
            )
            .action(ArgAction::SetTrue),
            option("output", "the form of the answer")
                .short('o')
                .value_parser(["table", "json"])
                .default_value("table"),
        ],
    )
}

async fn fetch(matches: &ArgMatches) -> Result<bytes::Bytes, Failure> {
    let config = connection(matches)?;
    let url = &config.cluster_url;
    let replica =
        unstable::reader(&config, "status").map_err(|error| UsageError::flag("kubeconfig", error))?;
    let ask = replica.get_as(Path::root("status"), "application/json");
    let answer = tokio::time::timeout(TIMEOUT, ask).await;
    let answer = answer.map_err(|_| Failure::Other(format!("{url} did not answer within {TIMEOUT:?}")))?;
    answer.map_err(|error| {
        let remedy = if error.has_code(StatusCode::FORBIDDEN) {
            "use an identity that may get the non-resource URL /status"
        } else if error.has_code(StatusCode::UNAUTHORIZED) {
            "use credentials of the replica's cluster"
        } else if error.to_string().contains("certificate") {
            "set --certificate-authority, or --insecure-skip-tls-verify"
        } else {
            "check that Regent serves at --url"
        };
        Failure::Other(format!("cannot get the status from {url}: {error}; {remedy}"))
    })
}

/// The kubeconfig's credentials, for the replica instead of the API server.
fn connection(matches: &ArgMatches) -> Result<kube::Config, UsageError> {
    let url = matches.get_one::<String>("url").and_then(|url| url.parse::<Uri>().ok());
    let url = url.filter(|url| {
        url.scheme_str() == Some("https") && url.authority().is_some_and(|host| !host.as_str().contains('@'))
    });
    let url = url.ok_or(UsageError::flag("url", "use a URL such as https://127.0.0.1:10257"))?;
    let personal = kubeconfig::personal(matches.get_one::<PathBuf>("kubeconfig"), None)?;
    let mut config = kube::Config::new(url);
    (config.auth_info, config.root_cert) = (personal.auth_info, personal.root_cert);
    if let Some(path) = matches.get_one::<PathBuf>("certificate-authority") {
        let bundle = read_file(path).map_err(|error| error.to_string()).and_then(|pem| certificates(&pem));
        let bundle = bundle.map_err(|error| {
            UsageError::flag("certificate-authority", format!("{error}; name a PEM bundle"))
        })?;
        config.root_cert = Some(bundle.iter().map(|der| der.to_vec()).collect());
    } else {
        // A replica's certificate is self-signed by default. Any local program may have taken its port, but it
        // could steal nothing from a client that proves itself by a certificate alone.
        let auth = &config.auth_info;
        let has_secret = auth.token.is_some() || auth.token_file.is_some() || auth.password.is_some();
        let has_plugin = auth.exec.is_some() || auth.auth_provider.is_some();
        config.accept_invalid_certs = is_loopback(&config.cluster_url) && !has_secret && !has_plugin;
    }
    config.accept_invalid_certs |= matches.get_flag("insecure-skip-tls-verify");
    Ok(config)
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn table(report: &Report) -> String {
    let or_dash = |text: Option<&str>| text.unwrap_or("-").to_owned();
    let role = match report {
        Report { shadow: Some(_), .. } => "shadow",
        Report { leading: true, .. } => "leader",
        _ => "standby",
    };
    let summary = [
        ("Lease:", or_dash(report.lease.as_deref())),
        ("Holder:", or_dash(report.holder.as_deref())),
        ("Replica:", or_dash(report.identity.as_deref())),
        ("Role:", role.into()),
        ("Term:", or_dash(report.term.as_deref())),
        ("Fence:", report.fence.as_str().into()),
        ("Kubernetes:", report.kubernetes.as_ref().map_or("-".into(), releases)),
    ];
    let heading =
        ["CONTROLLER", "SYNCED", "ACTIVE", "QUEUED", "OLDEST WAITING", "LAST ERROR"].map(String::from);
    let rows: Vec<_> = std::iter::once(heading).chain(report.controllers.iter().map(row)).collect();
    let mut text =
        format!("{}\n{}", columns(&summary.map(|(name, value)| [name.into(), value])), columns(&rows));
    text += &stuck(report);
    let shortfalls = report.kubernetes.iter().flat_map(|it| &it.shortfalls);
    let shortfalls = Vec::from_iter(shortfalls.map(|shortfall| ["Warning:".into(), shortfall.clone()]));
    if !shortfalls.is_empty() {
        text += &format!("\n{}", columns(&shortfalls));
    }
    if !report.findings.is_empty() {
        text += &format!("\n{}", super::check::table(&report.findings));
    }
    if let Some(shadow) = &report.shadow {
        let writes: Vec<_> =
            shadow.writes.iter().map(|write| [write.controller.clone(), write.to_string()]).collect();
        text += &format!("\nShadow: {shadow}\n{}", columns(&writes));
    }
    text
}

fn stuck(report: &Report) -> String {
    let caches = ("cache", &report.failing_caches, report.failing_caches_omitted);
    let controllers =
        report.controllers.iter().map(|it| (&*it.name, &it.activity.stuck, it.activity.stuck_omitted));
    let (mut rows, mut omissions) =
        (vec![["STUCK IN", "KEY", "STATE", "FOR", "NEXT TRY", "REASON"].map(String::from)], Vec::new());
    let time = |seconds| brief(Duration::try_from_secs_f64(seconds).unwrap_or_default());
    for (owner, keys, omitted) in [caches].into_iter().chain(controllers) {
        rows.extend(keys.iter().map(|StuckKey { key, state, reason, seconds, retry_seconds }| {
            let state = if *state == KeyState::Failing { "failing" } else { "waiting" };
            let next = retry_seconds.map_or("on a change".into(), |left| format!("in {}", time(left)));
            [owner.into(), key.clone(), state.into(), time(*seconds), next, reason.clone()]
        }));
        omissions.extend((omitted > 0).then(|| {
            [format!("{owner} has {omitted} more, which are newer; `regent why -A` lists all that is stuck")]
        }));
    }
    if rows.len() == 1 { String::new() } else { format!("\n{}{}", columns(&rows), columns(&omissions)) }
}

fn releases(Compatibility { server, behaves_as, .. }: &Compatibility) -> String {
    if server == behaves_as { server.clone() } else { format!("{server}, behaving as {behaves_as}") }
}

fn row(ControllerReport { name, synced, refused, activity }: &ControllerReport) -> [String; 6] {
    let yes_or_no = |flag: bool| if flag { "yes" } else { "no" }.to_owned();
    let waiting =
        activity.oldest_waiting.as_ref().map(|waiting| format!("{} ({:.1}s)", waiting.key, waiting.seconds));
    let error = activity
        .last_error
        .as_ref()
        .map(|error| format!("{:.0} {}: {}", error.time, error.key, error.message));
    let error = refused.as_ref().map(|reason| format!("refused: {reason}")).or(error);
    let [waiting, error] = [waiting, error].map(|text| text.unwrap_or_else(|| "-".into()));
    [
        name.clone(),
        yes_or_no(*synced),
        yes_or_no(activity.active),
        activity.queue_depth.to_string(),
        waiting,
        error,
    ]
}
