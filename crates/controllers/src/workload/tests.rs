use std::time::Duration;

use proptest::prelude::*;
use regent_base::lifecycle::Moment;
use regent_runtime::Cache;
use regent_runtime::Watch;
use regent_runtime::api::Error;
use regent_runtime::testing::Fixture;
use regent_runtime::view::Metadata;
use serde_json::{Value, json};

use super::bulk::slow_start_distinct;
use super::damper::Damper;
use super::ownership::Dependents;
use super::pod::Pod;
use super::pod_writes::{derived_name, generate_name};
use super::quantity::{Millis, Sum, nanos};
use super::selector::Selector;
use super::template::Template;
use crate::apps::replicaset::ReplicaSet;
use crate::condition::Conditions;
use crate::raw::Raw;
use crate::sample::decode;

#[test]
fn selectors_match_as_the_api_defines() {
    let labels = serde_json::from_value(json!({"app": "web", "tier": "front"})).unwrap();
    let expression = |key, operator, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    for (selector, expected) in [
        (json!({"app": "web"}), true),
        (json!({"matchLabels": "web"}), false),
        (json!({"matchLabels": {"app": "web", "tier": "back"}}), false),
        (json!({}), false),
        (expression("app", "In", &["db", "web"]), true),
        (expression("zone", "In", &["a"]), false),
        (expression("app", "NotIn", &["web"]), false),
        (expression("zone", "NotIn", &["a"]), true),
        (expression("tier", "Exists", &[]), true),
        (expression("tier", "DoesNotExist", &[]), false),
    ] {
        let parsed: Selector = serde_json::from_value(selector.clone()).unwrap();
        assert_eq!(parsed.matches(&labels), expected, "{selector}");
    }
}

#[test]
fn a_scales_selector_is_read_from_text() {
    let labels = serde_json::from_value(json!({"app": "web", "tier": "front"})).unwrap();
    for (text, expected) in [
        ("app=web,tier==front", Some(true)),
        ("app in (db, web), tier notin (back),tier,!other,app!=db", Some(true)),
        ("app=web,app=db", Some(false)),
        ("app=", Some(false)),
        ("", None),
        ("app=web,", None),
        ("app in (web", None),
        ("app web", None),
    ] {
        assert_eq!(Selector::parse(text).map(|selector| selector.matches(&labels)), expected, "{text}");
    }
}

#[test]
fn quantities_are_read_in_every_notation() {
    const UNIT: i128 = 1_000_000_000;
    for (text, expected) in [
        ("1", Some(UNIT)),
        ("500m", Some(UNIT / 2)),
        ("-.5", Some(-UNIT / 2)),
        ("1.5Ki", Some(1536 * UNIT)),
        ("2k", Some(2000 * UNIT)),
        ("12e-3", Some(12_000_000)),
        ("1E", Some(UNIT * UNIT * UNIT)),
        ("0.1n", Some(1)),
        ("1e999", None),
        ("1Xi", None),
        ("", None),
    ] {
        assert_eq!(nanos(text), expected, "{text}");
    }
}

proptest! {
    #[test]
    fn a_binary_quantity_equals_its_plain_number(count in 0u64..1 << 30, step in 0usize..3) {
        let unit = ["Ki", "Mi", "Gi"][step];
        prop_assert_eq!(nanos(&format!("{count}{unit}")), nanos(&(count << (10 * (step + 1))).to_string()));
    }

    #[test]
    fn thousandths_are_spelt_in_the_shortest_form_and_read_back(digits in -999_999i128..999_999, zeros in 0u32..13) {
        let amount = Millis(digits * 10i128.pow(zeros));
        let text = amount.to_string();
        prop_assert_eq!(Millis::parse(&text), Some(amount));
        let bytes = Millis((digits * 1000) << (2 * zeros));
        prop_assert_eq!(Millis::parse(&bytes.in_binary_units()), Some(bytes));
        prop_assert!(!text.trim_end_matches(char::is_alphabetic).ends_with("000") && text != "0m", "{}", text);
    }

    #[test]
    fn no_text_makes_the_selector_parser_panic(text in "[ab=!(), é]{0,12}( in | notin )?[ab(),]{0,6}") {
        Selector::parse(&text);
    }

    #[test]
    fn no_text_makes_the_quantity_parser_panic(text in "[-+0-9.eEKMGinumé]{0,45}") {
        nanos(&text);
    }
}

