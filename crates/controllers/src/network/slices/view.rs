//! An EndpointSlice.

use std::collections::BTreeSet;

use regent_runtime::view::{IndexKey, Meta, Text};
use serde::{Deserialize, Serialize};

use crate::index;
use crate::network::view::{Family, Port, Strings, Target};
use crate::object::{Flat, Indexed};

pub(in crate::network) const SERVICE_LABEL: &str = "kubernetes.io/service-name";
pub(super) const MANAGER_LABEL: &str = "endpointslice.kubernetes.io/managed-by";

pub(in crate::network) type Slice = Flat<Body, Strings>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::network) struct Body {
    pub(super) address_type: Family,
    ports: Option<BTreeSet<Port>>,
    endpoints: Option<Vec<Endpoint>>,
}

/// What the endpoints of one slice must have in common.
pub(in crate::network) type Kind = (Family, BTreeSet<Port>);

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::network) struct Endpoint {
    pub(in crate::network) addresses: Vec<String>,
    pub(in crate::network) conditions: State,
    pub(in crate::network) hostname: Option<Text>,
    pub(in crate::network) node_name: Option<Text>,
    pub(in crate::network) zone: Option<Text>,
    pub(in crate::network) target_ref: Option<Target>,
    pub(in crate::network) hints: Option<Hints>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(in crate::network) struct State {
    pub(super) ready: Option<bool>,
    pub(super) serving: Option<bool>,
    pub(super) terminating: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::network) struct Hints {
    pub(super) for_zones: Vec<Place>,
    pub(super) for_nodes: Vec<Place>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct Place {
    pub(super) name: Text,
}

impl Indexed for Body {
    fn index_keys<'a>(&'a self, meta: &'a Meta, emit: &mut dyn FnMut(IndexKey<'a>)) {
        meta.labels
            .get(SERVICE_LABEL)
            .into_iter()
            .for_each(|name| emit(index::referring(&meta.key.namespace, name)));
    }
}

impl Body {
    pub(super) fn kind(&self) -> Kind {
        (self.address_type, self.ports.clone().unwrap_or_default())
    }

    pub(in crate::network) fn endpoints(&self) -> &[Endpoint] {
        self.endpoints.as_deref().unwrap_or_default()
    }
}

impl Endpoint {
    /// What stays the same while its state changes.
    pub(super) fn identity(&self) -> (Vec<String>, Option<Text>) {
        (self.addresses.clone(), self.target_ref.as_ref().map(|target| target.name.clone()))
    }

    pub(in crate::network) fn is_ready(&self) -> bool {
        self.conditions.ready != Some(false)
    }
}
