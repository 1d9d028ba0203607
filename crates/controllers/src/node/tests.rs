use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use proptest::prelude::*;
use regent_base::lifecycle::Moment;
use regent_runtime::view::Version;
use serde_json::{Value, json};

use super::eviction::deadline::{Deadline, patience};
use super::ipam::pool::{CidrPool, Taken};
use super::lifecycle::flags::Tuning;
use super::lifecycle::monitor::Monitor;
use super::lifecycle::taints::{Eviction, corrected};
use super::ttl;
use crate::sample::{NOW, ago, decode, running};
use crate::workload::node::Node;

fn taints(list: &[&str]) -> Value {
    let taint = |(key, effect)| json!({"key": format!("node.kubernetes.io/{key}"), "effect": effect});
    list.iter().filter_map(|it| it.split_once(':')).map(taint).collect()
}

#[test]
fn taints_follow_conditions_and_others_are_left_alone() {
    use Eviction::{AsItIs, Begin, CallOff};
    for ((kind, status), before, eviction, after) in [
        (
            ("Ready", "True"),
            &["not-ready:NoSchedule", "unreachable:NoExecute", "other:NoSchedule"][..],
            AsItIs,
            Some(&["other:NoSchedule"][..]),
        ),
        (("Ready", "False"), &[], AsItIs, Some(&["not-ready:NoSchedule"])),
        (("Ready", "False"), &["not-ready:NoSchedule"], AsItIs, None),
        (("Ready", "False"), &["other:Banish"], AsItIs, Some(&["other:Banish", "not-ready:NoSchedule"])),
        (("Ready", "Mostly"), &[], Begin, None),
        (("Ready", "Unknown"), &[], Begin, Some(&["unreachable:NoSchedule", "unreachable:NoExecute"])),
        (
            ("Ready", "Unknown"),
            &["not-ready:NoExecute"],
            AsItIs,
            Some(&["unreachable:NoSchedule", "unreachable:NoExecute"]),
        ),
        (
            ("Ready", "False"),
            &["not-ready:NoSchedule", "not-ready:NoExecute"],
            CallOff,
            Some(&["not-ready:NoSchedule"]),
        ),
        (("DiskPressure", "True"), &["pid-pressure:NoSchedule"], AsItIs, Some(&["disk-pressure:NoSchedule"])),
    ] {
        let node = decode(
            json!({"spec": {"taints": taints(before)}, "status": {"conditions": [{"type": kind, "status": status}]}}),
        );
        let seen = corrected(&node, eviction, NOW)
            .map(|all| Value::from_iter(all.iter().map(|it| json!({"key": it.key, "effect": it.effect}))));
        assert_eq!(seen, after.map(taints), "{kind} {status} {before:?}");
    }
}

#[test]
fn a_repeated_condition_keeps_pods_away_and_evicts_none() {
    let conditions = ["True", "Unknown"].map(|status| json!({"type": "Ready", "status": status}));
    let node = decode(json!({"status": {"conditions": conditions}}));
    let added = corrected(&node, Eviction::Begin, NOW).unwrap();
    let added = Value::from_iter(added.iter().map(|it| json!({"key": it.key, "effect": it.effect})));
    assert_eq!(added, taints(&["unreachable:NoSchedule"]));
}

#[test]
fn a_taint_of_unknown_effect_vouches_for_no_shutdown() {
    let node = |taint| decode::<Node>(json!({"spec": {"taints": taints(&[taint])}}));
    assert!(
        node("out-of-service:NoSchedule").is_out_of_service()
            && !node("out-of-service:Hint").is_out_of_service()
    );
}

/// Zones of nodes: `a`live, `s`ilent but still ready, `u`nknown, and unknown and `t`ainted. Returns the states that are
/// found silent, that begin to be evicted and that are let off, at each of `seconds`.
fn review(zones: &[&str], seconds: &[u64]) -> Vec<[usize; 3]> {
    let mut nodes = Vec::new();
    for (zone, state) in
        zones.iter().enumerate().flat_map(|(zone, states)| states.chars().map(move |state| (zone, state)))
    {
        let name = format!("{state}{}", nodes.len());
        nodes.push(Arc::new(decode::<Node>(json!({
            "metadata": {"name": name, "uid": name, "labels": {"topology.kubernetes.io/zone": zone.to_string()}},
            "spec": {"taints": taints(if state == 't' { &["unreachable:NoExecute"] } else { &[] })},
            "status": {"conditions": [{"type": "Ready", "status": if "as".contains(state) { "True" } else { "Unknown" }}]},
        }))));
    }
    let [period, grace, startup_grace] = [5, 50, 60].map(Duration::from_secs);
    let tuning = Tuning {
        period,
        grace,
        startup_grace,
        eviction_rate: 0.1,
        secondary_eviction_rate: 0.01,
        large_zone: 5,
        unhealthy_share: 0.55,
    };
    let mut monitor = Monitor::default();
    let at = |second: &u64| {
        let lease = |node: &Node| node.meta.key.name.starts_with('a').then_some(Version::Number(*second));
        let found = monitor.review(&nodes, lease, &tuning, Moment::default() + Duration::from_secs(*second));
        let count = |kind| found.evictions.iter().filter(|it| it.1 == kind).count();
        [found.silent.len(), count(Eviction::Begin), count(Eviction::CallOff)]
    };
    seconds.iter().map(at).collect()
}

