//! Objects that need something that Regent lacks.

use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicy;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Node, PersistentVolume};
use regent_runtime::unstable::status::Severity::{self, Blocker, Warning};
use regent_runtime::unstable::status::Topic;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Findings, Survey};
use crate::api::{Path, Resource};
use crate::view::{Labels, from_slice};

/// With `Status`, the few fields of all these kinds that matter here.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    flex_volume: Option<IgnoredAny>,
    portworx_volume: Option<IgnoredAny>,
    persistent_volume_reclaim_policy: String,
    update_strategy: Strategy,
    device_selector: DeviceSelector,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Strategy {
    r#type: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeviceSelector {
    device_class_name: Option<IgnoredAny>,
    selectors: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    volumes_attached: Vec<Named>,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

/// Takes an object's name, annotations, spec and status.
type Test = fn(&str, &Labels, &Spec, &Status) -> bool;

struct Gap {
    severity: Severity,
    summary: &'static str,
    remedy: &'static str,
    test: Test,
}

const USE_STOCK: &str = "delete them, or stay with kube-controller-manager";

const NODES: &[Gap] = &[Gap {
    severity: Blocker,
    summary: "nodes have disks of a plug-in that Regent lacks, such as a FlexVolume driver, which would never be detached",
    remedy: "move those volumes to a CSI driver",
    test: |_, _, _, status| {
        let known = ["kubernetes.io/csi/", "kubernetes.io/iscsi/", "kubernetes.io/fc/"];
        status.volumes_attached.iter().any(|disk| !known.iter().any(|plugin| disk.name.starts_with(plugin)))
    },
}];
const VOLUMES: &[Gap] = &[
    Gap {
        severity: Warning,
        summary: "Regent neither attaches nor grows volumes of a FlexVolume driver",
        remedy: "move them to a CSI driver, unless theirs only mounts",
        test: |_, _, spec, _| spec.flex_volume.is_some(),
    },
    Gap {
        severity: Warning,
        summary: "Regent cannot delete Portworx volumes that no provisioner made",
        remedy: "set their reclaim policy to Retain, and delete them with Portworx's tools",
        test: |_, annotations, spec, _| {
            spec.portworx_volume.is_some()
                && spec.persistent_volume_reclaim_policy == "Delete"
                && annotations.get("pv.kubernetes.io/provisioned-by").is_none()
        },
    },
];
const STATEFUL_SETS: &[Gap] = &[Gap {
    severity: Blocker,
    summary: "StatefulSets have an update strategy that Regent lacks, and would not be rolled out",
    remedy: "use RollingUpdate or OnDelete",
    test: |_, _, spec, _| !["", "RollingUpdate", "OnDelete"].contains(&&*spec.update_strategy.r#type),
}];
const POLICIES: &[Gap] = &[Gap {
    severity: Warning,
    summary: "admission policies would get no type checks, though they would still be enforced",
    remedy: "try a changed policy with the action Warn first",
    test: |name, _, _, _| !name.starts_with("regent-fence."),
}];
const TAINT_RULES: &[Gap] = &[Gap {
    severity: Blocker,
    summary: "DeviceTaintRules select by class or by CEL, and would evict no pod",
    remedy: "select their devices by driver, pool and name",
    test: |_, _, Spec { device_selector: it, .. }, _| {
        it.device_class_name.is_some() || !it.selectors.is_empty()
    },
}];
const API_SERVICES: &[Gap] = &[Gap {
    severity: Severity::Unchecked,
    summary: "some APIs are unavailable, so their objects were not seen",
    remedy: "mend or remove them, and check again",
    test: |_, _, _, status| {
        status.conditions.iter().any(|it| it.r#type == "Available" && it.status != "True")
    },
}];
const OTHER_VERSION: &[Gap] = &[Gap {
    severity: Blocker,
    summary: "objects are served only at a version that Regent lacks, so their controller would not run",
    remedy: "upgrade Kubernetes first, or stay with kube-controller-manager",
    test: |_, _, _, _| true,
}];
const POD_GROUPS: &[Gap] = &[Gap {
    severity: Blocker,
    summary: "PodGroups would get no claims, and never be let go",
    remedy: USE_STOCK,
    test: |_, _, _, _| true,
}];
const POOL_REQUESTS: &[Gap] = &[Gap {
    severity: Blocker,
    summary: "ResourcePoolStatusRequests would get no answer",
    remedy: USE_STOCK,
    test: |_, _, _, _| true,
}];

pub(super) async fn check(survey: &Survey, findings: &mut Findings) {
    let lasting = [
        ("persistentvolume-attach-detach-controller", Resource::of::<Node>(), NODES),
        ("persistentvolume-binder-controller", Resource::of::<PersistentVolume>(), VOLUMES),
        (
            "garbage-collector-controller",
            Resource::new("apiregistration.k8s.io", "v1", "apiservices", ""),
            API_SERVICES,
        ),
        ("statefulset-controller", Resource::of::<StatefulSet>(), STATEFUL_SETS),
        (
            "validatingadmissionpolicy-status-controller",
            Resource::of::<ValidatingAdmissionPolicy>(),
            POLICIES,
        ),
    ];
    let mut kinds = Vec::from_iter(lasting.into_iter().filter(|it| survey.runs(it.0)).map(|it| (it.1, it.2)));
    for (controller, group, plural, gaps) in [
        ("device-taint-eviction-controller", "resource.k8s.io", "devicetaintrules", TAINT_RULES),
        ("resourceclaim-controller", "resource.k8s.io", "resourcepoolstatusrequests", POOL_REQUESTS),
        ("resourceclaim-controller", "scheduling.k8s.io", "podgroups", POD_GROUPS),
    ] {
        if !survey.runs(controller) {
            continue;
        }
        match served(survey, group, plural).await {
            Ok(resource) => kinds.extend(resource.map(|resource| (resource, gaps))),
            Err(error) => findings.cannot_read(Topic::Objects, plural, &error),
        }
    }
    for wanted in survey.inspector.unserved() {
        match served(survey, &wanted.group, &wanted.plural).await {
            Ok(resource) => kinds.extend(resource.map(|resource| (resource, OTHER_VERSION))),
            Err(error) => findings.cannot_read(Topic::Objects, &wanted.plural, &error),
        }
    }
    for (resource, gaps) in kinds {
        let objects = findings.objects(Topic::Objects, &survey.api, resource.collection("")).await;
        for Gap { severity, summary, remedy, test } in gaps {
            let found = objects
                .iter()
                .filter(|((meta, notes), spec, status)| test(&meta.key.name, notes, spec, status));
            let names = found.map(|((meta, _), ..)| format!("{resource} {}", meta.key)).collect();
            findings.about(*severity, Topic::Objects, summary, remedy, names);
        }
    }
}

/// At any version, since these kinds are not stable yet.
async fn served(
    Survey { api, .. }: &Survey,
    group: &str,
    plural: &str,
) -> Result<Option<Resource>, crate::api::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Document {
        versions: Vec<Version>,
        resources: Vec<Named>,
    }
    #[derive(Deserialize)]
    struct Version {
        version: String,
    }
    let read = async |path: Path| match api.get_as(path, "application/json").await {
        Err(error) if error.is_not_found() => Ok::<_, crate::api::Error>(Document::default()),
        other => Ok(from_slice(&other?)?),
    };
    let path = Path::root("apis").join(group);
    for Version { version } in read(path.clone()).await?.versions {
        if read(path.clone().join(&version)).await?.resources.iter().any(|it| it.name == plural) {
            return Ok(Some(Resource::new(group, &version, plural, "")));
        }
    }
    Ok(None)
}
