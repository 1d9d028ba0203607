//! Leading, stopping and ending.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Event};
use regent::kube::api::Api;
use regent::kube::{self};
use regent::sandbox::{Ending, Port};
use regent::{Action, Context, Controller, Manager, Server, Watch};
use serde_json::json;

use super::stage::{Stage, get};

fn with_tasks(manager: &mut Manager, stage: Stage) {
    let everywhere = stage.clone();
    manager.while_leading("leader's", async move |task| {
        stage.tell("leading");
        task.stopping().await;
        stage.tell(format!("drained, held: {}", !stage.holder().await.is_empty()));
        anyhow::Ok(())
    });
    manager.on_every_replica("everyone's", async move |task| {
        everywhere.tell("serving");

        task.stopping().await;
        everywhere.tell(format!("served under {}", everywhere.holder().await));
        anyhow::Ok(())
    });
}

#[tokio::test]
async fn a_stop_drains_the_leaders_tasks_before_the_release_and_the_others_after() {
    let stage = Stage::new("handover").await;
    let first = stage.start(with_tasks);
    assert!(first.leads().await);
    let second = stage.start(with_tasks);
    stage.hears("serving", 2).await;
    stage.hears("leading", 1).await;
    assert!(!second.is_leading());
    stage.story.lock().unwrap().clear();

    let holder = stage.holder().await;
    first.stop();

    assert_eq!(first.ended().await, Ending::Stopped);
    stage.hears("leading", 1).await;
    let story = stage.story.lock().unwrap().clone();
    let served = story.iter().find_map(|line| line.strip_prefix("served under "));
    assert!(
        story[0] == "drained, held: true" && served.is_some_and(|it| it != holder) && second.is_leading(),
        "{story:?}"
    );

    let holder = stage.holder().await;
    drop(second);
    assert_eq!(stage.holder().await, holder, "a dropped replica releases nothing");
}

#[tokio::test]
async fn a_lost_lease_an_overrun_and_a_failure_end_the_replica_and_not_the_test() {
    let (stage, port) = (Stage::new("lost").await, Port::reserve().unwrap());
    let address = port.address();
    let replica = stage.start(move |manager, _| _ = manager.serve(Server::http(address)));
    assert!(replica.leads().await && get(&port, "/healthz").await.ends_with("ok"));
    replica.depose(stage.plane).await.unwrap();
    assert_eq!((replica.ended().await, get(&port, "/healthz").await), (Ending::LeaseLost, String::new()));

    let stage = Stage::new("overrun").await;
    let replica = stage.start(|manager, stage| {
        manager.shutdown_timeout(Duration::from_millis(100)).while_leading("deaf", async move |_| {
            stage.tell("leading");
            std::future::pending::<anyhow::Result<()>>().await
        });
    });
    stage.hears("leading", 1).await;
    replica.stop();
    assert_eq!(replica.ended().await, Ending::DrainOverran);
    assert_ne!(stage.holder().await, "");

    let stage = Stage::new("failure").await;
    let replica = stage.start(|manager, _| {
        _ = manager.while_leading("broken", async |_| Err(anyhow::anyhow!("no disk").context("saving")))
    });
    assert_eq!(
        (replica.ended().await, stage.holder().await),
        (Ending::Failed("broken failed: saving: no disk".into()), "".into())
    );
}

#[tokio::test]
async fn one_worker_takes_one_object_and_a_long_reconcile_hears_of_the_stop() {
    let stage = Stage::new("worker").await;
    for name in ["a", "b"] {
        stage.create(json!({"metadata": {"name": name, "labels": {"wanted": name}}})).await;
    }
    let replica = stage.start(|manager, stage| {
        let wanted = kube::core::Expression::Exists("wanted".into());
        let maps = manager.cache(Watch::<ConfigMap>::namespaced(stage.name).labels(wanted));
        let reconcile = move |_, context: Context| {
            stage.tell("working");
            context.warn("Slow", "This will take a while");
            async move {
                context.stopping().await;
                anyhow::Ok(Action::await_change())
            }
        };
        manager.controller(Controller::new("it", &maps, reconcile).workers(std::num::NonZeroUsize::MIN));
    });
    let events = Api::<Event>::namespaced(stage.client(), stage.name);
    let is_warning = |event: &Event| event.type_.as_deref() == Some("Warning");
    stage.until(async || events.list(&Default::default()).await.unwrap().iter().any(is_warning)).await;

    replica.stop();

    assert_eq!((replica.ended().await, stage.count("working")), (Ending::Stopped, 1));
}
