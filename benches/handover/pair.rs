//! A leader and its standby, and the work that they are given.

use std::time::Duration;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use kube::{Api, Client};
use tokio::time::sleep;

use crate::harness::{Cluster, Launch, MANAGER_LEASE, Replica, eventually, holds};
use crate::record::Record;
use crate::rollout::manifest;

/// Lets the start-up's work die down before a round.
const REST: Duration = Duration::from_millis(500);
const SET: &str = "web";

/// The lease duration, the renew deadline and the retry period.
pub type Timing = [Duration; 3];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Build {
    Stock,
    Regent,
    /// Regent with `--takeover-after=2s`.
    Quick,
    /// Regent with `--fencing=off`.
    Unfenced,
}

#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub cluster: &'a Cluster,
    pub build: Build,
    pub timing: Timing,
    pub flags: &'static [&'static str],
}

impl<'a> Setup<'a> {
    pub fn launch(&self) -> Launch<'a> {
        let launch = match self.build {
            Build::Stock => self.cluster.stock(),
            Build::Regent => self.cluster.regent(),
            Build::Quick => self.cluster.regent().flag("--takeover-after=2s"),
            Build::Unfenced => self.cluster.regent().flag("--fencing=off"),
        };
        launch.timing(self.timing).flags(self.flags.iter().copied())
    }

    /// Waits until the replica is as warm as its build gets without leading.
    async fn warm(&self, launch: Launch<'_>) -> Replica {
        let replica = launch.start().await;
        if self.build == Build::Stock {
            replica.logged("to acquire leader lease").await;
            return replica;
        }
        replica.passes("/readyz").await;
        let state = [("state", if self.build == Build::Unfenced { "off" } else { "live" })];
        let is_probed = async || holds!(replica.metric("regent_fence_state", &state).await? == 1.0);
        eventually("the state of the fence is known", is_probed).await;
        replica
    }
}

pub struct Pair<'a> {
    pub setup: Setup<'a>,
    pub leader: Replica,
    standby: Option<Replica>,
}

impl<'a> Pair<'a> {
    pub async fn start(setup: Setup<'a>) -> Self {
        Self::led_by(setup, setup.launch()).await
    }

    /// Every earlier replica must be gone.
    pub async fn led_by(setup: Setup<'a>, launch: Launch<'_>) -> Self {
        let leases = setup.cluster.api::<Lease>("kube-system");
        if leases.get_opt(MANAGER_LEASE).await.unwrap().is_some() {
            leases.delete(MANAGER_LEASE, &Default::default()).await.unwrap();
        }
        let leader = setup.warm(launch).await;
        leader.leads().await;
        Self { setup, leader, standby: None }
    }

    /// Returns when the leader has shown that it works, and the standby is warm.
    pub async fn prepare(&mut self) -> Job {
        if self.standby.is_none() {
            self.standby = Some(self.setup.warm(self.setup.launch()).await);
        }
        let cluster = self.setup.cluster;
        let (mut record, trial) = (Record::from_now(cluster), Job::new(cluster).await);
        trial.ask_for(1).await;
        record.until("the leader creates a pod", |record| record.pods(&trial).next().map(drop)).await;
        let job = Job::new(cluster).await;
        sleep(REST).await;
        job
    }

    pub fn standby(&self) -> &Replica {
        self.standby.as_ref().expect("a round begins with `prepare`")
    }

    /// Call it when the standby has taken over.
    pub fn promote(&mut self) {
        self.leader = self.standby.take().expect("a round begins with `prepare`");
    }
}

/// A Namespace for one round's pods.
pub struct Job {
    /// Connected beforehand, so that no handshake of ours counts towards a gap.
    client: Client,
    pub namespace: String,
}

impl Job {
    async fn new(cluster: &Cluster) -> Self {
        let namespace = cluster.namespace("job").await;
        let client = cluster.admin();
        let accounts = Api::<ServiceAccount>::namespaced(client.clone(), &namespace);
        eventually("the Namespace can have pods", async || Ok(accounts.get("default").await?)).await;
        Self { client, namespace }
    }

    fn sets(&self) -> Api<ReplicaSet> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub async fn ask_for(&self, pods: u32) {
        let set = serde_json::from_value(manifest(SET, pods)).unwrap();
        self.sets().create(&Default::default(), &set).await.unwrap();
    }

    pub async fn is_done(&self, pods: u32) {
        let sets = self.sets();
        eventually("the scale-up is complete", async || {
            holds!(
                sets.get(SET)
                    .await?
                    .status
                    .is_some_and(|status| i64::from(status.replicas) == i64::from(pods))
            )
        })
        .await;
    }

    /// Keeps the cluster small for later rounds.
    pub async fn clear(self) {
        self.sets().delete(SET, &Default::default()).await.unwrap();
        let pods = Api::<Pod>::namespaced(self.client, &self.namespace);
        pods.delete_collection(&Default::default(), &Default::default()).await.unwrap();
    }
}
