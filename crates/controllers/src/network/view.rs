//! A Service, and the parts that Endpoints and EndpointSlices have in common.

use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use regent_runtime::view::{Labels, Text};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::address::parse_ip;
use crate::object::{Object, Selects};
use crate::workload::selector::Selector;

pub(super) const HEADLESS: &str = "service.kubernetes.io/headless";
/// Proxies measure their delay from it.
pub(super) const TRIGGER_TIME: &str = "endpoints.kubernetes.io/last-change-trigger-time";
/// Endpoints with this annotation are a lock, from before there were Leases.
pub(super) const LOCK: &str = "control-plane.alpha.kubernetes.io/leader";

pub(super) type Strings = BTreeMap<String, String>;

pub(crate) type Service = Object<Spec, IgnoredAny, Annotations>;

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Annotations {
    #[serde(rename = "service.kubernetes.io/topology-aware-hints")]
    hints: Option<String>,
    #[serde(rename = "service.kubernetes.io/topology-mode")]
    mode: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    pub(crate) r#type: ServiceType,
    pub(crate) ports: Vec<ServicePort>,
    pub(crate) allocate_load_balancer_node_ports: Option<bool>,
    #[serde(rename = "clusterIP")]
    cluster_ip: String,
    ip_families: Vec<Family>,
    pub(super) publish_not_ready_addresses: bool,
    pub(super) traffic_distribution: String,
    selector: Selector,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(crate) enum ServiceType {
    #[default]
    #[serde(rename = "ClusterIP")]
    ClusterIp,
    NodePort,
    LoadBalancer,
    ExternalName,
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ServicePort {
    #[serde(flatten)]
    pub(super) port: Port,
    pub(super) target_port: IntOrString,
    pub(crate) node_port: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(super) enum Family {
    #[default]
    IPv4,
    IPv6,
    #[serde(rename = "FQDN")]
    Name,
    #[serde(other)]
    Unknown,
}

impl Family {
    pub(super) fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::IPv4 } else { Self::IPv6 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Port {
    pub(super) name: Text,
    pub(super) port: i32,
    pub(super) protocol: Text,
    pub(super) app_protocol: Option<Text>,
}

/// What an address belongs to.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Target {
    pub(super) kind: Text,
    pub(super) namespace: Text,
    pub(super) name: Text,
    pub(super) uid: Text,
    pub(super) api_version: Text,
    pub(super) field_path: Text,
}

impl Selects for Spec {
    fn selector(&self) -> &Selector {
        &self.selector
    }
}

impl Service {
    pub(super) fn selects_pods(&self) -> bool {
        self.spec.r#type != ServiceType::ExternalName && !self.spec.selector.is_empty()
    }

    /// The primary one first. Empty if nothing says, and any will do.
    ///
    /// A Service from before dual stack has none stored. The server fills them in for a list, but not in a watch.
    pub(super) fn families(&self) -> Vec<Family> {
        let is_ip = |family: &Family| matches!(family, Family::IPv4 | Family::IPv6);
        let listed = Vec::from_iter(self.spec.ip_families.iter().copied().filter(is_ip));
        if listed.is_empty() {
            Vec::from_iter(parse_ip(&self.spec.cluster_ip).map(Family::of))
        } else {
            listed
        }
    }

    /// Those that have slices.
    pub(super) fn slice_families(&self) -> Vec<Family> {
        Some(self.families()).filter(|it| !it.is_empty()).unwrap_or_else(|| vec![Family::IPv4, Family::IPv6])
    }

    pub(super) fn is_headless(&self) -> bool {
        self.spec.cluster_ip == "None"
    }

    /// Whether hints are to follow each zone's share of the cluster's CPU.
    pub(super) fn wants_proportional_hints(&self) -> bool {
        matches!(
            self.annotations.hints.as_deref().or(self.annotations.mode.as_deref()),
            Some("Auto" | "auto")
        )
    }

    /// The labels of its Endpoints or slices.
    pub(super) fn labels_with(&self, own: &[(&str, &str)]) -> Strings {
        let mut labels = labels_with(&self.meta.labels, own);
        match self.is_headless() {
            true => labels.insert(HEADLESS.into(), String::new()),
            false => labels.remove(HEADLESS),
        };
        labels
    }
}

pub(super) fn labels_with(labels: &Labels, more: &[(&str, &str)]) -> Strings {
    labels.iter().chain(more.iter().copied()).map(|(key, value)| (key.into(), value.into())).collect()
}
