use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::plan::{Plan, Step, plan};
use super::revision::{DESIRED_REPLICAS, HISTORY, MAX_REPLICAS, REQUESTED_TEMPLATE, REVISION, Revisions};
use super::view::Deployment;
use crate::features::Features;
use crate::sample::{NOW, ago, decode, with};
use crate::workload::template::Template;

fn template(image: &str) -> Value {
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"image": image}]}})
}

/// Ten replicas of the image `new`, with a surge of 3 and 2 unavailable.
fn deployment(changes: Value) -> Deployment {
    let spec = json!({
        "replicas": 10,
        "template": template("new"),
        "progressDeadlineSeconds": 600,
        "strategy": {"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}},
    });
    decode(with(json!({"metadata": {"name": "web", "generation": 2}, "spec": spec}), changes))
}

fn set(image: &str, revision: i64, size: i64, available: i64) -> Value {
    let annotations = json!({REVISION: revision.to_string(), DESIRED_REPLICAS: "10", MAX_REPLICAS: "13"});
    json!({
        "metadata": {"name": image, "generation": 2, "creationTimestamp": ago(1000 - revision), "annotations": annotations},
        "spec": {"replicas": size, "template": template(image)},
        "status": {"observedGeneration": 2, "replicas": size, "readyReplicas": available, "availableReplicas": available},
    })
}

fn plan_with_pods(deployment: &Deployment, sets: &[Value], has_pods: bool) -> Plan {
    let digest = Template::of(&deployment.raw).unwrap().digest();
    let sets = sets.iter().map(|set| Arc::new(decode(set.clone()))).collect();
    plan(deployment, digest, Revisions::sort(sets, digest).unwrap(), |_| has_pods, Features::of(34), NOW)
}

fn plan_for(changes: Value, sets: &[Value]) -> Plan {
    plan_with_pods(&deployment(changes), sets, false)
}

/// The planned sizes: the current ReplicaSet's, then the others' from the oldest.
fn sizes(plan: &Plan) -> Vec<i64> {
    let new = if let Step::Create(new) = &plan.step { Some(new.shape.replicas) } else { None };
    new.into_iter().chain(plan.revisions.all().map(|revision| revision.shape.replicas)).collect()
}

fn progress(plan: &Plan) -> &str {
    plan.status.conditions.get("Progressing").map_or("none", |condition| &condition.reason)
}

fn progressing(reason: &str, age: i64) -> Value {
    json!([{"type": "Progressing", "status": "True", "reason": reason, "lastUpdateTime": ago(age)}])
}

#[test]
fn a_rolling_update_keeps_within_its_surge_and_its_unavailability() {
    for (case, sets, expected) in [
        ("first", vec![], vec![10]),
        ("begin", vec![set("old", 1, 10, 10)], vec![3, 10]),
        ("make room", vec![set("old", 1, 10, 10), set("new", 2, 3, 0)], vec![3, 8]),
        ("use the room", vec![set("old", 1, 8, 8), set("new", 2, 3, 0)], vec![5, 8]),
        ("new pods never get ready", vec![set("old", 1, 8, 8), set("new", 2, 5, 0)], vec![5, 8]),
        ("some get ready", vec![set("old", 1, 8, 8), set("new", 2, 5, 3)], vec![5, 5]),
        (
            "broken pods go first",
            vec![set("a", 1, 8, 8), set("b", 2, 5, 0), set("new", 3, 0, 0)],
            vec![0, 8, 0],
        ),
        (
            "a status that lags",
            vec![set("a", 1, 0, 8), set("b", 2, 10, 8), set("new", 3, 3, 0)],
            vec![3, 0, 8],
        ),
        ("too many", vec![set("new", 1, 12, 12)], vec![10]),
    ] {
        assert_eq!(sizes(&plan_for(json!({}), &sets)), expected, "{case}");
    }
}

#[test]
fn a_rollout_moves_even_if_both_limits_round_to_zero() {
    let limits = json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "1%"}}}});
    assert_eq!(sizes(&plan_for(limits, &[set("old", 1, 10, 10), set("new", 2, 0, 0)])), [0, 9]);
}

