//! A Namespace's normalized contents.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::side::text;

const CREATIONS: &str = "objects created by the manager";

/// Entries by `Kind/name`. Generated names collapse, so one key can have several objects.
#[derive(Clone, Default, PartialEq)]
pub struct World(pub(super) BTreeMap<String, Vec<Value>>);

impl World {
    pub fn new(objects: impl Iterator<Item = Value>, creations: &BTreeMap<String, usize>) -> Self {
        let mut entries = BTreeMap::from([(CREATIONS.into(), vec![json!(creations)])]);
        // Stock 1.34 records that event only for the first pod that it evicts after its start.
        let is_chance = |it: &Value| tells_of_a_race(it) || it["reason"] == "DeviceTaintManagerEviction";
        for object in objects.filter(|it| !is_chance(it)) {
            if object["kind"] == "Event" {
                let about = &object["involvedObject"];
                let [level, reason, kind, name] =
                    [&object["type"], &object["reason"], &about["kind"], &about["name"]].map(text);
                entries.insert(
                    format!("{level} event {reason} on {kind}/{name}"),
                    vec![json!({"reason": reason})],
                );
            } else {
                let key = format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"]));
                entries.entry(key).or_default().push(object);
            }
        }
        entries.values_mut().for_each(|objects| objects.sort_by_cached_key(Value::to_string));
        Self(entries)
    }

    /// The object `Kind/name`, or null.
    pub fn get(&self, key: &str) -> &Value {
        self.0.get(key).map_or(&Value::Null, |objects| &objects[0])
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn all(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.0.values().flatten().filter(move |object| object["kind"] == kind)
    }

    pub fn count(&self, kind: &str) -> usize {
        self.all(kind).count()
    }

    /// A count in the object's status. An absent one is 0.
    pub fn status(&self, key: &str, field: &str) -> u64 {
        self.get(key)["status"][field].as_u64().unwrap_or(0)
    }

    /// The reason of the object's condition, or `""`.
    pub fn reason(&self, key: &str, condition: &str) -> &str {
        let mut conditions = self.get(key)["status"]["conditions"].as_array().into_iter().flatten();
        conditions.find(|c| c["type"] == condition).map_or("", |c| text(&c["reason"]))
    }

    /// Whether the object's status is about its latest spec.
    pub fn is_observed(&self, key: &str) -> bool {
        self.get(key)["metadata"]["generation"] == self.status(key, "observedGeneration")
    }

    /// How many objects of `resource` the manager has created so far.
    pub fn created(&self, resource: &str) -> usize {
        self.get(CREATIONS)[resource].as_u64().unwrap_or(0) as usize
    }

    /// The first image of each pod, in order.
    pub fn images(&self) -> Vec<&str> {
        let mut images: Vec<_> =
            self.all("Pod").map(|pod| text(&pod["spec"]["containers"][0]["image"])).collect();
        images.sort_unstable();
        images
    }

    /// Enough to tell why it is not what was waited for.
    pub fn outline(&self) -> String {
        let line = |(key, objects): (&String, &Vec<Value>)| match &objects[0]["status"] {
            Value::Null => format!("\n    {key}"),
            status if key.starts_with("Pod/") => format!("\n    {} {key} {}", objects.len(), status["phase"]),
            status => format!("\n    {key} {status}"),
        };
        self.0.iter().map(line).collect()
    }

    pub fn has_event(&self, reason: &str) -> bool {
        self.0.values().flatten().any(|entry| entry["reason"] == reason)
    }
}

/// The API server's own check of addresses now and then races with a new Service, and stock with its own caches.
fn tells_of_a_race(event: &Value) -> bool {
    event["reportingComponent"] == "ipallocator-repair-controller"
        || text(&event["message"]).contains("Operation cannot be fulfilled on")
}
