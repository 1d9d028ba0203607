//! The pods behind a Service.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use regent_runtime::view::{Meta, Text, decodable_only};
use regent_runtime::{Cache, Change, Key, Queue};

use super::view::{Family, Port, Service, Target};
use crate::object::Selects;
use crate::undecodable;
use crate::workload::ownership::selecting;
use crate::workload::pod::{self, Pod};

/// The UIDs of its pods that cannot be decoded. What is published of them stays as it is.
pub(super) fn undecodable_pods_of(service: &Service, pods: &Cache<Pod>) -> Vec<Text> {
    let is_selected = |pod: &Meta| {
        pod.key.namespace == service.meta.key.namespace && service.spec.selector().matches(&pod.labels)
    };
    undecodable::matching(pods, is_selected).into_iter().map(|pod| pod.uid).collect()
}

/// The others. By name, so that the same pods always give the same object.
pub(super) fn pods_of(service: &Service, pods: &Cache<Pod>) -> Vec<Arc<Pod>> {
    let mut pods =
        decodable_only(|| pod::selected(pods, &service.meta.key.namespace, service.spec.selector()));
    pods.sort_unstable_by(|a, b| a.meta.key.cmp(&b.meta.key));
    pods
}

/// Wakes a Service, after `delay`, when a pod changes in a way that the network sees.
pub(super) fn wake_services(
    services: &Cache<Service>,
    change: Change<'_, Pod>,
    queue: &Queue<Key>,
    delay: Duration,
) {
    if change.differs(|pod| {
        (pod.addresses, pod.is_ready, pod.has_ended(), pod.meta.is_deleting(), &pod.meta.labels)
    }) {
        let concerned = change
            .both()
            .filter(|pod| pod.addresses[0].is_some())
            .flat_map(|pod| selecting(&pod.meta, services));
        concerned.for_each(|service| queue.add_after(service.meta.key.clone(), delay));
    }
}

pub(super) fn address(pod: &Pod, family: Family) -> Option<IpAddr> {
    pod.addresses.into_iter().flatten().find(|address| Family::of(*address) == family && !pod.has_ended())
}

/// The Service's ports, with the pod's numbers. One that names a port which the pod lacks is left out.
pub(super) fn ports(service: &Service, pod: &Pod) -> Vec<Port> {
    let resolved = service.spec.ports.iter().filter_map(|wanted| {
        let port = match &wanted.target_port {
            IntOrString::Int(number) => *number,
            IntOrString::String(name) => pod.shape.port(name, &wanted.port.protocol)?,
        };
        Some(Port { port, ..wanted.port.clone() })
    });
    resolved.collect()
}

pub(super) fn hostname(service: &Service, pod: &Pod) -> Option<Text> {
    pod.rare().hostname.clone().filter(|_| pod.shape.subdomain.as_ref() == Some(&service.meta.key.name))
}

pub(super) fn node_name(pod: &Pod) -> Option<Text> {
    Some(pod.node.0.clone()).filter(|name| !name.is_empty())
}

pub(super) fn target(pod: &Pod) -> Target {
    let Key { namespace, name } = pod.meta.key.clone();
    Target { kind: "Pod".into(), namespace, name, uid: pod.meta.uid.clone(), ..Target::default() }
}

/// The earliest change of readiness that a write publishes. `was_ready` is what is published so far.
pub(super) fn trigger_time(pods: &[Arc<Pod>], was_ready: impl Fn(&Text) -> bool) -> Option<Timestamp> {
    pods.iter()
        .filter(|pod| pod.is_ready != was_ready(&pod.meta.uid))
        .filter_map(|pod| pod.ready_changed)
        .min()
}
