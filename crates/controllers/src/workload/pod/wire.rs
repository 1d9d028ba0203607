//! A pod as the server sends it.
//!
//! A status is anyone's to write, and a pod that cannot be decoded holds its owner up. So times and numbers
//! in text are parsed leniently.

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};
use regent_runtime::view::{Interned, Text, WireMeta, from_slice, parse_time};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::volumes::Volume;
use super::{DISRUPTION_TARGET, DeviceClaim, Exit, Index, Phase, Pod, Rare, Restarts};
use crate::address::parse_ip;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire<'a> {
    metadata: WireMeta<Annotations>,
    #[serde(borrow)]
    spec: Spec<'a>,
    #[serde(borrow)]
    status: Status<'a>,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "controller.kubernetes.io/pod-deletion-cost")]
    deletion_cost: Option<String>,
    #[serde(rename = "batch.kubernetes.io/job-completion-index")]
    index: Option<String>,
    #[serde(rename = "batch.kubernetes.io/job-index-failure-count")]
    failures: Option<String>,
    #[serde(rename = "batch.kubernetes.io/job-index-ignored-failure-count")]
    ignored_failures: Option<String>,
}

/// What is written out again is the pod's [`Shape`](super::Shape).
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Spec<'a> {
    containers: Vec<Container<'a>>,
    init_containers: Vec<Container<'a>>,
    resources: Option<&'a RawValue>,
    overhead: Option<&'a RawValue>,
    subdomain: Option<&'a RawValue>,
    tolerations: Option<&'a RawValue>,
    priority_class_name: Option<&'a RawValue>,
    active_deadline_seconds: Option<i64>,
    #[serde(skip_deserializing)]
    granted: Vec<(Cow<'a, str>, &'a RawValue)>,
    #[serde(skip_deserializing)]
    allotted: Vec<(Cow<'a, str>, &'a RawValue)>,
    #[serde(skip_deserializing)]
    cannot_resize: bool,
    #[serde(skip_serializing)]
    node_name: Interned<str>,
    #[serde(skip_serializing)]
    hostname: Option<Text>,
    #[serde(skip_serializing)]
    affinity: Option<&'a RawValue>,
    #[serde(skip_serializing)]
    volumes: Vec<Volume<'a>>,
    #[serde(skip_serializing)]
    resource_claims: Vec<DeviceClaim>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Container<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    restart_policy: Cow<'a, str>,
    #[serde(borrow)]
    resources: Option<&'a RawValue>,
    #[serde(borrow)]
    ports: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Address<'a> {
    #[serde(borrow)]
    ip: Cow<'a, str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status<'a> {
    phase: Phase,
    #[serde(borrow)]
    reason: Cow<'a, str>,
    start_time: Option<&'a str>,
    #[serde(borrow, rename = "podIPs")]
    addresses: Vec<Address<'a>>,
    resource_claim_statuses: Vec<DeviceClaim>,
    extended_resource_claim_status: DeviceClaim,
    #[serde(borrow)]
    conditions: Vec<Condition<'a>>,
    #[serde(borrow)]
    container_statuses: Vec<ContainerStatus<'a>>,
    #[serde(borrow)]
    init_container_statuses: Vec<ContainerStatus<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    restart_count: i32,
    #[serde(borrow)]
    allocated_resources: Option<&'a RawValue>,
    #[serde(borrow)]
    resources: Option<&'a RawValue>,
    #[serde(borrow)]
    state: State<'a>,
}

#[derive(Default, Deserialize)]
struct State<'a> {
    #[serde(borrow)]
    terminated: Option<Terminated<'a>>,
    waiting: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Terminated<'a> {
    exit_code: i32,
    finished_at: Option<&'a str>,
}

/// It is written out again without its time and reason, so that pods in the same state share their list.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    #[serde(borrow)]
    status: Cow<'a, str>,
    #[serde(borrow, skip_serializing)]
    last_transition_time: Option<&'a str>,
    #[serde(borrow, skip_serializing)]
    reason: Cow<'a, str>,
}

