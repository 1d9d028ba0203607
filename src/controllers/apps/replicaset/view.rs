//! A ReplicaSet or a ReplicationController. They differ only in how the selector is written.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::cache::{Labels, Shared};
use crate::controllers::condition::Conditions;
use crate::controllers::object::{Object, Selects, or};
use crate::controllers::workload::selector::Selector;

pub(in crate::controllers) const REPLICA_FAILURE: &str = "ReplicaFailure";

pub(in crate::controllers) type Annotations = BTreeMap<String, String>;

pub(in crate::controllers) type ReplicaSet = Object<Spec, Status, Annotations>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::controllers) struct Spec {
    #[serde(default = "or::<1>")]
    pub(in crate::controllers) replicas: i64,
    pub(in crate::controllers) min_ready_seconds: i64,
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
    labels: Shared<Labels>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::controllers) struct Status {
    pub(in crate::controllers) observed_generation: i64,
    pub(in crate::controllers) replicas: i64,
    pub(in crate::controllers) fully_labeled_replicas: i64,
    pub(in crate::controllers) ready_replicas: i64,
    pub(in crate::controllers) available_replicas: i64,
    pub(in crate::controllers) conditions: Conditions,
    #[serde(flatten)]
    pub(in crate::controllers) unknown: Map<String, Value>,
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
