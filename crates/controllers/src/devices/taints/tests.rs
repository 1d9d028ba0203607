use std::sync::Arc;

use serde_json::{Value, json};

use super::plan::{Reach, condition, current, deadlines};
use super::view::{Allocated, Rule, Slice};
use crate::features::Features;
use crate::sample::{NOW, decode, running, with};

fn taint() -> Value {
    json!({"key": "broken", "value": "fan", "effect": "NoExecute", "timeAdded": NOW})
}

fn slice(generation: i64, taints: Value) -> Arc<Slice> {
    let spec = json!({"pool": {"generation": generation}, "devices": [{"name": "gpu", "taints": taints}]});
    Arc::new(decode(json!({"metadata": {}, "spec": spec})))
}

/// Seconds from the taint to the eviction.
fn left(tolerations: Value, pool: Vec<Arc<Slice>>, rules: &[Arc<Rule>], minor: u32) -> Option<i64> {
    let device = json!({"driver": "d", "pool": "p", "device": "gpu", "tolerations": tolerations});
    let device: Allocated = serde_json::from_value(device).unwrap();
    let all = deadlines(&device, &current(pool), rules, Features::of(minor));
    all.iter().map(|(due, _)| due.duration_since(NOW).as_secs()).min()
}

#[test]
fn a_pod_leaves_when_its_shortest_toleration_ends_unless_one_never_does() {
    let bearing = |changes| with(json!({"key": "broken", "value": "fan", "effect": "NoExecute"}), changes);
    let seconds = |seconds: i64| bearing(json!({"tolerationSeconds": seconds}));
    for (tolerations, changes, expected) in [
        (json!([]), json!({}), Some(0)),
        (json!([]), json!({"effect": "NoSchedule"}), None),
        (json!([]), json!({"effect": "Later"}), None),
        (json!([]), json!({"timeAdded": null}), None),
        (json!([seconds(60), seconds(30)]), json!({}), Some(30)),
        (json!([seconds(-5)]), json!({}), Some(0)),
        (json!([seconds(i64::MAX)]), json!({}), None),
        (json!([seconds(60), bearing(json!({}))]), json!({}), None),
        (json!([bearing(json!({"value": "pump"}))]), json!({}), Some(0)),
        (json!([bearing(json!({"key": "", "value": "", "operator": "Exists"}))]), json!({}), None),
        (json!([bearing(json!({"value": "pump", "operator": "Later"}))]), json!({}), None),
        (json!([bearing(json!({"effect": ""}))]), json!({}), Some(0)),
    ] {
        let pool = vec![slice(1, json!([with(taint(), changes.clone())]))];
        assert_eq!(left(tolerations.clone(), pool, &[], 36), expected, "{tolerations} {changes}");
    }
    assert_eq!(left(json!([]), vec![slice(1, json!([taint()])), slice(2, json!([]))], &[], 36), None);
}

#[test]
fn a_rule_reaches_the_devices_that_its_selector_names_and_none_on_a_doubt() {
    for (selector, is_published, minor, is_evicted) in [
        (json!({}), true, 34, true),
        (json!({"driver": "d", "pool": "p", "device": "gpu"}), true, 37, true),
        (json!({"driver": "d", "pool": "other"}), true, 37, false),
        (Value::Null, true, 34, false),
        (json!({"deviceClassName": "large"}), true, 34, false),
        (json!({"selectors": [{"cel": {"expression": "true"}}]}), true, 34, false),
        (json!({}), false, 34, false),
        (json!({}), false, 35, true),
    ] {
        let rule = Arc::new(decode(json!({"spec": {"deviceSelector": selector, "taint": taint()}})));
        let pool = Vec::from_iter(is_published.then(|| slice(1, json!([]))));
        assert_eq!(left(json!([]), pool, &[rule], minor).is_some(), is_evicted, "{selector} {minor}");
    }
}

#[test]
fn a_rules_condition_follows_its_evictions_and_survives_a_change_of_leader() {
    let step = |effect: &str, stored: Option<(&str, i64)>, pods: usize, evicted: usize| {
        let conditions = stored.map(|(reason, generation)| {
            json!([{"type": "EvictionInProgress", "reason": reason, "observedGeneration": generation}])
        });
        let rule = json!({"metadata": {"generation": 2}, "spec": {"taint": {"effect": effect}}, "status": {"conditions": conditions}});
        let pods = vec![running("pod", json!({})).meta.clone(); pods];
        let reach = Reach { published: 3, allocated: 1, pods, evicted };
        condition(&decode(rule), &reach, NOW)
            .map(|it| format!("{:?} {}: {}", it.status, it.reason, it.message))
    };
    let said = |text: &str| Some(text.to_owned());
    assert_eq!(step("NoExecute", None, 0, 0), said("False NotStarted: "));
    assert_eq!(step("NoExecute", Some(("NotStarted", 2)), 0, 0), None);
    assert_eq!(
        step("NoExecute", None, 2, 0),
        said("True PodsPendingEviction: 2 pods need to be evicted in 1 namespace.")
    );
    assert_eq!(
        step("NoExecute", None, 0, 1),
        said("False Completed: 1 pod evicted since this leader began.")
    );
    assert_eq!(step("NoExecute", Some(("Completed", 2)), 0, 0), None);
    assert_eq!(step("NoExecute", Some(("Completed", 1)), 0, 0), said("False NotStarted: "));
    assert!(
        step("None", None, 1, 0)
            .unwrap()
            .starts_with("False NoEffect: 3 published devices selected. 1 allocated")
    );
    assert_eq!(step("None", Some(("NoEffect", 2)), 5, 0), None);
    assert!(step("NoSchedule", None, 1, 0).unwrap().starts_with("False OtherEffect"));
}
