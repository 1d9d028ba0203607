use std::sync::Arc;
use std::time::Duration;

use regent_base::lifecycle::Moment;
use serde_json::{Value, json};

use super::Tuning;
use super::estimate::Fleet;
use super::pace::Direction::{Down, Up};
use super::pace::Limit::{Bound, Rate};
use super::pace::{History, Step};
use super::usage::{Sample, Unusable, Usage};
use super::view::{Amounts, Spec};
use crate::features::Features;
use crate::sample::{NOW, ago, running, unready, with};
use crate::workload::pod::Pod;
use crate::workload::quantity::Millis;

const WINDOW: Duration = Duration::from_secs(300);

fn estimate(metric: Value, usage: Usage, pods: &[Arc<Pod>], wanted: i64) -> Result<(i64, Amounts), Unusable> {
    let (cpu_initialization_period, initial_readiness_delay) = (WINDOW, Duration::from_secs(30));
    let tuning = Tuning { cpu_initialization_period, initial_readiness_delay, ..Tuning::default() };
    Fleet { pods, wanted, present: wanted, tolerated: 0.9..=1.1, tuning: &tuning, now: NOW }
        .estimate(&serde_json::from_value(metric).unwrap(), &usage)
}

/// Each pod requests one CPU, and uses so many thousandths of one over the last minute. The target is 50%.
fn by_cpu(pods: &[(Option<i128>, Value)]) -> Result<i64, Unusable> {
    let base = json!({"spec": {"containers": [{"resources": {"requests": {"cpu": "1"}}}]}, "status": {"startTime": ago(3600)}});
    let sample = |(name, (used, _)): (usize, &(Option<i128>, _))| {
        Some((name.to_string().into(), Sample { value: Millis((*used)?), since: ago(60) }))
    };
    let usage = Usage::OfPods(pods.iter().enumerate().filter_map(sample).collect());
    let pods = Vec::from_iter(
        pods.iter()
            .enumerate()
            .map(|(name, (_, changes))| running(&name.to_string(), with(base.clone(), changes.clone()))),
    );
    let metric =
        json!({"type": "Resource", "resource": {"name": "cpu", "target": {"averageUtilization": 50}}});
    Ok(estimate(metric, usage, &pods, pods.len() as i64)?.0)
}

#[test]
fn pods_without_a_usable_value_damp_a_change_and_never_cause_one() {
    let using = |millis| (Some(millis), json!({}));
    let since = |started, changed, ready| {
        let conditions = json!([{"type": "Ready", "status": ready, "lastTransitionTime": ago(changed)}]);
        (Some(2000), json!({"status": {"startTime": ago(started), "conditions": conditions}}))
    };
    let (silent, pending) = ((None, json!({})), (None, json!({"status": {"phase": "Pending"}})));
    for (case, pods, expected) in [
        ("within tolerance", vec![using(550), using(550)], 2),
        ("above it", vec![using(560), using(560)], 3),
        ("idle", vec![using(100); 4], 1),
        ("silent counts as full", vec![using(100), using(100), using(100), silent.clone()], 3),
        ("silent counts as idle", vec![using(1500), silent.clone()], 3),
        ("a guess reverses nothing", vec![using(600), silent.clone(), silent], 3),
        ("pending counts as idle", vec![using(900), pending.clone()], 2),
        ("pending holds no scale-down", vec![using(100), pending], 1),
        ("deleted", vec![using(500), (Some(9000), json!({"metadata": {"deletionTimestamp": NOW}}))], 2),
        ("starting", vec![using(500), since(100, 100, "False")], 2),
        ("ready since the sample began", vec![using(500), since(100, 30, "True")], 2),
        ("ready before it", vec![using(500), since(100, 90, "True")], 5),
        ("never ready", vec![using(500), since(900, 890, "False")], 2),
        ("no longer ready", vec![using(500), since(900, 10, "False")], 5),
    ] {
        assert_eq!(by_cpu(&pods).unwrap(), expected, "{case}");
    }
}

