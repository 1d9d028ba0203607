//! This build beside the released one, whose program `REGENT_RELEASED` names. `.ci/released` runs these.

use std::path::PathBuf;
use std::process::Command;

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use regent::sandbox::Signal;
use serde_json::json;

use crate::controllers::objects::workload;
use crate::handover::takeover::loses_the_lease_unawares;
use crate::harness::{Cluster, Match, Verb, eventually, holds};
use crate::host::rig::{REGENT, Rig, TAG, exit_code, kill};
use crate::lifecycle::{BRISK, GLACIAL, Seat};

fn released() -> PathBuf {
    std::env::var_os("REGENT_RELEASED").expect("run .ci/released").into()
}

#[tokio::test]
#[ignore = "needs the released program"]
async fn the_lease_passes_both_ways_behind_the_released_fence_and_no_pod_is_made_twice() {
    let cluster = Cluster::dedicated().await.with_nodes(2).await;
    let fence = cluster.directory().join("fence.yaml");
    std::fs::write(&fence, Command::new(released()).args(["fence", "manifest"]).output().unwrap().stdout)
        .unwrap();
    cluster.kubectl("kube-system").run(&format!("apply --filename={}", fence.display())).await;
    let (namespace, seat) =
        (cluster.inhabitable("upgrade").await, Seat::named(&cluster, "kube-controller-manager"));
    let start = async |program: PathBuf| {
        let replica = seat.worker(cluster.program(program), GLACIAL).flag("--fencing=required").start().await;
        replica.passes("/readyz").await;
        replica
    };
    let deployments = cluster.api::<Deployment>(&namespace);
    let has_pods = async |count| {
        eventually("the pods are available", async || {
            holds!(deployments.get("web").await?.status.and_then(|it| it.available_replicas) == Some(count))
        })
        .await;
    };
    let mut leader = start(released()).await;
    leader.leads().await;
    cluster.create::<Deployment>(&namespace, workload("web", 10)).await;
    has_pods(10).await;

    // The released program has no cache of these, and so leaves no mark for them.
    let newly_cached = ["csinodes", "limitranges"];
    for (program, count, unmarked) in [(REGENT.into(), 20, newly_cached.len()), (released(), 30, 0)] {
        let successor = start(program).await;
        successor.logged("standing by").await;
        cluster.change_deployment(&namespace, "web", json!({"replicas": count - 5})).await;
        leader.signal(Signal::Terminate);
        assert_eq!(leader.exit_code().await, Some(0));
        // With no other relist, it has understood the marks that the other version left.
        let line = successor.logged("leading").await;
        assert!(
            line.contains("cause=Released") && line.trim_end().ends_with(&format!("relisted={unmarked}")),
            "{line}"
        );
        successor.fence_is("live").await;
        cluster.change_deployment(&namespace, "web", json!({"replicas": count})).await;
        has_pods(count).await;
        leader = successor;
    }

    let creations = cluster.pod_creations(&namespace);
    assert!(
        creations.len() == 30 && creations.iter().all(|it| it.impersonated_user.is_some()),
        "{}",
        creations.len()
    );
    assert_eq!(cluster.api::<ReplicaSet>(&namespace).list(&Default::default()).await.unwrap().items.len(), 1);
}

#[tokio::test]
#[ignore = "needs the released program"]
async fn the_released_program_honours_a_quick_leaders_lease_and_succeeds_it_behind_this_fence() {
    let cluster = Cluster::dedicated().await;
    cluster.install_fence().await;
    let (namespace, seat, proxy) = (
        cluster.inhabitable("quick").await,
        Seat::named(&cluster, "kube-controller-manager"),
        cluster.proxy(),
    );
    let flags = ["--controllers=replicaset", "--fencing=required", "--kube-api-qps=20"];
    let quick = || seat.worker(cluster.regent(), GLACIAL).flags(flags).flag("--takeover-after=3s");
    let leader = quick().via(&proxy).start().await;
    leader.leads().await;
    let old = seat.worker(cluster.program(released()), BRISK).flags(flags).start().await;
    old.passes("/readyz").await;
    seat.is_renewed(10).await;

    cluster.create::<ReplicaSet>(&namespace, workload("web", 150)).await;
    loses_the_lease_unawares(&seat, &leader, &proxy).await;
    cluster.has_pods(&namespace, 150).await;
    let taken = seat
        .writes()
        .into_iter()
        .filter(|write| write.source() != proxy.source() && write.verb == Verb::Update);
    let (taken, pods) =
        (taken.map(|write| write.stage_time).min().unwrap(), cluster.pod_creations(&namespace));
    let early = pods.iter().filter(|pod| pod.received < taken).count();
    assert_eq!((pods.len(), proxy.seen(&Match::write("/pods")).len()), (150, early));

    let successor = quick().start().await;
    successor.passes("/readyz").await;
    seat.is_renewed(4).await;
    old.signal(Signal::Kill);
    successor.leads().await;
}

#[tokio::test]
#[ignore = "needs the released program"]
async fn each_version_keeps_the_holds_and_clears_the_processes_that_the_other_left() {
    for [first, second] in [[released(), REGENT.into()], [REGENT.into(), released()]] {
        let rig = Rig::new(
            "processes: [{name: a, command: [sh, -c, 'sleep 3000 & exec sleep 1000']}, {name: b, command: [sleep, 2000]}]",
        );
        let start = |program: &PathBuf| {
            let mut command = Command::new(program);
            command
                .args(["host", "--config=host.yaml"])
                .current_dir(rig.directory())
                .env(TAG, rig.directory());
            rig.spawn(command)
        };
        let supervisor = start(&first);
        rig.runs("a", 0).await;
        rig.runs("b", 0).await;
        eventually("it has a descendant", async || holds!(rig.running("sleep 3000").len() == 1)).await;
        rig.order("hold --stop b").await;
        // The kernel ends a child with its supervisor, so only a descendant needs the record.
        supervisor.signal(Signal::Stop).unwrap();
        rig.survivors().iter().filter(|(_, line)| line.contains("host warden")).for_each(|(id, _)| kill(*id));
        supervisor.signal(Signal::Kill).unwrap();
        exit_code(&supervisor).await;
        let leftover = rig.running("sleep 3000")[0];

        let supervisor = start(&second);
        rig.runs("a", 0).await;
        assert!(!rig.running("sleep 3000").contains(&leftover));
        assert_eq!(rig.reaches("b", "stopped").await["held"], true);
        rig.stop(&supervisor).await;
    }
}
