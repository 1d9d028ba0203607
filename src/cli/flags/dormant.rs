//! Flags that are accepted for compatibility and change nothing.

use super::Kind::{Bool, Duration, Int, List, Text};
use super::{Flag, checked, harmless};

const CLOUD: &str = "a cloud-controller-manager does that work";
const PLUGINS: &str = "Regent runs no FlexVolume driver";
const WATCHED: &str = "attachments are watched, so none has to be polled";
const PROFILER: &str = "Regent has no Go profiler";

#[rustfmt::skip]
pub(super) const COMPATIBILITY: &[Flag] = &[
    harmless("min-compatibility-version", List, "no gate that Regent follows depends on it"),
    checked("enable-leader-migration", Bool, "Regent has none of the cloud controllers that it moves, and takes no second Lease",
        |c, v| v.bool().map(|on| c.migrates_leaders = on)),
    checked("leader-migration-config", Text, "a file that moves a controller which Regent runs is refused",
        |c, v| { c.leader_migration_file = v.path(); Ok(()) }),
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
    harmless("flex-volume-plugin-dir", Text, PLUGINS),
];
