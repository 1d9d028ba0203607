use std::sync::Arc;

use serde_json::{Value, json};

use super::plan::{Definition, Migration, Progress, Step};
use crate::features::Features;
use crate::sample::{NOW, ago, decode};

fn migration(age: i64, true_conditions: &[&str], version: &str) -> Arc<Migration> {
    let conditions =
        Value::from_iter(true_conditions.iter().map(|kind| json!({"type": kind, "status": "True"})));
    Arc::new(decode(json!({
        "metadata": {"name": format!("m{age}"), "creationTimestamp": ago(age)},
        "spec": {"resource": {"group": "example.com", "resource": "widgets"}},
        "status": {"conditions": conditions, "resourceVersion": version},
    })))
}

#[test]
fn each_release_takes_its_steps_in_its_own_order() {
    for (minor, conditions, version, other, expected) in [
        (35, &[][..], "", None, Step::FixVersion),
        (35, &[], "7", Some((20, &["Running"][..])), Step::Begin),
        (35, &["Running"], "7", None, Step::Rewrite),
        (36, &[], "", None, Step::Begin),
        (36, &[], "", Some((20, &[])), Step::Rest),
        (36, &[], "", Some((5, &[])), Step::Begin),
        (36, &[], "", Some((5, &["Running", "Failed"])), Step::Rest),
        (36, &[], "", Some((20, &["Succeeded"])), Step::Begin),
        (36, &["Running"], "", None, Step::FixVersion),
        (37, &["Running", "Succeeded"], "7", None, Step::Close),
        (37, &["Failed"], "7", None, Step::Rest),
    ] {
        let this = migration(10, conditions, version);
        let all =
            Vec::from_iter(other.map(|(age, it)| migration(age, it, "")).into_iter().chain([this.clone()]));
        assert_eq!(this.step(&all, Features::of(minor)), expected, "{minor} {conditions:?} {other:?}");
    }
}

#[test]
fn the_end_is_one_write_up_to_1_35_and_two_after() {
    let ended = |minor| {
        json!(migration(10, &["Running"], "7").conditions_after(
            Progress::Succeeded,
            Features::of(minor),
            NOW
        ))
    };
    assert_eq!([34, 35, 36].map(|minor| ended(minor)[0]["status"].clone()), ["False", "False", "True"]);
    assert_eq!([&ended(34)[1]["lastUpdateTime"], &ended(35)[1]["lastTransitionTime"]], [&json!(NOW); 2]);
}

#[test]
fn stored_versions_are_cut_only_after_a_success_under_one_storage_version() {
    for (conditions, marked, expected) in [
        (&[][..], None, Some(("MigrationRunning", Value::Null))),
        (&["Succeeded"], Some(("True", 2)), Some(("MigrationSucceeded", json!(["v2"])))),
        (&["Succeeded"], Some(("True", 1)), Some(("MigrationSucceeded", Value::Null))),
        (&["Failed"], Some(("True", 2)), Some(("MigrationFailed", Value::Null))),
        (&["Succeeded"], Some(("False", 2)), None),
        (&["Succeeded"], None, None),
    ] {
        let mark = |(status, generation)| json!({"type": "StorageMigrating", "status": status, "observedGeneration": generation});
        let definition: Definition = serde_json::from_value(json!({
            "metadata": {"generation": 2, "resourceVersion": "9"},
            "spec": {"versions": [{"name": "v1", "storage": false}, {"name": "v2", "storage": true}]},
            "status": {"conditions": Value::from_iter(marked.map(mark))},
        }))
        .unwrap();
        let status =
            definition.patch(&migration(10, conditions, "7"), NOW).map(|patch| patch["status"].clone());
        let outcome = status
            .as_ref()
            .map(|it| (it["conditions"][0]["reason"].as_str().unwrap(), it["storedVersions"].clone()));
        assert_eq!(outcome, expected, "{conditions:?} {marked:?}");
    }
}
