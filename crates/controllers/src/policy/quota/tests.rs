use std::sync::Arc;

use serde_json::{Value, json};

use super::usage::Measure;
use super::view::Quota;
use crate::features::Features;
use crate::sample::{NOW, ago, decode, running, with};

#[test]
fn a_pod_is_charged_for_the_most_that_it_needs_at_once() {
    let asks = |cpu| json!({"name": "app", "resources": {"requests": {"cpu": cpu, "memory": "1Gi", "example.com/gpu": "1"}}});
    let (sidecar, two) = (
        with(asks("2"), json!({"restartPolicy": "Always"})),
        json!({"spec": {"containers": [asks("1"), asks("500m")]}}),
    );
    let deleted =
        |seconds| json!({"metadata": {"deletionTimestamp": ago(seconds), "deletionGracePeriodSeconds": 30}});
    for (name, changes, expected) in [
        ("cpu", json!({}), Some("1500m")),
        ("requests.memory", json!({}), Some("2Gi")),
        ("requests.example.com/gpu", json!({}), Some("2")),
        ("limits.cpu", json!({"spec": {"overhead": {"cpu": "1"}}}), Some("0")),
        ("cpu", json!({"spec": {"overhead": {"cpu": "1"}}}), Some("2500m")),
        ("cpu", json!({"spec": {"initContainers": [asks("3"), sidecar]}}), Some("3500m")),
        ("cpu", json!({"spec": {"initContainers": [sidecar, asks("3")]}}), Some("5")),
        ("cpu", json!({"spec": {"resources": {"requests": {"cpu": "9"}}}}), Some("9")),
        ("cpu", json!({"status": {"containerStatuses": [asks("4")]}}), Some("8")),
        (
            "cpu",
            json!({"status": {"containerStatuses": [asks("100m")], "conditions": [{"type": "PodResizePending", "reason": "Infeasible"}]}}),
            Some("200m"),
        ),
        ("pods", json!({"status": {"phase": "Succeeded"}}), Some("0")),
        ("count/pods", json!({"status": {"phase": "Succeeded"}}), Some("1")),
        ("pods", deleted(30), Some("1")),
        ("pods", deleted(31), Some("0")),
        ("limits.example.com/gpu", json!({}), None),
    ] {
        let pod = running("pod", with(two.clone(), changes.clone()));
        assert_eq!(
            json!(Measure::of(name, Features::of(34)).map(|it| it.of_pod(&pod, Features::of(34), NOW))),
            json!(expected),
            "{name} {changes}"
        );
    }
}

#[test]
fn from_1_37_a_resize_that_moves_an_amount_between_containers_is_charged_once() {
    let has = |name, cpu| json!({"name": name, "resources": {"requests": {"cpu": cpu}}});
    let infeasible = json!([{"type": "PodResizePending", "reason": "Infeasible"}]);
    let allotted = |name, cpu| with(has(name, "1"), json!({"allocatedResources": {"cpu": cpu}}));
    for (status, expected) in [
        (json!({}), ["4", "4"]),
        (json!({"containerStatuses": [has("a", "3"), has("b", "1")]}), ["6", "4"]),
        (json!({"containerStatuses": [allotted("a", "5"), allotted("b", "2")]}), ["4", "7"]),
        (json!({"containerStatuses": [has("a", "1"), has("b", "1")], "conditions": infeasible}), ["2", "2"]),
    ] {
        let pod =
            running("pod", json!({"spec": {"containers": [has("a", "1"), has("b", "3")]}, "status": status}));
        let charge =
            |minor| Measure::of("cpu", Features::of(minor)).unwrap().of_pod(&pod, Features::of(minor), NOW);
        assert_eq!(json!([36, 37].map(charge)), json!(expected), "{status}");
    }
}

#[test]
fn a_claim_is_charged_as_an_extended_resource_for_what_its_pod_is_not() {
    const GPU: &str = "example.com/gpu";
    let class =
        [Arc::new(decode(json!({"metadata": {"name": "gpu"}, "spec": {"extendedResourceName": GPU}})))];
    let claim = |name: &str, age, is_schedulers: bool| {
        Arc::new(decode(json!({
            "metadata": {
                "name": name, "uid": name, "creationTimestamp": ago(age), "ownerReferences": [{"uid": "pod", "controller": true}],
                "annotations": {"resource.kubernetes.io/extended-resource-claim": is_schedulers.to_string()},
            },
            "spec": {"devices": {"requests": [{"exactly": {"deviceClassName": "gpu", "count": 2}}]}},
        })))
    };
    let named = |name| json!({"extendedResourceClaimStatus": {"resourceClaimName": name}});
    for (resource, claims, status, expected) in [
        (GPU, vec![claim("a", 1, false)], json!({}), "2"),
        (GPU, vec![claim("a", 1, true)], json!({}), "0"),
        (GPU, vec![claim("a", 1, true), claim("b", 2, true)], json!({}), "2"),
        (GPU, vec![claim("a", 1, true)], named("b"), "2"),
        (GPU, vec![claim("a", 1, true)], json!({"phase": "Succeeded"}), "2"),
        ("deviceclass.resource.kubernetes.io/gpu", vec![claim("a", 1, true)], named("a"), "2"),
    ] {
        let pod = running(
            "pod",
            json!({"spec": {"containers": [{"resources": {"requests": {GPU: "2"}}}]}, "status": status}),
        );
        let added = super::extended::of_claims(resource, &class, &claims, &[pod], (Features::of(36), NOW));
        assert!(class[0].backs(resource));
        assert_eq!(json!(added), expected, "{resource} {status}");
    }
    let implicit =
        |minor| Measure::of("requests.deviceclass.resource.kubernetes.io/gpu", Features::of(minor));
    assert_eq!([34, 35].map(|minor| implicit(minor).is_some()), [false, true]);
}

#[test]
fn every_scope_must_hold() {
    let class = |operator| json!({"scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, "values": ["high"]}]}});
    let far = json!({"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"podAffinityTerm": {"namespaceSelector": {}}}]}}});
    for (quota, spec, expected) in [
        (json!({"scopes": ["BestEffort", "NotTerminating"]}), json!({}), true),
        (json!({"scopes": ["BestEffort", "NotTerminating"]}), json!({"activeDeadlineSeconds": 1}), false),
        (
            json!({"scopes": ["BestEffort"]}),
            json!({"initContainers": [{"resources": {"limits": {"cpu": "1"}}}]}),
            false,
        ),
        (class("In"), json!({"priorityClassName": "high"}), true),
        (class("In"), json!({}), false),
        (class("NotIn"), json!({}), true),
        (json!({"scopes": ["CrossNamespacePodAffinity"]}), far, true),
        (json!({"scopes": ["CrossNamespacePodAffinity"]}), json!({"affinity": Value::Null}), false),
    ] {
        let pod = running("pod", json!({"spec": spec}));
        assert_eq!(decode::<Quota>(json!({"spec": quota})).spec.covers_pod(&pod), expected, "{quota} {spec}");
    }
}
