//! A StorageVersionMigration, and its next step.

use std::sync::Arc;

use jiff::Timestamp;
use regent_runtime::view::Text;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::condition::{Condition, ConditionStatus, Conditions};
use crate::features::Features;
use crate::object::{Indexed, Object};

const RUNNING: &str = "Running";
const SUCCEEDED: &str = "Succeeded";
const FAILED: &str = "Failed";
/// On a CustomResourceDefinition.
const MIGRATING: &str = "StorageMigrating";

pub(super) type Migration = Object<Spec, Status>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Spec {
    pub(super) resource: Target,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Target {
    pub(super) group: Text,
    /// Empty from 1.35 on.
    pub(super) version: Text,
    pub(super) resource: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    conditions: Conditions,
    /// What has been written after it is stored in the new way already.
    pub(super) resource_version: String,
}

impl Indexed for Spec {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Rest,
    Begin,
    FixVersion,
    Rewrite,
    Close,
}

pub(super) enum Progress {
    Begun,
    Succeeded,
    Failed(String),
    Closed,
}

impl Migration {
    fn is(&self, kind: &str) -> bool {
        self.status.conditions.get(kind).is_some_and(|it| it.status == ConditionStatus::True)
    }

    pub(super) fn has_succeeded(&self) -> bool {
        self.is(SUCCEEDED)
    }

    fn has_ended(&self) -> bool {
        self.is(SUCCEEDED) || self.is(FAILED)
    }

    pub(super) fn has_target_of(&self, other: &Self) -> bool {
        let [one, other] = [self, other].map(|it| (&it.spec.resource.group, &it.spec.resource.resource));
        one == other
    }

    /// `all` may include itself. From 1.36 on, those of one resource take turns, since they share a CRD's condition.
    pub(super) fn step(&self, all: &[Arc<Self>], features: Features) -> Step {
        let has_version = !self.status.resource_version.is_empty();
        let goes_first = |other: &Arc<Self>| {
            let is_older = (other.meta.created, &other.meta.key) < (self.meta.created, &self.meta.key);
            other.has_target_of(self) && (other.is(RUNNING) || is_older && !other.has_ended())
        };
        match (self.has_ended(), self.is(RUNNING)) {
            (true, true) => Step::Close,
            (true, false) => Step::Rest,
            (false, false) if !features.is_since(36) && !has_version => Step::FixVersion,
            (false, false) if features.is_since(36) && all.iter().any(goes_first) => Step::Rest,
            (false, false) => Step::Begin,
            (false, true) if has_version => Step::Rewrite,
            (false, true) => Step::FixVersion,
        }
    }

    pub(super) fn conditions_after(
        &self,
        progress: Progress,
        features: Features,
        now: Timestamp,
    ) -> Conditions {
        let text = |minor, text: &str| if features.is_since(minor) { text.to_owned() } else { String::new() };
        let (kind, status, reason, message) = match progress {
            Progress::Begun if features.is_since(36) => {
                (RUNNING, ConditionStatus::True, "MigrationRunning", text(36, "The migration is running"))
            }
            Progress::Begun => {
                (RUNNING, ConditionStatus::True, "StorageVersionMigrationInProgress", String::new())
            }
            Progress::Succeeded => (
                SUCCEEDED,
                ConditionStatus::True,
                "StorageVersionMigrationSucceeded",
                text(37, "Migration completed"),
            ),
            Progress::Failed(why) => (FAILED, ConditionStatus::True, "StorageVersionMigrationFailed", why),
            Progress::Closed => {
                (RUNNING, ConditionStatus::False, "MigrationCompleted", text(36, "Migration completed"))
            }
        };
        let (mut conditions, mut new) =
            (self.status.conditions.clone(), Condition::new(kind, status, reason, message, now));
        match features.is_since(35) {
            true => new.observed_generation = Some(self.meta.generation),
            false => new.last_update_time = new.last_transition_time.take(),
        }
        // Those servers refuse one that has ended and still runs.
        if kind != RUNNING
            && !features.is_since(36)
            && let Some(mut running) = conditions.get(RUNNING).cloned()
        {
            running.status = ConditionStatus::False;
            conditions.set_in_place(running);
        }
        conditions.set_in_place(new);
        conditions
    }
}

/// What is read of a CustomResourceDefinition.
#[derive(Deserialize)]
pub(super) struct Definition {
    metadata: DefinitionMeta,
    spec: DefinitionSpec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DefinitionMeta {
    generation: i64,
    resource_version: String,
}

#[derive(Deserialize)]
struct DefinitionSpec {
    versions: Vec<DefinitionVersion>,
}

#[derive(Deserialize)]
struct DefinitionVersion {
    name: Text,
    storage: bool,
}

impl Definition {
    /// The merge patch of its status for a migration that begins, or that has ended.
    ///
    /// Once `storedVersions` is cut, the other versions can be removed, and whatever is still stored in them is lost.
    /// So only a success cuts it, and only if the storage version cannot have changed since this migration began.
    pub(super) fn patch(&self, migration: &Migration, now: Timestamp) -> Option<Value> {
        let (mut conditions, generation) = (self.status.conditions.clone(), Some(self.metadata.generation));
        let begun = conditions.get(MIGRATING).filter(|it| it.status == ConditionStatus::True);
        let is_whole =
            migration.has_succeeded() && begun.is_some_and(|it| it.observed_generation == generation);
        let name = &migration.meta.key.name;
        let (status, reason, message) = match (migration.has_ended(), migration.has_succeeded()) {
            (false, _) => (ConditionStatus::True, "MigrationRunning", format!("Migration {name} is running")),
            // An earlier leader has closed it.
            (true, _) if begun.is_none() => return None,
            (true, false) => {
                (ConditionStatus::False, "MigrationFailed", format!("Migration {name} has failed"))
            }
            (true, true) => {
                let outcome =
                    if is_whole { "are up to date" } else { "stay, since this definition changed meanwhile" };
                (
                    ConditionStatus::False,
                    "MigrationSucceeded",
                    format!("Migration {name} is done; storedVersions {outcome}"),
                )
            }
        };
        let mut condition = Condition::new(MIGRATING, status, reason, message, now);
        condition.observed_generation = generation;
        conditions.set_in_place(condition);
        let mut status = json!({"conditions": conditions});
        if is_whole {
            status["storedVersions"] =
                self.spec.versions.iter().filter(|it| it.storage).map(|it| &*it.name).collect();
        }
        Some(json!({"metadata": {"resourceVersion": self.metadata.resource_version}, "status": status}))
    }
}
