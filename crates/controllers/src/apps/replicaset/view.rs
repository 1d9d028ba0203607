//! A ReplicaSet or a ReplicationController. They differ only in how the selector is written.

use std::collections::BTreeMap;

use regent_runtime::view::{Interned, Labels};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::condition::Conditions;
use crate::object::{Object, Selects, or};
use crate::workload::selector::Selector;

pub(crate) const REPLICA_FAILURE: &str = "ReplicaFailure";

pub(crate) type Annotations = BTreeMap<String, String>;

pub(crate) type ReplicaSet = Object<Spec, Status, Annotations>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    #[serde(default = "or::<1>")]
    pub(crate) replicas: i64,
    pub(crate) min_ready_seconds: i64,
    selector: Selector,
    template: TemplateHead,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct TemplateHead {
    metadata: TemplateMeta,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct TemplateMeta {
    labels: Interned<Labels>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    pub(crate) observed_generation: i64,
    pub(crate) replicas: i64,
    pub(crate) fully_labeled_replicas: i64,
    pub(crate) ready_replicas: i64,
    pub(crate) available_replicas: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) terminating_replicas: Option<i64>,
    pub(crate) conditions: Conditions,
    #[serde(flatten)]
    pub(crate) unknown: Map<String, Value>,
}

impl ReplicaSet {
    pub(super) fn template_labels(&self) -> &Labels {
        &self.spec.template.metadata.labels
    }
}

impl Selects for Spec {
    fn selector(&self) -> &Selector {
        &self.selector
    }
}
