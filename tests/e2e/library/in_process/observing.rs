//! What others see of a manager: routes, metrics, events and field managers.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Event, Namespace, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use regent::kube::api::{Api, Patch, ResourceExt};
use regent::sandbox::Port;
use regent::{Action, Context, Controller, Election, Manager, Server, Terminal, Watch, kube};
use serde_json::json;

use super::stage::{Stage, get};

#[tokio::test]
async fn checks_metrics_and_routes_of_the_program_are_served_beside_the_managers() {
    let (stage, port) = (Stage::new("serving").await, Port::reserve().unwrap());
    let address = port.address();
    let replica = stage.start(move |manager, stage| {
        let gauge = regent::prometheus::IntGauge::new("own_gauge", "Ours.").unwrap();
        manager.registry().register(Box::new(gauge)).unwrap();
        let route = |answer: fn() -> &'static str| regent::axum::routing::get(async move || answer());
        let routes =
            regent::axum::Router::new().route("/own", route(|| "ours")).route("/bad", route(|| panic!()));
        manager
            .serve(Server::http(address).routes(routes))
            .liveness_check("pulse", || Ok(()))
            .readiness_check("database", move || (stage.count("up") > 0).then_some(()).ok_or("down".into()));
    });
    assert!(replica.leads().await);

    assert!(get(&port, "/bad").await.contains("500 Internal"));
    assert!(get(&port, "/own").await.ends_with("ours"));
    assert!(get(&port, "/healthz?verbose").await.contains("[+]pulse ok\nhealthz check passed"));
    assert!(get(&port, "/readyz").await.contains("[-]database failed"));
    stage.tell("up");
    assert!(get(&port, "/readyz").await.ends_with("ok"));
    let metrics = get(&port, "/metrics").await;
    assert!(
        metrics.contains("own_gauge 0") && metrics.contains("leader_election_master_status"),
        "{metrics}"
    );
}

#[tokio::test]
async fn the_metrics_of_controller_runtime_are_served_unless_the_program_has_taken_a_name() {
    let (stage, port) = (Stage::new("dashboards").await, Port::reserve().unwrap());
    for name in ["fine", "later", "hopeless"] {
        stage.create(json!({"metadata": {"name": name}})).await;
    }
    let address = port.address();
    let _replica = stage.start(move |manager, stage| {
        let own = regent::prometheus::IntGauge::new("controller_runtime_active_workers", "Ours.").unwrap();
        manager.registry().register(Box::new(own)).unwrap();
        let maps = manager.cache(Watch::<ConfigMap>::namespaced(stage.name));
        let reconcile = async |map: Arc<ConfigMap>, _| match &*map.name_any() {
            "fine" => Ok(Action::await_change()),
            "later" => Ok(Action::requeue(Duration::from_secs(3600))),
            _ => Err(Terminal::new("never")),
        };
        manager.serve(Server::http(address)).controller(Controller::new("it", &maps, reconcile));
    });
    let lines = [
        r#"controller_runtime_reconcile_total{controller="it",result="success"} 1"#,
        r#"controller_runtime_reconcile_total{controller="it",result="requeue_after"} 1"#,
        r#"controller_runtime_reconcile_total{controller="it",result="error"} 1"#,
        r#"controller_runtime_terminal_reconcile_errors_total{controller="it"} 1"#,
        r#"controller_runtime_reconcile_time_seconds_bucket{controller="it",le="+Inf"} 3"#,
        r#"controller_runtime_max_concurrent_reconciles{controller="it"} 5"#,
        r#"workqueue_adds_total{name="it"} 3"#,
        "controller_runtime_active_workers 0",
    ];
    let shows_all = async || {
        let metrics = get(&port, "/metrics").await;
        lines.iter().all(|line| metrics.lines().any(|shown| shown == *line))
    };
    stage.until(shows_all).await;
}

