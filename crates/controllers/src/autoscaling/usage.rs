//! Reads the three metrics APIs, which the API server forwards to whatever serves them.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use regent_runtime::api::{self, Api, Path, Resource};
use regent_runtime::view::Text;
use serde::Deserialize;

use super::view::{Identifier, Metric, MetricTarget, OfResource};
use crate::discovery::Discovery;
use crate::scale::{self, Reference};
use crate::workload::quantity::Millis;

const CUSTOM: &str = "custom.metrics.k8s.io";

/// Why a metric says nothing about the number of replicas.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unusable {
    #[error("cannot read it from {0}: {1}; check that its APIService is available")]
    Api(&'static str, api::Error),
    #[error(transparent)]
    Reference(#[from] scale::Error),
    #[error("its selector is not valid; correct it")]
    Selector,
    #[error("its target has no amount of the type that it needs; give it one above zero")]
    Target,
    #[error("the metrics API has no value for it")]
    NoValue,
    #[error("the target's selector matches no pod")]
    NoPods,
    #[error("no ready pod has a value yet")]
    NoReadyPods,

    #[error("a container of pod {0} has no request for it; add one, or target an average value")]
    NoRequest(Text),
}

pub(super) enum Usage {
    /// By pod name.
    OfPods(HashMap<Text, Sample>),
    Total(Millis),
}

pub(super) struct Sample {
    pub(super) value: Millis,
    /// The start of the time over which it was averaged.
    pub(super) since: Timestamp,
}

pub(super) struct Meter<'a> {
    pub(super) api: &'a Api,
    pub(super) discovery: &'a Discovery,
    pub(super) namespace: &'a str,
    /// The selector of the target's pods.
    pub(super) pods: &'a str,
}

#[derive(Deserialize)]
struct PodUsage {
    metadata: Reference,
    timestamp: Option<Timestamp>,
    window: Option<String>,
    containers: Option<Vec<ContainerUsage>>,
}

#[derive(Deserialize)]
struct ContainerUsage {
    name: String,
    usage: Option<HashMap<String, Millis>>,
}

/// What every version of the custom and external APIs has in common.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Measurement {
    #[serde(default)]
    described_object: Reference,
    value: Millis,
}

impl Meter<'_> {
    pub(super) async fn read(&self, metric: &Metric<MetricTarget>) -> Result<Usage, Unusable> {
        match metric {
            Metric::Resource { resource } | Metric::ContainerResource { container_resource: resource } => {
                self.of_resource(resource).await
            }
            Metric::Pods { pods } => {
                let values = self.custom(&["pods", "*"], &pods.metric, self.pods).await?.into_iter();
                let sample = |it: Measurement| {
                    (it.described_object.name, Sample { value: it.value, since: Timestamp::MAX })
                };
                Ok(Usage::OfPods(values.map(sample).collect()))
            }
            Metric::Object { object } => {
                let described = object.described_object.as_ref().ok_or(Unusable::NoValue)?;
                // Whichever Namespace is named, an autoscaler may see only its own.
                let values = if &*described.kind == "Namespace" && !described.api_version.contains('/') {
                    self.custom(&["metrics"], &object.metric, "").await?
                } else {
                    let resource = described.resource(self.discovery, self.api).await?.to_string();
                    self.custom(&[&resource, &described.name], &object.metric, "").await?
                };
                match &values[..] {
                    [only] => Ok(Usage::Total(only.value)),
                    _ => Err(Unusable::NoValue),
                }
            }
            Metric::External { external } => {
                const GROUP: &str = "external.metrics.k8s.io";
                // Adapters know their metrics by the lower-case names that Go's client asks for.
                let resource = Resource::new(GROUP, "v1beta1", &external.metric.name.to_lowercase(), "");
                let path =
                    resource.collection(self.namespace).query("labelSelector", &series(&external.metric)?);
                let values = self.list::<Measurement>(GROUP, path).await?.into_iter().map(|it| it.value.0);
                values
                    .reduce(i128::saturating_add)
                    .map(|sum| Usage::Total(Millis(sum)))
                    .ok_or(Unusable::NoValue)
            }
            Metric::Other(_) => Err(Unusable::Target),
        }
    }

    async fn of_resource(&self, resource: &OfResource<MetricTarget>) -> Result<Usage, Unusable> {
        const GROUP: &str = "metrics.k8s.io";
        // The two have the same fields.
        let is_stable = self.discovery.preferred_version(GROUP).is_some_and(|version| version == "v1");
        let path = Resource::new(GROUP, if is_stable { "v1" } else { "v1beta1" }, "pods", "")
            .collection(self.namespace);
        let mut samples = HashMap::new();
        for pod in self.list::<PodUsage>(GROUP, path.query("labelSelector", self.pods)).await? {
            let mut containers = pod.containers.unwrap_or_default();
            if let Some(name) = &resource.container {
                containers.retain(|container| container.name == *name);
            }
            // A sum with a container missing would understate the load, so that pod has no sample.
            let mut values = containers.iter().map(|it| Some(it.usage.as_ref()?.get(&resource.name)?.0));
            if let Some(sum) = values
                .try_fold(0, |sum: i128, it| Some(sum.saturating_add(it?)))
                .filter(|_| !containers.is_empty())
            {
                let window =
                    pod.window.and_then(|text| regent_base::duration::nanoseconds(&text)).unwrap_or(0);
                let since =
                    pod.timestamp.and_then(|end| end.checked_sub(SignedDuration::from_nanos(window)).ok());
                samples.insert(
                    pod.metadata.name,
                    Sample { value: Millis(sum), since: since.unwrap_or(Timestamp::MIN) },
                );
            }
        }
        Ok(Usage::OfPods(samples))
    }

    async fn custom(
        &self,
        subject: &[&str],
        metric: &Identifier,
        pods: &str,
    ) -> Result<Vec<Measurement>, Unusable> {
        let root = Path::root("apis")
            .join(CUSTOM)
            .join(&self.discovery.preferred_version(CUSTOM).unwrap_or("v1beta2".into()));
        let path =
            subject.iter().fold(root.join("namespaces").join(self.namespace), |path, part| path.join(part));
        let path = path
            .join(&metric.name)
            .query("labelSelector", pods)
            .query("metricLabelSelector", &series(metric)?);
        self.list(CUSTOM, path).await
    }

    async fn list<T: serde::de::DeserializeOwned>(
        &self,
        group: &'static str,
        path: Path,
    ) -> Result<Vec<T>, Unusable> {
        self.api.list(path).await.map_err(|error| Unusable::Api(group, error))
    }
}

/// A metric's selector as text. The API server does not validate it, so a comma in it could select something else.
fn series(metric: &Identifier) -> Result<String, Unusable> {
    let selector = metric.selector.clone().unwrap_or_default().try_into().map_err(|_| Unusable::Selector)?;
    regent_runtime::api::is_safe_to_encode(&selector).then(|| selector.to_string()).ok_or(Unusable::Selector)
}
