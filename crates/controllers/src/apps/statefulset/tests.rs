use std::sync::Arc;

use regent_runtime::view::Metadata;
use serde_json::{Value, json};

use super::plan::{From, Plan, Rollout, plan};
use super::retention::{Keeper, Verdict, judge};
use super::view::{StatefulSet, split_name};
use crate::features::Features;
use crate::sample::{NOW, decode, names, ready_for, running, unready, with};
use crate::workload::pod::Pod;

fn set(spec: Value) -> StatefulSet {
    let base = json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {}}});
    decode(json!({"metadata": {"name": "web", "uid": "set"}, "spec": with(base, spec)}))
}

/// A letter for each ordinal: absent `-`, `n`ew, `o`ld, `a`lias of the new, `u`nready, `y`oung, `f`ailed, `t`erminating,
/// old and `d`own, or `b`roken by an abandoned template.
fn pods(states: &str) -> Vec<Arc<Pod>> {
    let pod = |(ordinal, state)| {
        let (revision, changes) = match state {
            'n' => ("new", json!({})),
            'o' => ("old", json!({})),
            'a' => ("alias", json!({})),
            'u' => ("new", unready()),
            'b' => ("broken", unready()),
            'd' => ("old", unready()),
            'y' => ("new", ready_for(1)),
            'f' => ("new", json!({"status": {"phase": "Failed"}})),
            't' => ("new", json!({"metadata": {"deletionTimestamp": NOW}})),
            _ => return None,
        };
        Some(running(
            &format!("web-{ordinal}"),
            with(json!({"metadata": {"labels": {"controller-revision-hash": revision}}}), changes),
        ))
    };
    states.chars().enumerate().filter_map(pod).collect()
}

fn plan_for(spec: Value, states: &str) -> Plan {
    plan_under(Features::of(34), spec, states)
}

fn plan_under(features: Features, spec: Value, states: &str) -> Plan {
    plan(
        &set(spec),
        &pods(states),
        &Rollout { current: "old", update: "new", aliases: vec!["alias"] },
        |_| false,
        features,
        NOW,
    )
}

#[test]
fn pods_come_go_and_are_replaced_in_order() {
    let parallel = || json!({"podManagementPolicy": "Parallel"});
    let partition = |at: i64| json!({"updateStrategy": {"rollingUpdate": {"partition": at}}});
    for (spec, states, create, delete) in [
        (json!({}), "---", &[0][..], &[][..]),
        (json!({}), "u--", &[], &[]),
        (json!({}), "t--", &[], &[]),
        (json!({}), "n-n", &[1], &[]),
        (json!({"minReadySeconds": 5}), "y--", &[], &[]),
        (json!({}), "nf-", &[], &["web-1"]),
        (json!({}), "nnnnn", &[], &["web-4"]),
        (json!({}), "nnnnt", &[], &[]),
        (json!({}), "nnnuu", &[], &[]),
        (json!({}), "nunn", &[], &[]),
        (json!({"ordinals": {"start": 1}}), "nnn", &[3], &[]),
        (parallel(), "u--nn", &[1, 2], &["web-4", "web-3"]),
        (json!({}), "ooo", &[], &["web-2"]),
        (json!({}), "oan", &[], &["web-0"]),
        (parallel(), "oou", &[], &[]),
        (partition(2), "oon", &[], &[]),
        (json!({"updateStrategy": {"type": "OnDelete"}}), "ooo", &[], &[]),
        (json!({"updateStrategy": {"type": "InPlace"}}), "ooo", &[], &[]),
        (json!({"podManagementPolicy": "Staggered"}), "---", &[0], &[]),
        (with(parallel(), json!({"ordinals": {"start": i32::MAX}})), "", &[i64::from(i32::MAX)], &[]),
    ] {
        let plan = plan_for(spec.clone(), states);
        assert_eq!(Vec::from_iter(plan.create.iter().map(|it| it.0)), create, "{spec} {states}");
        assert_eq!(names(&plan.delete), delete, "{spec} {states}");
    }
    assert_eq!(
        plan_for(with(parallel(), partition(2)), "o--").create,
        [(1, From::Current), (2, From::Update)]
    );
    assert_eq!(plan_for(with(parallel(), json!({"replicas": i32::MAX})), "").create.len(), 500);
}

#[test]
fn the_rollout_is_over_when_every_pod_is_new_and_ready() {
    for (states, expected) in [("oon", ("old", 2, 1)), ("nnu", ("old", 0, 3)), ("nna", ("new", 3, 3))] {
        let status = plan_for(json!({}), states).status;
        assert_eq!((&*status.current_revision, status.current_replicas, status.updated_replicas), expected);
    }
}

#[test]
fn the_rollout_is_not_over_while_a_pod_is_too_young_to_be_available() {
    assert_eq!(plan_for(json!({"minReadySeconds": 5}), "ynn").status.current_revision, "old");
}