#[test]
fn evictions_keep_to_each_zones_rate_and_stop_when_nobody_answers() {
    const NOTHING: [usize; 3] = [0; 3];
    for (case, zones, seconds, expected) in [
        ("grace", &["as"][..], [0, 50, 51], [NOTHING, NOTHING, [1, 0, 0]]),
        ("the full rate", &["aauu"], [0, 5, 10], [[0, 1, 0], NOTHING, [0, 1, 0]]),
        ("a rate for each zone", &["au", "uuu"], [0, 5, 10], [[0, 2, 0], NOTHING, [0, 2, 0]]),
        ("a small unhealthy zone", &["auuu"], [0, 10, 1000], [NOTHING; 3]),
        ("a large one", &["aauuuu"], [0, 10, 101], [[0, 1, 0], NOTHING, [0, 1, 0]]),
        ("an outage", &["ut", "u"], [0, 10, 1000], [[0, 0, 1]; 3]),
        ("the start of one", &["su"], [0, 26, 51], [[0, 1, 0], NOTHING, [1, 0, 0]]),
    ] {
        assert_eq!(review(zones, &seconds), expected, "{case}");
    }
}

#[test]
fn a_pod_stays_for_the_shortest_of_its_tolerations() {
    let bears = |key, seconds: Option<i64>| json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists", "tolerationSeconds": seconds});
    for (list, tolerations, expected) in [
        (&["a:NoSchedule"][..], json!([]), None),
        (&["a:NoExecute"], json!([]), Some(0)),
        (&["a:NoExecute"], json!([bears("a", None), bears("b", Some(1))]), None),
        (&["a:NoExecute", "b:NoExecute"], json!([bears("a", None)]), Some(0)),
        (&["a:NoExecute", "b:NoExecute"], json!([bears("a", Some(9)), bears("b", Some(5))]), Some(5)),
        (&["a:NoExecute"], json!([bears("a", Some(-1))]), Some(0)),
        (&["a:NoExecute"], json!([bears("a", Some(i64::MAX))]), Some(i64::MAX as u64)),
        (&["a:NoExecute"], json!([{"operator": "Matches", "value": "1", "tolerationSeconds": 5}]), None),
        (&["a:NoExecute"], json!([{"key": "other", "operator": "Matches"}]), Some(0)),
        (&["a:Banish"], json!([]), None),
    ] {
        let pod = running("pod", json!({"spec": {"tolerations": tolerations}}));
        assert_eq!(
            patience(&pod, &decode(json!({"spec": {"taints": taints(list)}}))),
            expected.map(Duration::from_secs),
            "{list:?} {tolerations}"
        );
    }
}

#[test]
fn a_new_leader_counts_a_toleration_from_the_stored_times() {
    for (key, added, started, expected) in [
        ("example.com/drain", Some(101), 3600, 200),
        ("example.com/drain", Some(3600), 51, 250),
        ("example.com/drain", Some(3600), 3600, 0),
        ("example.com/drain", Some(-3600), 3600, 300),
        ("example.com/drain", None, 3600, 300),
        ("node.kubernetes.io/unreachable", Some(101), 3600, 200),
        ("node.kubernetes.io/unreachable", Some(3600), 3600, 15),
    ] {
        let node = decode(
            json!({"spec": {"taints": [{"key": key, "effect": "NoExecute", "timeAdded": added.map(ago)}]}}),
        );
        let spec = json!({"tolerations": [{"operator": "Exists", "tolerationSeconds": 300}]});
        let pod = running("pod", json!({"spec": spec, "status": {"startTime": ago(started)}}));
        let deadline = Deadline::stored(&pod, &node, NOW, Moment::default()).unwrap();
        assert_eq!(deadline.due.since(Moment::default()).as_secs(), expected, "{key} {added:?} {started}");
    }
}

#[test]
fn the_cache_time_rises_late_and_falls_late() {
    let sizes = [(100, None), (101, Some(0)), (90, Some(15)), (89, Some(15)), (1900, Some(0)), (5000, None)];
    assert_eq!(sizes.map(|(nodes, so_far)| ttl::seconds(nodes, so_far)), [0, 15, 15, 0, 60, 300]);
}

proptest! {
    #[test]
    fn every_free_range_is_given_once_and_no_other(
        used in prop::collection::vec((0u8..20, 21u8..27), 0..6), mut cursor in 0u128..20, is_v6: bool,
    ) {
        let range = |place: u8, length: u8| -> IpNet {
            let text = if is_v6 { format!("fd00::{place:x}00/{}", length + 96) } else { format!("10.0.{place}.0/{length}") };
            text.parse::<IpNet>().unwrap().trunc()
        };
        let used = Vec::from_iter(used.into_iter().map(|(place, length)| range(place, length)));
        let mut taken = Taken::new(CidrPool { whole: range(0, 20), mask: range(0, 24).prefix_len() }, used.iter().copied());
        let mut given = Vec::from_iter(std::iter::from_fn(|| taken.take(&mut cursor)));
        given.sort_unstable();
        let free = (0..16).map(|place| range(place, 24)).filter(|it| used.iter().all(|other| !other.contains(it) && !it.contains(other)));
        prop_assert_eq!(given, Vec::from_iter(free));
    }
}
