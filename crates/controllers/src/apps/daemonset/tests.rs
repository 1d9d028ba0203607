use std::sync::Arc;
use std::time::Duration;

use regent_base::lifecycle::Moment;
use serde_json::{Value, json};

use super::backoff::Backoff;
use super::placement::Fit::{Tolerated, Unknown, Unwanted, Wanted};
use super::placement::Placement;
use super::plan::plan;
use crate::sample::{NOW, decode, names, running, unready, with};
use crate::workload::node::Node;

fn node(name: &str, taints: Value) -> Arc<Node> {
    Arc::new(decode(json!({"metadata": {"name": name, "labels": {"size": "6"}}, "spec": {"taints": taints}})))
}

#[test]
fn selectors_affinity_and_taints_decide_where_a_pod_belongs() {
    let requiring = |index_keys| json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": index_keys}}}});
    let size = |operator, value| json!({"matchExpressions": [{"key": "size", "operator": operator, "values": [value]}]});
    let taint = |key, effect| json!([{"key": key, "value": "x", "effect": effect}]);
    let offline = || taint("node.kubernetes.io/network-unavailable", "NoSchedule");
    for (spec, taints, expected) in [
        (json!({"nodeSelector": {"size": "7"}}), Value::Null, Unwanted),
        (json!({"nodeName": "b"}), Value::Null, Unwanted),
        (requiring(json!([size("Lt", "6"), size("Gt", "5")])), Value::Null, Wanted),
        (requiring(json!([size("NotIn", "6"), {}])), Value::Null, Unwanted),
        (json!({}), taint("k", "PreferNoSchedule"), Wanted),
        (json!({}), taint("k", "NoSchedule"), Tolerated),
        (json!({"tolerations": [{"key": "k", "value": "y"}]}), taint("k", "NoExecute"), Unwanted),
        (json!({"tolerations": [{"operator": "Exists"}]}), taint("k", "NoExecute"), Wanted),
        (json!({}), taint("node.kubernetes.io/unreachable", "NoExecute"), Wanted),
        (json!({}), offline(), Tolerated),
        (json!({}), taint("k", "Banish"), Wanted),
        (json!({"tolerations": [{"key": "k", "operator": "Matches"}]}), taint("k", "NoExecute"), Unknown),
        (requiring(json!([size("Near", "6")])), Value::Null, Unknown),
        (requiring(json!([size("Near", "6"), size("In", "6")])), Value::Null, Wanted),
        (json!({"hostNetwork": true}), offline(), Wanted),
    ] {
        let placement: Placement = serde_json::from_value(spec.clone()).unwrap();
        assert_eq!(placement.fit(&node("a", taints.clone())), expected, "{spec} {taints}");
    }
}

/// Takes the pods of the nodes `a`, `b` and so on: `n`ew, `o`ld, `s`tarting, old and `u`nready, `t`erminating.
/// Returns the nodes that get a pod, and the pods that go, as node and place.
fn steps(pace: Value, taints: Value, node_states: &[&str]) -> (String, String) {
    let (mut nodes, mut pods) = (Vec::new(), Vec::new());
    for (name, states) in ('a'..).zip(node_states) {
        nodes.push(node(&name.to_string(), taints.clone()));
        for (place, state) in states.chars().enumerate() {
            let changes = match state {
                's' | 'u' => unready(),
                't' => json!({"metadata": {"deletionTimestamp": NOW}}),
                _ => json!({}),
            };
            let labels =
                json!({"controller-revision-hash": if "ns".contains(state) { "new" } else { "old" }});
            pods.push(running(
                &format!("{name}{place}"),
                with(json!({"metadata": {"labels": labels}, "spec": {"nodeName": name}}), changes),
            ));
        }
    }
    let kind = if pace.is_null() { "OnDelete" } else { "RollingUpdate" };
    let set = decode(json!({"spec": {"updateStrategy": {"type": kind, "rollingUpdate": pace}}}));
    let plan = plan(&set, "new", (&nodes, &[]), &pods, NOW);
    (plan.create.concat(), names(&plan.delete).concat())
}

#[test]
fn each_node_gets_one_pod_and_a_rollout_keeps_to_its_pace() {
    let (one_down, one_up) = (|| json!({"maxUnavailable": 1}), || json!({"maxSurge": 1}));
    for (pace, node_states, create, delete) in [
        (Value::Null, &["", "o", "nn", "t"][..], "a", "c1"),
        (one_down(), &["o", "o", "o"], "", "a0"),
        (json!({"maxUnavailable": "34%"}), &["o", "o", "o"], "", "a0b0"),
        (one_down(), &["s", "o", "o"], "", ""),
        (one_down(), &["t", "o", "u"], "", "c0"),
        (one_down(), &["", "o"], "a", ""),
        (one_up(), &["o", "o"], "a", ""),
        (one_up(), &["os", "o", "u"], "c", ""),
        (one_up(), &["on", "o"], "", "a0"),
        (one_up(), &["t"], "a", ""),
    ] {
        assert_eq!(
            steps(pace.clone(), Value::Null, node_states),
            (create.into(), delete.into()),
            "{pace} {node_states:?}"
        );
    }
}

#[test]
fn pods_that_could_not_be_replaced_anywhere_are_not_rolled_away() {
    let closed = json!([{"key": "k", "effect": "NoSchedule"}]);
    assert_eq!(steps(json!({"maxUnavailable": "10%"}), closed, &["o", "o"]), Default::default());
}

#[test]
fn each_failure_on_a_node_doubles_the_pause() {
    let (backoff, set) = (Backoff::default(), running("set", json!({})));
    let delay = |node, pod, second| {
        backoff.delay(
            &set.meta,
            node,
            &running(pod, json!({})).meta,
            Moment::default() + Duration::from_secs(second),
        )
    };
    let delays = [("a", "1", 0), ("a", "2", 0), ("b", "3", 0), ("a", "2", 1), ("a", "4", 1)]
        .map(|(node, pod, second)| delay(node, pod, second));
    assert_eq!(delays.map(|delay| delay.map(|it| it.as_secs())), [None, Some(1), None, None, Some(2)]);
}

#[test]
fn an_unknown_strategy_or_operator_deletes_no_pod() {
    let tolerating = json!({"template": {"spec": {"tolerations": [{"operator": "Matches"}]}}, "updateStrategy": {"type": "RollingUpdate"}});
    let pods = ["old", "twin"].map(|name| running(name, json!({"spec": {"nodeName": "a"}})));
    for (spec, taints) in [
        (json!({"updateStrategy": {"type": "InPlace"}}), Value::Null),
        (tolerating, json!([{"key": "k", "value": "2", "effect": "NoExecute"}])),
    ] {
        let plan = plan(&decode(json!({"spec": spec})), "new", (&[node("a", taints)], &[]), &pods, NOW);
        assert_eq!((plan.create.len(), plan.delete.len(), plan.status.number_ready), (0, 0, 1), "{spec}");
    }
}
