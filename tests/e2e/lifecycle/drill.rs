//! Runs the operator in `tests/drill`, whose reconciler misbehaves on request.

use std::path::PathBuf;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use super::{BRISK, Seat};
use crate::harness::{Cluster, Proxy, Replica, example};

pub struct Drill {
    pub cluster: &'static Cluster,
    pub namespace: String,
    pub seat: Seat<'static>,
    pub proxy: Proxy,
    pub operator: Replica,
}

impl Drill {
    /// A leading operator behind a proxy.
    pub async fn start(shutdown_seconds: u32) -> Self {
        Self::with(&[&format!("--controller-shutdown-timeout={shutdown_seconds}s")]).await
    }

    pub async fn with(flags: &[&str]) -> Self {
        let cluster = Cluster::shared().await;
        let (namespace, proxy) = (cluster.namespace("drill").await, cluster.proxy());
        let admin = proxy.kubeconfig(&regent::sandbox::User::admin());
        let (seat, launch) = (Seat::named(cluster, &namespace), cluster.program(example("drill")));
        let launch = seat.worker(launch.flag(format!("--namespace={namespace}")), BRISK);
        let operator = launch.flags(flags.iter().copied()).kubeconfig(admin).start().await;
        operator.logged("controller started").await;
        Self { cluster, seat, namespace, proxy, operator }
    }

    /// Creates the ConfigMap that asks for a behaviour, and waits until its reconcile has begun.
    pub async fn provoke(&self, name: &str) {
        let map = json!({"metadata": {"name": name}, "data": {"until": self.go_ahead()}});
        self.cluster.create::<ConfigMap>(&self.namespace, map).await;
        self.operator.logged(&format!("reconciling {name}")).await;
    }

    /// Lets the `slow` reconcile make its write.
    pub fn finish_slow(&self) {
        std::fs::write(self.go_ahead(), "").unwrap();
    }

    pub async fn is_done(&self, name: &str) -> bool {
        let map: ConfigMap = self.cluster.api(&self.namespace).get(name).await.unwrap();
        map.data.unwrap().contains_key("done")
    }

    fn go_ahead(&self) -> PathBuf {
        self.cluster.directory().join(format!("{}.go-ahead", self.namespace))
    }
}
