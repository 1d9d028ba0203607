//! Status conditions, which have the same shape in every built-in kind.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use regent_runtime::view::Text;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum ConditionStatus {
    True,
    False,
    #[default]
    Unknown,
    /// Anyone may write a condition, and few kinds validate its status.
    #[serde(untagged)]
    Other(Text),
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Condition {
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) status: ConditionStatus,
    pub(super) reason: String,
    pub(super) message: String,
    pub(super) last_transition_time: Option<Time>,
    /// Only Deployments have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) last_update_time: Option<Time>,
    /// Few kinds have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) observed_generation: Option<i64>,
    /// Only Jobs have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_probe_time: Option<Time>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

impl Condition {
    pub(super) fn new(
        kind: &str,
        status: ConditionStatus,
        reason: &str,
        message: impl Into<String>,
        now: Timestamp,
    ) -> Self {
        let (kind, reason, message) = (kind.into(), reason.into(), message.into());
        Self { kind, status, reason, message, last_transition_time: Some(Time(now)), ..Self::default() }
    }

    pub(super) fn since(&self) -> Option<Timestamp> {
        self.last_transition_time.as_ref().map(|time| time.0)
    }

    pub(super) fn probed(self) -> Self {
        Self { last_probe_time: self.last_transition_time.clone(), ..self }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(super) struct Conditions(Vec<Condition>);

impl Conditions {
    pub(super) fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    pub(super) fn messages(&self) -> Vec<String> {
        self.0.iter().map(|condition| condition.message.clone()).collect()
    }

    pub(super) fn drop_messages(&mut self) {
        self.0.iter_mut().for_each(|condition| condition.message.clear());
    }

    pub(super) fn remove(&mut self, kind: &str) {
        self.0.retain(|condition| condition.kind != kind);
    }

    /// As workloads do it: a new message alone changes nothing.
    pub(super) fn set(&mut self, new: Condition) {
        if self.get(&new.kind).is_none_or(|old| (&old.status, &old.reason) != (&new.status, &new.reason)) {
            self.renew(new);
        }
    }

    /// Writes the condition anew, at the end of the list.
    pub(super) fn renew(&mut self, new: Condition) {
        let new = self.with_transition_time(new);
        self.remove(&new.kind);
        self.0.push(new);
    }

    /// As Namespaces do it: the message is kept current, and the order stays.
    pub(super) fn set_in_place(&mut self, new: Condition) {
        let new = self.with_transition_time(new);
        match self.0.iter_mut().find(|old| old.kind == new.kind) {
            Some(old) => *old = new,
            None => self.0.push(new),
        }
    }

    fn with_transition_time(&self, mut new: Condition) -> Condition {
        if let Some(old) = self.get(&new.kind).filter(|old| old.status == new.status) {
            new.last_transition_time = old.last_transition_time.clone();
        }
        new
    }
}
