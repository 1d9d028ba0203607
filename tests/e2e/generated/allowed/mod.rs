//! The differences from stock that a verdict overlooks. Each is a row of a table in `docs/controllers.md`.

mod table;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use table::ALLOWED;

use super::kind::{Kind, Scope};
use crate::differential::{Difference, text};
use crate::harness::USAGE;

/// A scenario's objects on one cluster, as they are stored.
pub type Objects<'a> = [(Kind, &'a Value)];

/// One difference, with all that either side has left.
pub struct Case<'a> {
    pub difference: &'a Difference,
    pub stock: &'a Objects<'a>,
    pub candidate: &'a Objects<'a>,
    /// The candidate, in the middle of a step.
    pub was_killed: bool,
}

enum Allowance {
    /// A part of a normalized object is not compared.
    Erases(fn(Kind, &mut Value)),
    /// Once this holds on either cluster, the scenario is judged no further.
    Ends(fn(&Objects<'_>) -> bool),
    /// The scenario ends at this difference, which is no find.
    Explains(fn(&Case<'_>) -> bool),
}

use Allowance::{Ends, Erases, Explains};

pub fn erase(kind: Kind, object: &mut Value) {
    for (_, allowance) in ALLOWED {
        if let Erases(erase) = allowance {
            erase(kind, object);
        }
    }
}

/// The row that ends the scenario.
pub fn excuse(objects: &Objects<'_>) -> Option<&'static str> {
    ALLOWED.iter().find(|(_, it)| matches!(it, Ends(holds) if holds(objects))).map(|it| it.0)
}

impl Case<'_> {
    /// The row that allows it.
    pub fn explanation(&self) -> Option<&'static str> {
        ALLOWED.iter().find(|(_, it)| matches!(it, Explains(holds) if holds(self))).map(|it| it.0)
    }

    fn is_at(&self, kind: &str, path: &str) -> bool {
        self.difference.key.split('/').next() == Some(kind) && self.difference.path.starts_with(path)
    }

    /// On either side.
    fn any(&self, kind: Kind, test: impl Fn(&Value) -> bool) -> bool {
        of(self.stock, kind).chain(of(self.candidate, kind)).any(test)
    }

    /// Stock's, against the candidate's.
    fn last_slots(&self) -> std::cmp::Ordering {
        let [ours, theirs] = [self.stock, self.candidate]
            .map(|it| of(it, Kind::CronJob).map(|it| text(&it["status"]["lastScheduleTime"])).max());
        ours.cmp(&theirs)
    }
}

fn of<'a>(objects: &Objects<'a>, kind: Kind) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |it| it.0 == kind).map(|it| it.1)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn is_deleted(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

fn has_pod_without_node(objects: &Objects<'_>) -> bool {
    let exists = |name: &str| {
        name.starts_with("node-") || of(objects, Kind::Node).any(|it| it["metadata"]["name"] == name)
    };
    of(objects, Kind::Pod)
        .map(|pod| text(&pod["spec"]["nodeName"]))
        .any(|node| !node.is_empty() && !exists(node))
}

fn type_checks(kind: Kind, object: &mut Value) {
    if kind == Kind::ValidatingAdmissionPolicy {
        object["status"]["typeChecking"].take();
    }
}

/// Only whether it has been observed is compared.
fn generation(kind: Kind, object: &mut Value) {
    if kind == Kind::ReplicaSet {
        object["status"]["observedGeneration"] =
            (object["metadata"]["generation"].take() == object["status"]["observedGeneration"]).into();
    }
}

/// By Go's reading of RFC 3339, which wants the capitals.
fn has_unreadable_expiry(secret: &Value) -> bool {
    let expiry = String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"]["expiration"])).unwrap())
        .unwrap_or_default();
    let has_zone = expiry.ends_with('Z') || expiry.contains('+');
    secret["type"] == "bootstrap.kubernetes.io/token"
        && !expiry.is_empty()
        && !(expiry.contains('T') && has_zone)
}

/// Go counts a duration in nanoseconds, and a metric in thousandths, in 64 bits, and an ordinal or a surge in 32.
fn overflows(value: &Value) -> bool {
    let is_too_much = |(name, value): (&String, &Value)| match &**name {
        "activeDeadlineSeconds" | "startingDeadlineSeconds" | "tolerationSeconds" => {
            value.as_i64() > Some(i64::MAX / 1_000_000_000)
        }
        "ordinals" => value["start"].as_i64() > Some(i64::from(i32::MAX) - 5),
        "maxSurge" => {
            let percent = text(value).strip_suffix('%').and_then(|it| it.parse().ok());
            value.as_i64().or(percent) > Some(i64::from(i32::MAX) - 6)
        }
        "revision" => value.as_i64() > Some(i64::MAX - 5),
        USAGE => text(value).ends_with('E'),
        _ => overflows(value),
    };
    value.as_object().is_some_and(|it| it.iter().any(is_too_much)) || items(value).any(overflows)
}

fn repeats_an_address(endpoints: &Value) -> bool {
    let addresses = items(&endpoints["subsets"])
        .flat_map(|it| items(&it["addresses"]).chain(items(&it["notReadyAddresses"])));
    repeats(addresses.map(|it| text(&it["ip"])))
}

fn repeats<'a>(mut texts: impl Iterator<Item = &'a str>) -> bool {
    let mut seen = std::collections::BTreeSet::new();
    texts.any(|it| !seen.insert(it))
}

#[test]
fn every_allowed_difference_is_in_the_manual() {
    let manual = include_str!("../../../../docs/controllers.md");
    for (subject, _) in ALLOWED {
        assert!(manual.contains(&format!("\n| {subject}")), "docs/controllers.md has no row for {subject:?}");
    }
}