pub(super) fn decode(json: &[u8]) -> serde_json::Result<Pod> {
    let Wire { metadata, mut spec, status } = from_slice(json)?;
    let reports = status.container_statuses.iter().chain(&status.init_container_statuses);
    spec.allotted =
        reports.clone().filter_map(|it| Some((it.name.clone(), it.allocated_resources?))).collect();
    spec.granted = reports.filter_map(|it| Some((it.name.clone(), it.resources?))).collect();
    spec.cannot_resize =
        status.conditions.iter().any(|it| it.r#type == "PodResizePending" && it.reason == "Infeasible");
    let grace = SignedDuration::from_secs(metadata.deletion_grace_period_seconds);
    let (meta, annotations) = metadata.split();
    let ready = status.conditions.iter().find(|condition| condition.r#type == "Ready");
    let is_sidecar = |status: &&ContainerStatus<'_>| {
        spec.init_containers.iter().any(|spec| spec.name == status.name && spec.restart_policy == "Always")
    };
    let (containers, inits) = (status.container_statuses.iter(), status.init_container_statuses.iter());
    let (sidecars, all) = (inits.clone().filter(is_sidecar), containers.clone().chain(inits));
    let restarts = Restarts {
        most: containers.clone().map(|status| status.restart_count).max().unwrap_or(0),
        most_of_sidecars: sidecars.clone().map(|status| status.restart_count).max().unwrap_or(0),
        total: all.clone().fold(0, |sum, status| sum.saturating_add(status.restart_count)),
    };
    let has_ended = matches!(status.phase, Phase::Succeeded | Phase::Failed);
    let ends = containers.chain(sidecars).map(|status| time(status.state.terminated.as_ref()?.finished_at));
    let exit = |status: &ContainerStatus<'_>| {
        let code = status.state.terminated.as_ref()?.exit_code;
        (code != 0).then(|| Exit { container: (*status.name).into(), code })
    };
    let number = |text: Option<String>| text?.parse().ok();
    let is_mark = |it: &&Condition<'_>| {
        it.r#type == DISRUPTION_TARGET && it.status == "True" && it.reason != "TerminationByKubelet"
    };
    let rare = Rare {
        hostname: spec.hostname.clone().filter(|_| spec.subdomain.is_some()),
        mounts: spec.volumes.iter().filter_map(|volume| volume.mount(&meta.key.name)).collect(),
        inline_volumes: spec.volumes.iter().filter_map(|volume| volume.inline(&meta.key.namespace)).collect(),
        devices: spec.resource_claims.as_slice().into(),
        device_statuses: status.resource_claim_statuses.clone(),
        extended_claim: status.extended_resource_claim_status.resource_claim_name.clone(),
        looks_across_namespaces: spec.affinity.is_some_and(|json| looks_across_namespaces(json.get())),
        has_stopped: meta.is_deleting()
            && all.clone().all(|it| it.state.terminated.is_some() || it.state.waiting.is_some()),
        was_evicted: status.phase == Phase::Failed && status.reason == "Evicted",
        targeted: status
            .conditions
            .iter()
            .find(is_mark)
            .map(|it| time(it.last_transition_time).unwrap_or_default()),
        pinned_to: spec
            .affinity
            .filter(|_| spec.node_name.is_empty())
            .and_then(|json| pinned_node(json.get())),
        finished: has_ended.then(|| ends.collect::<Option<Vec<_>>>()?.into_iter().max()).flatten(),
        deletion_asked: meta.deleted.and_then(|deadline| deadline.checked_sub(grace).ok()),
        scheduled: status
            .conditions
            .iter()
            .find(|it| status.start_time.is_none() && it.r#type == "PodScheduled" && it.status == "True")
            .and_then(|it| time(it.last_transition_time)),
        exits: all.filter_map(exit).collect(),
        index: number(annotations.index).map(|index| Index {
            number: index,
            failures: number(annotations.failures).unwrap_or(0),
            ignored_failures: number(annotations.ignored_failures).unwrap_or(0),
        }),
    };
    Ok(Pod {
        meta,
        node: spec.node_name.clone(),
        phase: status.phase,
        is_ready: ready.is_some_and(|ready| ready.status == "True"),
        ready_changed: ready.and_then(|ready| time(ready.last_transition_time)),
        started: time(status.start_time),
        addresses: [0, 1].map(|at| parse_ip(&status.addresses.get(at)?.ip)),
        shape: Interned::of(&spec)?,
        restarts,
        deletion_cost: annotations.deletion_cost.and_then(|cost| cost.parse().ok()).unwrap_or(0),
        conditions: Interned::of(&status.conditions)?,
        rare: (rare != Rare::default()).then(|| rare.into()),
    })
}

fn time(text: Option<&str>) -> Option<Timestamp> {
    parse_time(text?)
}

/// The one node that an affinity names, as a DaemonSet's pods do.
fn pinned_node(affinity: &str) -> Option<Text> {
    let affinity: serde_json::Value = serde_json::from_str(affinity).ok()?;
    let index_keys =
        &affinity["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
    let mut fields =
        index_keys.as_array()?.iter().filter_map(|term| term["matchFields"].as_array()).flatten();
    let name = fields.find(|field| field["key"] == "metadata.name" && field["operator"] == "In")?;
    match name["values"].as_array()?.as_slice() {
        [only] => only.as_str().map(Text::from),
        _ => None,
    }
}

fn looks_across_namespaces(affinity: &str) -> bool {
    let Some(affinity) =
        affinity.contains("\"namespace").then(|| affinity.parse::<serde_json::Value>().ok()).flatten()
    else {
        return false;
    };
    let lists = ["podAffinity", "podAntiAffinity"]
        .into_iter()
        .filter_map(|kind| affinity[kind].as_object())
        .flat_map(|it| it.values());
    let mut index_keys =
        lists.filter_map(|list| list.as_array()).flatten().map(|it| it.get("podAffinityTerm").unwrap_or(it));
    index_keys.any(|term| term["namespaceSelector"].is_object() || term["namespaces"][0].is_string())
}
