//! Holds the controllers to the newest API that `k8s-openapi` describes, so that a new release fails a test.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// The release that the tests run against.
const TESTED: &str = "v1_34";
const NEWEST: &str = "v1_37";

const MODULES: &[&str] = &[
    "api/admissionregistration/v1",
    "api/apps/v1",
    "api/autoscaling/v1",
    "api/autoscaling/v2",
    "api/batch/v1",
    "api/certificates/v1",
    "api/coordination/v1",
    "api/core/v1",
    "api/discovery/v1",
    "api/networking/v1",
    "api/policy/v1",
    "api/rbac/v1",
    "api/resource/v1",
    "api/storage/v1",
    "apimachinery/pkg/apis/meta/v1",
];

/// The types that a controller writes from a struct of its own, and so without any field that it does not know.
/// Everything else goes back as the JSON that came.
const REBUILT: &[&str] = &[
    "aggregation_rule",
    "attached_volume",
    "certificate_signing_request_status",
    "container_resource_metric_status",
    "cron_job_status",
    "cross_version_object_reference",
    "endpoint",
    "endpoint_address",
    "endpoint_conditions",
    "endpoint_hints",
    "endpoint_port",
    "endpoint_subset",
    "external_metric_status",
    "lease_spec",
    "metric_identifier",
    "metric_status",
    "metric_value_status",
    "object_metric_status",
    "object_reference",
    "owner_reference",
    "pods_metric_status",
    "policy_rule",
    "resource_claim_consumer_reference",
    "resource_metric_status",
    "resource_quota_status",
    "service_cidr_status",
    "taint",
    "validating_admission_policy_status",
];

/// Each field that a type has gained since [`TESTED`], under what it means for the controllers.
const ADDED: &[(&str, &[&str])] = &[
    (
        "the kubelet's, and a template is copied whole",
        &[
            "cluster_trust_bundle_projection.user",
            "config_map_volume_source.default_user",
            "downward_api_volume_file.user",
            "downward_api_volume_source.default_user",
            "empty_dir_volume_source.mode",
            "grpc_action.mode",
            "http_get_action.protocol",
            "key_to_path.user",
            "pod_certificate_projection.user",
            "pod_certificate_projection.user_annotations",
            "projected_volume_source.default_user",
            "secret_volume_source.default_user",
            "service_account_token_projection.user",
            "volume_mount.bind_mount_options",
        ],
    ),
    (
        "a report that no controller acts on",
        &[
            "csi_node.status",
            "node_status.declared_features",
            "node_system_info.running_in_user_namespace",
            "persistent_volume_claim_status.health_status",
            "pod_status.allocated_resources",
            "pod_status.node_allocatable_resource_claim_statuses",
            "pod_status.resources",
            "pod_status.volume_health",
            "resource_health.message",
            "volume_mount_status.volume_status",
        ],
    ),
    (
        "for the scheduler, the kubelet or a driver",
        &[
            "csi_driver_spec.prevent_pod_scheduling_if_missing",
            "csi_driver_spec.service_account_token_in_secrets",
            "device.node_allocatable_resources",
            "device_attribute.bools",
            "device_attribute.ints",
            "device_attribute.strings",
            "device_attribute.versions",
            "device_counter_consumption.compatibility_groups",
            "device_request_allocation_result.skip_node_operations",
            "device_sub_request.derived_attributes",
            "exact_device_request.derived_attributes",
            "node_spec.pod_preemption_policy",
            "pod_spec.eviction_responders",
            "resource_slice_spec.partition_type_attribute",
            "resource_slice_spec.skip_node_operations",
        ],
    ),
    (
        "behind the gate GenericWorkload, which is refused",
        &["job_spec.scheduling", "pod_spec.scheduling_group"],
    ),
    ("written by its controller", &["horizontal_pod_autoscaler_condition.observed_generation"]),
    ("only in the answer to a sharded list, which Regent never asks for", &["list_meta.shard_info"]),
];

