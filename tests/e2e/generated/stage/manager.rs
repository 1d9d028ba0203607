//! Starts a controller manager on a stage.

use std::path::PathBuf;

use regent::sandbox::User;
use serde_json::json;

use super::{SERVICE_RANGES, Stage, gates};
use crate::differential::manifests::With;
use crate::generated::kind::Kind;
use crate::harness::{Launch, Replica, eventually, holds, unique};

/// The user of a manager that takes a settled cluster over. Only its requests are audited.
pub const SUCCESSOR: &str = "successor";

const FLAGS: &[&str] = &[
    SERVICE_RANGES,
    "--cluster-cidr=10.128.0.0/9,fd01::/48",
    // The election has tests of its own, and would only make each restart wait.
    "--leader-elect=false",
    "--kube-api-qps=5000",
    "--kube-api-burst=5000",
    "--horizontal-pod-autoscaler-downscale-stabilization=1ms",
    // No node sends heartbeats.
    "--node-monitor-grace-period=10h",
    "--node-startup-grace-period=10h",
    "--node-monitor-period=1s",
    "--node-eviction-rate=1000",
];

#[derive(Clone, Debug)]
pub enum Program {
    Stock,
    /// The one that was built with the tests, or another.
    Regent(Option<PathBuf>),
}

impl Stage {
    pub fn launch(&self, program: &Program) -> Launch<'_> {
        let launch = match program {
            Program::Stock => self.cluster.stock().env("GOGC", "400"),
            Program::Regent(None) => self.cluster.regent(),
            Program::Regent(Some(path)) => self.cluster.program(path),
        };
        launch.flags(FLAGS.iter().copied().chain(gates()))
    }

    pub fn as_successor<'a>(&'a self, launch: Launch<'a>) -> Launch<'a> {
        let kubeconfig = self.cluster.kubeconfig(&User::named(SUCCESSOR).in_group("system:masters")).unwrap();
        launch.kubeconfig(kubeconfig).flag("--use-service-account-credentials=false")
    }

    /// Returns once the garbage collector works, which needs every cache, and so is the last to begin.
    pub async fn run(&self, launch: &Launch<'_>) -> Replica {
        let (collection, name) = (Kind::ConfigMap.collection(Some("default")), unique("garbage"));
        let garbage = Kind::ConfigMap
            .object(&name)
            .with(json!({"metadata": {"ownerReferences": [Kind::ConfigMap.reference("absent")]}}));
        self.server.post(&collection, &garbage).await.unwrap();
        let replica = launch.start().await;
        eventually("the manager collects garbage", async || {
            assert!(replica.is_running(), "the manager ended as it started");
            let answer = self.server.get(&format!("{collection}/{name}")).await;
            holds!(matches!(answer, Err(kube::Error::Api(status)) if status.code == 404))
        })
        .await;
        replica
    }
}
