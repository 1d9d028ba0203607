//! The flags of the connection, the election, the controllers that we have, and the log.

use super::Kind::{Bool, Duration, Float, Int, List, Text};
use super::{Fix, Flag, Given, harmless, honoured};
use crate::Fencing;
use crate::cli::log::Format;

#[rustfmt::skip]
pub(super) const CONNECTION: &[Flag] = &[
    honoured("kubeconfig", Text, "", "the API server and our credentials; without it and --master, the pod's own",
        |c, v| { c.kubeconfig = v.path(); Ok(()) }),
    honoured("master", Text, "", "the API server's URL, in place of the kubeconfig's",
        |c, v| { c.master = v.optional(); Ok(()) }),
    honoured("kube-api-qps", Float, "", "requests a second for each controller; unlimited unless above zero",
        |c, v| v.float().map(|qps| c.qps = (qps > 0.).then_some(qps))),
    honoured("kube-api-burst", Int, "30", "applies with --kube-api-qps, as the requests that may go at once",
        |c, v| v.int(0..=u32::MAX).map(|burst| c.burst = if burst == 0 { 30 } else { burst })),
    harmless("kube-api-content-type", Text, "Regent picks protobuf or JSON for each request"),
    honoured("use-service-account-credentials", Bool, "false", "run each controller as its own ServiceAccount",
        |c, v| v.bool().map(|on| c.settings.uses_accounts = on)),
];

#[rustfmt::skip]
pub(super) const ELECTION: &[Flag] = &[
    honoured("leader-elect", Bool, "true", "run controllers only while holding the Lease",
        |c, v| v.bool().map(|on| c.lease.elect = on)),
    honoured("leader-elect-lease-duration", Duration, "15s", "how long a standby waits out a silent leader",
        |c, v| v.duration().map(|time| c.lease.duration = time)),
    honoured("leader-elect-renew-deadline", Duration, "10s", "how long a leader goes on without a renewal",
        |c, v| v.duration().map(|time| c.lease.renew_deadline = time)),
    honoured("leader-elect-retry-period", Duration, "2s", "the time between renewals",
        |c, v| v.duration().map(|time| c.lease.retry_period = time)),
    honoured("leader-elect-resource-lock", Text, "leases", "the kind of lock; any but leases is refused",
        |_, v| lock(v)),
    honoured("leader-elect-resource-name", Text, "kube-controller-manager", "the Lease's name",
        |c, v| object_name(v).map(|name| c.lease.name = name)),
    honoured("leader-elect-resource-namespace", Text, "kube-system", "the Lease's Namespace",
        |c, v| object_name(v).map(|name| c.lease.namespace = name)),
    honoured("takeover-after", Duration, "0s", "replace a leader that has been silent for this long, such as 2s; off at 0",
        |c, v| v.duration().map(|time| c.lease.takeover_after = time)),
    honoured("fencing", Text, "auto", "auto uses the fence when it is live, required works only then, off never uses it",
        |c, v| fencing(v).map(|mode| c.lease.fencing = mode)),
    honoured("shadow", Bool, "false", "take no Lease and send no write; report the writes that the leader does not make",
        |c, v| v.bool().map(|on| c.shadow = on)),
    honoured("shadow-patience", Duration, "30s", "how long the leader has to make a write before --shadow reports it",
        |c, v| v.period().map(|time| c.shadow_patience = time)),
];

#[rustfmt::skip]
pub(super) const CONTROLLERS: &[Flag] = &[
    honoured("controllers", List, "*", "which to run: NAME, -NAME, and * for those that are on by default",
        |c, v| v.list().map(|names| c.controllers = names)),
    honoured("controller-shutdown-timeout", Duration, "10s", "how long a stop waits for running reconciles",
        |c, v| v.duration().map(|time| c.shutdown_timeout = time)),
    honoured("emulated-version", List, "", "the release to behave as, if the API server's is newer",
        |c, v| c.features.set_emulated_version(v)),
    honoured("feature-gates", List, "", "NAME=true or NAME=false; an unknown gate, or a value that Regent lacks, is refused",
        |c, v| c.features.set_gates(v)),
];

#[rustfmt::skip]
pub(super) const LOGGING: &[Flag] = &[
    honoured("v", Int, "0", "verbosity: 3 adds debug lines, and 5 trace lines",
        |c, v| v.int(0..=u32::MAX).map(|level| c.verbosity = level)),
    honoured("profiling", Bool, "true", "serve /debug/flags/v, which changes --v; there is no Go profiler",
        |c, v| v.bool().map(|on| c.serves_debug = on)),
    honoured("logging-format", Text, "text", "text or json",
        |c, v| log_format(v).map(|format| c.log_format = format)),
    harmless("vmodule", Text, "its patterns name Go source files"),
    harmless("log-flush-frequency", Duration, UNBUFFERED),
    harmless("log-json-info-buffer-size", Text, UNBUFFERED),
    harmless("log-text-info-buffer-size", Text, UNBUFFERED),
    harmless("log-json-split-stream", Bool, ONE_STREAM),
    harmless("log-text-split-stream", Bool, ONE_STREAM),
];

const UNBUFFERED: &str = "each line is written as soon as it can be";
const ONE_STREAM: &str = "every line goes to standard error";

fn lock(given: Given<'_>) -> Result<(), Fix> {
    let migration = "only leases is supported. To migrate, run every replica of your current release with \
                     endpointsleases or configmapsleases, then with leases, and then switch to Regent";
    if given.text() == "leases" { Ok(()) } else { Err(given.invalid(migration)) }
}

fn fencing(given: Given<'_>) -> Result<Fencing, Fix> {
    match given.text() {
        "auto" => Ok(Fencing::Auto),
        "required" => Ok(Fencing::Required),
        "off" => Ok(Fencing::Off),
        _ => Err(given.invalid("use auto, required or off")),
    }
}

pub(in crate::cli) fn namespaced_name(text: &str) -> Result<(String, String), &'static str> {
    let names =
        text.split_once('/').filter(|(namespace, name)| is_object_name(namespace) && is_object_name(name));
    let (namespace, name) = names.ok_or("use NAMESPACE/NAME, such as kube-system/regent")?;
    Ok((namespace.into(), name.into()))
}

fn is_object_name(name: &str) -> bool {
    let is_label = |label: &str| {
        label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
            && !label.is_empty()
            && label.trim_matches('-') == label
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

/// A name that the API server would refuse leaves us campaigning for ever.
fn object_name(given: Given<'_>) -> Result<String, Fix> {
    let name = given.optional().filter(|name| is_object_name(name));
    name.ok_or_else(|| given.invalid("use lower-case letters, digits and inner hyphens"))
}

fn log_format(given: Given<'_>) -> Result<Format, Fix> {
    match given.text() {
        "text" => Ok(Format::Text),
        "json" => Ok(Format::Json),
        _ => Err(given.invalid("use text or json")),
    }
}