/// The schema lists no enum's values, but a text field's description usually names them. These are the fields whose
/// description has gained a capitalised word.
const REWORDED: &[(&str, &[&str])] = &[
    ("new values, which are handled", &["device_taint.effect", "toleration.operator"]),
    (
        "behind the gate GenericWorkload, which is refused",
        &["pod_resource_claim.resource_claim_template_name", "pod_resource_claim_status.resource_claim_name"],
    ),
    (
        "no new value",
        &[
            "cel_device_selector.expression",
            "config_map_key_selector.key",
            "device_constraint.distinct_attribute",
            "device_constraint.match_attribute",
            "pod_spec.preemption_policy",
            "resource_pool.name",
            "rolling_update_stateful_set_strategy.max_unavailable",
        ],
    ),
];

fn sources() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--format-version=1", "--locked", "--filter-platform=host-tuple"]);
    let output = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let package =
        metadata["packages"].as_array().unwrap().iter().find(|it| it["name"] == "k8s-openapi").unwrap();
    Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("src")
}

/// Each field's description if it holds text, and otherwise nothing.
type Fields = BTreeMap<String, String>;

/// By each type's module and its file's name.
fn types(release: &Path) -> BTreeMap<(&'static str, String), Fields> {
    let mut types = BTreeMap::new();
    for module in MODULES {
        for file in std::fs::read_dir(release.join(module)).unwrap().map(|entry| entry.unwrap().path()) {
            let (mut fields, mut description) = (Fields::new(), String::new());
            for line in std::fs::read_to_string(&file).unwrap().lines() {
                match line.strip_prefix("    pub ").and_then(|field| field.split_once(": ")) {
                    Some((name, kind)) => {
                        let is_text = kind.contains("String") && !kind.contains("Map");
                        fields.insert(name.into(), if is_text { description.clone() } else { String::new() });
                    }
                    None if line.starts_with("    ///") => description += &line[7..],
                    None => description.clear(),
                }
            }
            types.insert((*module, file.file_stem().unwrap().display().to_string()), fields);
        }
    }
    types
}

/// The first word of a sentence does not count.
fn has_new_name(old: &str, new: &str) -> bool {
    let words = |text: &str| {
        Vec::from_iter(
            text.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()).map(String::from),
        )
    };
    let known = words(&old.to_lowercase());
    let mut inner = new.split(". ").flat_map(|sentence| words(sentence).into_iter().skip(1));
    inner.any(|word| word.starts_with(char::is_uppercase) && !known.contains(&word.to_lowercase()))
}

#[test]
fn every_field_that_is_newer_than_the_tested_release_is_accounted_for_and_none_is_dropped() {
    let sources = sources();
    let names =
        std::fs::read_dir(&sources).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let newest = names.filter(|name| name.starts_with("v1_")).max().unwrap();
    assert_eq!(
        newest, NEWEST,
        "go through that release's notes, and add it to docs/versions.md and the gates"
    );

    let (tested, newest) = (types(&sources.join(TESTED)), types(&sources.join(NEWEST)));
    let (mut added, mut reworded) = (BTreeSet::new(), BTreeSet::new());
    for (key @ (_, name), known) in &tested {
        let fields = newest.get(key).into_iter().flatten();
        let changed = fields
            .clone()
            .filter(|(field, text)| known.get(*field).is_some_and(|old| has_new_name(old, text)));
        reworded.extend(changed.map(|(field, _)| format!("{name}.{field}")));
        let new = Vec::from_iter(fields.map(|(field, _)| field).filter(|field| !known.contains_key(*field)));
        assert!(new.is_empty() || !REBUILT.contains(&&**name), "a write of a {name} would drop {new:?}");
        added.extend(new.iter().map(|field| format!("{name}.{field}")));
    }
    let listed = |all: &[(&str, &[&str])]| {
        BTreeSet::from_iter(all.iter().flat_map(|(_, fields)| *fields).map(ToString::to_string))
    };
    assert_eq!(added, listed(ADDED));
    assert_eq!(reworded, listed(REWORDED));
    for name in REBUILT {
        assert!(tested.keys().any(|(_, known)| known == name), "there is no type {name}");
    }
}
