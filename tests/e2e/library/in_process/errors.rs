//! What follows a failure.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use regent::kube::api::{Api, Patch, ResourceExt};
use regent::sandbox::{Ending, Port, User};
use regent::{Action, Context, Controller, Key, Server, Terminal, Watch};
use serde_json::json;

use super::stage::{Stage, get};

#[tokio::test]
async fn errors_and_timeouts_are_retried_and_a_terminal_error_is_not() {
    let stage = Stage::new("errors").await;
    for name in ["failing", "hanging", "terminal", "periodic"] {
        stage.create(json!({"metadata": {"name": name}})).await;
    }
    let _replica = stage.start(|manager, stage| {
        let maps = manager.cache(Watch::<ConfigMap>::namespaced(stage.name));
        let reconcile = move |map: Arc<ConfigMap>, _| {
            stage.tell(map.name_any());
            async move {
                match map.name_any().as_str() {
                    "failing" => anyhow::bail!("try again"),
                    "hanging" => std::future::pending().await,
                    "terminal" => Err(anyhow::Error::from(Terminal::new("never")).context("wrapped")),
                    _ => Ok(Action::requeue(Duration::from_millis(10))),
                }
            }
        };
        manager.controller(Controller::new("it", &maps, reconcile).timeout(Duration::from_millis(50)));
    });
    for name in ["failing", "hanging", "periodic"] {
        stage.hears(name, 6).await;
    }
    assert_eq!(stage.count("terminal"), 1);

    let change = Patch::Merge(json!({"data": {"a": "b"}}));
    stage.maps().patch("terminal", &Default::default(), &change).await.unwrap();
    stage.hears("terminal", 2).await;
}

#[tokio::test]
async fn the_error_policy_decides_what_follows_an_error_and_a_conflict_is_none() {
    let (stage, port) = (Stage::new("policy").await, Port::reserve().unwrap());
    for name in ["soon", "never", "default", "conflict"] {
        stage
            .create(json!({"metadata": {"name": name, "labels": {"kind": (name == "conflict").to_string()}}}))
            .await;
    }
    let address = port.address();
    let _replica = stage.start(move |manager, stage| {
        let [failing, racing] = ["false", "true"]
            .map(|kind| manager.cache(Watch::<ConfigMap>::namespaced(stage.name).label("kind", kind)));
        let (teller, judge) = (stage.clone(), stage.clone());
        let fail = move |map: Arc<ConfigMap>, _| {
            teller.tell(map.name_any());
            std::future::ready(Err::<Action, _>(map.name_any()))
        };
        let policy = |_: &Key, error: &(dyn std::error::Error + 'static)| match &*error.to_string() {
            "soon" => Some(Action::requeue(Duration::from_millis(10))),
            "never" => Some(Action::await_change()),
            _ => None,
        };
        let race = move |map: Arc<ConfigMap>, context: Context| {
            stage.tell("conflict");
            let stale = Patch::Merge(json!({"metadata": {"resourceVersion": "1"}}));
            async move {
                let maps = Api::<ConfigMap>::namespaced(context.client(), "policy");
                maps.patch(&map.name_any(), &Default::default(), &stale)
                    .await
                    .map_err(|error| anyhow::Error::from(error).context("wrapped"))?;
                anyhow::Ok(Action::await_change())
            }
        };
        let asked = move |_: &Key, _: &(dyn std::error::Error + 'static)| {
            judge.tell("asked");
            None
        };
        manager
            .serve(Server::http(address))
            .controller(
                Controller::new("failing", &failing, fail)
                    .on_error(policy)
                    .min_backoff(Duration::from_secs(3600)),
            )
            .controller(
                Controller::new("racing", &racing, race)
                    .on_error(asked)
                    .max_backoff(Duration::from_millis(1)),
            );
    });
    stage.hears("soon", 20).await;
    // More than the default limit would allow in the test's time.
    stage.hears("conflict", 20).await;
    assert_eq!(["never", "default", "asked"].map(|line| stage.count(line)), [1, 1, 0]);
    let metrics = get(&port, "/metrics").await;
    for family in ["regent", "controller_runtime"] {
        let has_none =
            |name| metrics.contains(&format!("{family}_reconcile_errors_total{{controller=\"{name}\"}} 0"));
        assert_eq!([has_none("racing"), has_none("failing")], [true, false], "{metrics}");
    }
}

#[tokio::test]
async fn a_cache_that_does_not_sync_in_time_stops_the_manager_and_names_the_permission() {
    let stage = Stage::new("unsynced").await;
    stage.grant(&["configmaps"]).await;
    let replica = stage.start_as(User::named(stage.name), |manager, stage| {
        let maps = manager.cache(Watch::<ConfigMap>::namespaced(stage.name));
        let secrets = manager.cache(Watch::<Secret>::namespaced(stage.name));
        let controller = Controller::new("it", &maps, move |_, _| stage.done("ran"));
        manager.controller(controller.reads(&secrets).sync_timeout(Duration::from_secs(2)));
    });
    let Ending::Failed(reason) = replica.ended().await else { panic!("it did not fail") };
    let remedy = "the verbs list and watch on secrets in the Namespace unsynced";
    assert!(reason.contains("secrets is forbidden") && reason.contains(remedy), "{reason}");
    assert_eq!(stage.holder().await, "");
}

#[tokio::test]
async fn applying_a_field_that_another_manager_owns_is_an_error() {
    let stage = Stage::new("ownership").await;
    stage.create(json!({"metadata": {"name": "a"}, "data": {"owner": "them"}})).await;
    let _replica = stage.start(|manager, stage| {
        let apply = async |_, context: Context| {
            let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"owner": "us"}});
            let maps = Api::<ConfigMap>::namespaced(context.client(), "ownership");
            maps.patch("a", &Default::default(), &Patch::Apply(map)).await.map(|_| Action::await_change())
        };
        let maps = manager.cache(Watch::<ConfigMap>::namespaced(stage.name));
        manager.controller(Controller::new("it", &maps, apply).on_error(move |_, error| {
            stage.tell(format!("conflict: {}", error.to_string().contains("Apply failed with 1 conflict")));
            None
        }));
    });
    stage.hears("conflict: true", 1).await;
}
