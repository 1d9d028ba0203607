//! The flags of the controllers that run the cluster itself.

use ipnet::IpNet;

use super::Kind::{Bool, Duration, Float, Int, Text};
use super::dormant::one_of;
use super::given::invalid;
use super::manager::{period, share, workers};
use super::{Fix, Flag, Given, checked, honoured};

#[rustfmt::skip]
pub(super) const ENDPOINTS: &[Flag] = &[
    honoured("concurrent-endpoint-syncs", Int, "5", "Endpoints reconciled at once",
        |c, v| workers(v).map(|count| c.settings.network.endpoints.workers = count)),
    honoured("concurrent-service-endpoint-syncs", Int, "5", "Services whose EndpointSlices are reconciled at once",
        |c, v| workers(v).map(|count| c.settings.network.slices.workers = count)),
    honoured("mirroring-concurrent-service-endpoint-syncs", Int, "5", "Endpoints mirrored at once",
        |c, v| workers(v).map(|count| c.settings.network.mirroring.workers = count)),
    honoured("endpoint-updates-batch-period", Duration, "0s", "how long changes of pods are gathered for one write of Endpoints",
        |c, v| v.duration().map(|time| c.settings.network.endpoints.batch_period = time)),
    honoured("endpointslice-updates-batch-period", Duration, "0s", "the same, for EndpointSlices",
        |c, v| v.duration().map(|time| c.settings.network.slices.batch_period = time)),
    honoured("mirroring-endpointslice-updates-batch-period", Duration, "0s", "the same, for changes of mirrored Endpoints",
        |c, v| v.duration().map(|time| c.settings.network.mirroring.batch_period = time)),
    honoured("max-endpoints-per-slice", Int, "100", "endpoints in one EndpointSlice",
        |c, v| v.int(1..=1000).map(|most| c.settings.network.endpoints_per_slice = most)),
    honoured("mirroring-max-endpoints-per-subset", Int, "1000", "addresses of one subset that are mirrored",
        |c, v| v.int(1..=1000).map(|most| c.settings.network.mirrored_per_subset = most)),
];

#[rustfmt::skip]
pub(super) const NODES: &[Flag] = &[
    honoured("node-monitor-period", Duration, "5s", "the time between two looks at all nodes",
        |c, v| period(v).map(|time| c.settings.nodes.period = time)),
    honoured("node-monitor-grace-period", Duration, "50s", "how long a node may be silent",
        |c, v| period(v).map(|time| c.settings.nodes.grace = time)),
    honoured("node-startup-grace-period", Duration, "1m0s", "the same, before its first report",
        |c, v| period(v).map(|time| c.settings.nodes.startup_grace = time)),
    honoured("node-eviction-rate", Float, "0.1", "unready nodes tainted for eviction each second, in each zone",
        |c, v| share(v).map(|rate| c.settings.nodes.eviction_rate = rate)),
    honoured("secondary-node-eviction-rate", Float, "0.01", "the same, in a large zone that is unhealthy",
        |c, v| share(v).map(|rate| c.settings.nodes.secondary_eviction_rate = rate)),
    honoured("large-cluster-size-threshold", Int, "50", "an unhealthy zone of no more nodes than this has no evictions",
        |c, v| v.int(0..=i32::MAX as usize).map(|size| c.settings.nodes.large_zone = size)),
    honoured("unhealthy-zone-threshold", Float, "0.55", "the share of unready nodes, at least 3, that makes a zone unhealthy",
        |c, v| share(v).map(|share| c.settings.nodes.unhealthy_share = share)),
    honoured("allocate-node-cidrs", Bool, "false", "give each node a part of --cluster-cidr",
        |c, v| v.bool().map(|on| c.addressing.allocates = on)),
    honoured("cluster-cidr", Text, "", "the range of pods' addresses, or one for each family",
        |c, v| ranges(v).map(|ranges| c.addressing.ranges = ranges)),
    honoured("service-cluster-ip-range", Text, "", "the ranges of Services, which no node gets",
        |c, v| ranges(v).map(|ranges| c.settings.service_ranges = ranges)),
    honoured("node-cidr-mask-size", Int, "0", "the prefix length of a node's range, with one family",
        |c, v| mask(v, 128).map(|mask| c.addressing.mask = mask)),
    honoured("node-cidr-mask-size-ipv4", Int, "0", "the same, for IPv4; 0 means 24",
        |c, v| mask(v, 32).map(|mask| c.addressing.mask_ipv4 = mask)),
    honoured("node-cidr-mask-size-ipv6", Int, "0", "the same, for IPv6; 0 means 64",
        |c, v| mask(v, 128).map(|mask| c.addressing.mask_ipv6 = mask)),
    checked("cidr-allocator-type", Text, "there is one allocator; any but RangeAllocator is refused",
        |_, v| one_of(v, &["", "RangeAllocator"], "use RangeAllocator, or leave this to a cloud-controller-manager")),
];

