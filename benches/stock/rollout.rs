//! Fills a cluster with Deployments.

use std::ops::Range;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use k8s_openapi::api::apps::v1::{Deployment, DeploymentStatus};
use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use kube::Api;
use kube::api::ListParams;
use serde_json::{Value, json};

use crate::harness::{Cluster, Replica, eventually};

pub const PODS_PER_DEPLOYMENT: u32 = 20;
/// A request rate that holds no manager back.
pub const UNTHROTTLED: [&str; 2] = ["--kube-api-qps=5000", "--kube-api-burst=5000"];
const REPORT_PERIOD: Duration = Duration::from_secs(5);
const STALL_LIMIT: Duration = Duration::from_secs(180);

/// Waits until `count` gives `goal`, for as long as it gets nearer.
pub async fn reach(manager: &Replica, what: &str, goal: u32, mut count: impl AsyncFnMut() -> u32) {
    let (mut best, mut improved, mut reported) = (u32::MAX, Instant::now(), Instant::now());
    let mut first = None;
    loop {
        let asked = Instant::now();
        let now = count().await;
        if now == goal {
            return;
        }
        let (began, from) = *first.get_or_insert((asked, now));
        let share_left = f64::from(now.abs_diff(goal)) / f64::from(now.abs_diff(from).max(1));
        let time_left = began.elapsed().mul_f64(share_left).min(began.elapsed());
        if now.abs_diff(goal) < best {
            (best, improved) = (now.abs_diff(goal), Instant::now());
        }
        let is_alive = manager.is_running() && improved.elapsed() < STALL_LIMIT;
        assert!(is_alive, "the manager stopped at {now} {what}, of {goal}; see its log below");
        if reported.elapsed() > REPORT_PERIOD {
            eprintln!("    {now} {what}, of {goal}");
            reported = Instant::now();
        }
        // Asking costs the server too: the more the longer it takes, and for nothing while the goal is far.
        let pause = (4 * asked.elapsed()).max(time_left / 4);
        tokio::time::sleep(pause.clamp(Duration::from_millis(250), REPORT_PERIOD)).await;
    }
}

/// Without listing them.
pub async fn count_pods(pods: &Api<Pod>) -> u32 {
    let page = pods.list_metadata(&ListParams::default().limit(1)).await.unwrap();
    page.items.len() as u32 + page.metadata.remaining_item_count.unwrap_or(0) as u32
}

pub async fn can_have_pods(cluster: &Cluster, namespace: &str) {
    let accounts = cluster.api::<ServiceAccount>(namespace);
    eventually("the manager is at work", async || Ok(accounts.get("default").await?)).await;
}

/// Creates the Deployments with these numbers in `default`, where those before them must be. Returns the time until
/// their pods exist, and tells `seen` how many do on the way.
pub async fn roll_out(
    cluster: &Cluster,
    manager: &Replica,
    numbers: Range<u32>,
    mut seen: impl FnMut(u32),
) -> Duration {
    can_have_pods(cluster, "default").await;
    let (api, pods) = (cluster.api::<Deployment>("default"), cluster.api("default"));
    let (start, goal) = (Instant::now(), numbers.end * PODS_PER_DEPLOYMENT);
    let create = stream::iter(numbers).for_each(async |number| {
        let deployment = manifest(&format!("web-{number}"), PODS_PER_DEPLOYMENT);
        api.create(&Default::default(), &serde_json::from_value(deployment).unwrap()).await.unwrap();
    });
    let count = async || {
        let count = count_pods(&pods).await;
        seen(count);
        count
    };
    tokio::join!(create, reach(manager, "pods", goal, count));
    start.elapsed()
}

/// Waits until a count in the status of a Namespace's Deployments adds up to `goal`.
pub async fn report(
    cluster: &Cluster,
    manager: &Replica,
    (namespace, goal): (&str, u32),
    count: fn(&DeploymentStatus) -> Option<i32>,
) {
    let api = cluster.api::<Deployment>(namespace);
    reach(manager, "pods in the Deployments' status", goal, async || {
        let all = api.list(&Default::default()).await.unwrap().into_iter();
        let current =
            all.filter_map(|it| it.status.filter(|now| now.observed_generation == it.metadata.generation));
        current.filter_map(|status| count(&status)).sum::<i32>() as u32
    })
    .await;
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
