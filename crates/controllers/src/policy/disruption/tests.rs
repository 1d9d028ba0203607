use serde_json::{Value, json};

use super::plan::{closed, plan, stale_at};
use super::view::DisruptionBudget;
use crate::object::Selects;
use crate::sample::{NOW, ago, decode, running, unready, with};

fn budget(spec: Value, status: Value) -> DisruptionBudget {
    decode(json!({"metadata": {"generation": 2}, "spec": spec, "status": status}))
}

#[test]
fn numbers_go_by_the_pods_and_shares_by_their_owners() {
    let leaving = json!({"metadata": {"deletionTimestamp": NOW}});
    let ready = ["a", "b", "c"].map(|name| running(name, json!({})));
    let pods = [&ready[..], &[running("d", unready()), running("e", leaving)]].concat();
    for (spec, owners_want, expected) in [
        (json!({"minAvailable": 2}), 9, [5, 2, 1]),
        (json!({"minAvailable": 4}), 9, [5, 4, 0]),
        (json!({"minAvailable": "26%"}), 4, [4, 2, 1]),
        (json!({"maxUnavailable": 1}), 4, [4, 3, 0]),
        (json!({"maxUnavailable": "26%"}), 4, [4, 2, 1]),
        (json!({"maxUnavailable": 9}), 4, [4, 0, 3]),
        (json!({"maxUnavailable": 1}), 0, [0, 0, 0]),
        (json!({}), 4, [0, 0, 0]),
    ] {
        let status = plan(&budget(spec.clone(), json!({})), &pods, owners_want, NOW).status;
        assert_eq!(
            [status.expected_pods, status.desired_healthy, status.disruptions_allowed],
            expected,
            "{spec}"
        );
    }
}

#[test]
fn a_granted_eviction_counts_until_it_is_seen_or_abandoned() {
    let granted = json!({"disruptedPods": {"recent": ago(30), "abandoned": ago(120), "gone": ago(1)}});
    let pods = ["recent", "abandoned", "other"].map(|name| running(name, json!({})));
    let plan = plan(&budget(json!({"minAvailable": 1}), granted), &pods, 0, NOW);
    assert_eq!(json!(plan.status.disrupted_pods), json!({"recent": ago(30)}));
    assert_eq!((plan.status.current_healthy, plan.wake), (2, Some(ago(-90))));
    assert_eq!(Vec::from_iter(plan.spared.iter().map(|pod| &*pod.meta.key.name)), ["abandoned"]);
}

#[test]
fn a_budget_that_cannot_be_worked_out_allows_nothing_and_forgets_no_eviction() {
    let open = json!({"disruptionsAllowed": 3, "disruptedPods": {"a": NOW}});
    let status = closed(&budget(json!({}), open), "why", NOW);
    assert_eq!((status.disruptions_allowed, status.disrupted_pods.len()), (0, 1));
    assert_eq!(closed(&budget(json!({}), json!(status)), "other words", ago(-5)), status);
}

#[test]
fn an_empty_selector_takes_every_pod_and_an_absent_one_none() {
    let labels = &running("a", json!({})).meta.labels;
    let takes = |spec| budget(spec, json!({})).spec.selector().matches(labels);
    assert_eq!(
        [json!({"selector": {}}), json!({"selector": null}), json!({})].map(takes),
        [true, false, false]
    );
}

#[test]
fn only_a_living_pods_mark_goes_stale_and_never_the_kubelets() {
    let marked = |status, reason| json!({"status": {"conditions": [{"type": "DisruptionTarget", "status": status, "reason": reason, "lastTransitionTime": ago(120)}]}});
    let preempted = || marked("True", "PreemptionByScheduler");
    for (changes, expected) in [
        (preempted(), Some(NOW)),
        (marked("False", ""), None),
        (marked("True", "TerminationByKubelet"), None),
        (with(preempted(), json!({"status": {"phase": "Failed"}})), None),
        (with(preempted(), json!({"metadata": {"deletionTimestamp": NOW}})), None),
    ] {
        assert_eq!(stale_at(&running("a", changes.clone())), expected, "{changes}");
    }
}
