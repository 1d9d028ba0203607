//! The same run for kube-scheduler: guarded ones take Regent's part, and a bare one stock's.
//!
//! They compete for the controller manager's Lease, so that the witness and the judge are the very same.

use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use kube::api::DeleteParams;
use kube::{Api, Client, ResourceExt};
use regent::sandbox::User;
use serde_json::json;

use super::arena::Build;
use crate::harness::{Check, Cluster, Launch, MANAGER_LEASE, Proxy, ensure, pod_for, scheduler_user};

/// By this the judge tells its writes from a guarded one's that lack their stamp.
pub const BARE_USER: &str = "bare-scheduler";
const NODE: &str = "node";
const MOST_PODS: usize = 6;

pub async fn prepare(cluster: &Cluster) {
    let (kubectl, users) =
        (cluster.kubectl("kube-system"), format!("--user=system:kube-scheduler --user={BARE_USER}"));
    for role in ["system:kube-scheduler", "system:volume-scheduler"] {
        kubectl.run(&format!("create clusterrolebinding bare:{role} --clusterrole={role} {users}")).await;
    }
    kubectl.run("create role leases --verb=* --resource=leases").await;
    kubectl.run(&format!("create rolebinding leases --role=leases {users}")).await;
    cluster.paste("regent fence manifest --user=system:kube-scheduler | kubectl apply -f -").await;
    cluster.create::<ServiceAccount>("default", json!({"metadata": {"name": "default"}})).await;
    cluster.node_for(NODE, 100).await;
}

pub async fn launch<'a>(cluster: &'a Cluster, build: Build, proxy: &Proxy) -> Launch<'a> {
    let user = if build == Build::Stock { User::named(BARE_USER) } else { scheduler_user() };
    let scheduler = cluster.scheduler(proxy.kubeconfig(&user)).await;
    let scheduler =
        scheduler.flags([format!("--leader-elect-resource-name={MANAGER_LEASE}"), "--secure-port=0".into()]);
    match build {
        Build::Stock => scheduler,
        Build::Regent => scheduler.guarded(MANAGER_LEASE).await,
        Build::Unfenced => scheduler.guarded(MANAGER_LEASE).await.flag("--fencing=off"),
    }
}

/// Adds a pod, and removes the oldest.
pub async fn change(client: &Client) -> kube::Result<()> {
    let api = Api::<Pod>::default_namespaced(client.clone());
    let mut pods = api.list_metadata(&Default::default()).await?.items;
    pods.sort_by_key(|pod| std::cmp::Reverse(pod.creation_timestamp()));
    for pod in pods.iter().skip(MOST_PODS) {
        api.delete(&pod.name_any(), &DeleteParams::default().grace_period(0)).await?;
    }
    api.create(&Default::default(), &serde_json::from_value(pod_for(NODE)).unwrap()).await.map(drop)
}

pub async fn census(client: &Client) -> Check<usize> {
    let pods = Api::<Pod>::default_namespaced(client.clone()).list(&Default::default()).await?.items;
    let unbound = pods.iter().filter(|pod| pod.spec.as_ref().unwrap().node_name.is_none()).count();
    ensure!(unbound == 0 && !pods.is_empty(), "{unbound} of {} pods are not bound", pods.len());
    Ok(pods.len())
}
