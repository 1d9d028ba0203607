use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::plan::{Plan, Step, plan};
use super::view::ReplicaSet;
use crate::sample::{NOW, ago, decode, names, ready_for, running as pod, with};
use crate::workload::pod::Pod;

fn set(replicas: i64, changes: Value) -> ReplicaSet {
    let template = json!({"metadata": {"labels": {"app": "web", "tier": "front"}}});
    decode(with(
        json!({"metadata": {"generation": 7}, "spec": {"replicas": replicas, "template": template}}),
        changes,
    ))
}

fn young(phase: &str, age: i64) -> Arc<Pod> {
    pod(
        "young",
        json!({"metadata": {"creationTimestamp": ago(age)}, "status": {"phase": phase, "conditions": []}}),
    )
}

fn plan_for(set: &ReplicaSet, pods: &[Arc<Pod>]) -> Plan {
    plan(set, pods, Vec::new, &[], false, NOW)
}

#[test]
fn only_active_pods_count_as_replicas() {
    let pods = [
        pod("running", json!({})),
        pod("done", json!({"status": {"phase": "Succeeded"}})),
        pod("leaving", json!({"metadata": {"deletionTimestamp": NOW}})),
    ];
    let plan = plan_for(&set(3, json!({})), &pods);
    assert!(matches!(plan.step, Step::Create(2)), "{plan:?}");
    assert_eq!((plan.status.replicas, plan.status.observed_generation), (1, 7));
}

#[test]
fn one_pass_makes_at_most_500_pods_and_a_deleted_set_makes_none() {
    assert!(matches!(plan_for(&set(2000, json!({})), &[]).step, Step::Create(500)));
    assert!(matches!(
        plan_for(&set(3, json!({"metadata": {"deletionTimestamp": NOW}})), &[]).step,
        Step::Rest
    ));
}

#[test]
fn status_counts_pods_and_keeps_fields_that_we_do_not_know() {
    let pods = [
        pod("old", json!({})),
        pod("fresh", ready_for(4)),
        pod("unready", json!({"metadata": {"labels": {"tier": "back"}}, "status": {"conditions": []}})),
    ];
    let plan = plan_for(&set(3, json!({"spec": {"minReadySeconds": 10}, "status": {"future": 1}})), &pods);
    let status = &plan.status;
    assert_eq!((status.fully_labeled_replicas, status.ready_replicas, status.available_replicas), (2, 2, 1));
    assert_eq!(plan.wake, Some(Duration::from_secs(6)));
    assert_eq!(json!(status)["future"], 1);
}

#[test]
fn scaling_down_takes_the_least_valuable_pods_first() {
    let unready = |phase| json!({"status": {"phase": phase, "conditions": []}});
    let cost =
        |cost| json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": cost}}});
    let sidecar = json!({
        "spec": {"initContainers": [{"name": "side", "restartPolicy": "Always"}, {"name": "init"}]},
        "status": {"initContainerStatuses": [{"name": "side", "restartCount": 9}, {"name": "init", "restartCount": 99}]},
    });
    // The names sort against this order, so the tie-break by UID cannot produce it.
    let in_order = [
        pod("zz-maybe-deleted", json!({})),
        pod("z-unscheduled", with(unready("Pending"), json!({"spec": {"nodeName": ""}}))),
        pod("y-pending", unready("Pending")),
        pod("x-unknown", unready("Unknown")),
        pod("w-unready", unready("Running")),
        pod("v-cheap", cost("-5")),
        pod("u-crowded", json!({})),
        pod("t-lately-ready", ready_for(5)),
        pod("s-restarted", json!({"status": {"containerStatuses": [{"restartCount": 2}]}})),
        pod("r-sidecar-restarted", sidecar),
        pod("q-newer", json!({"metadata": {"creationTimestamp": ago(60)}})),
        pod("p-plain", json!({})),
        pod("o-costly", cost("5")),
    ];
    let pods: Vec<_> = in_order.iter().rev().cloned().collect();
    let neighbour = pod("neighbour", json!({"spec": {"nodeName": "u-crowded"}}));
    let related_pods = || pods.iter().cloned().chain([neighbour]).collect();
    let Step::Delete(doomed) =
        plan(&set(1, json!({})), &pods, related_pods, &["zz-maybe-deleted".into()], false, NOW).step
    else {
        panic!("no deletion")
    };
    assert_eq!(names(&doomed), names(&in_order[..12]));
}

#[test]
fn replacement_backs_off_while_pods_fail_at_once() {
    let failed = |count, age| vec![young("Failed", age); count];
    let unready = json!([{"type": "Ready", "status": "False", "lastTransitionTime": ago(1)}]);
    let evicted = pod(
        "evicted",
        json!({"metadata": {"creationTimestamp": ago(13)}, "status": {"phase": "Failed", "conditions": unready}}),
    );
    let and = |mut pods: Vec<_>, other| {
        pods.push(other);
        pods
    };
    for (case, pods, expected) in [
        ("two failures", failed(2, 0), "Create(9)"),
        ("three failures", failed(3, 0), "BackOff { failures: 3 }"),
        ("the delay is over", failed(3, 1), "Create(1)"),
        ("the delay grows", failed(50, 15), "BackOff { failures: 50 }"),
        ("the delay has a limit", failed(50, 16), "Create(1)"),
        ("a trial is under way", and(failed(50, 30), young("Pending", 9)), "BackOff { failures: 50 }"),
        ("the trial pod lives", and(failed(50, 30), young("Pending", 10)), "Create(8)"),
        ("young pods served and were evicted", vec![evicted; 6], "Create(9)"),
        ("old pods were evicted", failed(50, 601), "Create(9)"),
        ("the server's clock is far ahead", failed(50, -3600), "Create(9)"),
    ] {
        assert_eq!(format!("{:?}", plan_for(&set(9, json!({})), &pods).step), expected, "{case}");
    }
}

#[test]
fn terminating_pods_are_counted_with_the_gate_and_an_old_count_is_dropped_without_it() {
    let going =
        |name, phase| pod(name, json!({"metadata": {"deletionTimestamp": NOW}, "status": {"phase": phase}}));
    let pods = [pod("live", json!({})), going("going", "Running"), going("done", "Succeeded")];
    let set = set(1, json!({"status": {"terminatingReplicas": 7}}));
    let count = |pods, is_on| {
        json!(plan(&set, pods, Vec::new, &[], is_on, NOW).status).get("terminatingReplicas").cloned()
    };
    assert_eq!(
        [count(&pods, true), count(&[], true), count(&pods, false)],
        [Some(json!(1)), Some(json!(0)), None]
    );
}