#[test]
fn templates_are_equal_by_meaning() {
    let digest = |metadata: Value, memory: &str, extra: Value| {
        let spec = json!({"containers": [{"resources": {"limits": {"memory": memory}}}], "newField": extra});
        Template(json!({"metadata": metadata, "spec": spec})).digest()
    };
    let labels = || json!({"labels": {"limits": "1Gi"}});
    let plain = digest(labels(), "1Gi", Value::Null);
    let stored = json!({"creationTimestamp": null, "labels": {"limits": "1Gi", "pod-template-hash": "x"}});
    assert_eq!(digest(stored, "1073741824", Value::Null), plain);
    assert_ne!(digest(labels(), "1G", Value::Null), plain);
    assert_ne!(digest(labels(), "1Gi", json!(true)), plain, "a field that we do not know counts");
    assert_ne!(digest(json!({"labels": {"limits": "1024Mi"}}), "1Gi", Value::Null), plain, "a label is text");
    assert_ne!(plain.label(0), plain.label(1));
}

#[test]
fn raw_objects_lose_their_managed_fields_and_nothing_else() {
    let mut object =
        json!({"metadata": {"name": "a", "future": [1]}, "spec": {"future": {"managedFields": 1}}});
    let expected = object.clone();
    object["metadata"]["managedFields"] = json!([{"manager": "kubectl"}]);
    assert_eq!(Raw::new(object.to_string().as_bytes()).unwrap().edit().unwrap(), expected);
}

#[test]
fn a_generated_name_fits_a_host_name() {
    assert_eq!(generate_name("web-").len(), 9);
    assert_eq!(generate_name(&"a".repeat(100)).len(), 63);
}

#[test]
fn an_owner_claims_only_what_is_its_to_claim() {
    let mut pods = Vec::new();
    let controller = |uid: &str| json!([{"uid": uid, "controller": true}]);
    for (name, namespace, app, owners, phase) in [
        ("kept", "ns", "web", controller("set"), "Running"),
        ("relabelled", "ns", "other", controller("set"), "Running"),
        ("orphan", "ns", "web", json!([]), "Running"),
        ("merely-owned", "ns", "web", json!([{"uid": "set"}]), "Running"),
        ("finished", "ns", "web", json!([]), "Succeeded"),
        ("taken", "ns", "web", controller("rival"), "Running"),
        ("unrelated", "ns", "other", json!([]), "Running"),
        ("elsewhere", "other", "web", controller("set"), "Running"),
    ] {
        let metadata =
            json!({"namespace": namespace, "name": name, "labels": {"app": app}, "ownerReferences": owners});
        pods.push(json!({"metadata": metadata, "status": {"phase": phase}}));
    }
    let pods = cache(pods);
    let claims = |deleted: Option<&str>| {
        let metadata = json!({"namespace": "ns", "uid": "set", "deletionTimestamp": deleted});
        let set: ReplicaSet =
            decode(json!({"metadata": metadata, "spec": {"selector": {"matchLabels": {"app": "web"}}}}));
        let Dependents { kept, adopt, release, .. } = Dependents::of(&set, &pods, Pod::is_active);
        [kept, adopt, release].map(|pods| {
            let mut names: Vec<_> = pods.iter().map(|pod| &*pod.meta.key.name).collect();
            names.sort_unstable();
            names.join(" ")
        })
    };
    assert_eq!(claims(None), ["kept", "merely-owned orphan", "relabelled"]);
    assert_eq!(claims(Some("2030-01-01T00:00:00Z")), ["kept", "", ""]);
}