#[test]
fn the_pod_that_an_ordered_rollout_waits_for_in_vain_is_named() {
    for (spec, states, expected) in [
        (json!({}), "nnb", Some("web-2")),
        (json!({}), "odn", Some("web-1")),
        (json!({}), "oou", None),
        (json!({"podManagementPolicy": "Parallel"}), "nnb", None),
        (json!({"updateStrategy": {"type": "OnDelete"}}), "nnb", None),
        (json!({"updateStrategy": {"rollingUpdate": {"partition": 2}}}), "odn", None),
    ] {
        let blocker = plan_for(spec.clone(), states).blocker;
        assert_eq!(blocker.as_ref().map(|pod| &*pod.meta.key.name), expected, "{spec} {states}");
    }
}

#[test]
fn only_a_plain_number_is_an_ordinal() {
    let names = ["my-web-12", "web-012", "web-+1", "web-20250101120000", "web"];
    assert_eq!(names.map(split_name), [Some(("my-web", 12)), None, None, None, None]);
}

#[test]
fn a_claim_is_owned_by_whatever_it_is_to_go_with() {
    let owner = |version, kind, name, uid| json!([{"apiVersion": version, "kind": kind, "name": name, "uid": uid, "controller": true}]);
    let by_set = |uid| owner("apps/v1", "StatefulSet", "web", uid);
    for ([scaled, deleted], replicas, owners, expected) in [
        (["Retain", "Retain"], 0, json!([]), Verdict::Right),
        (["Retain", "Retain"], 1, by_set("set"), Verdict::Change(Keeper::Nobody)),
        (["Archive", "Archive"], 0, json!([]), Verdict::Right),
        (["Retain", "Delete"], 0, json!([]), Verdict::Change(Keeper::Set)),
        (["Delete", "Delete"], 1, by_set("set"), Verdict::Right),
        (["Delete", "Delete"], 0, by_set("set"), Verdict::Change(Keeper::Pod)),
        (["Delete", "Retain"], 1, owner("v1", "Pod", "web-0", "web-0"), Verdict::Change(Keeper::Nobody)),
        (["Delete", "Delete"], 1, by_set("earlier"), Verdict::Stale),
        (["Delete", "Delete"], 0, owner("v1", "Secret", "other", "x"), Verdict::Foreign { has_ours: false }),
    ] {
        let policy = json!({"whenScaled": scaled, "whenDeleted": deleted});
        let set = set(json!({"replicas": replicas, "persistentVolumeClaimRetentionPolicy": policy}));
        let Metadata(claim) = decode(json!({"metadata": {"ownerReferences": owners}}));
        assert_eq!(
            judge(&claim, &set, 0, Some(&pods("n")[0].meta)),
            expected,
            "{policy} {replicas} {owners}"
        );
    }
}

#[test]
fn max_unavailable_bounds_the_pods_that_are_down_and_a_broken_old_pod_holds_nothing_up() {
    for (policy, most, partition, states, delete) in [
        ("OrderedReady", json!(2), 0, "oooo", &["web-3", "web-2"][..]),
        ("OrderedReady", json!("74%"), 0, "oooo", &["web-3", "web-2"]),
        ("OrderedReady", json!("1%"), 0, "oooo", &["web-3"]),
        ("OrderedReady", json!(3), 3, "oooo", &["web-3"]),
        ("OrderedReady", json!(2), 0, "ooou", &[]),
        ("Parallel", json!(2), 0, "ooou", &["web-2"]),
        ("Parallel", json!(2), 0, "oo-t", &[]),
        ("Parallel", json!(2), 1, "doou", &[]),
        ("Parallel", json!(1), 0, "ddoo", &["web-1", "web-0"]),
        ("Parallel", json!(3), 0, "ddoo", &["web-3", "web-1", "web-0"]),
    ] {
        let strategy = json!({"rollingUpdate": {"maxUnavailable": most, "partition": partition}});
        let spec = json!({"replicas": 4, "podManagementPolicy": policy, "updateStrategy": strategy});
        assert_eq!(
            names(&plan_under(Features::of(37), spec.clone(), states).delete),
            delete,
            "{spec} {states}"
        );
    }
    let mut bare = set(json!({"podManagementPolicy": "Parallel", "updateStrategy": {"rollingUpdate": null}}));
    bare.status.current_replicas = 3;
    let rollout = Rollout { current: "old", update: "new", aliases: Vec::new() };
    assert!(plan(&bare, &pods("doo"), &rollout, |_| false, Features::of(37), NOW).delete.is_empty());
    let ignored = json!({"updateStrategy": {"rollingUpdate": {"maxUnavailable": 3}}});
    assert_eq!(names(&plan_under(Features::of(36), ignored, "ooo").delete), ["web-2"]);
}

#[test]
fn on_delete_ends_its_rollout_too_and_an_unknown_strategy_mixes_no_revisions() {
    let strategy = |name| json!({"updateStrategy": {"type": name, "rollingUpdate": null}});
    let current = |states| plan_for(strategy("OnDelete"), states).status.current_revision;
    assert_eq!([current("onn"), current("nnn")], ["old", "new"]);
    assert_eq!(plan_for(strategy("Recreate"), "oo-").create, [(2, From::Current)]);
}
