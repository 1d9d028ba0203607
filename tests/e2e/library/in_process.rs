//! Tests as an operator author would write them: with the public API alone, and no second process.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Event, Namespace, Secret};
use regent::kube::api::{Api, Patch, ResourceExt};
use regent::kube::{self, Client};
use regent::sandbox::{ControlPlane, Ending, Port, Replica, User};
use regent::{Action, Context, Controller, Election, Key, Manager, Server, Terminal, Watch};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::OnceCell;

/// A Namespace on the shared control plane, and the story of what happens there.
#[derive(Clone)]
struct Stage {
    plane: &'static ControlPlane,
    name: &'static str,
    story: Arc<Mutex<Vec<String>>>,
}

impl Stage {
    async fn new(name: &'static str) -> Self {
        static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
        let plane = PLANE.get_or_init(async || ControlPlane::builder().start().await.unwrap()).await;
        let stage = Self { plane, name, story: Arc::default() };
        let namespace = serde_json::from_value(json!({"metadata": {"name": name}})).unwrap();
        Api::<Namespace>::all(stage.client()).create(&Default::default(), &namespace).await.unwrap();
        stage
    }

    fn client(&self) -> Client {
        self.plane.client(&User::admin()).unwrap()
    }

    fn maps(&self) -> Api<ConfigMap> {
        Api::namespaced(self.client(), self.name)
    }

    async fn create(&self, manifest: Value) {
        self.maps().create(&Default::default(), &serde_json::from_value(manifest).unwrap()).await.unwrap();
    }

    fn start(&self, add: impl FnOnce(&mut Manager, Self) + Send + 'static) -> Replica {
        let stage = self.clone();
        Replica::start(async move {
            let mut manager = Manager::new(stage.plane.config(&User::admin())?)?;
            manager.election(Some(Election::new(stage.name, "lease")));
            add(&mut manager, stage);
            anyhow::Ok(manager)
        })
    }

    fn tell(&self, line: impl Into<String>) {
        self.story.lock().unwrap().push(line.into());
    }

    fn count(&self, line: &str) -> usize {
        self.story.lock().unwrap().iter().filter(|told| *told == line).count()
    }

