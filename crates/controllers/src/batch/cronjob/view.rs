//! A CronJob.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use regent_runtime::view::{Meta, View};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::edits::Edits;
use crate::batch::job::Job;
use crate::object::{Indexed, Object};

pub(super) struct CronJob {
    object: Object<Spec, Status>,
    pub(super) edits: Edits,
}

impl std::ops::Deref for CronJob {
    type Target = Object<Spec, Status>;

    fn deref(&self) -> &Self::Target {
        &self.object
    }
}

impl View for CronJob {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        Ok(Self { object: Object::decode(json)?, edits: Edits::decode(json)? })
    }

    fn meta(&self) -> &Meta {
        &self.object.meta
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) schedule: String,
    pub(super) time_zone: Option<String>,
    pub(super) starting_deadline_seconds: Option<i64>,
    pub(super) concurrency_policy: Concurrency,
    pub(super) suspend: bool,
    pub(super) successful_jobs_history_limit: Option<usize>,
    pub(super) failed_jobs_history_limit: Option<usize>,
}

impl Indexed for Spec {}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(super) enum Concurrency {
    #[default]
    Allow,
    Replace,
    /// Also any policy that we do not know, since it neither stops a Job nor runs two.
    #[serde(other)]
    Forbid,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) active: Vec<ObjectReference>,
    pub(super) last_schedule_time: Option<Time>,
    pub(super) last_successful_time: Option<Time>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

impl CronJob {
    /// One name for each slot, under any manager, is what keeps a slot from running twice.
    pub(super) fn job_name(&self, slot: Timestamp) -> String {
        format!("{}-{}", self.meta.key.name, slot.as_second() / 60)
    }

    /// `None` for a Job that a person started.
    pub(super) fn slot_of(&self, job: &Job) -> Option<Timestamp> {
        let minutes: i64 =
            job.meta.key.name.strip_prefix(&*self.meta.key.name)?.strip_prefix('-')?.parse().ok()?;
        // The name lacks the seconds that `@every` may have.
        let exact = job.annotations.slot.as_deref().and_then(|text| text.parse::<Timestamp>().ok());
        exact
            .filter(|slot| slot.as_second() / 60 == minutes)
            .or(Timestamp::from_second(minutes.checked_mul(60)?).ok())
    }
}

impl Status {
    pub(super) fn is_active(&self, job: &Meta) -> bool {
        self.active.iter().any(|reference| reference.uid.as_deref() == Some(&job.uid))
    }

    pub(super) fn begin(&mut self, job: &Meta, slot: Timestamp) {
        self.last_schedule_time = Some(Time(slot));
        self.active.push(ObjectReference {
            api_version: Some("batch/v1".into()),
            kind: Some("Job".into()),
            namespace: Some(job.key.namespace.to_string()),
            name: Some(job.key.name.to_string()),
            uid: Some(job.uid.to_string()),
            resource_version: Some(job.version.to_string()),
            field_path: None,
        });
    }

    pub(super) fn end(&mut self, uid: &str) {
        self.active.retain(|reference| reference.uid.as_deref() != Some(uid));
    }
}
