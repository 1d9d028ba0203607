//! Flags that are accepted for compatibility and change nothing.

use super::Kind::{Bool, Duration, Int, List, Text};
use super::{Flag, checked, gates, harmless, refused};

const MIGRATION: &str = "Regent holds no migration Lease, so a controller could run twice; \
                         finish the migration with kube-controller-manager, then leave the flag out";
const CLOUD: &str = "a cloud-controller-manager does that work";
const PLUGINS: &str = "Regent has no built-in volume plug-ins";
const WATCHED: &str = "attachments are watched, so none has to be polled";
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
        |_, v| v.one_of(&["", "external"], "use external, and run a cloud-controller-manager")),
    checked("cidr-allocator-type", Text, "there is one allocator; any but RangeAllocator is refused",
        |_, v| v.one_of(&["", "RangeAllocator"], "use RangeAllocator, or leave this to a cloud-controller-manager")),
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
pub(super) const VOLUME_PLUGINS: &[Flag] = &[
    harmless("attach-detach-reconcile-sync-period", Duration, WATCHED),
    harmless("disable-attach-detach-reconcile-sync", Bool, WATCHED),
    refused("enable-hostpath-provisioner", Bool, "Regent has no built-in volume plug-ins; use an external provisioner"),
    harmless("flex-volume-plugin-dir", Text, PLUGINS),
    harmless("pv-recycler-increment-timeout-nfs", Int, PLUGINS),
    harmless("pv-recycler-minimum-timeout-hostpath", Int, PLUGINS),
    harmless("pv-recycler-minimum-timeout-nfs", Int, PLUGINS),
    harmless("pv-recycler-pod-template-filepath-hostpath", Text, PLUGINS),
    harmless("pv-recycler-pod-template-filepath-nfs", Text, PLUGINS),
    harmless("pv-recycler-timeout-increment-hostpath", Int, PLUGINS),
];
