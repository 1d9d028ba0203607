//! Two rollouts of one size into one Namespace, without nodes; then a handover and a cold start.

use std::path::Path;
use std::time::Instant;

use futures::{StreamExt, stream};
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use regent::sandbox::{Signal, User};
use serde_json::json;

use crate::plot::{self, Curve};
use crate::report::Table;
use crate::rollout::{self, PODS_PER_DEPLOYMENT, manifest};
use crate::stage::{Build, Stage};
use crate::usage::Usage;

const BYTES_PER_MEBIBYTE: f64 = (1 << 20) as f64;

pub async fn run(deployments: u32, plot: &Path) -> Table {
    let mut table = Table::new(format!("{deployments} Deployments of {PODS_PER_DEPLOYMENT} pods, twice"));
    let mut curves = Vec::new();
    for build in [Build::Stock, Build::Regent] {
        curves.push((build, measure(build, deployments, &mut table).await));
    }
    plot::draw(plot, &curves);
    let stage = Stage::new(0).await;
    table.put(
        Build::Regent,
        "A bare client's time to create the first pods (s)",
        bare_client(&stage, deployments).await,
    );
    drop(stage);
    // These replicas only watch the pods.
    let stage = Stage::new(0).await.with_flag("--controllers=podgc");
    stage.install_fence().await;
    let _watching = (stage.standby(Build::Regent).await, stage.standby(Build::Regent).await);
    table.put(
        Build::Regent,
        "The same, with the fence and two watches (s)",
        bare_client(&stage, deployments).await,
    );
    table
}

async fn measure(build: Build, deployments: u32, table: &mut Table) -> Curve {
    let (stage, pods) = (Stage::new(0).await, deployments * PODS_PER_DEPLOYMENT);
    let mut put = |row: &str, figure| table.put(build, row, figure);
    let (leader, standby) = (stage.leader(build).await, stage.standby(build).await);
    let (idle, mut curve) = (stage.reading(&leader).await, Curve::new());
    put("Idle memory, leading (MiB)", idle.manager.memory);
    let mut roll_out = async |numbers: std::ops::Range<u32>| {
        let goal = ("default", numbers.end * PODS_PER_DEPLOYMENT);
        let seen = |pods| curve.push((pods, Usage::of(leader.pid())));
        let time = rollout::roll_out(&stage, &leader, numbers, seen).await;
        let reading = stage.comes_to_rest(&leader).await;
        rollout::report(&stage, &leader, goal, |status| status.replicas).await;
        curve.push((goal.1, reading.manager));
        (time, reading)
    };
    let (time, first) = roll_out(0..deployments).await;
    let cpu = first.manager.cpu - idle.manager.cpu;
    put(&format!("Peak memory at {pods} pods (MiB)"), first.manager.peak);
    put("CPU to create them (s)", cpu);
    put("Time to create them (s)", time.as_secs_f64());
    put("Requests for them", first.requests - idle.requests);
    put("Of those, for events", first.events - idle.events);
    put("The server's CPU for them (s)", first.server_cpu - idle.server_cpu);
    stage.keep_request_counts(&format!("growth-{build:?}")).await;
    for (about, words) in [("one Deployment", &["deploy/web-0"][..]), ("the Namespace", &[])] {
        put(
            &format!("`regent why` about {about}, at worst of five (ms)"),
            slowest_answer(&stage, words).await,
        );
    }
    let (_, second) = roll_out(deployments..2 * deployments).await;
    let growth = (second.manager.peak - first.manager.peak) * BYTES_PER_MEBIBYTE;
    put("Memory for each further pod (KB)", growth / 1000. / f64::from(pods));
    put("CPU for the second rollout, over the first", (second.manager.cpu - first.manager.cpu) / cpu);

    let warm = stage.comes_to_rest(&standby).await;
    put(&format!("A standby's memory at {} pods (MiB)", 2 * pods), warm.manager.memory);
    let gap = stage.time_to_succeed(&leader, Signal::Terminate).await;
    put("SIGTERM to the successor's first pod (ms)", gap.as_secs_f64() * 1000.);

    drop((leader, standby));
    let before = stage.server_cpu();
    let (cold, seconds) = stage.cold_start(stage.launch(build), "cold").await;
    put("Cold start to the first pod (s)", seconds);
    put("The server's CPU for that start (s)", stage.comes_to_rest(&cold).await.server_cpu - before);
    curve
}

async fn slowest_answer(stage: &Stage, words: &[&str]) -> f64 {
    let (mut why, mut slowest) = (tokio::process::Command::new(crate::harness::regent()), 0_f64);
    why.env("KUBECONFIG", stage.kubeconfig(&User::admin()).unwrap()).arg("why").args(words);
    for _ in 0..5 {
        let (start, output) = (Instant::now(), why.output().await.unwrap());
        assert!(output.status.success(), "{output:?}");
        slowest = slowest.max(start.elapsed().as_secs_f64() * 1000.);
    }
    slowest
}

/// The least that a rollout can take: its Deployments, ReplicaSets and pods, with no status and no event.
async fn bare_client(stage: &Stage, deployments: u32) -> f64 {
    stage.create::<ServiceAccount>("default", json!({"metadata": {"name": "default"}})).await;
    let (client, start) = (stage.admin(), Instant::now());
    let create = async |path: &str, object: &serde_json::Value| {
        let request = http::Request::post(path).header("content-type", "application/json");
        client.request_text(request.body(object.to_string().into()).unwrap()).await.unwrap();
    };
    let paths = [path::<Deployment>(), path::<ReplicaSet>(), path::<Pod>()];
    let all = stream::iter(0..deployments).for_each_concurrent(32, async |number| {
        let mut workload = manifest(&format!("web-{number}"), PODS_PER_DEPLOYMENT);
        create(&paths[0], &workload).await;
        create(&paths[1], &workload).await;
        let pod = &mut workload["spec"]["template"];
        pod["metadata"]["generateName"] = format!("web-{number}-").into();
        for _ in 0..PODS_PER_DEPLOYMENT {
            create(&paths[2], pod).await;
        }
    });
    all.await;
    start.elapsed().as_secs_f64()
}

fn path<K: kube::Resource<DynamicType = ()>>() -> String {
    K::url_path(&(), Some("default"))
}
