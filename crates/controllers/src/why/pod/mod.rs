//! Why a pod is not ready. The scheduler and the kubelet decide that, so this reads what they have stored.

mod set;
mod view;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1;
use regent_runtime::api::Resource;
use regent_runtime::view::Metadata;

pub(crate) use self::set::Pods;
pub(crate) use self::view::Described;
use self::view::{Container, Named, Volume, Words};
use super::{Explainer, Finding, Found, Reader, Reason, Subject, deletion, node, some_of, viewed};
use crate::condition::{Condition, ConditionStatus};
use crate::storage::{attachment, binder};
use crate::workload::pod::Phase;

/// With no sign of trouble, a pod this young is taken to be on its way.
const START: SignedDuration = SignedDuration::from_mins(1);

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
            // On a node that has gone silent, only the pod as a whole is marked as not ready.
            self.failing("ContainersReady").is_some(),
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
                            .has(Reason::ObjectMissing, "does not exist")
                            .since(self.meta.created)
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
        // Once it has its sandbox, those warnings are past.
        let is_prepared = self
            .status
            .conditions
            .get("PodReadyToStartContainers")
            .is_some_and(|it| it.status == ConditionStatus::True);
        let reasons = ["FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox", "NetworkNotReady"];
        Ok(match reader.warning(&self.meta, &reasons).await.filter(|_| !is_prepared) {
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

    fn is_before_its_probe(&self, name: &str, now: Timestamp) -> bool {
        let spec = self.spec.containers.iter().find(|it| it.name == name);
        let startup = spec
            .and_then(|it| it.startup_probe.as_ref())
            .map(|it| it.initial_delay_seconds + it.period_seconds * it.failure_threshold);
        let readiness = spec
            .and_then(|it| it.readiness_probe.as_ref())
            .map(|it| it.initial_delay_seconds + it.period_seconds);
        let first_run = self.containers().find(|it| it.name == name && it.restart_count == 0);
        let started = first_run.and_then(|it| it.state.running.as_ref()?.started_at);
        started
            .zip(startup.max(readiness))
            .is_some_and(|(started, allowed)| now.duration_since(started).as_secs() < allowed)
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
            (Some(first), _) if unready.iter().all(|name| self.is_before_its_probe(name, reader.now)) => {
                subject.has(Reason::Starting, format!("has started container {first}, which is within the time that its probes allow"))
            }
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
            (None, None) if let Some(ended) = self.status.container_statuses.iter().find(|it| it.state.terminated.is_some()) => subject
                .has(Reason::NotReady, format!("goes on, though container {} has ended", ended.name))
                .advice("if the others only serve that one, make them init containers with restartPolicy Always"),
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
        return match claims.iter().all(|it| it.reason == Some(Reason::Unreadable)) {
            true => pod.unscheduled(reader).await,
            false => Ok(subject
                .says("cannot be scheduled without its claims")
                .since(pod.meta.created)
                .because(claims)),
        };
    }
    let (node, trouble) = (
        node::readiness(reader, &pod.node).await.unwrap_or_default(),
        pod.containers().find_map(|it| pod.trouble(it)),
    );
    match (node, trouble) {
        // A network plug-in's pod is why its node is not ready. But what a kubelet that has gone last said is no longer so.
        (None | Some((_, true)), Some(trouble)) => return Ok(trouble.since(pod.unready_since())),
        (Some((node, _)), _) => {
            return Ok(subject.says("is not ready").since(pod.unready_since()).because([node]));
        }
        (None, None) => {}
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
