//! A fresh control plane for one manager, and what that manager costs it.

use std::ops::Deref;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::api::WatchEvent;
use regent::sandbox::{ControlPlane, Signal};
use tokio::time::sleep;

use crate::harness::{Cluster, Launch, MANAGER_LEASE, Replica, unique};
use crate::rollout::{UNTHROTTLED, can_have_pods, manifest};
use crate::usage::Usage;

/// A manager at rest and its standby make fewer requests than this in a second.
const RESTING_RATE: f64 = 15.;
const LONGEST_WAIT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Build {
    Stock,
    Regent,
}

pub struct Stage {
    cluster: Cluster,
    client: kube::Client,
    flags: Vec<&'static str>,
}

/// What has been spent so far.
#[derive(Clone, Copy)]
pub struct Reading {
    pub manager: Usage,
    /// Seconds of kube-apiserver and etcd together.
    pub server_cpu: f64,
    pub requests: f64,
    /// Those of the requests that created or changed an Event.
    pub events: f64,
}

impl Stage {
    pub async fn new(nodes: u16) -> Self {
        eprintln!("  starting a control plane");
        // That is the server's own default, which the sandbox turns off.
        let plane = ControlPlane::builder().roomy().api_server_flag("--feature-gates=WatchList=true");
        let mut cluster = Cluster::unaudited(plane).await;
        if nodes > 0 {
            cluster = cluster.with_nodes(nodes).await;
        }
        Self { client: cluster.admin(), cluster, flags: Vec::new() }
    }

    /// For every manager.
    pub fn with_flag(mut self, flag: &'static str) -> Self {
        self.flags.push(flag);
        self
    }

    pub fn launch(&self, build: Build) -> Launch<'_> {
        let launch = match build {
            Build::Stock => self.stock(),
            Build::Regent => self.regent().flag("--takeover-after=2s"),
        };
        // With the server saturated, a renewal can take longer than the default allows.
        launch
            .flags(UNTHROTTLED)
            .flags(self.flags.clone())
            .flag("--cluster-cidr=10.128.0.0/9")
            .flag("--leader-elect-renew-deadline=14s")
    }

    /// Returns when it has done all that there is to do. Regent gets its fence.
    pub async fn leader(&self, build: Build) -> Replica {
        if build == Build::Regent {
            self.install_fence().await;
        }
        let leader = self.launch(build).start().await;
        can_have_pods(self, "default").await;
        self.comes_to_rest(&leader).await;
        leader
    }

    /// Returns when it is as warm as its build gets.
    pub async fn standby(&self, build: Build) -> Replica {
        let standby = self.launch(build).start().await;
        standby.passes(if build == Build::Stock { "/healthz" } else { "/readyz" }).await;
        self.comes_to_rest(&standby).await;
        standby
    }

    /// Every manager must be gone.
    pub async fn clear_lease(&self) {
        self.api::<Lease>("kube-system").delete(MANAGER_LEASE, &Default::default()).await.unwrap();
    }

    pub fn server_cpu(&self) -> f64 {
        Usage::of(self.api_server().unwrap().id()).cpu + Usage::of(self.etcd().id()).cpu
    }

    pub async fn reading(&self, manager: &Replica) -> Reading {
        let (manager, server_cpu) = (Usage::of(manager.pid()), self.server_cpu());
        let page = self.metrics().await;
        let sum = |family: &str, counts: fn(&str) -> bool| {
            let series = page.lines().filter_map(|line| line.strip_prefix(family)).filter(|it| counts(it));
            series.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
        };
        Reading {
            manager,
            server_cpu,
            // The benchmark and its nodes are administrators, who are exempt from flow control.
            requests: sum("apiserver_flowcontrol_dispatched_requests_total", |it| {
                !it.contains(r#"priority_level="exempt""#)
            }),
            events: sum("apiserver_request_total", |it| {
                it.contains(r#"resource="events""#)
                    && (it.contains(r#"verb="POST""#) || it.contains(r#"verb="PATCH""#))
            }),
        }
    }

    /// Saves how many requests of each kind the server has had, most first, beside the tables.
    pub async fn keep_request_counts(&self, name: &str) {
        let page = self.metrics().await;
        let series =
            page.lines().filter_map(|line| line.strip_prefix("apiserver_request_total")?.rsplit_once(' '));
        let mut counts =
            Vec::from_iter(series.map(|(labels, count)| (count.parse::<f64>().unwrap(), labels)));
        counts.sort_by(|one, other| other.0.total_cmp(&one.0));
        let lines = String::from_iter(counts.iter().map(|(count, labels)| format!("{count} {labels}\n")));
        std::fs::write(crate::output().join(format!("{}.txt", name.to_lowercase())), lines).unwrap();
    }

    async fn metrics(&self) -> String {
        self.client.request_text(http::Request::get("/metrics").body(Vec::new()).unwrap()).await.unwrap()
    }

    /// Events and statuses trail the pods, and are part of their cost. A manager with keys left in its queues may
    /// be making no request, so its CPU must be at rest too.
    pub async fn comes_to_rest(&self, manager: &Replica) -> Reading {
        let (start, mut before) = (Instant::now(), self.reading(manager).await);
        loop {
            sleep(Duration::from_secs(2)).await;
            let now = self.reading(manager).await;
            if now.requests - before.requests < 2. * RESTING_RATE
                && now.manager.cpu - before.manager.cpu < 0.2
            {
                return now;
            }
            assert!(start.elapsed() < LONGEST_WAIT, "the manager does not come to rest");
            before = now;
        }
    }

    /// Creates a ReplicaSet of one pod in `kube-public`.
    pub async fn ask_for_pod(&self, name: &str) {
        let sets = kube::Api::<ReplicaSet>::namespaced(self.client.clone(), "kube-public");
        sets.create(&Default::default(), &serde_json::from_value(manifest(name, 1)).unwrap()).await.unwrap();
    }

    /// Opens a watch, and returns what waits for the next pod in `kube-public`.
    pub async fn next_pod(&self) -> impl Future<Output = ()> + use<> {
        let pods = self.api::<Pod>("kube-public");
        let version =
            pods.list_metadata(&Default::default()).await.unwrap().metadata.resource_version.unwrap();
        let mut events = Box::pin(pods.watch_metadata(&Default::default(), &version).await.unwrap());
        async move {
            while !matches!(
                events.try_next().await.unwrap().expect("no pod came before the watch timed out"),
                WatchEvent::Added(_)
            ) {}
        }
    }

    /// From `signal` to a pod that is asked for just after it.
    pub async fn time_to_succeed(&self, leader: &Replica, signal: Signal) -> Duration {
        let (made, signalled) = (self.next_pod().await, Instant::now());
        leader.signal(signal);
        self.ask_for_pod(&unique("handover")).await;
        made.await;
        signalled.elapsed()
    }

    /// Starts a manager where none is, with a pod to make. Returns the seconds until it has.
    pub async fn cold_start(&self, launch: Launch<'_>, name: &str) -> (Replica, f64) {
        self.clear_lease().await;
        self.ask_for_pod(name).await;
        let (made, start) = (self.next_pod().await, Instant::now());
        let manager = launch.start().await;
        made.await;
        (manager, start.elapsed().as_secs_f64())
    }
}

impl Deref for Stage {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}