#[test]
fn requests_are_those_of_the_pod_or_of_all_that_keeps_running() {
    let cpu = |amount| json!({"requests": {"cpu": amount}});
    let inits = json!([{"restartPolicy": "Always", "resources": cpu("1")}, {"resources": cpu("9")}]);
    assert_eq!(by_cpu(&[(Some(4000), json!({"spec": {"initContainers": inits}}))]).unwrap(), 4);
    assert_eq!(by_cpu(&[(Some(4000), json!({"spec": {"resources": cpu("4")}}))]).unwrap(), 2);
    let whole = json!({"resources": {"requests": {"memory": "1Gi"}}, "overhead": {"cpu": "1"}, "containers": [{"resources": cpu("1")}, {}]});
    assert_eq!(by_cpu(&[(Some(4000), json!({"spec": whole}))]).unwrap(), 4);
    for containers in [json!([{"resources": cpu("1")}, {}]), json!([{"resources": cpu("0")}])] {
        let outcome = by_cpu(&[(Some(1), json!({"spec": {"containers": containers}}))]);
        assert!(matches!(outcome, Err(Unusable::NoRequest(_))), "{outcome:?}");
    }
    assert!(matches!(by_cpu(&[(None, json!({}))]), Err(Unusable::NoReadyPods)));
}

#[test]
fn a_total_is_held_against_the_ready_pods_or_shared_out() {
    let pods = [running("a", json!({})), running("b", json!({})), running("c", unready())];
    for (target, total, wanted, expected) in [
        (json!({"value": "10"}), 30, 3, 6),
        (json!({"value": "10"}), 11, 3, 3),
        (json!({"value": "10"}), 11, 0, 2),
        (json!({"value": "1m"}), i64::MAX.into(), 3, i32::MAX.into()),
        (json!({"averageValue": "10"}), 41, 3, 5),
        (json!({"averageValue": "10"}), 32, 3, 3),
        (json!({"averageValue": "10"}), -5, 3, 0),
        (json!({"averageValue": "10"}), 0, 0, 0),
    ] {
        let metric = json!({"type": "External", "external": {"metric": {"name": "queue"}, "target": target}});
        assert_eq!(
            estimate(metric, Usage::Total(Millis(total * 1000)), &pods, wanted).unwrap().0,
            expected,
            "{target} {total}"
        );
    }
}

/// Follows proposals, each at its second, from 10 replicas within 2 to 50.
fn follow(behavior: Value, proposals: &[(u64, i64)]) -> Vec<Step> {
    let spec: Spec =
        serde_json::from_value(json!({"minReplicas": 2, "maxReplicas": 50, "behavior": behavior})).unwrap();
    let (mut history, mut current) = (History::new(10, Moment::default()), 10);
    let step = |(second, proposed): &(u64, i64)| {
        let now = Moment::default() + Duration::from_secs(*second);
        history.update(&spec, current, now);
        let step = history.step(&spec, (current, *proposed), WINDOW, now);
        history.scaled(step.replicas - current, now);
        current = step.replicas;
        step
    };
    proposals.iter().map(step).collect()
}

#[test]
fn by_default_it_doubles_at_most_and_shrinks_only_after_the_window() {
    let steps = follow(Value::Null, &[(0, 1), (15, 99), (30, 99), (45, 99), (344, 1), (345, 1)]);
    assert_eq!(
        Vec::from_iter(steps.iter().map(|step| (step.replicas, step.steadied, step.limit))),
        [
            (10, Some(Down), None),
            (20, None, Some(Rate(Up))),
            (40, None, Some(Rate(Up))),
            (50, None, Some(Bound(Up))),
            (50, Some(Down), Some(Bound(Up))),
            (2, None, Some(Bound(Down))),
        ]
    );
}

#[test]
fn policies_count_from_the_size_at_the_start_of_their_period() {
    let policies = json!([{"type": "Pods", "value": 2, "periodSeconds": 60}, {"type": "Percent", "value": 45, "periodSeconds": 60}]);
    for (choice, window, proposals, expected) in [
        ("Max", 0, [(0, 99), (59, 99), (60, 99)], [15, 15, 22]),
        ("Min", 0, [(0, 11), (30, 99), (60, 99)], [11, 12, 13]),
        ("Max", 0, [(0, 1), (59, 1), (60, 1)], [5, 5, 2]),
        ("Min", 0, [(0, 1), (30, 99), (60, 1)], [8, 12, 6]),
        ("Disabled", 0, [(0, 1), (30, 99), (60, 1)], [10, 10, 10]),
        ("Median", 0, [(0, 1), (30, 99), (60, 1)], [10, 10, 10]),
        ("Max", 60, [(30, 12), (45, 14), (60, 14)], [10, 10, 12]),
    ] {
        let rules =
            json!({"stabilizationWindowSeconds": window, "selectPolicy": choice, "policies": policies});
        let steps = follow(json!({"scaleUp": rules, "scaleDown": rules}), &proposals);
        assert_eq!(
            Vec::from_iter(steps.iter().map(|step| step.replicas)),
            expected,
            "{choice} {proposals:?}"
        );
    }
}

