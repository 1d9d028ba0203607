//! Flags that are accepted for compatibility and change nothing.

use std::net::IpAddr;

use super::Kind::{Bool, Duration, Float, Int, List, Text};
use super::given::invalid;
use super::{Fix, Flag, Given, checked, gates, harmless, refused};

const MIGRATION: &str = "Regent holds no migration Lease, so a controller could run twice; \
                         finish the migration with kube-controller-manager, then leave the flag out";
const CLOUD: &str = "a cloud-controller-manager does that work";
const ABSENT: &str = "Regent lacks the controller that it configures";
const PROFILER: &str = "Regent has no Go profiler";

#[rustfmt::skip]
pub(super) const COMPATIBILITY: &[Flag] = &[
    checked("feature-gates", List, "gates that would change Regent's behaviour are refused; others concern other code",
        |_, v| gates::check_gates(v)),
    checked("emulated-version", List, "1.33 and 1.34 behave alike here; other versions are refused",
        |_, v| gates::check_emulated_version(v)),
    refused("enable-leader-migration", Bool, MIGRATION),
    refused("leader-migration-config", Text, MIGRATION),
    harmless("profiling", Bool, PROFILER),
    harmless("contention-profiling", Bool, PROFILER),
    checked("cloud-provider", Text, "no provider is built in; any value but external is refused",
        |_, v| one_of(v, &["", "external"], "use external, and run a cloud-controller-manager")),
    harmless("allow-untagged-cloud", Bool, CLOUD),
    harmless("cloud-config", Text, CLOUD),
    harmless("cluster-name", Text, CLOUD),
    harmless("concurrent-service-syncs", Int, CLOUD),
    harmless("configure-cloud-routes", Bool, CLOUD),
    harmless("external-cloud-volume-plugin", Text, CLOUD),
    harmless("node-sync-period", Duration, CLOUD),
    harmless("route-reconciliation-period", Duration, CLOUD),
];

#[rustfmt::skip]
pub(super) const OTHER_CONTROLLERS: &[Flag] = &[
    harmless("allocate-node-cidrs", Bool, ABSENT),
    harmless("attach-detach-reconcile-sync-period", Duration, ABSENT),
    harmless("cidr-allocator-type", Text, ABSENT),
    checked("cluster-cidr", Text, ABSENT, |_, v| ranges(v)),
    harmless("cluster-signing-cert-file", Text, ABSENT),
    harmless("cluster-signing-duration", Duration, ABSENT),
    harmless("cluster-signing-key-file", Text, ABSENT),
    harmless("cluster-signing-kube-apiserver-client-cert-file", Text, ABSENT),
    harmless("cluster-signing-kube-apiserver-client-key-file", Text, ABSENT),
    harmless("cluster-signing-kubelet-client-cert-file", Text, ABSENT),
    harmless("cluster-signing-kubelet-client-key-file", Text, ABSENT),
    harmless("cluster-signing-kubelet-serving-cert-file", Text, ABSENT),
    harmless("cluster-signing-kubelet-serving-key-file", Text, ABSENT),
    harmless("cluster-signing-legacy-unknown-cert-file", Text, ABSENT),
    harmless("cluster-signing-legacy-unknown-key-file", Text, ABSENT),
    harmless("concurrent-endpoint-syncs", Int, ABSENT),
    harmless("concurrent-ephemeralvolume-syncs", Int, ABSENT),
    harmless("concurrent-resource-quota-syncs", Int, ABSENT),
    harmless("concurrent-service-endpoint-syncs", Int, ABSENT),
    harmless("concurrent-validating-admission-policy-status-syncs", Int, ABSENT),
    harmless("disable-attach-detach-reconcile-sync", Bool, ABSENT),
    harmless("disable-force-detach-on-timeout", Bool, ABSENT),
    harmless("enable-dynamic-provisioning", Bool, ABSENT),
    harmless("enable-hostpath-provisioner", Bool, ABSENT),
    harmless("endpoint-updates-batch-period", Duration, ABSENT),
    harmless("endpointslice-updates-batch-period", Duration, ABSENT),
    harmless("flex-volume-plugin-dir", Text, ABSENT),
    harmless("large-cluster-size-threshold", Int, ABSENT),
    harmless("legacy-service-account-token-clean-up-period", Duration, ABSENT),
    harmless("max-endpoints-per-slice", Int, ABSENT),
    harmless("mirroring-concurrent-service-endpoint-syncs", Int, ABSENT),
    harmless("mirroring-endpointslice-updates-batch-period", Duration, ABSENT),
    harmless("mirroring-max-endpoints-per-subset", Int, ABSENT),
    harmless("node-cidr-mask-size", Int, ABSENT),
    harmless("node-cidr-mask-size-ipv4", Int, ABSENT),
    harmless("node-cidr-mask-size-ipv6", Int, ABSENT),
    harmless("node-eviction-rate", Float, ABSENT),
    harmless("node-monitor-grace-period", Duration, ABSENT),
    harmless("node-monitor-period", Duration, ABSENT),
    harmless("node-startup-grace-period", Duration, ABSENT),
    harmless("pv-recycler-increment-timeout-nfs", Int, ABSENT),
    harmless("pv-recycler-minimum-timeout-hostpath", Int, ABSENT),
    harmless("pv-recycler-minimum-timeout-nfs", Int, ABSENT),
    harmless("pv-recycler-pod-template-filepath-hostpath", Text, ABSENT),
    harmless("pv-recycler-pod-template-filepath-nfs", Text, ABSENT),
    harmless("pv-recycler-timeout-increment-hostpath", Int, ABSENT),
    harmless("pvclaimbinder-sync-period", Duration, ABSENT),
    harmless("resource-quota-sync-period", Duration, ABSENT),
    harmless("secondary-node-eviction-rate", Float, ABSENT),
    checked("service-cluster-ip-range", Text, ABSENT, |_, v| ranges(v)),
    harmless("unhealthy-zone-threshold", Float, ABSENT),
];

fn one_of(given: Given<'_>, allowed: &[&str], fix: &str) -> Result<(), Fix> {
    if allowed.contains(&given.text()) { Ok(()) } else { Err(given.invalid(fix)) }
}

fn ranges(given: Given<'_>) -> Result<(), Fix> {
    given.text().split(',').map(str::trim).filter(|range| !range.is_empty()).try_for_each(|range| match range
        .split_once('/')
        .map(|(address, bits)| (address.parse(), bits.parse::<u8>()))
    {
        Some((Ok(IpAddr::V4(_)), Ok(0..=32)) | (Ok(IpAddr::V6(_)), Ok(0..=128))) => Ok(()),
        _ => Err(invalid(range, "use a range such as 10.244.0.0/16")),
    })
}
