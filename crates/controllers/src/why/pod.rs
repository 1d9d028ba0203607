//! Why a pod is not ready. The scheduler and the kubelet decide that, so this reads what they have stored.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1;
use regent_runtime::api::Resource;
use regent_runtime::view::{Meta, Metadata, Text, View, from_slice};
use serde::Deserialize;

use super::{Explainer, Finding, Found, Reader, Reason, Subject, deletion, node, sample, some_of, viewed};
use crate::condition::{Condition, ConditionStatus, Conditions};
use crate::object::Selects;
use crate::storage::{attachment, binder};
use crate::workload::ownership::is_controlled_by;
use crate::workload::pod::{Phase, Pod};

/// With no sign of trouble, a pod this young is taken to be on its way.
const START: SignedDuration = SignedDuration::from_mins(1);

/// The controllers' view, and the words that they have no use for.
pub(crate) struct Described {
    pub(crate) pod: Arc<Pod>,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    scheduler_name: String,
    scheduling_gates: Vec<Named>,
    readiness_gates: Vec<Named>,
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    #[serde(alias = "conditionType", alias = "secretName")]
    name: Text,
    optional: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    config_map: Option<Named>,
    secret: Option<Named>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    reason: String,
    message: String,
    conditions: Conditions,
    init_container_statuses: Vec<Container>,
    container_statuses: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    image: String,
    ready: bool,
    restart_count: i64,
    state: ContainerState,
    last_state: ContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Option<Words>,
    running: Option<Words>,
    terminated: Option<Words>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Words {
    reason: String,
    message: String,
    exit_code: i32,
}

impl View for Described {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Wire {
            spec: Spec,
            status: Status,
        }
        let Wire { spec, status } = from_slice(json)?;
        Ok(Self { pod: Arc::new(Pod::decode(json)?), spec, status })
    }

    fn meta(&self) -> &Meta {
        &self.pod.meta
    }
}

impl std::ops::Deref for Described {
    type Target = Pod;

    fn deref(&self) -> &Pod {
        &self.pod
    }
}

/// A workload's pods.
pub(crate) struct Pods(pub(crate) Vec<Arc<Described>>);

impl Pods {
    pub(crate) async fn of(reader: &Reader, owner: &Meta, spec: &impl Selects) -> Found<Self> {
        Ok(Self(reader.selected::<v1::Pod, _>(&owner.key.namespace, spec.selector()).await?)
            .controlled_by(owner))
    }

    pub(crate) fn controlled_by(&self, owner: &Meta) -> Self {
        Self(self.0.iter().filter(|it| is_controlled_by(&it.meta, owner)).cloned().collect())
    }

    /// For a plan.
    pub(crate) fn views(&self) -> Vec<Arc<Pod>> {
        self.0.iter().map(|it| it.pod.clone()).collect()
    }

    /// A few of those that pass `test`, each for all that look like it.
    pub(crate) async fn explain(&self, reader: &Reader, test: impl Fn(&Described) -> bool) -> Vec<Finding> {
        let pods = self.0.iter().map(|it| &**it).filter(|it| test(it));
        sample(pods, |it| it.looks(), async |it| it.explain(reader).await).await
    }

    /// Those that count as replicas, and are not available.
    pub(crate) async fn unavailable(&self, reader: &Reader, min_ready_seconds: i64) -> Vec<Finding> {
        let min_ready = SignedDuration::from_secs(min_ready_seconds);
        let mut findings = self.explain(reader, |it| it.is_active() && !it.is_ready).await;
        let young = self
            .0
            .iter()
            .filter(|it| it.is_active() && it.is_ready && !it.is_available(min_ready, reader.now));
        let waits = async |it: &Arc<Described>| {
            let message =
                format!("is ready, and counts as available after minReadySeconds, {min_ready_seconds}");
            it.subject().has(Reason::Starting, message).since(it.ready_changed)
        };
        findings.extend(sample(young, |_| (), waits).await);
        findings
    }
}

impl Described {
    pub(crate) fn subject(&self) -> Subject {
        Subject::of::<v1::Pod>(&self.meta.key)
    }

    pub(crate) async fn explain(&self, reader: &Reader) -> Finding {
        match self.meta.is_deleting() {
            true => deletion::explain(reader, &Resource::of::<v1::Pod>(), &self.meta).await,
            false => self.subject().or_unread(Box::pin(explain(reader, &self.subject(), self)).await),
        }
    }

    /// Whether it runs with no container held up, ready or not.
    pub(crate) fn is_running(&self) -> bool {
        self.phase == Phase::Running && self.containers().all(|it| it.state.waiting.is_none())
    }

