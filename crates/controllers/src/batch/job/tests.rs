use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::backoff::{Streak, pause};
use super::indexes::Indexes;
use super::plan::{Plan, plan};
use super::view::{Job, TRACKING};
use crate::features::Features;
use crate::sample::{NOW, ago, decode, names, running, with};
use crate::workload::pod::Pod;

fn tracked(name: &str, changes: Value) -> Arc<Pod> {
    running(name, with(json!({"metadata": {"finalizers": [TRACKING]}}), changes))
}

fn exited(code: i32, seconds_ago: i64) -> Value {
    let state = json!({"terminated": {"exitCode": code, "finishedAt": ago(seconds_ago)}});
    let phase = if code == 0 { "Succeeded" } else { "Failed" };
    json!({"status": {"phase": phase, "conditions": [], "containerStatuses": [{"name": "app", "state": state}]}})
}

fn at(index: u32, failures: u32, changes: Value) -> Arc<Pod> {
    let annotations = json!({
        "batch.kubernetes.io/job-completion-index": index.to_string(),
        "batch.kubernetes.io/job-index-failure-count": failures.to_string(),
    });
    tracked(&format!("{index}.{failures}"), with(json!({"metadata": {"annotations": annotations}}), changes))
}

fn plan_for(spec: Value, status: Value, pods: &[Arc<Pod>]) -> Plan {
    let base = json!({"parallelism": 2, "completions": 3, "backoffLimit": 1});
    let job: Job =
        decode(json!({"spec": with(base, spec), "status": with(json!({"startTime": ago(60)}), status)}));
    let mut streak = Streak::default();
    streak.observe(&job, pods);
    plan(&job, pods, &streak, Features::of(34), NOW)
}

#[test]
fn an_end_is_stored_then_released_then_counted() {
    let counts = |plan: &Plan| {
        (plan.status.succeeded, json!(plan.status.uncounted)["succeeded"].clone(), plan.release.len())
    };
    let mut status = json!({});
    for (pod, expected) in [
        (Some(tracked("a", exited(0, 1))), (0, json!(["a"]), 1)),
        (Some(tracked("a", exited(0, 1))), (0, json!(["a"]), 1)),
        (Some(running("a", exited(0, 1))), (1, json!([]), 0)),
        (Some(running("a", exited(0, 1))), (1, json!([]), 0)),
        (None, (1, json!([]), 0)),
    ] {
        let plan = plan_for(json!({}), status, pod.as_slice());
        assert_eq!((counts(&plan), plan.create.len()), (expected, 2));
        status = json!(plan.status);
    }
}

#[test]
fn as_many_pods_run_as_are_still_needed() {
    let (fresh, leaving) =
        (|| tracked("a", json!({})), || tracked("b", json!({"metadata": {"deletionTimestamp": ago(60)}})));
    let pending = || tracked("c", json!({"status": {"phase": "Pending", "conditions": []}}));
    for (spec, status, pods, create, dismiss) in [
        (json!({}), json!({}), vec![], 2, &[][..]),
        (json!({}), json!({"succeeded": 2}), vec![], 1, &[]),
        (json!({"completions": null}), json!({"succeeded": 1}), vec![fresh()], 0, &[]),
        (json!({"parallelism": 1}), json!({}), vec![pending(), fresh()], 0, &["c"]),
        (json!({"suspend": true}), json!({}), vec![fresh()], 0, &["a"]),
        (json!({}), json!({}), vec![fresh(), leaving()], 1, &[]),
        (json!({"podReplacementPolicy": "Failed"}), json!({}), vec![fresh(), leaving()], 0, &[]),
        (json!({}), json!({}), vec![tracked("a", exited(1, 9))], 0, &[]),
        (json!({}), json!({}), vec![tracked("a", exited(1, 10))], 2, &[]),
        (json!({}), json!({}), vec![tracked("a", exited(1, 2)), tracked("b", exited(0, 1))], 2, &[]),
    ] {
        let plan = plan_for(spec.clone(), status.clone(), &pods);
        assert_eq!(
            (plan.create.len(), &names(&plan.dismiss)[..]),
            (create, dismiss),
            "{spec} {status} {pods:?}"
        );
    }
}

