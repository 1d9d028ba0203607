//! What an autoscaler's user is told: stock's conditions and reasons, in our own words.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use regent_runtime::api::Api;
use regent_runtime::{ObjectRef, Recorder};

use super::pace::{Direction, Limit, Step};
use super::view::Status;
use crate::condition::{Condition, ConditionStatus};

pub(super) const ABLE: &str = "AbleToScale";
pub(super) const ACTIVE: &str = "ScalingActive";
pub(super) const LIMITED: &str = "ScalingLimited";
const TOO_FEW: &str = "TooFewReplicas";
pub(super) const TOO_MANY: &str = "TooManyReplicas";

pub(super) struct Report<'a> {
    pub(super) status: Status,
    pub(super) events: &'a Recorder,
    pub(super) api: &'a Api,
    pub(super) subject: ObjectRef,
    /// Of the autoscaler, where its conditions report that.
    pub(super) generation: Option<i64>,
}

/// Whether the last manager found that the metrics ask for less than the minimum.
pub(super) fn is_below_minimum(status: &Status) -> bool {
    status.conditions.get(LIMITED).is_some_and(|condition| condition.reason == TOO_FEW)
}

impl Report<'_> {
    pub(super) fn set(&mut self, kind: &str, holds: bool, reason: &str, message: impl Into<String>) {
        let condition_status = if holds { ConditionStatus::True } else { ConditionStatus::False };
        let mut condition = Condition::new(kind, condition_status, reason, message, Timestamp::now());
        condition.observed_generation = self.generation;
        self.status.conditions.set_in_place(condition);
    }

    pub(super) fn warn(&self, reason: &str, message: &str) {
        // A stop fails every request, which is no fault of this autoscaler.
        if !self.api.is_stopping() {
            self.events.warn(&self.subject, reason.to_owned(), message);
        }
    }

    pub(super) fn stepped(&mut self, step: &Step) {
        let (reason, message) = match step.steadied {
            None => ("ReadyForNewScale", "earlier readings hold nothing back"),
            Some(Direction::Up) => {
                ("ScaleUpStabilized", "earlier readings in the window asked for fewer replicas")
            }
            Some(Direction::Down) => {
                ("ScaleDownStabilized", "earlier readings in the window asked for more replicas")
            }
        };
        self.set(ABLE, true, reason, message);
        let (reason, message) = match step.limit {
            None => ("DesiredWithinRange", "no limit applies"),
            Some(Limit::Rate(Direction::Up)) => ("ScaleUpLimit", "replicas are added as fast as is allowed"),
            Some(Limit::Rate(Direction::Down)) => {
                ("ScaleDownLimit", "replicas are removed as fast as is allowed")
            }
            Some(Limit::Bound(Direction::Up)) => (TOO_MANY, "the metrics ask for more than maxReplicas"),
            Some(Limit::Bound(Direction::Down)) => (TOO_FEW, "the metrics ask for fewer than minReplicas"),
        };
        self.set(LIMITED, step.limit.is_some(), reason, message);
    }

    pub(super) fn rescaled(&mut self, replicas: i64, why: &str) {
        self.status.last_scale_time = Some(Time(Timestamp::now()));
        self.set(ABLE, true, "SucceededRescale", format!("the target was scaled to {replicas}"));
        self.events.note(&self.subject, "SuccessfulRescale", format!("New size: {replicas}; reason: {why}"));
    }
}