#[test]
fn recreate_starts_no_pod_until_the_last_old_one_is_gone() {
    let recreate = deployment(json!({"spec": {"strategy": {"type": "Recreate"}}}));
    let unobserved = with(set("old", 1, 0, 0), json!({"metadata": {"generation": 3}}));
    for (old, has_pods, expected) in [
        (set("old", 1, 10, 10), true, vec![0]),
        (set("old", 1, 0, 0), true, vec![0]),
        (unobserved, false, vec![0]),
        (set("old", 1, 0, 0), false, vec![10, 0]),
    ] {
        assert_eq!(sizes(&plan_with_pods(&recreate, &[old], has_pods)), expected);
    }
}

#[test]
fn recreate_is_not_finished_while_it_waits_for_the_old_pods() {
    let conditions = progressing("NewReplicaSetAvailable", 9000);
    let status = json!({"observedGeneration": 1, "conditions": conditions});
    let plan = plan_for(
        json!({"spec": {"strategy": {"type": "Recreate"}}, "status": status}),
        &[set("old", 1, 10, 10)],
    );
    assert_eq!((progress(&plan), plan.wake), ("ReplicaSetUpdated", Some(Duration::from_secs(600))));
}

#[test]
fn a_surge_too_large_to_count_takes_no_pod_down() {
    let rolling = json!({"maxSurge": "99999999999999999999%", "maxUnavailable": 0});
    let changes = json!({"spec": {"strategy": {"rollingUpdate": rolling}}});
    assert_eq!(sizes(&plan_for(changes, &[set("old", 1, 10, 10), set("new", 2, 0, 0)])), [10, 10]);
}

#[test]
fn scaling_in_mid_rollout_is_shared_in_proportion() {
    let sets = [set("old", 1, 8, 8), set("new", 2, 5, 0)];
    for (replicas, expected) in [(20, [10, 15]), (11, [5, 9]), (4, [2, 3]), (0, [0, 0])] {
        assert_eq!(
            sizes(&plan_for(json!({"spec": {"replicas": replicas}}), &sets)),
            expected,
            "to {replicas}"
        );
    }
}

#[test]
fn an_impossible_size_in_an_annotation_is_no_sign_of_scaling() {
    for (desired, is_rewritten) in [("9", true), ("-1", false), ("2147483648", false), ("ten", false)] {
        let set =
            with(set("new", 1, 10, 10), json!({"metadata": {"annotations": {DESIRED_REPLICAS: desired}}}));
        let current = plan_for(json!({}), &[set]).revisions.current.unwrap();
        assert_eq!(current.is_changed(), is_rewritten, "{desired}");
    }
}

#[test]
fn a_paused_deployment_scales_and_does_not_roll() {
    let plan = plan_for(json!({"spec": {"paused": true, "replicas": 4}}), &[set("old", 1, 10, 10)]);
    assert_eq!((sizes(&plan), progress(&plan), plan.wake), (vec![4], "DeploymentPaused", None));
}

#[test]
fn a_deployment_that_is_being_deleted_changes_no_size() {
    let plan = plan_for(json!({"metadata": {"deletionTimestamp": NOW}}), &[set("old", 1, 7, 7)]);
    assert_eq!((sizes(&plan), plan.status.replicas), (vec![7], 7));
}

#[test]
fn going_back_to_a_template_makes_its_set_the_next_revision() {
    let annotations = json!({"kubernetes.io/change-cause": "undo", REQUESTED_TEMPLATE: "x"});
    let plan = plan_for(
        json!({"metadata": {"annotations": annotations}}),
        &[set("new", 1, 0, 0), set("old", 2, 10, 10)],
    );
    let annotations = &plan.revisions.current.as_ref().unwrap().shape.annotations;
    assert_eq!(
        [REVISION, HISTORY, "kubernetes.io/change-cause"].map(|key| &*annotations[key]),
        ["3", "1", "undo"]
    );
    assert!(!annotations.contains_key(REQUESTED_TEMPLATE));
    assert_eq!(plan.revision.as_deref(), Some("3"));
}

#[test]
fn history_is_pruned_only_of_empty_sets_and_only_after_the_rollout() {
    let pruned = |available, lingering| {
        let second = with(set("b", 2, 0, 0), json!({"status": {"observedGeneration": lingering}}));
        let sets = [set("a", 1, 0, 0), second, set("c", 3, 0, 0), set("new", 4, 10, available)];
        match plan_for(json!({"spec": {"revisionHistoryLimit": 1}}), &sets).step {
            Step::Prune(sets) => sets.iter().map(|set| set.meta.key.name.to_string()).collect(),
            _ => Vec::new(),
        }
    };
    assert_eq!(pruned(10, 2), ["a", "b"]);
    assert_eq!(pruned(10, 1), ["a"]);
    assert!(pruned(9, 2).is_empty());
}

