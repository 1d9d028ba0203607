//! What the manager does for any controller, shown with a library user's.

use std::time::Duration;

use k8s_openapi::api::core::v1::Event;

use super::drill::Drill;
use crate::harness::{Fault, Match, ensure, eventually, holds, throughout};

#[tokio::test]
async fn a_panic_costs_one_object_and_shows_in_metrics_and_events() {
    let drill = Drill::start(10).await;
    drill.provoke("panicking").await;
    drill.provoke("ordinary").await;
    eventually("the other object is served and the panics are reported", async || {
        ensure!(drill.is_done("ordinary").await);
        ensure!(
            drill.operator.metric("regent_reconcile_panics_total", &[("controller", "drill")]).await? >= 2.0
        );
        let events = drill.cluster.api::<Event>(&drill.namespace).list(&Default::default()).await?.items;
        ensure!(events.len() == 1, "repeats must share one event: {events:?}");
        ensure!(events[0].reason.as_deref() == Some("ReconcilePanic") && events[0].count >= Some(2));
        Ok(())
    })
    .await;
    drill.operator.passes("/healthz").await;
}

#[tokio::test]
async fn a_key_waits_until_its_cache_shows_its_own_write() {
    let drill = Drill::start(10).await;
    drill.provoke("slow").await;
    let lag = drill.proxy.inject(Match::watch("/configmaps"), Fault::HoldEvents);
    drill.finish_slow();
    eventually("the write commits", async || holds!(drill.is_done("slow").await)).await;
    let reconciles = || drill.operator.log().matches("reconciling slow").count();
    throughout(Duration::from_secs(2), "the key waits", async || holds!(reconciles() == 1)).await;

    lag.release();
    eventually("the key goes on", async || holds!(reconciles() > 1)).await;
    assert_eq!(drill.proxy.seen(&Match::write("/configmaps")).len(), 1);
}

#[tokio::test]
async fn renewals_go_on_behind_500_throttled_writes() {
    let drill = Drill::with(&["--kube-api-qps=1", "--kube-api-burst=1"]).await;
    let started = std::time::Instant::now();
    drill.provoke("prolific").await;
    drill.seat.is_renewed(8).await;
    let writes = drill.proxy.seen(&Match::write("/configmaps")).len();
    assert!(writes > 1 && writes as f64 <= started.elapsed().as_secs_f64() + 1., "{writes} writes");
    drill.operator.signal(regent::sandbox::Signal::Terminate);
    assert_eq!(drill.operator.exit_code().await, Some(0));
}

#[tokio::test]
async fn events_that_cannot_be_written_block_neither_a_worker_nor_the_stop() {
    let drill = Drill::start(10).await;
    let swallowed = drill.proxy.inject(Match::write("/events"), Fault::Swallow);
    drill.provoke("panicking").await;
    swallowed.hit().await;
    eventually("reconciles go on", async || {
        ensure!(drill.operator.metric("regent_reconcile_panics_total", &[]).await? >= 6.0);
        Ok(())
    })
    .await;
    drill.operator.signal(regent::sandbox::Signal::Terminate);
    assert_eq!(drill.operator.exit_code().await, Some(0));
    assert_eq!(drill.seat.holder().await, "");
}

#[tokio::test]
async fn what_a_reconcile_logs_carries_its_controller_its_key_and_an_id_of_its_own() {
    let drill = Drill::start(10).await;
    drill.provoke("ordinary").await;
    let span = format!(r#"reconcile{{controller="drill" key={}/ordinary reconcile_id="#, drill.namespace);
    eventually("two reconciles have logged under different IDs", async || {
        let log = drill.operator.log();
        let lines = log.lines().filter(|line| line.ends_with("reconciling ordinary"));
        let ids = Vec::from_iter(lines.filter_map(|line| line.split_once(&span)?.1.get(..16)));
        holds!(ids.len() >= 2 && ids[0] != ids[1], "{log}")
    })
    .await;
}