    fn looks(&self) -> impl PartialEq + '_ {
        let waiting =
            Vec::from_iter(self.containers().filter_map(|it| Some(&it.state.waiting.as_ref()?.reason)));
        let scheduling = self.failing("PodScheduled").map(|it| &it.message);
        (
            self.phase,
            self.node.is_empty(),
            self.meta.is_deleting(),
            &self.meta.finalizers,
            waiting,
            scheduling,
        )
    }

    fn containers(&self) -> impl Iterator<Item = &Container> {
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses)
    }

    fn failing(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.get(kind).filter(|it| it.status != ConditionStatus::True)
    }

    fn unready_since(&self) -> Timestamp {
        self.ready_changed.unwrap_or(self.meta.created)
    }

    /// What the scheduler has said of it, or why it has said nothing.
    pub(crate) async fn unscheduled(&self, reader: &Reader) -> Found {
        let (subject, scheduler) = (self.subject(), &self.spec.scheduler_name);
        if !self.spec.scheduling_gates.is_empty() {
            let gates = some_of(self.spec.scheduling_gates.iter().map(|it| &it.name));
            let finding = subject
                .has(Reason::SchedulingGated, format!("is kept from the scheduler by the gate {gates}"));
            return Ok(finding
                .since(self.meta.created)
                .advice("see to the controller that owns the gate, which removes it"));
        }
        if let Some(verdict) = self.failing("PodScheduled") {
            let finding =
                subject.has(Reason::Unschedulable, format!("cannot be scheduled: {}", verdict.message));
            return Ok(finding
                .since(verdict.since())
                .advice("add or free a node that fits, or ease the pod's requests, selectors and affinity"));
        }
        let vacancy = if scheduler == "default-scheduler" {
            reader.vacancy_of("kube-scheduler").await.unwrap_or_default()
        } else {
            None
        };
        let message = format!("has had no answer from its scheduler, {scheduler}");
        Ok(match vacancy {
            Some(vacancy) => subject.says(message).since(self.meta.created).because([vacancy]),
            None => self
                .unexplained(reader, message, self.meta.created)
                .advice("check that this scheduler runs, and read its log"),
        })
    }

    fn unexplained(&self, reader: &Reader, message: String, since: Timestamp) -> Finding {
        match reader.now.duration_since(since) < START {
            true => self.subject().has(Reason::Starting, message),
            false => self.subject().has(Reason::Unknown, message + "; the cause is unknown"),
        }
        .since(since)
    }

    fn failure(&self) -> Finding {
        let exits =
            self.rare().exits.iter().map(|it| format!("container {} exited with {}", it.container, it.code));
        let words = [&self.status.reason, &self.status.message]
            .into_iter()
            .filter(|it| !it.is_empty())
            .cloned()
            .chain(exits);
        let message = Vec::from_iter(["has failed".into()].into_iter().chain(words)).join(": ");
        let advice = format!("read {}", self.subject().kubectl("logs", &["--all-containers"]));
        self.subject()
            .has(Reason::PodFailed, message)
            .since(self.rare().finished.unwrap_or(self.unready_since()))
            .advice(advice)
    }

    fn trouble(&self, container: &Container) -> Option<Finding> {
        let (subject, Container { name, image, restart_count, .. }) = (self.subject(), container);
        let (waiting, ended) = (container.state.waiting.as_ref(), container.state.terminated.as_ref());
        let crash = |Words { reason, exit_code, .. }: &Words| {
            let message = format!(
                "keeps restarting: container {name} exited with {exit_code} ({reason}), and has restarted {restart_count} times"
            );
            subject
                .has(Reason::CrashLoop, message)
                .advice(format!("read {}", subject.kubectl("logs", &["-c", name, "--previous"])))
        };
        let Some(Words { reason, message, .. }) = waiting else {
            return ended.filter(|it| it.exit_code != 0 && *restart_count > 0).map(crash);
        };
        Some(match &**reason {
            "" | "ContainerCreating" | "PodInitializing" => return None,
            "CrashLoopBackOff" => container.last_state.terminated.as_ref().map_or_else(
                || subject.has(Reason::CrashLoop, format!("keeps restarting container {name}: {message}")),
                crash,
            ),
            _ if reason.contains("Image") || reason == "RegistryUnavailable" => subject
                .has(Reason::ImagePull, format!("cannot pull the image {image} of container {name}: {reason}: {message}"))
                .advice("correct the image's name, or the pod's imagePullSecrets, or the node's way to the registry"),
            _ => subject
                .has(Reason::ContainerNotCreated, format!("cannot start container {name}: {reason}: {message}"))
                .advice("correct or create what that names; the kubelet tries again by itself"),
        })
    }

    async fn missing_sources(&self, reader: &Reader) -> Vec<Finding> {
        let mut missing = Vec::new();
        for Volume { config_map, secret } in &self.spec.volumes {
            for (resource, source) in
                [(Resource::of::<v1::ConfigMap>(), config_map), (Resource::of::<v1::Secret>(), secret)]
            {
                let Some(key) = source
                    .as_ref()
                    .filter(|it| !it.optional)
                    .map(|it| self.meta.key.sibling(it.name.clone()))
                else {
                    continue;
                };
                if let Ok(None) = reader.get_of::<Metadata>(&resource, &key).await {
                    missing.push(
                        Subject::new(&resource, &key)
                            .has(Reason::ObjectMissing, "does not exist").since(self.meta.created)
                            .advice("create it, or correct the pod's volume"),
                    );
                }
            }
        }
        missing
    }

    /// It has a node, and no container has started.
    async fn unstarted(&self, reader: &Reader) -> Found {
        let (subject, node, since) =
            (self.subject(), &*self.node, self.rare().scheduled.unwrap_or(self.unready_since()));
        let mut volumes = binder::explain::unbound_claims(reader, self).await?;
        volumes.extend(self.missing_sources(reader).await);
        volumes.extend(attachment::explain::unattached_disks(reader, self).await.unwrap_or_default());
        if !volumes.is_empty() {
            return Ok(subject
                .says(format!("waits for its volumes on node {node}"))
                .since(since)
                .because(volumes));
        }
        Ok(match reader
            .warning(
                &self.meta,
                &["FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox", "NetworkNotReady"],
            )
            .await
        {
            Some(warning) => subject
                .has(
                    Reason::ContainerNotCreated,
                    format!("has not started on node {node}: {}", warning.message),
                )
                .since(since),
            None => self.unexplained(reader, format!("has not started on node {node}"), since),
        }
        .advice("read the kubelet's log on that node"))
    }

    async fn unready(&self, reader: &Reader) -> Finding {
        let subject = self.subject();
        let unready = Vec::from_iter(
            self.containers().filter(|it| !it.ready && it.state.running.is_some()).map(|it| &it.name),
        );
        let is_shut = |gate: &&Named| {
            self.status.conditions.get(&gate.name).is_none_or(|it| it.status != ConditionStatus::True)
        };
        let finding = match (unready.first(), self.spec.readiness_gates.iter().find(is_shut)) {
            (Some(first), _) => {
                let probe =
                    reader.warning(&self.meta, &["Unhealthy"]).await.map(|it| format!(": {}", it.message));
                let advice = format!(
                    "check its readiness and startup probes, and read {}",
                    subject.kubectl("logs", &["-c", first])
                );
                subject
                    .has(
                        Reason::NotReady,
                        format!(
                            "runs container {}, which is not ready{}",
                            some_of(&unready),
                            probe.unwrap_or_default()
                        ),
                    )
                    .advice(advice)
            }
            (None, Some(gate)) => subject
                .has(Reason::NotReady, format!("waits for its readiness gate {}", gate.name))
                .advice("see to the controller that sets that condition"),
            (None, None) => self.unexplained(reader, "is not ready".into(), self.unready_since()),
        };
        finding.since(self.unready_since())
    }
}