#[test]
fn the_deadline_counts_from_the_last_progress() {
    let judge = |reason, age, available| {
        let counts =
            json!({"replicas": 13, "updatedReplicas": 5, "readyReplicas": 8, "availableReplicas": 8});
        let status = with(counts, json!({"conditions": progressing(reason, age)}));
        let plan = plan_for(json!({"status": status}), &[set("old", 1, 8, 8), set("new", 2, 5, available)]);
        (progress(&plan).to_owned(), plan.wake.map(|wake: Duration| wake.as_secs()))
    };
    assert_eq!(judge("ReplicaSetUpdated", 590, 0), ("ReplicaSetUpdated".into(), Some(10)));
    assert_eq!(judge("ReplicaSetUpdated", 600, 0), ("ProgressDeadlineExceeded".into(), None));
    assert_eq!(judge("ProgressDeadlineExceeded", 900, 1), ("ReplicaSetUpdated".into(), Some(600)));
    assert_eq!(judge("DeploymentPaused", 900, 0), ("DeploymentResumed".into(), Some(600)));
}

#[test]
fn a_finished_rollout_stays_finished_when_pods_fail() {
    let plan = plan_for(
        json!({"status": {"conditions": progressing("NewReplicaSetAvailable", 900)}}),
        &[set("new", 1, 10, 3)],
    );
    assert_eq!(progress(&plan), "NewReplicaSetAvailable");
    assert_eq!(plan.status.conditions.get("Available").unwrap().reason, "MinimumReplicasUnavailable");
}

#[test]
fn a_leader_killed_after_creating_the_set_still_gets_a_deadline() {
    let counts = json!({"replicas": 10, "updatedReplicas": 10, "readyReplicas": 10, "availableReplicas": 10});
    let status = with(counts, json!({"conditions": progressing("NewReplicaSetAvailable", 900)}));
    let new = with(set("new", 2, 3, 0), json!({"metadata": {"generation": 1}}));
    let plan = plan_for(
        json!({"metadata": {"annotations": {REVISION: "1"}}, "status": status}),
        &[set("old", 1, 10, 10), new],
    );
    assert_eq!((progress(&plan), plan.wake), ("NewReplicaSetCreated", Some(Duration::from_secs(600))));
}

proptest! {
    #[test]
    fn no_rolling_step_breaks_a_limit_that_held_before(
        sets in prop::collection::vec((0i64..8, 0i64..10), 2..4),
        surge in 0i64..4,
        unavailable in 1i64..4,
    ) {
        let limits = json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}}});
        let stored: Vec<_> = ["new", "a", "b"].iter().zip(&sets).map(|(image, (size, ready))| set(image, 1, *size, *ready)).collect();
        let plan = plan_for(limits, &stored);
        let size_before: i64 = sets.iter().map(|(size, _)| size).sum();
        let available_before: i64 = sets.iter().map(|(size, ready)| size.min(ready)).sum();
        prop_assert!(sizes(&plan).iter().sum::<i64>() <= size_before.max(10 + surge));
        prop_assert!(plan.revisions.sum(|revision| revision.available()) >= available_before.min(10 - unavailable));
    }
}

#[test]
fn an_unknown_strategy_rolls_nothing_out() {
    let unknown = || json!({"spec": {"strategy": {"type": "BlueGreen"}}});
    assert_eq!(sizes(&plan_for(unknown(), &[set("old", 1, 10, 10)])), [10]);
    assert_eq!(sizes(&plan_for(unknown(), &[set("old", 1, 3, 3), set("new", 2, 10, 10)])), [10, 3]);
}

#[test]
fn a_rollback_is_not_reported_as_finished_by_the_rollout_before_it() {
    let counts = json!({"replicas": 10, "readyReplicas": 10, "availableReplicas": 10, "conditions": progressing("NewReplicaSetAvailable", 3600)});
    let before = json!({"metadata": {"annotations": {REVISION: "2"}}, "status": counts});
    let plan = plan_for(before, &[set("new", 1, 0, 0), set("old", 2, 10, 10)]);
    assert_eq!((progress(&plan), plan.wake), ("FoundNewReplicaSet", Some(Duration::from_secs(600))));
}
