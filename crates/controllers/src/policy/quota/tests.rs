use serde_json::{Value, json};

use super::usage::Measure;
use super::view::Quota;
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
            json!(Measure::of(name).map(|it| it.of_pod(&pod, NOW))),
            json!(expected),
            "{name} {changes}"
        );
    }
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