#[rustfmt::skip]
pub(super) const IDENTITY: &[Flag] = &[
    honoured("cluster-signing-cert-file", Text, "", "the certificate that all four signers sign with",
        |c, v| { c.signing.shared[0] = v.path(); Ok(()) }),
    honoured("cluster-signing-key-file", Text, "", "the key that all four signers sign with",
        |c, v| { c.signing.shared[1] = v.path(); Ok(()) }),
    honoured("cluster-signing-kubelet-client-cert-file", Text, "", "the certificate for kubelets' client certificates",
        |c, v| { c.signing.own[0][0] = v.path(); Ok(()) }),
    honoured("cluster-signing-kubelet-client-key-file", Text, "", "the key for kubelets' client certificates",
        |c, v| { c.signing.own[0][1] = v.path(); Ok(()) }),
    honoured("cluster-signing-kubelet-serving-cert-file", Text, "", "the certificate for kubelets' serving certificates",
        |c, v| { c.signing.own[1][0] = v.path(); Ok(()) }),
    honoured("cluster-signing-kubelet-serving-key-file", Text, "", "the key for kubelets' serving certificates",
        |c, v| { c.signing.own[1][1] = v.path(); Ok(()) }),
    honoured("cluster-signing-kube-apiserver-client-cert-file", Text, "", "the certificate for other client certificates",
        |c, v| { c.signing.own[2][0] = v.path(); Ok(()) }),
    honoured("cluster-signing-kube-apiserver-client-key-file", Text, "", "the key for other client certificates",
        |c, v| { c.signing.own[2][1] = v.path(); Ok(()) }),
    honoured("cluster-signing-legacy-unknown-cert-file", Text, "", "the certificate of the signer legacy-unknown",
        |c, v| { c.signing.own[3][0] = v.path(); Ok(()) }),
    honoured("cluster-signing-legacy-unknown-key-file", Text, "", "the key of the signer legacy-unknown",
        |c, v| { c.signing.own[3][1] = v.path(); Ok(()) }),
    honoured("cluster-signing-duration", Duration, "8760h0m0s", "the longest life of a certificate",
        |c, v| period(v).map(|time| c.settings.signing_duration = time)),
    honoured("legacy-service-account-token-clean-up-period", Duration, "8760h0m0s", "how long a generated token may go unused",
        |c, v| v.duration().map(|time| c.settings.legacy_token_period = time)),
];

#[rustfmt::skip]
pub(super) const RESOURCES: &[Flag] = &[
    honoured("concurrent-resource-quota-syncs", Int, "5", "ResourceQuotas reconciled at once",
        |c, v| workers(v).map(|count| c.settings.quota_workers = count)),
    honoured("resource-quota-sync-period", Duration, "5m0s", "the time between passes over all quotas",
        |c, v| v.duration().map(|time| c.settings.quota_sync_period = time)),
    honoured("concurrent-validating-admission-policy-status-syncs", Int, "5", "policies reconciled at once",
        |c, v| workers(v).map(|count| c.settings.admission_policy_workers = count)),
    honoured("concurrent-ephemeralvolume-syncs", Int, "5", "pods whose ephemeral volumes are reconciled at once",
        |c, v| workers(v).map(|count| c.settings.storage.ephemeral_workers = count)),
    honoured("pvclaimbinder-sync-period", Duration, "15s", "the time between two looks at a claim that is waiting",
        |c, v| period(v).map(|time| c.settings.storage.binder_period = time)),
    honoured("enable-dynamic-provisioning", Bool, "true", "ask a class's provisioner for a volume when none fits",
        |c, v| v.bool().map(|on| c.settings.storage.provisions = on)),
    honoured("disable-force-detach-on-timeout", Bool, "false", "never detach what an unready node has been using for 6 minutes",
        |c, v| v.bool().map(|off| c.settings.storage.forces_detach_on_timeout = !off)),
];

fn ranges(given: Given<'_>) -> Result<Vec<IpNet>, Fix> {
    let parse = |range: &str| {
        range
            .parse()
            .map(|it: IpNet| it.trunc())
            .map_err(|_| invalid(range, "use a range such as 10.244.0.0/16"))
    };
    given.text().split(',').map(str::trim).filter(|range| !range.is_empty()).map(parse).collect()
}

fn mask(given: Given<'_>, longest: u8) -> Result<Option<u8>, Fix> {
    given.int(0..=longest).map(|length| (length > 0).then_some(length))
}