    async fn until(&self, condition: impl AsyncFn() -> bool) {
        let waiting = async {
            while !condition().await {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        let outcome = tokio::time::timeout(Duration::from_secs(90), waiting).await;
        assert!(outcome.is_ok(), "it never came to that: {:?}", self.story.lock().unwrap());
    }

    async fn hears(&self, line: &str, times: usize) {
        self.until(async || self.count(line) >= times).await;
    }

    async fn holder(&self) -> String {
        let lease = Api::<Lease>::namespaced(self.client(), self.name).get("lease").await.unwrap();
        lease.spec.unwrap().holder_identity.unwrap_or_default()
    }
}

pub async fn get(port: &Port, path: &str) -> String {
    let (mut answer, request) = (String::new(), format!("GET {path} HTTP/1.0\r\n\r\n"));
    if let Ok(mut stream) = tokio::net::TcpStream::connect(port.address()).await {
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.read_to_string(&mut answer).await.unwrap();
    }
    answer
}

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
async fn related_objects_wake_through_an_index_and_a_stream_wakes_by_key() {
    let stage = Stage::new("related").await;
    let (trigger, triggers) = futures::channel::mpsc::unbounded();
    for (name, secret) in [("user", "token"), ("other", "unrelated"), ("bad", "panic")] {
        stage.create(json!({"metadata": {"name": name}, "data": {"secret": secret}})).await;
    }
    let _replica = stage.start(move |manager, stage| {
        let maps = manager.cache(Watch::<ConfigMap>::namespaced(stage.name));
        let secrets = manager.cache(Watch::<Secret>::namespaced(stage.name).field("type", "Opaque"));
        let by_secret = maps
            .index(|map| map.data.as_ref()?.get("secret").cloned().inspect(|name| assert_ne!(name, "panic")));
        let users = move |secret: &Secret| {
            by_secret.find("related", &secret.name_any()).into_iter().map(|map| Key::of(&*map))
        };
        let known = secrets.clone();
        let reconcile = move |map: Arc<ConfigMap>, _| {
            stage.tell(format!("{} sees {}", map.name_any(), known.list().len()));
            std::future::ready(anyhow::Ok(Action::await_change()))
        };
        manager.controller(
            Controller::new("it", &maps, reconcile).watches(&secrets, users).triggered_by(triggers),
        );
    });
    for name in ["user", "other", "bad"] {
        stage.hears(&format!("{name} sees 0"), 1).await;
    }

    let secrets = Api::<Secret>::namespaced(stage.client(), stage.name);
    for (name, kind) in [("unselected", "example.com/other"), ("token", "Opaque")] {
        let secret = serde_json::from_value(json!({"metadata": {"name": name}, "type": kind})).unwrap();
        secrets.create(&Default::default(), &secret).await.unwrap();
    }
    stage.hears("user sees 1", 1).await;
    trigger.unbounded_send(Key::new("related", "missing")).unwrap();
    trigger.unbounded_send(Key::new("related", "bad")).unwrap();
    stage.hears("bad sees 1", 1).await;
    secrets.delete("token", &Default::default()).await.unwrap();
    stage.hears("user sees 0", 2).await;

    assert_eq!(stage.story.lock().unwrap().len(), 6);
}

#[tokio::test]
async fn a_finalizer_comes_before_the_first_reconcile_and_goes_after_a_successful_clean_up() {
    let stage = Stage::new("finalizer").await;
    stage.create(json!({"metadata": {"name": "a", "finalizers": ["example.com/theirs"]}})).await;
    let _replica = stage.start(|manager, stage| {
        let (maps, cleaner) = (manager.cache(Watch::<ConfigMap>::namespaced(stage.name)), stage.clone());
        let reconcile = move |map: Arc<ConfigMap>, _| {
            stage.tell(map.finalizers().join(" "));
            std::future::ready(anyhow::Ok(Action::await_change()))
        };
        let clean_up = move |_, context: Context| {
            cleaner.tell("cleaning");
            let attempt = cleaner.count("cleaning");
            async move {
                anyhow::ensure!(attempt >= 3, "not yet");
                let progress = Patch::Merge(json!({"data": {"attempt": attempt.to_string()}}));
                let maps = Api::<ConfigMap>::namespaced(context.client(), "finalizer");
                Ok(maps.patch("a", &Default::default(), &progress).await.map(drop)?)
            }
        };
        manager.controller(Controller::new("it", &maps, reconcile).finalizer("example.com/ours", clean_up));
    });
    stage.hears("example.com/theirs example.com/ours", 1).await;

    stage.maps().delete("a", &Default::default()).await.unwrap();

    stage.until(async || stage.maps().get("a").await.unwrap().finalizers() == ["example.com/theirs"]).await;
    assert_eq!((stage.count("cleaning"), stage.count("example.com/theirs")), (3, 0));
}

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

/// A write outside a cache's selector never shows in it. Waiting for one would stall the key until a bookmark,
/// which comes once a minute.
#[tokio::test]
async fn a_scoped_cache_shows_the_writes_inside_it_and_none_outside_is_waited_for() {
    static ROUND: AtomicUsize = AtomicUsize::new(0);
    let stage = Stage::new("scoped").await;
    stage.create(json!({"metadata": {"name": "a", "labels": {"role": "parent"}}})).await;
    let _replica = stage.start(|manager, stage| {
        let watch = |role| Watch::<ConfigMap>::namespaced(stage.name).label("role", role);
        let (parents, children) = (manager.cache(watch("parent")), manager.cache(watch("child")));
        let seen = children.clone();
        let reconcile = move |_, context: Context| {
            let round = ROUND.fetch_add(1, Relaxed);
            stage.tell(if seen.list().len() == round { "current" } else { "stale" });
            async move {
                let maps = Api::<ConfigMap>::namespaced(context.client(), "scoped");
                let mut names = Vec::new();
                for role in ["child", "child", "stranger"] {
                    let map = json!({"metadata": {"generateName": "m-", "labels": {"role": role}}});
                    names.push(
                        maps.create(&Default::default(), &serde_json::from_value(map)?).await?.name_any(),
                    );
                }
                // One of the children leaves the cache, and is then written to outside it.
                for role in ["former", "stranger"] {
                    let relabel = Patch::Merge(json!({"metadata": {"labels": {"role": role}}}));
                    maps.patch(&names[1], &Default::default(), &relabel).await?;
                }
                anyhow::Ok(if round < 29 { Action::requeue(Duration::ZERO) } else { Action::await_change() })
            }
        };
        manager.controller(Controller::new("it", &parents, reconcile).reads(&children));
    });
    stage.hears("current", 30).await;
    assert_eq!(stage.count("stale"), 0);
}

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

#[tokio::test]
async fn a_watch_that_would_select_something_else_is_refused() {
    let stage = Stage::new("refused").await;
    let replica = stage.start(|manager, _| _ = manager.cache(Watch::<ConfigMap>::all().label("a", "b,c")));
    assert!(matches!(replica.ended().await, Ending::Failed(reason) if reason.contains("only letters")));
}

#[derive(Clone, Debug, kube::CustomResource, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Widget")]
struct WidgetSpec {}

#[tokio::test]
async fn a_definition_is_usable_as_soon_as_it_is_installed() {
    let stage = Stage::new("definition").await;
    stage.plane.install(&<Widget as kube::CustomResourceExt>::crd()).await.unwrap();
    Api::all(stage.client()).create(&Default::default(), &Widget::new("w", WidgetSpec {})).await.unwrap();
    let _replica = stage.start(|manager, stage| {
        let widgets = manager.cache(Watch::<Widget>::all());
        manager.on_every_replica("reader", async move |_| {
            widgets.synced().await;
            stage.tell(widgets.get(&Key::new("", "w")).ok_or("it is missing")?.name_any());
            Ok::<_, &str>(())
        });
    });
    stage.hears("w", 1).await;
}