#[test]
fn names_that_are_derived_from_a_cut_prefix_fit_and_stay_apart() {
    let prefix = "a".repeat(200);
    let names: std::collections::HashSet<_> =
        (0..20_000).map(|seed| derived_name(&prefix, &seed.to_string())).collect();
    assert!(names.len() == 20_000 && names.iter().all(|name| name.len() == 63));
    assert_eq!(derived_name("web-", "seed"), derived_name("web-", "seed"));
}

#[test]
fn huge_quantities_keep_their_order_and_their_sum() {
    let sizes = ["1e-50", "9Pi", "100Pi", "7Ei", "1e30", "1e999"].map(|text| Millis::parse(text).unwrap().0);
    assert!(sizes[0] > 0 && sizes.is_sorted_by(|a, b| a < b), "{sizes:?}");
    let sum = |parts: &[&str]| json!(parts.iter().map(|it| Sum::parse(it).unwrap()).sum::<Sum>());
    assert_eq!(sum(&["100Pi", "9Pi"]), "109Pi");
    assert_eq!(sum(&["1e999"; 1000]), sum(&[&"9".repeat(60)]));
}

#[test]
fn a_condition_with_an_unknown_status_is_written_back_as_it_was() {
    let stored = json!([{"type": "Audited", "status": "Maybe", "reason": "", "message": "", "lastTransitionTime": null}]);
    assert_eq!(json!(serde_json::from_value::<Conditions>(stored.clone()).unwrap()), stored);
}

#[test]
fn under_an_unknown_selector_operator_no_pod_changes_hands() {
    let mut pods = Vec::new();
    for (name, owners) in [("own", json!([{"uid": "set", "controller": true}])), ("orphan", json!([]))] {
        pods.push(json!({"metadata": {"name": name, "ownerReferences": owners}}));
    }
    let pods = cache(pods);
    let selector = json!({"matchExpressions": [{"key": "app", "operator": "Like"}]});
    let set: ReplicaSet = decode(json!({"metadata": {"uid": "set"}, "spec": {"selector": selector}}));
    let Dependents { kept, adopt, release, .. } = Dependents::of(&set, &pods, Pod::is_active);
    assert_eq!([kept, adopt, release].map(|pods| pods.len()), [1, 0, 0]);
}

#[tokio::test]
async fn one_refused_write_stops_no_other_and_a_general_refusal_costs_two() {
    for (refused, expected) in [(0..1, (19, 1)), (5..6, (19, 1)), (0..20, (0, 2))] {
        let write = |at| {
            std::future::ready(if refused.contains(&at) {
                Err(Error::NotSent(String::new()))
            } else {
                Ok(())
            })
        };
        let tally = slow_start_distinct((0..20).map(write).collect()).await;
        assert_eq!((tally.succeeded, tally.failed, tally.outcome.is_err()), (expected.0, expected.1, true));
    }
}

/// An owner of 100 pods is reconciled ten times a second for 30 s. `is_lost` says, by the tenth, whether its pods are
/// deleted then. Returns how many it made, and for how many tenths it went short.
fn churn(slot: fn(usize) -> String, is_lost: fn(u64) -> bool) -> (usize, usize) {
    let (damper, Metadata(owner)) = (Damper::default(), decode(json!({"metadata": {"uid": "set"}})));
    let (mut pods, mut made, mut short) = (vec![None; 100], 0, 0);
    for tenth in 0..300 {
        let now = Moment::default() + Duration::from_millis(100 * tenth);
        for pod in pods.iter_mut().filter(|_| is_lost(tenth)).filter_map(Option::<String>::take) {
            damper.lose(&owner.uid, &pod, now);
        }
        let now = now + Duration::from_millis(1);
        let missing = Vec::from_iter((0..100).filter(|at| pods[*at].is_none()).map(|at| (at, slot(at))));
        damper.begin(&owner, missing.iter().map(|(_, slot)| &**slot), now);
        for (at, slot) in missing {
            pods[at] = Some(made.to_string()).filter(|name| damper.admit(&owner, &slot, name, now));
            made += usize::from(pods[at].is_some());
        }
        assert_eq!(damper.held(&owner, now).is_some(), pods.contains(&None));
        short += usize::from(pods.contains(&None));
    }
    (made, short)
}

