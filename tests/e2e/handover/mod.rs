//! Changes of leader: catching up, the fence, and seeing both.

mod catching_up;
mod fence;
mod harmless;
mod status;
pub mod takeover;

use std::process::Output;

use k8s_openapi::api::apps::v1::ReplicaSet;

use crate::controllers::objects::workload;
use crate::harness::{Cluster, Launch, Replica, eventually, holds};
use crate::lifecycle::Seat;

const MANIFEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/fence.yaml");

async fn regent(arguments: &[&str]) -> Output {
    tokio::process::Command::new(env!("CARGO_BIN_EXE_regent"))
        .env_clear()
        .args(arguments)
        .output()
        .await
        .unwrap()
}

async fn warm(launch: Launch<'_>) -> Replica {
    let standby = launch.start().await;
    standby.logged("standing by").await;
    standby.passes("/readyz").await;
    standby
}

impl Cluster {
    pub fn stocks_seat(&self) -> Seat<'_> {
        Seat::named(self, "kube-controller-manager")
    }

    async fn remove_fence(&self) {
        self.kubectl("kube-system").run(&format!("delete --filename={MANIFEST}")).await;
    }

    /// A ReplicaSet of one pod in a new Namespace, which is returned.
    async fn ask_for_a_pod(&self) -> String {
        let namespace = self.inhabitable("work").await;
        self.create::<ReplicaSet>(&namespace, workload("web", 1)).await;
        namespace
    }

    /// Shows that the leader can write. Returns whether its write was stamped.
    async fn gets_a_pod(&self) -> bool {
        let namespace = self.ask_for_a_pod().await;
        let creation = eventually("the pod is created", async || {
            Ok(self.pod_creations(&namespace).pop().ok_or("not yet")?)
        })
        .await;
        let user = creation.impersonated_user.as_ref().unwrap_or(&creation.user);
        assert_eq!(user.username, "system:serviceaccount:kube-system:replicaset-controller");
        creation.impersonated_user.is_some()
    }
}

impl Replica {
    pub async fn fence_is(&self, state: &str) {
        let is_so = async || holds!(self.metric("regent_fence_state", &[("state", state)]).await? == 1.0);
        eventually(&format!("the fence is {state}"), is_so).await;
    }
}
