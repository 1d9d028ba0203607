//! The differences from stock that a verdict overlooks. Each is a row of a table in `docs/controllers.md`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::kind::Kind;
use crate::differential::{Difference, text};
use crate::harness::USAGE;

/// A scenario's objects on one cluster, as they are stored.
pub type Objects<'a> = [(Kind, &'a Value)];

/// One difference, with all that either side has left.
pub struct Case<'a> {
    pub difference: &'a Difference,
    pub stock: &'a Objects<'a>,
    pub candidate: &'a Objects<'a>,
}

enum Allowance {
    /// A part of a normalized object is not compared.
    Erases(fn(Kind, &mut Value)),
    /// Once this holds on either cluster, the scenario is judged no further.
    Ends(fn(&Objects<'_>) -> bool),
    /// The scenario ends at this difference, which is no find.
    Explains(fn(&Case<'_>) -> bool),
}

use Allowance::{Ends, Erases, Explains};

/// By the start of the row.
const ALLOWED: &[(&str, Allowance)] = &[
    ("A node that has gone", Ends(has_pod_without_node)),
    ("Type checks of a ValidatingAdmissionPolicy's expressions", Erases(type_checks)),
    (
        "The reclaim policy `Recycle`",
        Explains(|it| {
            it.any(Kind::PersistentVolume, |volume| {
                volume["spec"]["persistentVolumeReclaimPolicy"] == "Recycle"
                    && volume["status"]["phase"] != "Available"
                    && volume["status"]["phase"] != "Bound"
            })
        }),
    ),
    (
        "A CronJob's missed slots",
        Explains(|it| {
            it.any(Kind::CronJob, |cron| text(&cron["spec"]["schedule"]).contains([',', '-', '/']))
                && it.last_slots().is_lt()
        }),
    ),
    (
        "A CronJob's schedule is moved into the past",
        Explains(|it| {
            it.any(Kind::CronJob, |cron| cron["metadata"]["generation"] != 1) && it.last_slots().is_gt()
        }),
    ),
    (
        "A StatefulSet's pod without its claims' volumes",
        Explains(|it| {
            it.any(Kind::StatefulSet, |set| set["spec"]["volumeClaimTemplates"].is_array())
                && it.any(Kind::Pod, |pod| pod["spec"]["hostname"].is_null())
        }),
    ),
    (
        "A StatefulSet's `currentRevision`",
        Explains(|it| {
            it.is_at("StatefulSet", ".status.current")
                && it.any(Kind::StatefulSet, |set| set["spec"]["minReadySeconds"].is_i64())
        }),
    ),
    (
        "A Deployment that is rolled back",
        Explains(|it| {
            it.is_at("Deployment", ".status.conditions")
                && it.any(Kind::ReplicaSet, |set| {
                    set["metadata"]["annotations"]["deployment.kubernetes.io/revision-history"].is_string()
                })
        }),
    ),
    (
        "A pod that is being deleted",
        Explains(|it| {
            it.is_at("Pod", ".status.conditions")
                && it.difference.stock.contains("Taint manager")
                && of(it.candidate, Kind::Pod).any(is_deleted)
        }),
    ),
    (
        "A terminating pod whose owner has gone",
        Explains(|it| {
            it.is_at("PodDisruptionBudget", ".status")
                && of(it.candidate, Kind::Pod).filter(|pod| is_deleted(pod)).any(|pod| {
                    let owner = &pod["metadata"]["ownerReferences"][0]["uid"];
                    !it.candidate.iter().any(|(_, it)| it["metadata"]["uid"] == *owner && !is_deleted(it))
                })
        }),
    ),
    (
        "A bootstrap token whose expiry cannot be read",
        Explains(|it| of(it.candidate, Kind::Secret).any(has_unreadable_expiry)),
    ),
    (
        "A number that overflows",
        Explains(|it| it.stock.iter().chain(it.candidate).any(|(_, object)| overflows(object))),
    ),
    (
        "An owner that is being deleted, or a pod that has ended",
        Explains(|it| {
            let is_for_the_ended =
                it.is_at("Pod", ".status.resourceClaimStatuses") || it.difference.path == ".resourceclaims";
            let is_for_the_deleted =
                it.is_at("ControllerRevision", "") || it.difference.path == ".controllerrevisions";
            is_for_the_ended
                && it.any(Kind::Pod, |pod| {
                    is_deleted(pod) || ["Succeeded", "Failed"].contains(&text(&pod["status"]["phase"]))
                })
                || is_for_the_deleted
                    && of(it.candidate, Kind::StatefulSet)
                        .chain(of(it.candidate, Kind::DaemonSet))
                        .all(is_deleted)
        }),
    ),
    (
        "An address that an Endpoints lists twice",
        Explains(|it| it.is_at("EndpointSlice", ".endpoints") && it.any(Kind::Endpoints, repeats_an_address)),
    ),
    ("A ReplicaSet's `generation`", Erases(generation)),
    ("The annotation `pv.kubernetes.io/migrated-to`", Erases(migration)),
    (
        "A ControllerRevision that someone has edited",
        Explains(|it| {
            (it.is_at("ControllerRevision", "") || it.difference.path == ".controllerrevisions")
                && of(it.stock, Kind::ControllerRevision)
                    .any(|it| it["revision"] == 0 || it["metadata"]["ownerReferences"].is_null())
        }),
    ),
    (
        "A volume whose `claimRef` is incomplete or misnames its claim",
        Explains(|it| {
            let is_odd = |reference: &Value| {
                let misnames = |claim: &Value| {
                    let metadata = &claim["metadata"];
                    metadata["uid"] == reference["uid"]
                        && ["namespace", "name"].iter().any(|it| metadata[it] != reference[it])
                };
                reference["uid"].is_string()
                    && (reference["namespace"].is_null() || reference["name"].is_null())
                    || of(it.candidate, Kind::PersistentVolumeClaim).any(misnames)
            };
            it.is_at("PersistentVolume", ".status")
                && of(it.candidate, Kind::PersistentVolume).any(|it| is_odd(&it["spec"]["claimRef"]))
        }),
    ),
    (
        "A deleted volume that loses its `claimRef`",
        Explains(|it| {
            let is_bound = |volume: &&Value| is_deleted(volume) && volume["status"]["phase"] == "Bound";
            let is_protected = |volume: &Value| {
                items(&volume["metadata"]["finalizers"]).any(|it| it == "kubernetes.io/pv-protection")
            };
            of(it.candidate, Kind::PersistentVolume).filter(is_bound).any(|ours| {
                !of(it.stock, Kind::PersistentVolume)
                    .any(|it| it["metadata"]["name"] == ours["metadata"]["name"] && is_protected(it))
            })
        }),
    ),
    (
        "A Deployment's reason just after",
        Explains(|it| {
            let Difference { stock, candidate, .. } = it.difference;
            let says = |text: &str, words: [&str; 2]| words.iter().any(|it| text.contains(it));
            let (new, updated) =
                (["NewReplicaSetCreated", "Created new"], ["ReplicaSetUpdated", "is progressing"]);
            it.is_at("Deployment", ".status.conditions")
                && (says(stock, new) && says(candidate, updated)
                    || says(stock, updated) && says(candidate, new))
        }),
    ),
    (
        "Pod names",
        Explains(|it| {
            it.difference.path.ends_with(".message")
                && it.difference.candidate.replace("-*", "-") == it.difference.stock
        }),
    ),
    (
        "A quota's sum of quantities with an exponent",
        Explains(|it| {
            it.is_at("ResourceQuota", ".status.used")
                && it.difference.stock.starts_with('"')
                && it.difference.stock.contains('e')
        }),
    ),
    (
        "The pods of a node whose readiness is `Unknown`",
        Explains(|it| {
            it.is_at("Pod", ".status.conditions")
                && it.any(Kind::Node, |node| {
                    items(&node["status"]["conditions"])
                        .any(|it| it["type"] == "Ready" && it["status"] == "Unknown")
                })
        }),
    ),
    (
        "A node's `volumesAttached` that someone has edited",
        Explains(|it| {
            it.is_at("Node", ".status.volumesAttached")
                && it.difference.stock == "nothing"
                && of(it.stock, Kind::VolumeAttachment).any(|it| it["status"]["attached"] == true)
        }),
    ),
    (
        "The slices of a Service that is deleted with `orphan`",
        Explains(|it| {
            it.is_at("EndpointSlice", "")
                && it.any(Kind::EndpointSlice, |slice| {
                    slice["metadata"]["generateName"].is_string()
                        && slice["metadata"]["ownerReferences"].is_null()
                })
                && !it.any(Kind::Service, |_| true)
        }),
    ),
    (
        "A disk whose pod is evicted while it is being attached",
        Explains(|it| {
            (it.is_at("VolumeAttachment", "")
                || it.is_at("Node", ".status.volumesAttached")
                || it.difference.path == ".volumeattachments")
                && it.any(Kind::Node, |node| {
                    items(&node["spec"]["taints"]).any(|it| it["effect"] == "NoExecute")
                })
                && of(it.candidate, Kind::Pod).all(is_deleted)
        }),
    ),
    (
        "A ResourceClaim's finalizer after a crash",
        Explains(|it| {
            it.is_at("ResourceClaim", ".metadata.finalizers")
                && it.difference.stock == "nothing"
                && of(it.candidate, Kind::ResourceClaim).any(|claim| {
                    claim["metadata"]["finalizers"].is_array()
                        && claim["status"]["allocation"].is_null()
                        && !is_deleted(claim)
                })
        }),
    ),
    (
        "A CronJob whose status lists a Job without a name",
        Explains(|it| {
            of(it.stock, Kind::CronJob)
                .flat_map(|it| items(&it["status"]["active"]))
                .any(|job| job["name"].is_null())
        }),
    ),
    (
        "A Namespace that waits for its pods",
        Explains(|it| it.is_at("Namespace", ".status.conditions") && of(it.stock, Kind::Pod).any(is_deleted)),
    ),
    (
        "A taint's `timeAdded` on the last day",
        Explains(|it| it.is_at("Node", ".spec.taints") && it.difference.stock.starts_with("\"9999-12-31")),
    ),
    (
        "ClusterRoles that gather from one another",
        Explains(|it| {
            let gathering =
                of(it.stock, Kind::ClusterRole).filter(|role| role["aggregationRule"].is_object());
            it.is_at("ClusterRole", ".rules[") && gathering.count() > 1
        }),
    ),
];

pub fn erase(kind: Kind, object: &mut Value) {
    for (_, allowance) in ALLOWED {
        if let Erases(erase) = allowance {
            erase(kind, object);
        }
    }
}

/// The row that ends the scenario.
pub fn excuse(objects: &Objects<'_>) -> Option<&'static str> {
    ALLOWED.iter().find(|(_, it)| matches!(it, Ends(holds) if holds(objects))).map(|it| it.0)
}

impl Case<'_> {
    /// The row that allows it.
    pub fn explanation(&self) -> Option<&'static str> {
        ALLOWED.iter().find(|(_, it)| matches!(it, Explains(holds) if holds(self))).map(|it| it.0)
    }

    fn is_at(&self, kind: &str, path: &str) -> bool {
        self.difference.key.split('/').next() == Some(kind) && self.difference.path.starts_with(path)
    }

    /// On either side.
    fn any(&self, kind: Kind, test: impl Fn(&Value) -> bool) -> bool {
        of(self.stock, kind).chain(of(self.candidate, kind)).any(test)
    }

    /// Stock's, against the candidate's.
    fn last_slots(&self) -> std::cmp::Ordering {
        let [ours, theirs] = [self.stock, self.candidate]
            .map(|it| of(it, Kind::CronJob).map(|it| text(&it["status"]["lastScheduleTime"])).max());
        ours.cmp(&theirs)
    }
}

fn of<'a>(objects: &Objects<'a>, kind: Kind) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |it| it.0 == kind).map(|it| it.1)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn is_deleted(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

fn has_pod_without_node(objects: &Objects<'_>) -> bool {
    let exists = |name: &str| {
        name.starts_with("node-") || of(objects, Kind::Node).any(|it| it["metadata"]["name"] == name)
    };
    of(objects, Kind::Pod)
        .map(|pod| text(&pod["spec"]["nodeName"]))
        .any(|node| !node.is_empty() && !exists(node))
}

fn type_checks(kind: Kind, object: &mut Value) {
    if kind == Kind::ValidatingAdmissionPolicy {
        object["status"]["typeChecking"].take();
    }
}

/// Only whether it has been observed is compared.
fn generation(kind: Kind, object: &mut Value) {
    if kind == Kind::ReplicaSet {
        object["status"]["observedGeneration"] =
            (object["metadata"]["generation"].take() == object["status"]["observedGeneration"]).into();
    }
}

fn migration(kind: Kind, object: &mut Value) {
    if kind == Kind::PersistentVolume
        && let Some(annotations) = object["metadata"]["annotations"].as_object_mut()
    {
        annotations.remove("pv.kubernetes.io/migrated-to");
    }
}

/// By Go's reading of RFC 3339, which wants the capitals.
fn has_unreadable_expiry(secret: &Value) -> bool {
    let expiry = String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"]["expiration"])).unwrap())
        .unwrap_or_default();
    let has_zone = expiry.ends_with('Z') || expiry.contains('+');
    secret["type"] == "bootstrap.kubernetes.io/token"
        && !expiry.is_empty()
        && !(expiry.contains('T') && has_zone)
}

/// Go counts a duration in nanoseconds, and a metric in thousandths, in 64 bits, and an ordinal in 32.
fn overflows(value: &Value) -> bool {
    let is_too_much = |(name, value): (&String, &Value)| match &**name {
        "activeDeadlineSeconds" | "startingDeadlineSeconds" | "tolerationSeconds" => {
            value.as_i64() > Some(i64::MAX / 1_000_000_000)
        }
        "ordinals" => value["start"].as_i64() > Some(i64::from(i32::MAX) - 5),
        USAGE => text(value).ends_with('E'),
        _ => overflows(value),
    };
    value.as_object().is_some_and(|it| it.iter().any(is_too_much)) || items(value).any(overflows)
}

fn repeats_an_address(endpoints: &Value) -> bool {
    let addresses = items(&endpoints["subsets"])
        .flat_map(|it| items(&it["addresses"]).chain(items(&it["notReadyAddresses"])));
    let mut seen = std::collections::BTreeSet::new();
    addresses.into_iter().any(|it| !seen.insert(text(&it["ip"])))
}

#[test]
fn every_allowed_difference_is_in_the_manual() {
    let manual = include_str!("../../../docs/controllers.md");
    for (subject, _) in ALLOWED {
        assert!(manual.contains(&format!("\n| {subject}")), "docs/controllers.md has no row for {subject:?}");
    }
}
