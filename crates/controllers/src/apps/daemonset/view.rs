//! A DaemonSet.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::placement::Placement;
use crate::object::{Object, Selects, or};
use crate::workload::int_or_percent::IntOrPercent;
use crate::workload::selector::Selector;

/// On a pod: [`Annotations::template_generation`] when it was made.
pub(super) const GENERATION_LABEL: &str = "pod-template-generation";

pub(super) type DaemonSet = Object<Spec, Status, Annotations>;

#[derive(Debug, Default, Deserialize)]
pub(super) struct Annotations {
    /// The API server raises it with each change of the template.
    #[serde(rename = "deprecated.daemonset.template.generation")]
    pub(super) template_generation: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) min_ready_seconds: i64,
    #[serde(default = "or::<10>")]
    pub(super) revision_history_limit: i64,
    pub(super) update_strategy: Strategy,
    template: TemplateHead,
    selector: Selector,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct TemplateHead {
    spec: Placement,
}

#[derive(Debug, Default, Deserialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub(super) enum Strategy {
    RollingUpdate {
        #[serde(default)]
        rolling_update: Pace,
    },
    #[default]
    OnDelete,
    /// No pod is replaced for its template, and a node may have two.
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Pace {
    pub(super) max_unavailable: IntOrPercent,
    pub(super) max_surge: IntOrPercent,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) observed_generation: i64,
    pub(super) desired_number_scheduled: i64,
    pub(super) current_number_scheduled: i64,
    pub(super) updated_number_scheduled: i64,
    pub(super) number_misscheduled: i64,
    pub(super) number_ready: i64,
    pub(super) number_available: i64,
    pub(super) number_unavailable: i64,
    pub(super) collision_count: Option<i32>,
    #[serde(flatten)]
    pub(super) unknown: Map<String, Value>,
}

impl Spec {
    pub(super) fn placement(&self) -> &Placement {
        &self.template.spec
    }
}

impl Selects for Spec {
    fn selector(&self) -> &Selector {
        &self.selector
    }
}