pub(crate) const EXPLAIN: Explainer = |reader, kind, key| viewed(reader, kind, key, explain);

async fn explain(reader: &Reader, subject: &Subject, pod: &Described) -> Found {
    match pod.phase {
        Phase::Succeeded => return Ok(subject.says("has succeeded")),
        Phase::Failed => return Ok(pod.failure()),
        _ if pod.is_ready => return Ok(subject.says(format!("is ready on node {}", &*pod.node))),
        _ => {}
    }
    if pod.node.is_empty() {
        let claims = binder::explain::unbound_claims(reader, pod).await.unwrap_or_default();
        return match claims.is_empty() {
            true => pod.unscheduled(reader).await,
            false => Ok(subject
                .says("cannot be scheduled without its claims")
                .since(pod.meta.created)
                .because(claims)),
        };
    }
    // What a kubelet that has gone last said is no longer so.
    if let Ok(Some(node)) = node::outage(reader, &pod.node).await {
        return Ok(subject.says("is not ready").since(pod.unready_since()).because([node]));
    }
    if let Some(trouble) = pod.containers().find_map(|it| pod.trouble(it)) {
        return Ok(trouble.since(pod.unready_since()));
    }
    let initializer =
        pod.status.init_container_statuses.iter().find(|it| it.state.running.is_some() && !it.ready);
    match (pod.phase, initializer) {
        (Phase::Pending, Some(Container { name, .. })) => {
            let advice = format!("read {}", subject.kubectl("logs", &["-c", name]));
            Ok(pod
                .unexplained(reader, format!("is still in its init container {name}"), pod.unready_since())
                .advice(advice))
        }
        (Phase::Pending, None) => pod.unstarted(reader).await,
        _ => Ok(pod.unready(reader).await),
    }
}
