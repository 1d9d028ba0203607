//! Changes of metadata and of a Secret's keys, whose meaning Kubernetes documents but the schema does not give.

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use serde_json::{Value, json};

use super::Pick;
use super::words::{LABEL_VALUES, LABELS, TIMES};
use crate::differential::manifests::With;
use crate::differential::text;
use crate::generated::kind::Kind;
use crate::generated::script::Edit;

const NUMBERS: &[&str] =
    &["0", "1", "2", "7", "-1", "+3", "007", "2147483647", "9223372036854775807", "1.5", "a", ""];
const SWITCHES: &[&str] = &["true", "false", "True", "yes", ""];
const MODES: &[&str] = &["Auto", "auto", "AUTO", "Disabled", ""];
const DATES: &[&str] = &["2020-01-01", "2099-01-01", "2020-1-1", "a", ""];
const CLASSES: &[&str] = &["{ns}", "{ns}-absent"];
const MOMENTS: &[&str] = &[
    "2099-01-01T00:00:00+05:30",
    "2099-01-01T00:00:00.5Z",
    "2099-01-01 00:00:00Z",
    "2099-01-01t00:00:00z",
    "2099-01-01",
    "a",
    "",
];

#[derive(Clone, Copy)]
enum Map {
    Annotations,
    Labels,
    Data,
}