/// It writes a label, and an event on a Secret.
fn painter(manager: &mut Manager, stage: Stage) -> Controller<ConfigMap> {
    let maps = manager.cache(Watch::<ConfigMap>::namespaced(stage.name));
    let reconcile = move |map: Arc<ConfigMap>, context: Context| {
        let stage = stage.clone();
        async move {
            let patch = Patch::Merge(json!({"metadata": {"labels": {"seen": "yes"}}}));
            let maps = Api::<ConfigMap>::namespaced(context.client(), stage.name);
            let answer = maps.patch(&map.name_any(), &Default::default(), &patch).await?;
            let secret = Secret { metadata: map.metadata.clone(), ..Secret::default() };
            context.events.warn(
                &kube::Resource::object_ref(&secret, &()).into(),
                "Elsewhere",
                "On another object",
            );
            stage.done(format!("patched {}", answer.name_any())).await
        }
    };
    Controller::new("painter", &maps, reconcile)
}

#[tokio::test]
async fn every_write_has_the_operators_field_manager_and_an_event_may_be_on_any_object() {
    for (namespace, chosen, expected) in [("by-name", None, "painter"), ("by-choice", Some("shop"), "shop")] {
        let stage = Stage::new(namespace).await;
        // The server records no managers for an object that was created without a field.
        stage.create(json!({"metadata": {"name": "a"}, "data": {"some": "field"}})).await;
        let _replica = stage.start(move |manager, stage| {
            chosen.inspect(|name| _ = manager.field_manager(name));
            let painter = painter(manager, stage).finalizer("example.com/ours", async |_, _| anyhow::Ok(()));
            manager.controller(painter);
        });
        let events = Api::<Event>::namespaced(stage.client(), stage.name);
        let find = async || {
            events
                .list(&Default::default())
                .await
                .unwrap()
                .into_iter()
                .find(|it| it.reason.as_deref() == Some("Elsewhere"))
        };
        stage.until(async || find().await.is_some()).await;

        let (map, event) = (stage.maps().get("a").await.unwrap(), find().await.unwrap());
        let is_about_metadata =
            |entry: &&ManagedFieldsEntry| entry.fields_v1.as_ref().unwrap().0.get("f:metadata").is_some();
        let entries = map.managed_fields().iter().filter(is_about_metadata).chain(event.managed_fields());
        let managers = Vec::from_iter(entries.filter_map(|entry| entry.manager.as_deref()));
        assert_eq!((managers, map.finalizers().len(), map.labels().len()), (vec![expected; 2], 1, 1));
        assert_eq!(event.involved_object.kind.as_deref(), Some("Secret"));
        let lease = Api::<Lease>::namespaced(stage.client(), stage.name).get("lease").await.unwrap();
        assert_eq!(lease.managed_fields()[0].manager.as_deref(), Some(chosen.unwrap_or("leader-election")));
    }
}

#[tokio::test]
async fn a_shadow_takes_no_lease_and_counts_the_writes_that_it_does_not_send() {
    let (stage, port) = (Stage::new("shadow").await, Port::reserve().unwrap());
    stage.create(json!({"metadata": {"name": "a"}})).await;
    let address = port.address();
    let replica = stage.start(move |manager, stage| {
        manager.shadow(Duration::from_millis(100)).unwrap().serve(Server::http(address));
        manager.election(Some(Election::new(stage.name, "lease")));
        let teller = stage.clone();
        manager.on_every_replica("task", async move |task| {
            let label = Patch::Merge(json!({"metadata": {"labels": {"by": "task"}}}));
            Api::<ConfigMap>::namespaced(task.client(), "shadow")
                .patch("a", &Default::default(), &label)
                .await?;
            teller.tell("task patched a");
            task.stopping().await;
            anyhow::Ok(())
        });
        let painter = painter(manager, stage);
        manager.controller(painter);
    });
    stage.hears("patched a", 1).await;
    stage.hears("task patched a", 1).await;
    let counted = r#"regent_shadow_writes_total{controller="painter",resource="configmaps",verb="patch"} 1"#;
    stage.until(async || get(&port, "/metrics").await.contains(counted)).await;

    let lease = Api::<Lease>::namespaced(stage.client(), stage.name).get_opt("lease").await.unwrap();
    assert!(
        lease.is_none() && !replica.is_leading() && stage.maps().get("a").await.unwrap().labels().is_empty()
    );
}