#[test]
fn neither_an_old_rise_nor_a_write_that_failed_widens_a_scale_down() {
    let rules = |pods: i64, period: u64| json!({"stabilizationWindowSeconds": 0, "policies": [{"type": "Pods", "value": pods, "periodSeconds": period}]});
    let behavior = json!({"scaleUp": rules(40, 15), "scaleDown": rules(1, 600)});
    assert_eq!(follow(behavior.clone(), &[(0, 48), (300, 1)])[1].replicas, 47);

    let spec: Spec = serde_json::from_value(json!({"maxReplicas": 99, "behavior": behavior})).unwrap();
    for (current, proposed, expected) in [(10, 1, 9), (20, 99, 50)] {
        let (mut history, now) = (History::default(), Moment::default());
        history.doubtful = Some((10, 20));
        history.update(&spec, current, now);
        assert_eq!(history.step(&spec, (current, proposed), WINDOW, now).replicas, expected);
    }
}

#[test]
fn a_surge_pod_is_not_taken_for_a_replica() {
    let metric = json!({"type": "External", "external": {"metric": {"name": "queue"}, "target": {"averageValue": "10"}}});
    let (metric, tuning) = (serde_json::from_value(metric).unwrap(), Tuning::default());
    for present in 15..=25 {
        let fleet = Fleet { pods: &[], wanted: 20, present, tolerated: 0.9..=1.1, tuning: &tuning, now: NOW };
        assert_eq!(fleet.estimate(&metric, &Usage::Total(Millis(200_000))).unwrap().0, 20, "{present}");
    }
}

#[test]
fn huge_amounts_do_not_overflow_and_unknown_types_scale_nothing() {
    let huge = json!({"spec": {"containers": [{"resources": {"requests": {"cpu": "1e999"}}}]}});
    assert_eq!(by_cpu(&[(Some(i128::MAX), json!({})), (None, json!({}))]).unwrap(), 85_899_346);
    assert_eq!(by_cpu(&[(Some(1), huge.clone()), (None, huge)]).unwrap(), 2);
    let target = json!({"type": "Median", "averageValue": "1"});
    for metric in [
        json!({"type": "Forecast"}),
        json!({"type": "External", "external": {"metric": {"name": "queue"}, "target": target}}),
    ] {
        assert!(matches!(estimate(metric, Usage::Total(Millis(0)), &[], 3), Err(Unusable::Target)));
    }
    let policies = json!({"stabilizationWindowSeconds": 0, "policies": [{"type": "Cores", "value": 9, "periodSeconds": 1}]});
    assert_eq!(follow(json!({"scaleDown": policies}), &[(0, 1)])[0].replicas, 10);
}

#[test]
fn each_direction_may_have_a_tolerance_of_its_own() {
    let spec: super::view::Spec =
        serde_json::from_value(json!({"behavior": {"scaleUp": {"tolerance": "500u"}}})).unwrap();
    let tolerated = |release| spec.tolerated(0.25, Features::of(release));
    assert_eq!([tolerated(34), tolerated(35)], [0.75..=1.25, 0.75..=1.0005]);
}

#[test]
fn only_a_target_that_the_autoscaler_took_to_zero_is_brought_back() {
    let external =
        json!({"type": "External", "external": {"metric": {"name": "queue"}, "target": {"value": "1"}}});
    for (release, min, metrics, scaled_to, is_paused) in [
        (34, 0, json!([external]), None, false),
        (34, 1, json!([external]), None, true),
        (36, 0, json!([external]), Some(0), true),
        (37, 0, json!([external]), None, true),
        (37, 0, json!([external]), Some(0), false),
        (37, 1, json!([external]), Some(0), false),
        (37, 0, json!([external]), Some(2), true),
        (37, 0, json!([]), Some(0), true),
    ] {
        let spec = serde_json::from_value(json!({"minReplicas": min, "metrics": metrics})).unwrap();
        let (mut status, features) = (Default::default(), Features::of(release));
        scaled_to
            .into_iter()
            .for_each(|replicas| super::zero::record(&spec, &mut status, replicas, features, NOW));
        assert_eq!(
            super::zero::is_paused(&spec, &status, features),
            is_paused,
            "{release} {min} {scaled_to:?}"
        );
    }
}
