//! When Endpoints and slices are written, and when they are left alone.

use std::time::Duration;

use serde_json::json;

use crate::differential::cluster_manifests::{placed, running_at, service};
use crate::differential::manifests::{metadata, object};
use crate::differential::{Side, World};
use crate::harness::{Check, Cluster, Fault, Match, eventually, holds, throughout};

const A_WHILE: Duration = Duration::from_secs(3);
const KINDS: &[(&str, &str)] = &[("v1", "Endpoints"), ("discovery.k8s.io/v1", "EndpointSlice")];

async fn shows(side: &mut Side<'_>, expected: impl Fn(&World) -> bool) -> Check {
    let world = side.observe().await;
    holds!(expected(&world), "it has {}", world.outline())
}

fn is_at(address: &'static str) -> impl Fn(&World) -> bool + Copy {
    move |w| {
        w.get("Endpoints/web")["subsets"][0]["addresses"][0]["ip"] == address
            && w.get("EndpointSlice/web-*")["endpoints"][0]["addresses"][0] == address
    }
}

async fn serving<'a>(cluster: &'a Cluster, name: &str) -> Side<'a> {
    let mut side = Side::new(cluster, &cluster.inhabitable(name).await, KINDS);
    side.create(placed("web", "node-0")).await;
    side.patch("Pod/web", "status", &json!({"status": running_at(&["10.1.0.1"], true)})).await;
    side.create(service("web", json!({}))).await;
    side
}

#[tokio::test]
async fn endpoints_without_a_service_are_swept_once_and_later_ones_are_the_users() {
    let cluster = Cluster::dedicated().await;
    let mut side = Side::new(&cluster, &cluster.inhabitable("sweep").await, KINDS);
    side.create(object("Endpoints", "left")).await;
    let _leader =
        cluster.regent().flags(["--controllers=endpoint", "--min-resync-period=500ms"]).start().await;
    eventually("it is swept", async || shows(&mut side, |w| !w.has("Endpoints/left")).await).await;
    side.create(object("Endpoints", "early")).await;
    throughout(A_WHILE, "it waits for its Service", async || {
        shows(&mut side, |w| w.has("Endpoints/early")).await
    })
    .await;
}

#[tokio::test]
async fn edits_are_undone_and_a_pods_change_waits_for_its_batch() {
    let cluster = Cluster::dedicated().await.with_nodes(1).await;
    let mut side = serving(&cluster, "batches").await;
    let launch = || cluster.regent().flags(["--controllers=endpoint,endpointslice", "--leader-elect=false"]);
    let eager = launch().start().await;
    eventually("it is published", async || shows(&mut side, is_at("10.1.0.1")).await).await;
    side.patch("Endpoints/web", "", &json!({"subsets": [{"addresses": [{"ip": "10.9.9.9"}]}]})).await;
    eventually("the edit is undone", async || shows(&mut side, is_at("10.1.0.1")).await).await;
    drop(eager);

    let mut side = serving(&cluster, "batches").await;
    let periods = ["--endpoint-updates-batch-period=1h", "--endpointslice-updates-batch-period=1h"];
    let _patient = launch().flags(periods).start().await;
    eventually("it is published", async || shows(&mut side, is_at("10.1.0.1")).await).await;
    side.patch("Pod/web", "status", &json!({"status": running_at(&["10.1.0.2"], true)})).await;
    throughout(A_WHILE, "the change waits", async || shows(&mut side, is_at("10.1.0.1")).await).await;
    side.patch("Service/web", "", &metadata(json!({"labels": {"a": "b"}}))).await;
    eventually("it goes out with the Service's", async || shows(&mut side, is_at("10.1.0.2")).await).await;
}

#[tokio::test]
async fn a_slice_that_is_refused_keeps_no_dead_pod_in_another() {
    let cluster = Cluster::dedicated().await.with_nodes(1).await;
    let (mut side, proxy) = (serving(&cluster, "refused").await, cluster.proxy());
    side.create(placed("other", "node-0")).await;
    side.patch("Pod/other", "status", &json!({"status": running_at(&["10.1.0.2"], true)})).await;
    let flags = ["--controllers=endpointslice", "--max-endpoints-per-slice=1"];
    let _leader = cluster.regent().via(&proxy).flags(flags).start().await;
    eventually("each has a slice", async || shows(&mut side, |w| w.count("EndpointSlice") == 2).await).await;

    let updates =
        proxy.inject(Match::request(http::Method::PUT, "/endpointslices/"), Fault::Refuse(400, None));
    side.patch("Service/web", "", &metadata(json!({"labels": {"a": "b"}}))).await;
    updates.hit().await;
    side.kubectl.run("delete pod other --force --wait=false").await;
    eventually("its slice goes", async || shows(&mut side, |w| w.count("EndpointSlice") == 1).await).await;
}