#[tokio::test]
async fn a_handle_tells_whether_the_replica_leads_and_a_reader_works_on_a_standby() {
    let (stage, handles) = (Stage::new("leadership").await, Arc::new(Mutex::new(Vec::new())));
    let start = || {
        let handles = handles.clone();
        stage.start(move |manager, stage| {
            handles.lock().unwrap().push(manager.leadership());
            let (reader, namespaces) = (manager.reader("test"), regent::api::Resource::of::<Namespace>());
            manager.beside_caches("reading", async move {
                let read =
                    reader.get(namespaces.object("", stage.name)).await.is_ok_and(|json| json.is_some());
                let written = reader
                    .create(namespaces.collection(""), &json!({"metadata": {"name": "by-reader"}}))
                    .await;
                stage.tell(format!("read: {read}, wrote: {}", written.is_ok()));
            });
        })
    };
    let leading = || Vec::from_iter(handles.lock().unwrap().iter().map(regent::Leadership::is_leading));
    let first = start();
    assert!(first.leads().await);
    let _second = start();
    stage.hears("read: true, wrote: false", 2).await;
    assert_eq!(leading(), [true, false]);

    first.stop();
    stage.until(async || leading() == [false, true]).await;
}

#[tokio::test]
async fn a_controller_chooses_its_account_and_its_names_and_its_hooks_hear_of_each_step() {
    let (stage, port) = (Stage::new("hooks").await, Port::reserve().unwrap());
    stage.create(json!({"metadata": {"name": "a"}})).await;
    let address = port.address();
    let _replica = stage.start(move |manager, stage| {
        let maps = manager.cache(Watch::<ConfigMap>::namespaced(stage.name));
        let (starter, inspector) = (stage.clone(), stage.clone());
        let refused = async |_, context: Context| {
            let soon = Action::requeue(Duration::from_millis(10)).even_on_failure();
            Api::<Secret>::namespaced(context.client(), "hooks").get("any").await.map(|_| soon)
        };
        let account = Controller::new("account", &maps, refused)
            .service_account("powerless")
            .min_backoff(Duration::from_secs(3600))
            .on_start(move |_| starter.tell("start"))
            .inspect(move |key, error, _| {
                let names_it = error.unwrap().to_string().contains("serviceaccount:kube-system:powerless");
                inspector.tell(format!("{key} as its account: {names_it}"));
            });
        let note = async |_, context: Context| {
            context.note("Seen", "It exists");
            anyhow::Ok(Action::await_change())
        };
        let names = Controller::new("names", &maps, note).queue_name("line").event_source("reporter");
        let never = Controller::new("never", &maps, move |_, _| stage.done("too early"));
        manager
            .serve(Server::http(address))
            .controller(account)
            .controller(names)
            .controller(never.start_after(Duration::from_secs(3600)));
    });
    stage.hears("hooks/a as its account: true", 3).await;
    let events = Api::<Event>::namespaced(stage.client(), stage.name);
    let is_ours = |event: &Event| event.source.iter().any(|it| it.component.as_deref() == Some("reporter"));
    stage.until(async || events.list(&Default::default()).await.unwrap().iter().any(is_ours)).await;

    assert!(get(&port, "/metrics").await.contains("workqueue_adds_total{name=\"line\"} 1"));
    let first = stage.story.lock().unwrap()[0].clone();
    assert_eq!((&*first, stage.count("start"), stage.count("too early")), ("start", 1, 0));
}
