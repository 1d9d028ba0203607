//! A HorizontalPodAutoscaler.

use std::ops::RangeInclusive;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, Time};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::condition::Conditions;
use crate::features::{Features, Gate};
use crate::object::{Indexed, Object, or};
use crate::scale::Reference;
use crate::workload::quantity::{Fraction, Millis};

pub(super) type Autoscaler = Object<Spec, Status>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) scale_target_ref: Reference,
    #[serde(default = "or::<1>")]
    pub(super) min_replicas: i64,
    #[serde(default = "or::<{ i32::MAX as i64 }>")]
    pub(super) max_replicas: i64,
    pub(super) metrics: Vec<Metric<MetricTarget>>,
    pub(super) behavior: Option<Behavior>,
}

impl Indexed for Spec {}

impl Spec {
    /// The ratios of usage to target that change nothing.
    pub(super) fn tolerated(&self, default: f64, features: Features) -> RangeInclusive<f64> {
        let behavior = self.behavior.as_ref().filter(|_| features.has(Gate::ConfigurableTolerance));
        let own = |rules: fn(&Behavior) -> &Rules| {
            behavior.and_then(|it| rules(it).tolerance).map_or(default, |it| it.0)
        };
        1. - own(|it| &it.scale_down)..=1. + own(|it| &it.scale_up)
    }
}

/// With a [`MetricTarget`] in a spec, and a [`Reading`] in a status.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub(super) enum Metric<T> {
    Resource {
        resource: OfResource<T>,
    },
    ContainerResource {
        container_resource: OfResource<T>,
    },
    Pods {
        pods: Named<T>,
    },
    Object {
        object: Named<T>,
    },
    External {
        external: Named<T>,
    },
    /// One of a type that we do not know, or the placeholder for one that could not be read.
    #[serde(untagged)]
    Other(Value),
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct OfResource<T> {
    pub(super) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) container: Option<String>,
    #[serde(flatten)]
    pub(super) amount: T,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Named<T> {
    pub(super) metric: Identifier,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) described_object: Option<Reference>,
    #[serde(flatten)]
    pub(super) amount: T,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct Identifier {
    pub(super) name: String,
    pub(super) selector: Option<LabelSelector>,
}

#[derive(Debug, Deserialize)]
pub(super) struct MetricTarget {
    pub(super) target: Amounts,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Reading {
    current: Amounts,
    /// It only chooses the spelling, as in `4Mi`.
    #[serde(skip)]
    is_bytes: bool,
}

impl PartialEq for Reading {
    fn eq(&self, other: &Self) -> bool {
        self.current == other.current
    }
}

impl Serialize for Reading {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut current = json!(self.current);
        if let Some(bytes) = self.current.average_value.filter(|_| self.is_bytes) {
            current["averageValue"] = bytes.in_binary_units().into();
        }
        json!({"current": current}).serialize(to)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Amounts {
    /// Only a target has it.
    #[serde(skip_serializing)]
    pub(super) r#type: Option<TargetType>,
    pub(super) value: Option<Millis>,
    pub(super) average_value: Option<Millis>,
    pub(super) average_utilization: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(super) enum TargetType {
    Utilization,
    Value,
    AverageValue,
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Behavior {
    pub(super) scale_up: Rules,
    pub(super) scale_down: Rules,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Rules {
    pub(super) stabilization_window_seconds: Option<u64>,
    pub(super) select_policy: SelectPolicy,
    pub(super) policies: Vec<Policy>,
    pub(super) tolerance: Option<Fraction>,
}

/// Which policy counts: the one that allows the largest change, the smallest, or none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(super) enum SelectPolicy {
    #[default]
    Max,
    Min,
    /// Also any choice that we do not know.
    #[serde(other)]
    Disabled,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Policy {
    pub(super) r#type: Unit,
    pub(super) value: i64,
    pub(super) period_seconds: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(super) enum Unit {
    Pods,
    Percent,
    /// It allows no change.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) current_replicas: i64,
    pub(super) desired_replicas: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) observed_generation: Option<i64>,
    pub(super) last_scale_time: Option<Time>,
    #[serde(deserialize_with = "null_as_empty")]
    pub(super) current_metrics: Vec<Metric<Reading>>,
    pub(super) conditions: Conditions,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

fn null_as_empty<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<Metric<Reading>>, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

impl Metric<MetricTarget> {
    pub(super) fn target(&self) -> Option<&Amounts> {
        match self {
            Self::Resource { resource } | Self::ContainerResource { container_resource: resource } => {
                Some(&resource.amount.target)
            }
            Self::Pods { pods: it } | Self::Object { object: it } | Self::External { external: it } => {
                Some(&it.amount.target)
            }
            Self::Other(_) => None,
        }
    }
}

impl<T> Metric<T> {
    pub(super) fn unread() -> Self {
        Self::Other(json!({"type": ""}))
    }

    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Resource { .. } => "Resource",
            Self::ContainerResource { .. } => "ContainerResource",
            Self::Pods { .. } => "Pods",
            Self::Object { .. } => "Object",
            Self::External { .. } => "External",
            Self::Other(_) => "",
        }
    }

    pub(super) fn name(&self) -> &str {
        match self {
            Self::Resource { resource } | Self::ContainerResource { container_resource: resource } => {
                &resource.name
            }
            Self::Pods { pods: it } | Self::Object { object: it } | Self::External { external: it } => {
                &it.metric.name
            }
            Self::Other(_) => "",
        }
    }

    /// Its entry in a status.
    pub(super) fn reading(&self, current: Amounts) -> Metric<Reading> {
        let is_bytes =
            self.name() == "memory" && matches!(self, Self::Resource { .. } | Self::ContainerResource { .. });
        let amount = Reading { current, is_bytes };
        let of = |it: &OfResource<T>, amount| OfResource {
            name: it.name.clone(),
            container: it.container.clone(),
            amount,
        };
        let named = |it: &Named<T>, amount| Named {
            metric: it.metric.clone(),
            described_object: it.described_object.clone(),
            amount,
        };
        match self {
            Self::Resource { resource } => Metric::Resource { resource: of(resource, amount) },
            Self::ContainerResource { container_resource: it } => {
                Metric::ContainerResource { container_resource: of(it, amount) }
            }
            Self::Pods { pods } => Metric::Pods { pods: named(pods, amount) },
            Self::Object { object } => Metric::Object { object: named(object, amount) },
            Self::External { external } => Metric::External { external: named(external, amount) },
            Self::Other(_) => Metric::unread(),
        }
    }
}
