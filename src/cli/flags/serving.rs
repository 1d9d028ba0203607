//! The flags of the HTTPS server.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use regent_base::flag::{fields, invalid};
use regent_base::reload::read_file;
use regent_base::serve::metrics::LabelRule;
use regent_runtime::unstable::serve::{KeyPairFiles, Options, SniCertificate, TlsVersion};

use super::Kind::{Bool, Duration, Int, List, Text};
use super::{Fix, Flag, Given, checked, honoured};

pub(super) const SECTIONS: [(&str, &[Flag]); 4] = [
    ("Serving", SERVING),
    ("Authentication", AUTHENTICATION),
    ("Authorization", AUTHORIZATION),
    ("Metrics", METRICS),
];

#[rustfmt::skip]
const SERVING: &[Flag] = &[
    honoured("bind-address", Text, "0.0.0.0", "where to listen; blank, 0.0.0.0 and :: mean all addresses",
        |c, v| address(v).map(|address| c.serving.address = address)),
    honoured("secure-port", Int, "10257", "the HTTPS port; 0 serves nothing",
        |c, v| v.int(0..=u16::MAX).map(|port| c.serving.port = port)),
    honoured("permit-address-sharing", Bool, "false", "bind with SO_REUSEADDR, which on Unix is always on",
        |c, v| v.bool().map(|on| c.serving.share_address = on)),
    honoured("permit-port-sharing", Bool, "false", "bind with SO_REUSEPORT, so that replicas can share a port",
        |c, v| v.bool().map(|on| c.serving.share_port = on)),
    honoured("disable-http2-serving", Bool, "false", "offer HTTP/1.1 only",
        |c, v| v.bool().map(|off| c.serving.http2 = !off)),
    honoured("http2-max-streams-per-connection", Int, "0", "requests at once on one connection; 0 means 100",
        |c, v| streams(v).map(|limit| c.serving.http2_max_streams = limit)),
    honoured("cert-dir", Text, "", "where to keep the self-signed certificate; by default, in memory",
        |c, v| { c.serving.tls.directory = v.path(); Ok(()) }),
    honoured("tls-cert-file", Text, "", "the serving certificate and its chain; self-signed if not given",
        |c, v| { c.tls_certificate = v.path(); Ok(()) }),
    honoured("tls-private-key-file", Text, "", "the key of --tls-cert-file",
        |c, v| { c.tls_key = v.path(); Ok(()) }),
    honoured("tls-sni-cert-key", Text, "", "CERT,KEY or CERT,KEY:NAME,... for some host names; may be repeated",
        |c, v| snis(v).map(|all| c.serving.tls.named = all)),
    honoured("tls-min-version", Text, "", "VersionTLS12 or VersionTLS13; older ones count as VersionTLS12",
        |c, v| tls_version(v).map(|version| c.serving.tls.min_version = version)),
    honoured("tls-cipher-suites", List, "", "the suites for TLS 1.2; only ECDHE with GCM or ChaCha20 is offered",
        |c, v| v.parsed_list().map(|suites| c.serving.tls.cipher_suites = suites)),
    honoured("tls-curve-preferences", List, "", "the key exchanges to offer, by number; Regent has 23, 24 and 29",
        |c, v| v.parsed_list().map(|curves| c.serving.tls.curves = curves)),
];

#[rustfmt::skip]
const AUTHENTICATION: &[Flag] = &[
    honoured("authentication-kubeconfig", Text, "", "credentials to review tokens and look up the cluster's CAs",
        |c, v| { c.authentication_kubeconfig = v.path(); Ok(()) }),
    honoured("authentication-skip-lookup", Bool, "false", "do not look up the cluster's CAs",
        |c, v| v.bool().map(|on| c.serving.authentication.skip_lookup = on)),
    honoured("authentication-tolerate-lookup-failure", Bool, "false", "keep running if that lookup is refused",
        |c, v| v.bool().map(|on| c.serving.authentication.tolerate_lookup_failure = on)),
    honoured("authentication-token-webhook-cache-ttl", Duration, "10s", "how long a token's review is kept",
        |c, v| v.duration().map(|ttl| c.serving.authentication.token_ttl = ttl)),
    honoured("client-ca-file", Text, "", "the CAs of client certificates, in place of the cluster's",
        |c, v| { c.serving.authentication.client_ca = v.path(); Ok(()) }),
    honoured("requestheader-client-ca-file", Text, "", "the CAs of front proxies; the next five apply with it",
        |c, v| { c.serving.authentication.proxy_ca = v.path(); Ok(()) }),
    honoured("requestheader-allowed-names", List, "", "the common names that a proxy may have; any if empty",
        |c, v| names(v).map(|names| c.serving.authentication.proxy_headers.allowed_names = names)),
    honoured("requestheader-username-headers", List, "x-remote-user", "where a proxy puts the user's name",
        |c, v| names(v).map(|names| c.serving.authentication.proxy_headers.username = names)),
    honoured("requestheader-uid-headers", List, "", "where a proxy puts the user's UID",
        |c, v| names(v).map(|names| c.serving.authentication.proxy_headers.uid = names)),
    honoured("requestheader-group-headers", List, "x-remote-group", "where a proxy puts the user's groups",
        |c, v| names(v).map(|names| c.serving.authentication.proxy_headers.group = names)),
    honoured("requestheader-extra-headers-prefix", List, "x-remote-extra-", "where a proxy puts the user's extras",
        |c, v| names(v).map(|names| c.serving.authentication.proxy_headers.extra_prefix = names)),
];

