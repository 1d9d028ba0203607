//! A ReplicaSet or a ReplicationController. They differ only in how the selector is written.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::cache::{Labels, Meta, Shared, Term, View, WireMeta};
use crate::controllers::condition::Conditions;
use crate::controllers::raw::Raw;
use crate::controllers::workload::ownership::{self, Selecting};
use crate::controllers::workload::selector::Selector;

pub(in crate::controllers) const REPLICA_FAILURE: &str = "ReplicaFailure";

pub(in crate::controllers) type Annotations = BTreeMap<String, String>;

#[derive(Debug)]
pub(in crate::controllers) struct ReplicaSet {
    pub(in crate::controllers) meta: Meta,
    pub(in crate::controllers) annotations: Annotations,
    pub(in crate::controllers) spec: Spec,
    pub(in crate::controllers) status: Status,
    pub(in crate::controllers) raw: Raw,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::controllers) struct Spec {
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

impl View for ReplicaSet {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Wire {
            metadata: WireMeta<Annotations>,
            spec: Spec,
            status: Status,
        }
        let Wire { metadata, spec, status } = serde_json::from_slice(json)?;
        let (meta, annotations) = metadata.split();
        Ok(Self { meta, annotations, spec, status, raw: Raw::new(json)? })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn terms<'a>(&'a self, emit: &mut dyn FnMut(Term<'a>)) {
        emit(ownership::selecting_term(self));
        ownership::orphan_terms(&self.meta, emit);
    }
}

impl Selecting for ReplicaSet {
    fn selector(&self) -> &Selector {
        &self.spec.selector
    }
}