#[test]
fn the_verdict_is_stored_at_once_and_is_final_when_no_pod_is_left() {
    let rule = |action| json!({"podFailurePolicy": {"rules": [{"action": action, "onExitCodes": {"operator": "In", "values": [7]}}]}});
    let indexed = |spec| with(json!({"completionMode": "Indexed"}), spec);
    let failed = || vec![tracked("a", exited(7, 99))];
    let dismissed = with(exited(7, 99), json!({"metadata": {"deletionTimestamp": NOW}}));
    for (spec, status, pods, expected) in [
        (json!({}), json!({"succeeded": 3}), vec![], "SuccessCriteriaMet Complete CompletionsReached"),
        (json!({}), json!({"failed": 1}), failed(), "FailureTarget BackoffLimitExceeded"),
        (json!({}), json!({"failed": 2}), vec![], "FailureTarget Failed BackoffLimitExceeded"),
        (rule("Ignore"), json!({"failed": 1}), failed(), ""),
        (rule("FailJob"), json!({}), failed(), "FailureTarget PodFailurePolicy"),
        (rule("FailJob"), json!({}), vec![running("a", dismissed)], ""),
        (json!({"activeDeadlineSeconds": 61}), json!({}), vec![], ""),
        (json!({"activeDeadlineSeconds": 60}), json!({}), vec![], "FailureTarget Failed DeadlineExceeded"),
        (json!({"activeDeadlineSeconds": 1, "suspend": true}), json!({}), vec![], "Suspended JobSuspended"),
        (
            indexed(json!({"successPolicy": {"rules": [{"succeededIndexes": "1"}]}})),
            json!({"completedIndexes": "1"}),
            vec![at(0, 0, json!({}))],
            "SuccessCriteriaMet SuccessPolicy",
        ),
        (
            indexed(json!({"backoffLimitPerIndex": 0})),
            json!({"completedIndexes": "0,2", "failedIndexes": "1"}),
            vec![],
            "FailureTarget Failed FailedIndexes",
        ),
    ] {
        let conditions = json!(plan_for(spec.clone(), status, &pods).status.conditions);
        let all = conditions.as_array().unwrap();
        let words = all.iter().map(|it| &it["type"]).chain(all.last().map(|it| &it["reason"]));
        assert_eq!(Vec::from_iter(words.filter_map(Value::as_str)).join(" "), expected, "{spec}");
    }
}

#[test]
fn a_failed_index_keeps_its_pod_until_the_next_carries_the_count() {
    let spec = || json!({"completionMode": "Indexed", "completions": 2, "backoffLimit": 99, "backoffLimitPerIndex": 1});
    let pods = [at(0, 0, exited(1, 99)), at(1, 1, exited(1, 99)), at(0, 1, json!({}))];
    let plan = plan_for(spec(), json!({}), &pods[..2]);
    assert_eq!(Vec::from_iter(plan.create.iter().flatten().map(|it| (it.number, it.failures))), [(0, 1)]);
    assert_eq!((names(&plan.release), plan.status.failed_indexes.as_deref()), (vec!["1.1"], Some("1")));
    assert_eq!(names(&plan_for(spec(), json!({}), &pods).release), ["0.0", "1.1"]);
}

#[test]
fn the_pause_doubles_up_to_ten_minutes_and_ignores_a_clock_that_is_far_ahead() {
    let pauses = [0, 1, 2, 7, u32::MAX].map(|failures| pause(failures, NOW, NOW));
    assert_eq!(pauses, [None, Some(ago(-10)), Some(ago(-20)), Some(ago(-600)), Some(ago(-600))]);
    assert_eq!(pause(1, ago(-86_400), NOW), None);
}

proptest! {
    #[test]
    fn indexes_are_a_set_that_survives_its_text(set in prop::collection::btree_set(0u32..40, 0..40), end in 0u32..45) {
        let indexes = Indexes::parse(&Indexes::default().with(set.iter().copied()).to_string(), end);
        let (members, gaps): (BTreeSet<_>, BTreeSet<_>) = (0..end).partition(|index| set.contains(index));
        prop_assert_eq!(BTreeSet::from_iter((0..50).filter(|index| indexes.contains(*index))), members.clone());
        prop_assert_eq!((indexes.count() as usize, indexes.gaps(end).collect()), (members.len(), gaps));
    }
}

#[test]
fn unknown_rules_and_extreme_numbers_fail_no_job() {
    let rule = |action, operator| json!({"podFailurePolicy": {"rules": [{"action": action, "onExitCodes": {"operator": operator, "values": [2]}}]}});
    for spec in [
        rule("Quarantine", "NotIn"),
        rule("FailJob", "Above"),
        json!({"podFailurePolicy": {"rules": null}}),
        json!({"podReplacementPolicy": "Never"}),
        json!({"activeDeadlineSeconds": i64::MAX}),
        json!({"parallelism": i32::MAX, "completions": i32::MAX, "completionMode": "Indexed"}),
    ] {
        let job: Job = decode(json!({"spec": spec}));
        let plan =
            plan(&job, &[tracked("failed", exited(1, 3600))], &Streak::default(), Features::of(34), NOW);
        assert!(plan.status.holds("FailureTarget").is_none() && !plan.create.is_empty(), "{spec}");
    }
}

#[test]
fn suspending_a_job_clears_its_start_time_once_its_template_may_change() {
    let suspended = json!([{"type": "Suspended", "status": "True"}]);
    for (release, conditions, keeps_it) in
        [(35, json!([]), true), (36, json!([]), false), (36, suspended, true)]
    {
        let job: Job = decode(
            json!({"spec": {"suspend": true}, "status": {"startTime": ago(60), "conditions": conditions}}),
        );
        let status = plan(&job, &[], &Streak::default(), Features::of(release), NOW).status;
        assert_eq!(status.start_time.is_some(), keeps_it, "{release} {conditions}");
    }
}
