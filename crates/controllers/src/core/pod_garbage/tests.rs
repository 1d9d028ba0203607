use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use regent_base::lifecycle::Moment;
use regent_runtime::view::Text;
use serde_json::{Value, json};

use super::plan::{QUARANTINE, Quarantine, Reason, plan};
use crate::sample::{NOW, ago, decode, running, with};
use crate::workload::node::Node;

fn node(name: &Text) -> Option<Arc<Node>> {
    let taints = json!([{"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}]);
    let (taints, ready) = match &**name {
        "off" => (taints, "Unknown"),
        "tainted" => (taints, "True"),
        "silent" => (Value::Null, "Unknown"),
        _ => return None,
    };
    let conditions = json!([{"type": "Ready", "status": ready}]);
    Some(Arc::new(decode(json!({"spec": {"taints": taints}, "status": {"conditions": conditions}}))))
}

#[test]
fn only_pods_that_no_kubelet_will_finish_are_forced() {
    let deleting =
        |grace: i64| json!({"metadata": {"deletionTimestamp": NOW, "deletionGracePeriodSeconds": grace}});
    let failed = |grace| with(deleting(grace), json!({"status": {"phase": "Failed"}}));
    let held = |grace| with(failed(grace), json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    for (host, changes, expected) in [
        ("off", deleting(30), Some(Reason::OutOfService)),
        ("off", json!({}), None),
        ("tainted", deleting(30), None),
        ("silent", deleting(30), None),
        ("missing", deleting(30), None),
        ("gone", json!({}), Some(Reason::Orphaned)),
        ("", deleting(0), Some(Reason::Unscheduled)),
        ("", json!({}), None),
        ("gone", held(0), None),
        ("gone", held(30), Some(Reason::Orphaned)),
        ("", failed(0), Some(Reason::Unscheduled)),
    ] {
        let pods = [running("pod", with(json!({"spec": {"nodeName": host}}), changes.clone()))];
        let doomed = plan(&pods, node, &HashSet::from(["gone".into()]), None);
        assert_eq!(doomed.first().map(|it| it.1), expected, "{host} {changes}");
    }
}

#[test]
fn beyond_the_threshold_the_evicted_go_first_and_then_the_oldest() {
    let ended = |name, age, status| {
        running(name, json!({"metadata": {"creationTimestamp": ago(age)}, "status": status}))
    };
    let pods = [
        ended("new", 1, json!({"phase": "Failed"})),
        ended("old", 9, json!({"phase": "Succeeded"})),
        ended("evicted", 0, json!({"phase": "Failed", "reason": "Evicted"})),
        ended("running", 99, json!({})),
    ];
    for (threshold, expected) in [(None, &[][..]), (Some(3), &[]), (Some(1), &["evicted", "old"])] {
        let doomed = plan(&pods, node, &HashSet::new(), threshold);
        assert_eq!(Vec::from_iter(doomed.iter().map(|(pod, _)| &*pod.meta.key.name)), expected);
    }
}

#[test]
fn a_node_that_comes_back_starts_its_quarantine_anew() {
    let (mut quarantine, second) = (Quarantine::default(), Duration::from_secs(1));
    let mut review = |missing: &[&str], time| {
        quarantine.review(missing.iter().map(|it| Text::from(*it)), Moment::default() + time)
    };
    assert_eq!(review(&["a", "b"], Duration::ZERO), (vec![], Some(QUARANTINE)));
    assert_eq!(review(&["a"], QUARANTINE - second), (vec![], Some(second)));
    assert_eq!(review(&["a", "b"], QUARANTINE), (vec!["a".into()], Some(QUARANTINE)));
}