type Key = (Map, &'static str, &'static [&'static str]);

fn well_known(kind: Kind) -> &'static [Key] {
    use Map::{Annotations, Data, Labels};
    match kind {
        Kind::Deployment | Kind::ReplicaSet => &[
            (Annotations, "deployment.kubernetes.io/revision", NUMBERS),
            (Annotations, "deployment.kubernetes.io/desired-replicas", NUMBERS),
            (Annotations, "deployment.kubernetes.io/max-replicas", NUMBERS),
            (Annotations, "deployment.kubernetes.io/revision-history", NUMBERS),
            (Annotations, "kubernetes.io/change-cause", &["a", ""]),
            (Annotations, "kubectl.kubernetes.io/last-applied-configuration", &["{}"]),
        ],
        Kind::DaemonSet | Kind::StatefulSet => &[
            (Annotations, "deprecated.daemonset.template.generation", NUMBERS),
            (Annotations, "kubernetes.io/change-cause", &["a", ""]),
        ],
        Kind::Pod => &[
            (Annotations, "controller.kubernetes.io/pod-deletion-cost", NUMBERS),
            (Annotations, "batch.kubernetes.io/job-completion-index", NUMBERS),
            (Annotations, "batch.kubernetes.io/job-index-failure-count", NUMBERS),
            (Annotations, "kubernetes.io/config.mirror", &["a"]),
            (Labels, "statefulset.kubernetes.io/pod-name", &["web-0", "a"]),
            (Labels, "apps.kubernetes.io/pod-index", NUMBERS),
        ],
        Kind::Service => &[
            (Annotations, "service.kubernetes.io/topology-mode", MODES),
            (Annotations, "service.kubernetes.io/topology-aware-hints", MODES),
            (Labels, "service.kubernetes.io/headless", &["", "a"]),
            (Labels, "kubernetes.io/service-name", &["other"]),
            (Labels, "endpointslice.kubernetes.io/managed-by", &["other"]),
        ],
        Kind::Endpoints => &[
            (Labels, "endpointslice.kubernetes.io/skip-mirror", SWITCHES),
            (Labels, "endpoints.kubernetes.io/managed-by", &["endpoint-controller", "other"]),
            (Annotations, "control-plane.alpha.kubernetes.io/leader", &["{}", ""]),
            (Annotations, "endpoints.kubernetes.io/over-capacity", &["truncated"]),
            (Annotations, "kubectl.kubernetes.io/last-applied-configuration", &["{}"]),
        ],
        Kind::EndpointSlice => &[
            (Labels, "endpointslice.kubernetes.io/managed-by", &["endpointslice-controller.k8s.io", "other"]),
            (Labels, "kubernetes.io/service-name", &["web", "absent"]),
        ],
        Kind::Node => &[
            (Annotations, "volumes.kubernetes.io/controller-managed-attach-detach", SWITCHES),
            (Annotations, "node.alpha.kubernetes.io/ttl", NUMBERS),
            (Labels, "kubernetes.io/os", &["linux", "windows", ""]),
            (Labels, "beta.kubernetes.io/os", &["linux", "windows"]),
            (Labels, "kubernetes.io/arch", &["arm64"]),
            (Labels, "beta.kubernetes.io/arch", &["amd64"]),
            (Labels, "topology.kubernetes.io/zone", &["a", "b", ""]),
            (Labels, "node.kubernetes.io/exclude-disruption", SWITCHES),
        ],
        Kind::PersistentVolume => &[
            (Annotations, "pv.kubernetes.io/bound-by-controller", SWITCHES),
            (Annotations, "pv.kubernetes.io/provisioned-by", &["{ns}", "example.com/csi", ""]),
            (Annotations, "pv.kubernetes.io/migrated-to", &["example.com/csi"]),
            (Annotations, "volume.beta.kubernetes.io/storage-class", CLASSES),
        ],
        Kind::PersistentVolumeClaim => &[
            (Annotations, "pv.kubernetes.io/bind-completed", SWITCHES),
            (Annotations, "pv.kubernetes.io/bound-by-controller", SWITCHES),
            (Annotations, "volume.kubernetes.io/selected-node", &["node-a", "absent", ""]),
            (Annotations, "volume.kubernetes.io/storage-provisioner", &["example.com/csi", "other"]),
            (Annotations, "volume.beta.kubernetes.io/storage-provisioner", &["example.com/csi", "other"]),
            (Annotations, "volume.beta.kubernetes.io/storage-class", CLASSES),
        ],
        Kind::Secret => &[
            (Annotations, "kubernetes.io/service-account.name", &["robot", "default", "absent"]),
            (Annotations, "kubernetes.io/service-account.uid", &["uid:ServiceAccount/robot", "a", ""]),
            (Labels, "kubernetes.io/legacy-token-last-used", DATES),
            (Labels, "kubernetes.io/legacy-token-invalid-since", DATES),
            (Data, "token", &["a", ""]),
            (Data, "ca.crt", &["a", ""]),
            (Data, "namespace", &["a", ""]),
            (Data, "expiration", TIMES),
            (Data, "expiration", MOMENTS),
            (Data, "token-id", &["abcdef", ""]),
            (Data, "token-secret", &["fedcba9876543210", "a", ""]),
            (Data, "usage-bootstrap-signing", SWITCHES),
        ],
        Kind::ConfigMap => &[(Annotations, "kubernetes.io/description", &["a", ""])],
        Kind::ResourceClaim => &[(Annotations, "resource.kubernetes.io/pod-claim-name", &["own", "absent"])],
        _ => &[],
    }
}

/// `others` may become its owners.
pub fn of_object(rng: &mut Rng, object: &Value, others: &[(Kind, String)]) -> Edit {
    let keys = well_known(Kind::of(object));
    if !keys.is_empty() && rng.chance(60) {
        let (map, key, values) = rng.pick(keys);
        let value = Some(rng.pick(values)).filter(|_| rng.chance(85));
        return match map {
            Map::Annotations => Edit::entry("/metadata/annotations", key, value),
            Map::Labels => Edit::entry("/metadata/labels", key, value),
            Map::Data => Edit::entry("/data", key, value.map(|it| BASE64_STANDARD.encode(it))),
        };
    }
    match rng.u8(..8) {
        0 => Edit::new("/metadata/finalizers/9", "example.com/hold"),
        1 => Edit::new(rng.pick(&["/metadata/finalizers", "/metadata/ownerReferences"]), Value::Null),
        2 | 3 => Edit::new("/metadata/ownerReferences/9", owner(rng, others)),
        _ => of_template(rng, "/metadata"),
    }
}

pub fn of_template(rng: &mut Rng, pointer: &str) -> Edit {
    let map = rng.pick(&["labels", "labels", "annotations"]);
    Edit::entry(
        &format!("{pointer}/{map}"),
        rng.pick(LABELS),
        Some(rng.pick(LABEL_VALUES)).filter(|_| rng.chance(75)),
    )
}

fn owner(rng: &mut Rng, others: &[(Kind, String)]) -> Value {
    let known = rng.choice(others).filter(|_| rng.chance(85));
    let reference = known.map_or(Kind::ConfigMap.reference("absent"), |(kind, name)| kind.reference(name));
    let flaw = match rng.u8(..12) {
        0 => json!({"kind": text(&reference["kind"]).to_lowercase()}),
        1 => json!({"uid": Kind::Pod.uid("absent")}),
        2 => json!({"apiVersion": "absent.example.com/v1"}),
        _ => json!({}),
    };
    reference.with(flaw).with(json!({"controller": rng.chance(30), "blockOwnerDeletion": rng.bool()}))
}
