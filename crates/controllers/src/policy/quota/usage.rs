//! What a quota's names measure, and how much of that an object uses.

use jiff::Timestamp;

use super::extended::IMPLICIT;
use crate::devices::DeviceRequests;
use crate::features::Features;
use crate::network::{Service, ServiceType};
use crate::workload::claim::VolumeClaim;
use crate::workload::pod::{Bound, Pod};
use crate::workload::quantity::{Millis, Sum};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Measure<'a> {
    /// Those that have ended too.
    StoredPods,
    Pods,
    Compute(Bound, &'a str),
    Services,
    NodePorts,
    LoadBalancers,
    /// Each of these two of one StorageClass, or of all.
    Claims(Option<&'a str>),
    Storage(Option<&'a str>),
    Devices(&'a str),
    /// Of a resource such as `deployments.apps`.
    Objects(&'a str),
}

impl<'a> Measure<'a> {
    /// `None` for a name that something else must keep, if anything does.
    pub(super) fn of(name: &'a str, features: Features) -> Option<Self> {
        let is_basic = |name: &str| ["cpu", "memory", "ephemeral-storage"].contains(&name);
        let is_requestable = |name: &str| is_basic(name) || name.starts_with("hugepages-");
        if let Some((class, name)) = name.split_once(".storageclass.storage.k8s.io/") {
            return [
                ("persistentvolumeclaims", Self::Claims(Some(class))),
                ("requests.storage", Self::Storage(Some(class))),
            ]
            .into_iter()
            .find(|it| it.0 == name)
            .map(|it| it.1);
        }
        if let Some(class) = name.strip_suffix(".deviceclass.resource.k8s.io/devices") {
            return Some(Self::Devices(class));
        }
        Some(match (name, name.split_once(['.', '/'])) {
            ("count/pods", _) => Self::StoredPods,
            ("pods", _) => Self::Pods,
            ("services" | "count/services", _) => Self::Services,
            ("services.nodeports", _) => Self::NodePorts,
            ("services.loadbalancers", _) => Self::LoadBalancers,
            ("persistentvolumeclaims" | "count/persistentvolumeclaims", _) => Self::Claims(None),
            ("requests.storage", _) => Self::Storage(None),
            ("configmaps" | "secrets" | "replicationcontrollers" | "resourcequotas", _) => {
                Self::Objects(name)
            }
            ("count/events" | "count/events.events.k8s.io", _) => return None,
            (_, Some(("count", resource))) => Self::Objects(resource),
            (_, Some(("requests", it)))
                if is_requestable(it) || (it.contains('/') && !it.contains("kubernetes.io/")) =>
            {
                Self::Compute(Bound::Request, it)
            }
            (_, Some(("requests", it))) if it.starts_with(IMPLICIT) && features.is_since(35) => {
                Self::Compute(Bound::Request, it)
            }
            (_, Some(("limits", it))) if is_basic(it) => Self::Compute(Bound::Limit, it),
            _ if is_requestable(name) => Self::Compute(Bound::Request, name),
            _ => return None,
        })
    }

    /// Whether an object uses one, whatever its spec.
    pub(super) fn is_count(self) -> bool {
        matches!(self, Self::StoredPods | Self::Pods | Self::Services | Self::Claims(None))
    }

    pub(super) fn of_pod(self, pod: &Pod, features: Features, now: Timestamp) -> Sum {
        let is_charged = !pod.has_ended() && release_time(pod).is_none_or(|time| now <= time);
        match self {
            Self::StoredPods => Sum::count(1),
            Self::Pods if is_charged => Sum::count(1),
            Self::Compute(bound, resource) if is_charged && features.is_since(37) => {
                pod.shape.peak_of_totals(bound, resource)
            }
            Self::Compute(bound, resource) if is_charged => pod.shape.peak(bound, resource),
            _ => Sum::default(),
        }
    }

    pub(super) fn of_service(self, Service { spec, .. }: &Service) -> Sum {
        let is_balanced = spec.r#type == ServiceType::LoadBalancer;
        Sum::count(match self {
            Self::Services => 1,
            Self::LoadBalancers => is_balanced.into(),
            Self::NodePorts if is_balanced && spec.allocate_load_balancer_node_ports == Some(false) => {
                spec.ports.iter().filter(|it| it.node_port != 0).count()
            }
            Self::NodePorts if is_balanced || spec.r#type == ServiceType::NodePort => spec.ports.len(),
            _ => 0,
        })
    }

    pub(super) fn of_claim(self, claim: &VolumeClaim) -> Sum {
        match self {
            Self::Claims(class) | Self::Storage(class)
                if class.is_some_and(|class| class != claim.class()) =>
            {
                Sum::default()
            }
            Self::Claims(_) => Sum::count(1),
            Self::Storage(_) => {
                // An expansion that was begun stays charged, even if the request is lowered again.
                let size = claim.requested().max(claim.allocated());
                Sum { millis: Millis((size.millis.0 + 999) / 1000 * 1000), ..size }
            }
            _ => Sum::default(),
        }
    }

    pub(super) fn of_devices(self, requests: &DeviceRequests) -> Sum {
        let Self::Devices(class) = self else { return Sum::default() };
        Sum::count(requests.most_of(class))
    }
}

/// A pod on a lost node stops being charged when its grace period has passed twice over.
pub(super) fn release_time(pod: &Pod) -> Option<Timestamp> {
    let deadline = pod.meta.deleted?;
    deadline.checked_add(deadline.duration_since(pod.rare().deletion_asked?)).ok()
}
