//! The one table of allowed differences.

use super::*;

/// By the start of the row.
pub(super) const ALLOWED: &[(&str, Allowance)] = &[
    ("A node that has gone", Ends(has_pod_without_node)),
    ("Type checks of a ValidatingAdmissionPolicy's expressions", Erases(type_checks)),
    (
        "Messages of events, of an autoscaler's conditions, and of failures",
        Explains(|it| {
            it.is_at("PersistentVolume", ".status.message")
                && of(it.stock, Kind::PersistentVolume).any(|volume| volume["status"]["phase"] == "Failed")
        }),
    ),
    (
        "An empty label that someone has put on a Service's empty slice",
        Explains(|it| it.is_at("EndpointSlice", ".metadata.labels") && it.difference.stock == r#""""#),
    ),
    (
        "A Parallel StatefulSet with `maxUnavailable`",
        Explains(|it| {
            let is_stuck = |set: &Value| {
                set["spec"]["podManagementPolicy"] == "Parallel"
                    && set["status"]["currentRevision"] != set["status"]["updateRevision"]
                    && set["status"]["availableReplicas"] != set["status"]["replicas"]
            };
            crate::generated::stage::gates().is_some() && of(it.stock, Kind::StatefulSet).any(is_stuck)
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
                && it.any(Kind::Pod, |pod| {
                    pod["spec"]["hostname"].is_null()
                        || !items(&pod["spec"]["volumes"]).any(|it| it["persistentVolumeClaim"].is_object())
                })
        }),
    ),
    (
        "A StatefulSet's `currentRevision`",
        Explains(|it| {
            it.is_at("StatefulSet", ".status.current")
                && it.any(Kind::StatefulSet, |set| {
                    set["spec"]["minReadySeconds"].is_i64()
                        || set["spec"]["updateStrategy"]["type"] == "OnDelete"
                })
        }),
    ),
    (
        "A claim that its StatefulSet's retention policy no longer gives up",
        Explains(|it| {
            it.is_at("PersistentVolumeClaim", ".metadata.ownerReferences")
                && ["StatefulSet", "Pod"].iter().any(|owner| it.difference.stock.contains(owner))
                && it.any(Kind::StatefulSet, |set| set["metadata"]["generation"] != 1)
        }),
    ),
    (
        "A pod that a Job has deleted itself",
        Explains(|it| {
            let has_failed = |job: &Value| {
                items(&job["status"]["conditions"]).any(|condition| condition["reason"] == "PodFailurePolicy")
            };
            let is_dismissed = |pod: &Value| {
                is_deleted(pod)
                    && pod["status"]["phase"] == "Failed"
                    && pod["metadata"]["finalizers"].is_null()
            };
            of(it.stock, Kind::Job).any(has_failed)
                && of(it.candidate, Kind::Job)
                    .all(|job| !has_failed(job) && job["metadata"]["generation"] != 1)
                && of(it.candidate, Kind::Pod).any(is_dismissed)
        }),
    ),
    (
        "A Job whose `startTime` is in the future",
        Explains(|it| {
            let is_early = |job: &Value| text(&job["status"]["completionTime"]) > "2100";
            it.is_at("Job", ".status")
                && of(it.candidate, Kind::Job).any(is_early)
                && !of(it.stock, Kind::Job).any(is_early)
        }),
    ),
    (
        "A Job whose status the server refuses",
        Explains(|it| {
            let counts_too_many = |job: &Value| {
                job["spec"]["completionMode"] == "Indexed"
                    && job["status"]["succeeded"].is_u64()
                    && job["status"]["completedIndexes"].is_null()
            };
            it.is_at("Pod", "")
                && of(it.stock, Kind::Job).any(counts_too_many)
                && of(it.stock, Kind::Pod).any(is_deleted)
        }),
    ),
    (
        "The status of a StatefulSet that is deleted with `orphan`",
        Explains(|it| {
            it.is_at("StatefulSet", ".status")
                && of(it.candidate, Kind::StatefulSet).all(is_deleted)
                && of(it.stock, Kind::ControllerRevision)
                    .any(|it| it["metadata"]["ownerReferences"].is_null())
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
                && of(it.stock, Kind::Pod)
                    .flat_map(|pod| items(&pod["status"]["conditions"]))
                    .any(|condition| text(&condition["reason"]).ends_with("TaintManager"))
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
            let is_for_the_ended = it.is_at("Pod", ".status.resourceClaimStatuses")
                || it.difference.path == ".resourceclaims"
                || it.difference.stock == "nothing"
                    && [".status.allocation", ".metadata.finalizers"]
                        .iter()
                        .any(|path| it.is_at("ResourceClaim", path))
                    && of(it.candidate, Kind::ResourceClaim)
                        .all(|claim| claim["status"]["reservedFor"].is_null());
            let is_for_the_deleted = it.is_at("ControllerRevision", "")
                || it.difference.path == ".controllerrevisions"
                || it.is_at("StatefulSet", ".status") && it.difference.path.ends_with("Revision");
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
        Explains(|it| {
            // Slices are paired by their endpoints, so other host names can show as other ports.
            [".endpoints", ".ports"].iter().any(|path| it.is_at("EndpointSlice", path))
                && it.any(Kind::Endpoints, repeats_an_address)
        }),
    ),
    ("A ReplicaSet's `generation`", Erases(generation)),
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
        "A bound volume whose `claimRef` loses its UID",
        Explains(|it| {
            let is_reserved_for = |claim: &Value| {
                of(it.stock, Kind::PersistentVolume).any(|volume| {
                    let reference = &volume["spec"]["claimRef"];
                    volume["metadata"]["name"] == claim["spec"]["volumeName"]
                        && reference["name"] == claim["metadata"]["name"]
                        && reference["uid"].is_null()
                })
            };
            let is_binding = it.is_at("PersistentVolume", ".status")
                || it.is_at("PersistentVolume", ".spec.claimRef.uid")
                || it.is_at("PersistentVolumeClaim", ".status");
            is_binding
                && of(it.stock, Kind::PersistentVolumeClaim)
                    .any(|claim| claim["status"]["phase"] == "Lost" && is_reserved_for(claim))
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
        "An entry of `volumesAttached` of another plug-in",
        Explains(|it| {
            it.is_at("Node", ".status.volumesAttached")
                && of(it.candidate, Kind::Node)
                    .flat_map(|node| items(&node["status"]["volumesAttached"]))
                    .any(|entry| {
                        let plugins = ["kubernetes.io/csi/", "kubernetes.io/iscsi/", "kubernetes.io/fc/"];
                        !plugins.iter().any(|it| text(&entry["name"]).starts_with(it))
                    })
        }),
    ),
    (
        "An autoscaler's `observedGeneration`",
        Explains(|it| {
            it.is_at("HorizontalPodAutoscaler", ".status.observedGeneration")
                && it.difference.stock == "nothing"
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
        "An autoscaler's `lastScaleTime` after a crash",
        Explains(|it| it.was_killed && it.is_at("HorizontalPodAutoscaler", ".status.lastScaleTime")),
    ),
    (
        "Another's finalizer that an object lists twice",
        Explains(|it| {
            let has_twins = |object: &Value| {
                let names = items(&object["metadata"]["finalizers"]).map(text);
                repeats(names.filter(|name| name.starts_with("example.com/")))
            };
            it.difference.path.starts_with(".metadata.finalizers")
                && it.candidate.iter().any(|(kind, object)| it.is_at(kind.name(), "") && has_twins(object))
        }),
    ),
    (
        "One refused write of a StatefulSet",
        Explains(|it| {
            let claims = |side| of(side, Kind::PersistentVolumeClaim).count();
            let lacks_pods = |set: &Value| {
                set["spec"]["podManagementPolicy"] == "Parallel"
                    && set["spec"]["replicas"].as_u64() > Some(of(it.stock, Kind::Pod).count() as u64)
            };
            (it.is_at("PersistentVolumeClaim", "") || it.difference.path == ".persistentvolumeclaims")
                && claims(it.candidate) > claims(it.stock)
                && of(it.stock, Kind::StatefulSet).any(lacks_pods)
        }),
    ),
    (
        "A condition that someone has put on a StatefulSet",
        Explains(|it| it.is_at("StatefulSet", ".status.conditions") && it.difference.stock == "nothing"),
    ),
    (
        "An object that owns itself",
        Explains(|it| {
            it.stock.iter().any(|(_, object)| {
                let metadata = &object["metadata"];
                items(&metadata["finalizers"]).any(|it| it == "foregroundDeletion")
                    && items(&metadata["ownerReferences"]).any(|owner| owner["uid"] == metadata["uid"])
            })
        }),
    ),
    (
        "A ResourceClaim that is also reserved for something other than a pod",
        Explains(|it| {
            it.is_at("ResourceClaim", ".status.reservedFor")
                && of(it.candidate, Kind::ResourceClaim)
                    .flat_map(|claim| items(&claim["status"]["reservedFor"]))
                    .any(|user| user["resource"] != "pods" || !text(&user["apiGroup"]).is_empty())
        }),
    ),
    (
        "Subsets of an Endpoints that give one name to two ports",
        Explains(|it| {
            let clashes = |endpoints: &Value| {
                let ports = || items(&endpoints["subsets"]).flat_map(|it| items(&it["ports"]));
                ports().any(|one| ports().any(|other| one["name"] == other["name"] && one != other))
            };
            it.is_at("EndpointSlice", "") && of(it.stock, Kind::Endpoints).any(clashes)
        }),
    ),
    (
        "A mirrored or empty slice that has lost its owner",
        Explains(|it| {
            let is_empty = |slice: &Value| items(&slice["endpoints"]).next().is_none();
            it.is_at("EndpointSlice", ".metadata.ownerReferences")
                && (it.difference.candidate.contains("\"Endpoints\"")
                    || of(it.stock, Kind::EndpointSlice).all(is_empty))
                && it.difference.stock == "nothing"
        }),
    ),
    ("A ResourceClaim from a template", Explains(|it| it.is_at("ResourceClaim", ".metadata.uid"))),
    (
        "An EndpointSlice whose ports change",
        Explains(|it| {
            it.is_at("EndpointSlice", ".metadata.annotations") && it.difference.stock == "null"
                || it.is_at("EndpointSlice", ".metadata.finalizers") && it.difference.stock == "nothing"
        }),
    ),
    (
        "A reference from a cluster-wide object to an owner in a Namespace",
        Explains(|it| {
            let scope = |kind: &str| {
                Kind::ALL.iter().find(|it| it.name().eq_ignore_ascii_case(kind)).map(|it| it.scope())
            };
            let is_crossing = |(kind, object): &(Kind, &Value)| {
                it.is_at(kind.name(), ".metadata.ownerReferences")
                    && kind.scope() == Scope::Cluster
                    && items(&object["metadata"]["ownerReferences"])
                        .any(|owner| scope(text(&owner["kind"])) == Some(Scope::Namespaced))
            };
            it.candidate.iter().any(is_crossing)
        }),
    ),
    (
        "A ServiceCIDR that shares its addresses only with terminating ones",
        Explains(|it| {
            let terminating = |side| of(side, Kind::ServiceCIDR).filter(|range| is_deleted(range)).count();
            it.is_at("ServiceCIDR", "")
                && terminating(it.candidate) > 1
                && terminating(it.stock) > 0
                && of(it.candidate, Kind::IPAddress).next().is_some()
        }),
    ),
    (
        "A ServiceCIDR's `Ready` condition",
        Explains(|it| {
            it.is_at("ServiceCIDR", ".status.conditions")
                && [".observedGeneration", ".lastTransitionTime"]
                    .iter()
                    .any(|end| it.difference.path.ends_with(end))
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
