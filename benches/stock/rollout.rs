//! Fills a cluster with Deployments.

use std::time::{Duration, Instant};

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ServiceAccount;
use serde_json::{Value, json};

use crate::harness::{Cluster, Replica, eventually};

pub const NODES: u8 = 10;
/// A request rate that holds no manager back.
pub const UNTHROTTLED: [&str; 2] = ["--kube-api-qps=5000", "--kube-api-burst=5000"];
const POLL: Duration = Duration::from_secs(1);
const REPORT_PERIOD: Duration = Duration::from_secs(5);
const STALL_LIMIT: Duration = Duration::from_secs(180);

/// Returns the time from the first create until every pod is available, to within [`POLL`].
pub async fn roll_out(cluster: &Cluster, manager: &Replica, deployments: u32, pods: u32) -> Duration {
    let accounts = cluster.api::<ServiceAccount>("default");
    eventually("the manager is at work", async || Ok(accounts.get("default").await?)).await;

    let (api, start) = (cluster.api::<Deployment>("default"), Instant::now());
    for index in 0..deployments {
        let deployment = serde_json::from_value(manifest(&format!("web-{index}"), pods)).unwrap();
        api.create(&Default::default(), &deployment).await.unwrap();
    }
    let goal = i64::from(deployments) * i64::from(pods);
    let (mut best, mut improved, mut reported) = (0, Instant::now(), Instant::now());
    loop {
        let all = api.list(&Default::default()).await.unwrap();
        let now = all.iter().filter_map(|each| each.status.as_ref()?.available_replicas).map(i64::from).sum();
        if now == goal {
            return start.elapsed();
        }
        if now > best {
            (best, improved) = (now, Instant::now());
        }
        let is_alive = manager.is_running() && improved.elapsed() < STALL_LIMIT;
        assert!(is_alive, "the manager stopped at {now} of {goal} available pods; see its log below");
        if reported.elapsed() > REPORT_PERIOD {
            eprintln!("  {now} of {goal} pods are available");
            reported = Instant::now();
        }
        tokio::time::sleep(POLL).await;
    }
}

/// A Deployment or a ReplicaSet.
pub fn manifest(name: &str, pods: u32) -> Value {
    let labels = json!({"app": name});
    let container = json!({
        "name": "app",
        "image": "web:1",
        "ports": [{"containerPort": 8080}],
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
    });
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let spec = json!({"replicas": pods, "selector": {"matchLabels": labels}, "template": template});
    json!({"metadata": {"name": name}, "spec": spec})
}
