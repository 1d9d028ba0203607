//! When a CronJob's schedule was last changed, as far as `managedFields` show it.
//!
//! An entry's time is that of its manager's last change to any field, so it takes more to show that the schedule was it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use regent_runtime::view::from_slice;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::schedule::Schedule;
use crate::managed::{Entry, ManagedFields};

type Fields = BTreeMap<String, BTreeMap<String, IgnoredAny>>;

const TIMING: [&str; 2] = ["f:schedule", "f:timeZone"];

#[derive(Debug, Default)]
pub(super) struct Edits {
    /// The last write of a manager that has set the schedule or the zone and nothing else, as `kubectl edit` may have.
    exact: Option<Timestamp>,
    /// The last write of any manager that has set either.
    latest: Option<Timestamp>,
    /// Whether `lastScheduleTime` is a controller's, and so was a slot when it was written.
    is_last_slot_genuine: bool,
}

fn owns(entry: &Entry<Fields>, part: &str, field: &str) -> bool {
    entry.fields.get(part).is_some_and(|fields| fields.contains_key(field))
}

impl Edits {
    pub(super) fn decode(json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Wire {
            metadata: ManagedFields<Fields>,
        }
        let entries = from_slice::<Wire>(json)?.metadata.entries;
        let timing = entries.iter().filter(|entry| TIMING.iter().any(|field| owns(entry, "f:spec", field)));
        let has_no_more =
            |entry: &&Entry<Fields>| entry.fields.values().flatten().all(|(it, _)| TIMING.contains(&&**it));
        let mut controllers = entries.iter().filter(|entry| entry.manager == "kube-controller-manager");
        Ok(Self {
            exact: timing.clone().filter(has_no_more).filter_map(|entry| entry.time).max(),
            latest: timing.filter_map(|entry| entry.time).max(),
            is_last_slot_genuine: controllers.any(|entry| owns(entry, "f:status", "f:lastScheduleTime")),
        })
    }

    /// No slot up to this time is run. If the last run was at a time that `schedule` lacks, it has changed since.
    pub(super) fn changed(&self, schedule: &Schedule, last_slot: Timestamp) -> Option<Timestamp> {
        if self.is_last_slot_genuine && !schedule.may_have(last_slot) { self.latest } else { self.exact }
    }
}
