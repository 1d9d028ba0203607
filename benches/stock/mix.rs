//! A day in a cluster's life, in short: nodes that report, pods that run, Services, Jobs, an update and a deletion.

use std::time::Instant;

use futures::{StreamExt, stream};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Namespace, Node, Service};
use kube::Api;
use kube::api::Patch;
use regent::sandbox::PodBehavior;
use serde_json::{Value, json};

use crate::harness::Replica;
use crate::report::Table;
use crate::rollout::{self, PODS_PER_DEPLOYMENT, can_have_pods, count_pods, manifest, reach};
use crate::stage::{Build, Stage};
use crate::usage::Usage;

const NODES_PER_DEPLOYMENT: u16 = 10;
const COMPLETIONS: u32 = 10;

pub async fn run(nodes: u16, rounds: u32) -> Table {
    let deployments = u32::from(nodes.div_ceil(NODES_PER_DEPLOYMENT));
    let mut table = Table::new(format!("{nodes} nodes, {deployments} Services"));
    // Each goes first in turn, so that a machine that speeds up or slows down favours neither.
    let turns = [Build::Stock, Build::Regent, Build::Regent, Build::Stock].into_iter().cycle();
    for build in turns.take(2 * rounds as usize) {
        let stage = furnished(nodes).await;
        let (leader, standby) = (stage.leader(build).await, stage.standby(build).await);
        let (before, idle) = (stage.reading(&leader).await, Usage::of(standby.pid()));
        let start = Instant::now();
        play(&stage, &leader, nodes, deployments).await;
        let (time, after) = (start.elapsed(), stage.comes_to_rest(&leader).await);
        let watched = Usage::of(standby.pid());
        let mut put = |row: &str, figure| table.put(build, row, figure);
        put("Peak memory (MiB)", after.manager.peak);
        put("CPU (s)", after.manager.cpu - before.manager.cpu);
        put("Time (s)", time.as_secs_f64());
        put("Requests", after.requests - before.requests);
        put("Of those, for events", after.events - before.events);
        put("The server's CPU, with the nodes' share (s)", after.server_cpu - before.server_cpu);
        put("The standby's peak memory (MiB)", watched.peak);
        put("The standby's CPU (s)", watched.cpu - idle.cpu);
        stage.keep_request_counts(&format!("mix-{build:?}")).await;
    }
    table
}

/// Most of a real node's size is its list of images.
async fn furnished(nodes: u16) -> Stage {
    let stage = Stage::new(nodes).await;
    let image = |number| json!({"names": [format!("example.com/app-{number}@sha256:{number:064}"), format!("example.com/app-{number}:1")], "sizeBytes": 50_000_000});
    let calm = |kind| json!({"type": kind, "status": "False", "reason": format!("KubeletHasNo{kind}")});
    let status = json!({"images": Value::from_iter((0..20).map(image)), "conditions": (["MemoryPressure", "DiskPressure", "PIDPressure"].map(calm))});
    let (api, patch) = (Api::<Node>::all(stage.admin()), Patch::Strategic(json!({"status": status})));
    let each = async |number| {
        drop(api.patch_status(&format!("node-{number}"), &Default::default(), &patch).await.unwrap())
    };
    stream::iter(0..nodes).for_each_concurrent(8, each).await;
    stage
}

/// In a new Namespace, which is gone at the end.
pub async fn play(stage: &Stage, leader: &Replica, nodes: u16, deployments: u32) {
    let namespace = &stage.namespace("mix").await;
    can_have_pods(stage, namespace).await;
    let (names, pods) = (
        Vec::from_iter((0..deployments).map(|it| format!("{namespace}-{it}"))),
        deployments * PODS_PER_DEPLOYMENT,
    );
    let (services, api) = (stage.api::<Service>(namespace), stage.api::<Deployment>(namespace));
    for name in &names {
        let spec = json!({"selector": {"app": name}, "ports": [{"port": 80, "targetPort": 8080}]});
        services
            .create(&Default::default(), &typed(json!({"metadata": {"name": name}, "spec": spec})))
            .await
            .unwrap();
        api.create(&Default::default(), &typed(manifest(name, PODS_PER_DEPLOYMENT))).await.unwrap();
    }
    stage.create::<DaemonSet>(namespace, manifest("agent", 0)).await;
    rollout::report(stage, leader, (namespace, pods), |status| status.available_replicas).await;
    let daemons = stage.api::<DaemonSet>(namespace);
    let ready = async || daemons.get("agent").await.unwrap().status.unwrap().number_ready as u32;
    reach(leader, "ready daemons", nodes.into(), ready).await;

    let jobs = stage.api::<Job>(namespace);
    let updated = &names[..names.len().div_ceil(4)];
    for name in updated {
        let mut template = manifest(&format!("{name}-job"), 0)["spec"]["template"].take();
        template["metadata"]["annotations"][PodBehavior::ANNOTATION] =
            PodBehavior::Succeeding.as_str().into();
        template["spec"]["restartPolicy"] = "Never".into();
        let spec = json!({"completions": COMPLETIONS, "parallelism": COMPLETIONS / 2, "template": template});
        jobs.create(&Default::default(), &typed(json!({"metadata": {"name": name}, "spec": spec})))
            .await
            .unwrap();
        let image =
            json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "web:2"}]}}}});
        api.patch(name, &Default::default(), &Patch::Strategic(image)).await.unwrap();
    }
    rollout::report(stage, leader, (namespace, pods), |status| {
        status.available_replicas.filter(|_| status.updated_replicas == status.replicas)
    })
    .await;
    reach(leader, "complete Jobs", updated.len() as u32, async || {
        let all = jobs.list(&Default::default()).await.unwrap().into_iter();
        all.filter_map(|job| job.status?.completion_time).count() as u32
    })
    .await;

    // The garbage collector takes the Deployments' pods, and the namespace controller the rest.
    api.delete_collection(&Default::default(), &Default::default()).await.unwrap();
    let (left, all) = (u32::from(nodes) + updated.len() as u32 * COMPLETIONS, stage.api(namespace));
    reach(leader, "pods", left, async || count_pods(&all).await).await;
    let namespaces = Api::<Namespace>::all(stage.admin());
    namespaces.delete(namespace, &Default::default()).await.unwrap();
    reach(leader, "pods", 0, async || count_pods(&all).await).await;
    reach(leader, "Namespaces", 0, async || namespaces.get_opt(namespace).await.unwrap().is_some().into())
        .await;
}

fn typed<K: serde::de::DeserializeOwned>(manifest: Value) -> K {
    serde_json::from_value(manifest).unwrap()
}
