//! Objects that keep every leader writing: they are scaled, rolled out, and deleted for the garbage collector.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::arena::{Arena, Component};
use super::{scheduling, witness};
use crate::harness::{Check, Cluster, PATIENCE, ensure};

const SETS: [&str; 3] = ["a", "b", "c"];
const DEPLOYMENT: &str = "d";
const MOST_PODS: i32 = 6;
const PERIOD: Duration = Duration::from_millis(150);
/// For a server that is frozen.
const REQUEST_LIMIT: Duration = Duration::from_millis(500);
/// How long the counts must stay exact.
const REST: Duration = Duration::from_secs(3);

pub struct Workload {
    component: Component,
    /// One for each API server.
    clients: Vec<Client>,
}

impl Workload {
    pub async fn create(cluster: &Cluster, component: Component) -> Self {
        let workload =
            Self { component, clients: cluster.api_servers().iter().map(witness::client).collect() };
        for name in SETS.into_iter().chain([DEPLOYMENT]).filter(|_| component == Component::ControllerManager)
        {
            apply(&workload.clients[0], name, 1, 0).await.unwrap();
        }
        workload
    }

    pub async fn churn(&self, seed: u64) -> Infallible {
        let (mut random, mut image) = (fastrand::Rng::with_seed(seed), 0);
        loop {
            let client = &self.clients[random.usize(..self.clients.len())];
            let (set, replicas) = (SETS[random.usize(..SETS.len())], random.i32(1..=MOST_PODS));
            let change = async {
                match random.u8(..40) {
                    _ if self.component == Component::Scheduler => scheduling::change(client).await,
                    0 => sets(client).delete(set, &Default::default()).await.map(drop),
                    1 => {
                        image = (image + 1) % 3;
                        apply(client, DEPLOYMENT, replicas, image).await
                    }
                    2..8 => apply(client, DEPLOYMENT, replicas, image).await,
                    _ => apply(client, set, replicas, 0).await,
                }
            };
            // A change may be lost to a fault: the end state is held against what is stored.
            let _ = timeout(REQUEST_LIMIT, change).await;
            sleep(PERIOD).await;
        }
    }

    /// Waits until the pod counts are exact and stay so. Returns their sum.
    pub async fn converge(&self, arena: &mut Arena<'_>) -> Check<usize> {
        let (start, mut last_wrong) = (Instant::now(), Instant::now());
        loop {
            arena.revive().await;
            match self.census().await {
                Ok(pods) if last_wrong.elapsed() > REST => return Ok(pods),
                Ok(_) => {}
                Err(error) if start.elapsed() > PATIENCE => {
                    return Err(format!("not converged after {PATIENCE:?}: {error}").into());
                }
                Err(_) => last_wrong = Instant::now(),
            }
            sleep(PERIOD).await;
        }
    }

    async fn census(&self) -> Check<usize> {
        let client = &self.clients[0];
        if self.component == Component::Scheduler {
            return scheduling::census(client).await;
        }
        let deployment = Api::<Deployment>::default_namespaced(client.clone()).get(DEPLOYMENT).await?;
        let deployment = deployment.spec.unwrap_or_default();
        let (mut wanted, mut rolled_out) = (BTreeMap::new(), Vec::new());
        for set in sets(client).list(&Default::default()).await? {
            let spec = set.spec.clone().unwrap_or_default();
            let Some(replicas @ 1..) = spec.replicas else { continue };
            wanted.insert(set.uid(), replicas);
            if !set.owner_references().is_empty() {
                rolled_out.push((spec.replicas, spec.template.and_then(|template| template.spec)));
            }
        }
        let is_rolled_out = rolled_out == [(deployment.replicas, deployment.template.spec)];
        ensure!(is_rolled_out, "the Deployment wants {:?} pods, and has {rolled_out:?}", deployment.replicas);

        let pods = Api::<Pod>::default_namespaced(client.clone()).list(&Default::default()).await?.items;
        let mut found = BTreeMap::new();
        for pod in &pods {
            *found.entry(pod.owner_references().first().map(|owner| owner.uid.clone())).or_insert(0) += 1;
        }
        let terminating: Vec<_> =
            pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_some()).map(Pod::name_any).collect();
        ensure!(
            found == wanted,
            "pods by owner are {found:?}, and should be {wanted:?}; terminating: {terminating:?}"
        );
        Ok(pods.len())
    }
}

fn sets(client: &Client) -> Api<ReplicaSet> {
    Api::default_namespaced(client.clone())
}

async fn apply(client: &Client, name: &str, replicas: i32, image: u8) -> kube::Result<()> {
    let options = PatchParams::apply("chaos").force();
    let manifest = |kind| Patch::Apply(manifest(kind, name, replicas, image));
    if name == DEPLOYMENT {
        let deployments = Api::<Deployment>::default_namespaced(client.clone());
        deployments.patch(name, &options, &manifest("Deployment")).await.map(drop)
    } else {
        sets(client).patch(name, &options, &manifest("ReplicaSet")).await.map(drop)
    }
}

fn manifest(kind: &str, name: &str, replicas: i32, image: u8) -> Value {
    let labels = json!({"app": name});
    let pod = json!({"containers": [{"name": "app", "image": format!("web:{image}")}]});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}
