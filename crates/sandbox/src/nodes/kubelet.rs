//! The simulated nodes' traffic with the API server.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions, WatchEvent, WatchParams};
use kube::{Api, Client, ResourceExt};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::MissedTickBehavior;

use super::Nodes;
use super::plan::{State, Step, pinned_node, plan};

const RETRY: Duration = Duration::from_millis(250);
const CONCURRENCY: usize = 16;

pub(super) struct Kubelets {
    client: Client,
    nodes: Vec<String>,
    bindings: AtomicUsize,
    addresses: AtomicU16,
}

impl Kubelets {
    pub(super) async fn register(config: kube::Config, count: u16) -> kube::Result<Self> {
        let client = Client::try_from(config)?;
        let nodes: Vec<_> = (0..count).map(|index| format!("node-{index}")).collect();
        let api = Api::<Node>::all(client.clone());
        let resources = json!({"cpu": "1000", "memory": "1Ti", "pods": "100000"});
        for name in &nodes {
            let now = Time(jiff::Timestamp::now());
            let labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"});
            let node =
                json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}});
            api.patch(name, &apply(), &Patch::Apply(node)).await?;
            let ready = json!({
                "type": "Ready", "status": "True", "reason": "KubeletReady",
                "lastHeartbeatTime": now, "lastTransitionTime": now,
            });
            let status =
                json!({"status": {"conditions": [ready], "capacity": resources, "allocatable": resources}});
            api.patch_status(name, &PatchParams::default(), &Patch::Merge(status)).await?;
        }
        Ok(Self { client, nodes, bindings: AtomicUsize::new(0), addresses: AtomicU16::new(1) })
    }

    pub(super) async fn run(&self, heartbeat: Duration) {
        let heartbeats = async {
            let mut beat = tokio::time::interval(heartbeat);
            beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
            loop {
                beat.tick().await;
                let renewals = stream::iter(&self.nodes).map(Ok);
                if let Err(error) =
                    renewals.try_for_each_concurrent(CONCURRENCY, |it| self.renew_lease(it)).await
                {
                    tracing::debug!(%error, "simulated nodes cannot renew their Leases");
                }
            }
        };
        let pods = async {
            loop {
                if let Err(error) = self.follow_pods().await {
                    tracing::debug!(%error, "simulated nodes will list pods again");
                }
                tokio::time::sleep(RETRY).await;
            }
        };
        tokio::join!(heartbeats, pods);
    }

    async fn renew_lease(&self, name: &str) -> kube::Result<()> {
        let api = Api::<Lease>::namespaced(self.client.clone(), "kube-node-lease");
        let now = MicroTime(jiff::Timestamp::now());
        let spec = json!({"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": now});
        let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}, "spec": spec});
        api.patch(name, &apply(), &Patch::Apply(lease)).await.map(drop)
    }

    /// Tends every pod, then every change. Any failure is made good by starting over.
    async fn follow_pods(&self) -> kube::Result<()> {
        let api = Api::<Pod>::all(self.client.clone());
        let list = api.list(&Default::default()).await?;
        let mut position = list.metadata.resource_version.unwrap_or_default();
        stream::iter(list.items).map(Ok).try_for_each_concurrent(CONCURRENCY, |pod| self.tend(pod)).await?;
        // The server ends a watch whose reader falls behind, which under load is routine.
        loop {
            let events = api.watch(&WatchParams::default(), &position).await?;
            let pods = events.try_filter_map(|event| {
                std::future::ready(match event {
                    WatchEvent::Added(pod) | WatchEvent::Modified(pod) => {
                        position = pod.resource_version().unwrap_or_default();
                        Ok(Some(pod))
                    }
                    WatchEvent::Error(status) => Err(kube::Error::Api(status)),
                    _ => Ok(None),
                })
            });
            pods.try_for_each_concurrent(CONCURRENCY, |pod| self.tend(pod)).await?;
        }
    }

    async fn tend(&self, pod: Pod) -> kube::Result<()> {
        let Some(step) = plan(&pod, &self.nodes) else { return Ok(()) };
        let api = Api::<Pod>::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default());
        let name = pod.name_any();
        let seen = json!({"name": name, "uid": pod.uid(), "resourceVersion": pod.resource_version()});
        let outcome = match step {
            Step::Bind => {
                let next = || &self.nodes[self.bindings.fetch_add(1, Relaxed) % self.nodes.len()];
                let node = pinned_node(&pod).unwrap_or_else(next);
                let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": seen, "target": {"name": node}});
                api.create_subresource::<_, IgnoredAny>("binding", &name, &Default::default(), &binding)
                    .await
                    .map(drop)
            }
            Step::Report(state) => {
                let patch = Patch::Strategic(json!({"metadata": seen, "status": self.status(&pod, state)}));
                api.patch_status(&name, &PatchParams::default(), &patch).await.map(drop)
            }
            Step::Remove => {
                let same = Preconditions { uid: pod.uid(), resource_version: pod.resource_version() };
                api.delete(&name, &DeleteParams::default().grace_period(0).preconditions(same))
                    .await
                    .map(drop)
            }
        };
        match outcome {
            // Either the pod has changed, and the watch will bring it again, or the refusal is for this pod
            // alone, and starting over would only starve the others.
            Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 404 | 409 | 422) => {
                tracing::debug!(
                    pod = name,
                    ?step,
                    reason = status.message,
                    "a simulated node's write was refused"
                );
                Ok(())
            }
            other => other,
        }
    }

    fn status(&self, pod: &Pod, state: State) -> Value {
        let now = Time(jiff::Timestamp::now());
        let ready = state == State::Ready;
        let condition = |kind, holds| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now});
        let (phase, container_state) = match state {
            State::Failed => ("Failed", json!({"terminated": {"exitCode": 1, "reason": "Error"}})),
            State::Succeeded => ("Succeeded", json!({"terminated": {"exitCode": 0, "reason": "Completed"}})),
            State::Ready | State::Unready => ("Running", json!({"running": {"startedAt": now}})),
        };
        let containers = pod.spec.iter().flat_map(|spec| &spec.containers).map(|container| {
            json!({
                "name": container.name, "image": container.image, "imageID": format!("sandbox://{:064}", 0),
                "containerID": format!("sandbox://{:064}", 1), "started": phase == "Running",
                "resources": container.resources,
                "allocatedResources": container.resources.as_ref().map(|it| &it.requests),
                "volumeMounts": container.volume_mounts.iter().flatten().map(|it| json!({"name": it.name, "mountPath": it.mount_path})).collect::<Vec<_>>(),
                "ready": ready, "restartCount": 0, "state": container_state,
            })
        });
        let known = pod.status.as_ref();
        let address = known
            .and_then(|status| status.pod_ip.clone())
            .or_else(|| pod.annotations().get(Nodes::POD_IP_ANNOTATION).cloned())
            .unwrap_or_else(|| {
                let [high, low] = self.addresses.fetch_add(1, Relaxed).to_be_bytes();
                Ipv4Addr::new(10, 244, high, low).to_string()
            });
        json!({
            "phase": phase,
            "hostIP": Ipv4Addr::LOCALHOST,
            "podIP": address,
            "startTime": known.and_then(|status| status.start_time.as_ref()).unwrap_or(&now),
            "conditions": [
                condition("PodReadyToStartContainers", phase == "Running"), condition("Initialized", true),
                condition("ContainersReady", ready), condition("Ready", ready),
            ],
            "containerStatuses": containers.collect::<Vec<_>>(),
        })
    }
}

fn apply() -> PatchParams {
    PatchParams::apply("sandbox-nodes").force()
}
