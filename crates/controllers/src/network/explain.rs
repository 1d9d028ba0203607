//! Why a Service has no endpoints.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::{core, discovery};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use regent_runtime::api::Resource;
use regent_runtime::view::{Meta, View, from_slice};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::slices::view::{SERVICE_LABEL, Slice};
use super::slices::{self, SPEC};
use super::view::{Service, ServiceType};
use crate::managed::ManagedFields;
use crate::object::Selects;
use crate::why::pod::Pods;
use crate::why::{Explainer, Finding, Found, Narrow, Reader, Reason, Subject, count, viewed};
use crate::workload::node::Node;

/// With its last change, which is how long its endpoints have been as they are.
struct DatedSlice(Slice, Option<Timestamp>);

impl View for DatedSlice {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Wire {
            metadata: ManagedFields<IgnoredAny>,
        }
        let changed = from_slice::<Wire>(json)?.metadata.entries.iter().filter_map(|it| it.time).max();
        Ok(Self(Slice::decode(json)?, changed))
    }

    fn meta(&self) -> &Meta {
        &self.0.meta
    }
}

pub(crate) const EXPLAIN: Explainer = |reader, kind, key| viewed(reader, kind, key, explain);

async fn explain(reader: &Reader, subject: &Subject, service: &Service) -> Found {
    let (meta, spec, selector) = (&service.meta, &service.spec, service.spec.selector());
    if spec.r#type == ServiceType::ExternalName {
        return Ok(subject.says("is an ExternalName, which needs no endpoints"));
    }
    let (namespace, name) = (&meta.key.namespace, &*meta.key.name);
    let is_its_own = |it: &DatedSlice| it.0.meta.labels.get(SERVICE_LABEL) == Some(name);
    let stored = reader.list::<discovery::v1::EndpointSlice, _>(
        namespace,
        Narrow::Labels(format!("{SERVICE_LABEL}={name}")),
        is_its_own,
    );
    let (stored, pods) = tokio::join!(stored, reader.selected::<core::v1::Pod, _>(namespace, selector));
    let (stored, pods) = (stored?, Pods(pods?));
    let ready = stored.iter().flat_map(|it| it.0.body.endpoints()).filter(|it| it.is_ready());
    let addresses = HashSet::<_>::from_iter(ready.map(|it| &it.addresses));
    let published = addresses.len();
    let since = stored.iter().filter_map(|it| it.1).max().unwrap_or(meta.created);
    let healthy = |ready: usize| subject.says(format!("has {}", count(ready, "ready endpoint")));
    if !service.selects_pods() {
        let empty = subject
            .has(Reason::NoSelector, "has no selector, and no EndpointSlice gives it a ready endpoint");
        return Ok(if published > 0 {
            healthy(published)
        } else {
            empty.since(since).advice("add a selector, or write its EndpointSlice")
        });
    }
    if pods.0.is_empty() {
        return Ok(unmatched(reader, subject, service).await?.since(since));
    }

    // Whether a pod's node exists shows in the pod's readiness soon enough, and needs rights that a tenant lacks.
    let any_node = Arc::new(Node::decode(b"{}")?);
    let wanted = slices::wanted(service, &pods.views(), |_| Some(any_node.clone()));
    let ready = wanted.values().flatten().filter(|it| it.is_ready()).count();
    let none = subject
        .says(format!("has no ready endpoint, though it selects {}", count(pods.0.len(), "pod")))
        .since(since);
    let mut findings = Vec::new();
    for port in &spec.ports {
        let IntOrString::String(target) = &port.target_port else { continue };
        let mut serving =
            pods.0.iter().filter(|pod| !pod.has_ended() && (pod.is_ready || ready == 0)).peekable();
        if serving.peek().is_some()
            && serving.all(|pod| pod.shape.port(target, &port.port.protocol).is_none())
        {
            let message = format!(
                "sends port {} to the {} port named {target}, which none of its pods has",
                port.port.port, port.port.protocol
            );
            findings.push(
                subject
                    .has(Reason::PortName, message)
                    .since(since)
                    .advice("correct targetPort, or give a container's port that name"),
            );
        }
    }
    if ready == 0 {
        let mut causes = pods.explain(reader, |it| it.is_active() && !it.is_ready).await;
        if causes.is_empty() {
            causes = pods
                .explain(reader, |it| !it.is_active() && it.phase != crate::workload::pod::Phase::Succeeded)
                .await;
        }
        let without = || {
            subject
                .has(Reason::NoAddress, "selects no running pod with an address in its ipFamilies")
                .since(since)
                .advice("start its pods, or correct ipFamilies")
        };
        findings.push(if causes.is_empty() { without() } else { none.because(causes) });
    } else if !wanted.values().flatten().any(|it| it.is_ready() && addresses.contains(&it.addresses)) {
        findings.push(none.because([reader.overdue(&SPEC, "publish them").await]));
    }
    Ok(match <[Finding; 1]>::try_from(findings) {
        Ok([only]) => only,
        Err(none) if none.is_empty() => healthy(published),
        Err(several) => subject.says("cannot serve").because(several),
    })
}

async fn unmatched(reader: &Reader, subject: &Subject, service: &Service) -> Found {
    let (selector, pods) = (service.spec.selector().to_string(), Resource::of::<core::v1::Pod>());
    let mut detail = String::new();
    for label in selector.split(',').filter(|label| *label != selector) {
        if detail.is_empty() && !reader.has_any(&pods, &service.meta.key.namespace, label).await? {
            detail = format!("; none has the label {label}");
        }
    }
    let finding = subject.has(
        Reason::SelectorMatchesNothing,
        format!("has no endpoints: no pod matches its selector {selector}{detail}"),
    );
    Ok(finding
        .advice("correct the selector or the pods' labels, or ask about the workload that should make them"))
}