#[rustfmt::skip]
const AUTHORIZATION: &[Flag] = &[
    honoured("authorization-kubeconfig", Text, "", "credentials to review access",
        |c, v| { c.authorization_kubeconfig = v.path(); Ok(()) }),
    honoured("authorization-always-allow-paths", List, "/healthz,/readyz,/livez", "open to all; may end in *",
        |c, v| v.parsed_list().map(|paths| c.serving.authorization.open_paths = paths)),
    honoured("authorization-webhook-cache-authorized-ttl", Duration, "10s", "how long a permission is kept",
        |c, v| v.duration().map(|ttl| c.serving.authorization.allowed_ttl = ttl)),
    honoured("authorization-webhook-cache-unauthorized-ttl", Duration, "10s", "how long a denial is kept",
        |c, v| v.duration().map(|ttl| c.serving.authorization.denied_ttl = ttl)),
];

#[rustfmt::skip]
const METRICS: &[Flag] = &[
    honoured("disabled-metrics", List, "", "metrics to leave out, by their full names",
        |c, v| v.list().map(|names| c.serving.metrics.disabled = names.into_iter().collect())),
    honoured("allow-metric-labels", Text, "", "METRIC,LABEL=VALUE,...: other values become \"unexpected\"",
        |c, v| label_rules(v).map(|rules| c.serving.metrics.labels = rules)),
    honoured("allow-metric-labels-manifest", Text, "", "a YAML map of the same, used without that flag",
        |c, v| label_manifest(v).map(|rules| c.manifest_label_rules = rules)),
    checked("show-hidden-metrics-for-version", Text, "no metric is hidden",
        |_, v| if matches!(v.text(), "" | "1.33") { Ok(()) } else { Err(v.invalid("use 1.33")) }),
];

fn address(given: Given<'_>) -> Result<IpAddr, Fix> {
    match given.text().trim() {
        "" => Ok(Ipv4Addr::UNSPECIFIED.into()),
        text => text.parse().map_err(|_| given.invalid("use an IP address such as 127.0.0.1 or ::1")),
    }
}

fn streams(given: Given<'_>) -> Result<u32, Fix> {
    given.int(0..=u32::MAX).map(|limit| if limit == 0 { Options::default().http2_max_streams } else { limit })
}

fn tls_version(given: Given<'_>) -> Result<TlsVersion, Fix> {
    given.optional().map_or(Ok(TlsVersion::default()), |name| name.parse().map_err(|fix| given.invalid(fix)))
}

fn snis(given: Given<'_>) -> Result<Vec<SniCertificate>, Fix> {
    given.0.iter().filter(|value| !value.is_empty()).map(|value| sni(value)).collect()
}

fn sni(value: &str) -> Result<SniCertificate, Fix> {
    let (files, names) = value.split_once(':').map_or((value, None), |(files, names)| (files, Some(names)));
    let names: Vec<_> =
        names.iter().flat_map(|names| names.split(',')).map(|name| name.trim().to_owned()).collect();
    match files.split(',').map(str::trim).collect::<Vec<_>>()[..] {
        [certificate, key] if !names.iter().any(String::is_empty) => Ok(SniCertificate {
            files: KeyPairFiles { certificate: certificate.into(), key: key.into() },
            names,
        }),
        _ => Err(invalid(value, "use CERT,KEY or CERT,KEY:NAME,NAME")),
    }
}

fn names(given: Given<'_>) -> Result<Vec<String>, Fix> {
    let names: Vec<_> = given.list()?.iter().map(|name| name.trim().to_owned()).collect();
    if names.iter().any(String::is_empty) { Err(given.invalid("remove the empty entry")) } else { Ok(names) }
}

fn label_rules(given: Given<'_>) -> Result<Vec<LabelRule>, Fix> {
    let mut pairs = BTreeMap::new();
    for value in given.0.iter().filter(|value| !value.is_empty()) {
        // Several rules in one value are quoted, since each holds commas.
        let single = value.matches('=').count() == 1;
        let rules = if single { Some(vec![value.trim_matches('"').to_owned()]) } else { fields(value) };
        for rule in rules.ok_or_else(|| invalid(value, "close every quote"))? {
            let (key, values) =
                rule.split_once('=').ok_or_else(|| invalid(value, "use METRIC,LABEL=VALUE,..."))?;
            pairs.insert(key.to_owned(), values.to_owned());
        }
    }
    to_rules(pairs)
}

fn label_manifest(given: Given<'_>) -> Result<Vec<LabelRule>, Fix> {
    let Some(path) = given.path() else { return Ok(Vec::new()) };
    let manifest = read_file(&path).map_err(|error| format!("{error}; name a readable file"))?;
    let pairs = serde_saphyr::from_slice(&manifest);
    to_rules(pairs.map_err(|_| given.invalid("the file must map \"METRIC,LABEL\" to \"VALUE,...\""))?)
}

fn to_rules(pairs: BTreeMap<String, String>) -> Result<Vec<LabelRule>, Fix> {
    let rule = |(key, values): (String, String)| {
        let (metric, label) =
            key.split_once(',').ok_or_else(|| invalid(&key, "use METRIC,LABEL as the key"))?;
        let allowed = values.trim_matches('\'').split(',').map(|value| value.trim().to_owned()).collect();
        Ok(LabelRule { metric: metric.trim().into(), label: label.trim().into(), allowed })
    };
    pairs.into_iter().map(rule).collect()
}