#[test]
fn only_a_loop_of_creating_and_deleting_is_damped_and_only_while_it_lasts() {
    for slot in [|_| String::new(), |at: usize| at.to_string()] {
        assert_eq!(churn(slot, |tenth| tenth == 1), (200, 0), "a drain of new pods");
        assert_eq!(churn(slot, |tenth| tenth % 110 == 0), (300, 0), "one drain after another");
        assert_eq!(churn(slot, |_| true).0, 211, "a loop");
        let (made, short) = churn(slot, |tenth| tenth < 100);
        assert!(made < 310 && (100..150).contains(&short), "a loop that ends: {made} {short}");
    }
}

#[test]
fn a_time_beyond_our_range_is_written_back_as_it_came() {
    let far = json!({"type": "Audited", "status": "True", "reason": "", "message": "", "lastTransitionTime": "9999-12-31T23:59:59Z"});
    let mut object = json!({"status": {"conditions": [far]}});
    let set: ReplicaSet = decode(object.clone());
    crate::raw::set_status(&mut object, json!(set.status));
    assert_eq!(object["status"]["conditions"], json!([far]));
}

#[test]
fn fuzz_quantities() {
    regent_fuzz::text(&["500m", "+1.5Gi", "-12e-3", "9223372036854775807E", ".1n", "7Ei", "1E+9"], |text| {
        let (billionths, Some(sum)) = (nanos(text), Sum::parse(text)) else { return false };
        assert!(billionths.is_none_or(|it| it.signum() == sum.millis.0.signum()));
        for millis in [sum.millis, (sum + sum).millis] {
            assert_eq!(Millis::parse(&millis.to_string()), Some(millis));
            assert_eq!(Millis::parse(&millis.in_binary_units()), Some(millis));
        }
        true
    });
}

#[test]
fn fuzz_selectors() {
    regent_fuzz::text(&["app=web,tier!=db", "a.example/b in (c, d),!e", "a notin (),b,c==d"], |text| {
        let Some(selector) = Selector::parse(text) else { return false };
        assert!(selector.required_label().is_none() || !selector.matches(&Default::default()));
        true
    });
}

fn cache(pods: Vec<serde_json::Value>) -> Cache<Pod> {
    Fixture::default().view(Watch::<k8s_openapi::api::core::v1::Pod>::all(), pods).unwrap()
}

#[test]
fn a_toleration_compares_only_plain_numbers() {
    use super::node::{Taint, Toleration};
    for (operator, ours, taints, tolerates) in [
        ("Gt", "900", "950", true),
        ("Gt", "950", "950", false),
        ("Gt", "9", "10", true),
        ("Lt", "0", "-1", true),
        ("Lt", "5", "7", false),
        ("Gt", "1", "007", false),
        ("Gt", "+1", "7", false),
        ("Gt", "1", "9223372036854775808", false),
        ("Lt", "1", "", false),
    ] {
        let toleration: Toleration =
            serde_json::from_value(json!({"key": "sla", "operator": operator, "value": ours})).unwrap();
        let taint: Taint = serde_json::from_value(json!({"key": "sla", "value": taints})).unwrap();
        assert_eq!(toleration.tolerates(&taint), Some(tolerates), "{taints} {operator} {ours}");
    }
}

#[test]
fn a_written_selector_may_compare_numbers() {
    let labels = serde_json::from_value(json!({"shard": "10", "tier": "front"})).unwrap();
    let matches = |text| super::selector::Selector::parse(text).map(|selector| selector.matches(&labels));
    let texts = ["shard>9,shard < 11", "shard>10", "tier<1", "absent<1", "shard>x"];
    assert_eq!(texts.map(matches), [Some(true), Some(false), Some(false), Some(false), None]);
}
