//! What caches hold, and what reading one promises.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use regent::kube::api::{Api, Patch, ResourceExt};
use regent::sandbox::{Ending, Port, User};
use regent::view::{IndexKey, Meta, Metadata, View, from_slice};
use regent::{Action, CacheState, Context, Controller, Key, Server, Watch, kube};
use serde_json::json;

use super::stage::{Stage, get};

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

#[tokio::test]
async fn reading_a_cache_that_the_controller_never_named_still_shows_its_own_writes() {
    let stage = Stage::new("unnamed").await;
    stage.create(json!({"metadata": {"name": "a"}})).await;
    let _replica = stage.start(|manager, stage| {
        let maps = manager.cache(Watch::<ConfigMap>::namespaced(stage.name));
        let secrets = manager.cache(Watch::<Secret>::namespaced(stage.name));
        let reconcile = move |_, context: Context| {
            // The first write comes before the first read, so nothing can have waited for it.
            let is_first = stage.count("began") == 0;
            stage.tell("began");
            let (count, stage) = (if is_first { 0 } else { secrets.list().len() }, stage.clone());
            async move {
                if count == 50 {
                    return stage.done("all made").await;
                }
                let secret = serde_json::from_value(json!({"metadata": {"name": format!("s-{count}")}}))?;
                let made = Api::<Secret>::namespaced(context.client(), stage.name)
                    .create(&Default::default(), &secret)
                    .await;
                made.inspect_err(|error| {
                    stage.tell(format!("sent twice: {}", matches!(error, kube::Error::Api(_))))
                })?;
                Ok(Action::requeue(Duration::ZERO))
            }
        };
        manager.controller(Controller::new("it", &maps, reconcile));
    });
    stage.hears("all made", 1).await;
    assert_eq!(stage.count("sent twice: true"), 0);
}

#[tokio::test]
async fn no_write_rests_on_an_unnamed_cache_that_is_not_filled() {
    let stage = Stage::new("unfilled").await;
    stage.grant(&["configmaps"]).await;
    stage.create(json!({"metadata": {"name": "a"}})).await;
    let secret = serde_json::from_value(json!({"metadata": {"name": "there"}})).unwrap();
    Api::<Secret>::namespaced(stage.client(), stage.name).create(&Default::default(), &secret).await.unwrap();
    let _replica = stage.start_as(User::named(stage.name), |manager, stage| {
        let maps = manager.cache(Watch::<ConfigMap>::namespaced(stage.name));
        let secrets = manager.cache(Watch::<Secret>::namespaced(stage.name));
        let reconcile = move |_, context: Context| {
            let (seen, stage) = (secrets.list().len(), stage.clone());
            async move {
                let maps = Api::<ConfigMap>::namespaced(context.client(), stage.name);
                let written = maps
                    .patch(
                        "a",
                        &Default::default(),
                        &Patch::Merge(json!({"data": {"seen": seen.to_string()}})),
                    )
                    .await;
                stage.tell(format!("saw {seen}, wrote: {}", written.is_ok()));
                written.map(|_| Action::await_change())
            }
        };
        manager.controller(Controller::new("it", &maps, reconcile));
    });
    stage.hears("saw 0, wrote: false", 1).await;
    stage.grant(&["configmaps", "secrets"]).await;
    stage.hears("saw 1, wrote: true", 1).await;
    assert_eq!(stage.count("saw 0, wrote: true"), 0);
}

#[derive(serde::Deserialize)]
struct Colour {
    metadata: Meta,
    data: ColourData,
}

#[derive(serde::Deserialize)]
struct ColourData {
    colour: String,
}

fn coloured(colour: &str) -> IndexKey<'_> {
    IndexKey::Custom { index: "colour", namespace: "", value: [colour, ""] }
}

impl View for Colour {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        from_slice(json)
    }

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn index_keys<'a>(&'a self, emit: &mut dyn FnMut(IndexKey<'a>)) {
        emit(coloured(&self.data.colour));
    }
}

#[tokio::test]
async fn one_controller_works_in_several_namespaces_on_a_view_metadata_and_dynamic_objects() {
    let mut stages = Vec::new();
    for name in ["east", "west", "elsewhere"] {
        let stage = Stage::new(name).await;
        stage
            .create(json!({"metadata": {"name": "a", "labels": {"side": name}}, "data": {"colour": "red"}}))
            .await;
        stages.push(stage);
    }
    let _replica = stages[0].start(|manager, stage| {
        let watch = || Watch::<ConfigMap>::all().in_namespaces(["east", "west"]);
        let (colours, metadata) = (manager.view::<Colour>(watch()), manager.view::<Metadata>(watch()));
        let resource = kube::core::ApiResource::erase::<ConfigMap>(&());
        let dynamic = manager.cache(Watch::dynamic(&resource).in_namespaces(["east", "west"]));
        let (all, labels, whole) = (colours.clone(), metadata.clone(), dynamic.clone());
        let reconcile = move |map: Arc<Colour>, _| {
            let key = &map.metadata.key;
            let side = labels.get(key).and_then(|it| it.0.labels.get("side").map(String::from));
            let colour = whole.get(key).map(|it| it.data["data"]["colour"].to_string());
            let alike = all.find([coloured(&map.data.colour)]).len();
            stage.done(format!("{} is {} like {alike}", side.unwrap_or_default(), colour.unwrap_or_default()))
        };
        let controller = Controller::new("it", &colours, reconcile).reads(&metadata);
        manager.controller(controller.watches(&dynamic, |object| [Key::of(object)]));
    });
    for line in [r#"east is "red" like 2"#, r#"west is "red" like 2"#] {
        stages[0].hears(line, 1).await;
    }
    stages[1].patch("a", json!({"data": {"colour": "blue"}})).await;
    stages[0].hears(r#"west is "blue" like 1"#, 1).await;

    let nowhere =
        stages[2].start(|manager, _| _ = manager.cache(Watch::<ConfigMap>::all().in_namespaces([""; 0])));
    assert!(matches!(nowhere.ended().await, Ending::Failed(reason) if reason.contains("is empty; name one")));
}

#[derive(Clone, Debug, kube::CustomResource, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Latecomer", namespaced)]
struct LatecomerSpec {}

#[tokio::test]
async fn a_controller_and_an_optional_watch_start_when_their_crd_appears() {
    let stage = Stage::new("late").await;
    stage.create(json!({"metadata": {"name": "a"}})).await;
    let _replica = stage.start(|manager, stage| {
        let maps = manager.cache(Watch::<ConfigMap>::namespaced(stage.name));
        let late = manager.cache(Watch::<Latecomer>::namespaced(stage.name));
        let (optional, teller) = (late.optional(), stage.clone());
        let count = move |_, context: Context| {
            let (line, stage) = (
                format!(
                    "wrote with {}, served: {}",
                    optional.list().len(),
                    optional.state() != CacheState::NotServed
                ),
                stage.clone(),
            );
            async move {
                let maps = Api::<ConfigMap>::namespaced(context.client(), stage.name);
                maps.patch("a", &Default::default(), &Patch::Merge(json!({"data": {"line": line}}))).await?;
                stage.done(line).await
            }
        };
        manager
            .controller(
                Controller::new("early", &maps, count).watches(&late.optional(), |_| [Key::new("late", "a")]),
            )
            .controller(Controller::new("late", &late, move |it: Arc<Latecomer>, _| {
                teller.done(it.name_any())
            }));
    });
    stage.hears("wrote with 0, served: false", 1).await;

    stage.plane.install(&<Latecomer as kube::CustomResourceExt>::crd()).await.unwrap();
    let first = Latecomer::new("first", LatecomerSpec {});
    Api::namespaced(stage.client(), stage.name).create(&Default::default(), &first).await.unwrap();
    stage.hears("first", 1).await;
    stage.hears("wrote with 1, served: true", 1).await;
}

#[derive(Clone, Debug, kube::CustomResource, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Visitor", namespaced)]
struct VisitorSpec {}

#[tokio::test]
async fn an_optional_kind_holds_nothing_up_before_its_crd_comes_or_after_it_goes() {
    let (stage, port) = (Stage::new("optional").await, Port::reserve().unwrap());
    let address = port.address();
    let _replica = stage.start(move |manager, stage| {
        let maps = manager.cache(Watch::<ConfigMap>::namespaced(stage.name));
        let visitors = manager.cache(Watch::<Visitor>::namespaced(stage.name)).optional();
        let read = visitors.clone();
        let delete = move |map: Arc<ConfigMap>, context: Context| {
            let _ = read.list();
            async move {
                let maps = Api::<ConfigMap>::namespaced(context.client(), "optional");
                maps.delete(&map.name_any(), &Default::default()).await.map(|_| Action::await_change())
            }
        };
        let controller = Controller::new("it", &maps, delete)
            .on(&visitors, move |_, _| stage.tell("a visitor came or went"));
        manager.serve(Server::http(address)).controller(controller);
    });
    let deletes = async || {
        stage.create(json!({"metadata": {"name": "a"}})).await;
        stage.until(async || stage.maps().get_opt("a").await.unwrap().is_none()).await;
    };
    stage.until(async || get(&port, "/readyz").await.starts_with("HTTP/1.0 200")).await;
    deletes().await;

    let definition = <Visitor as kube::CustomResourceExt>::crd();
    stage.plane.install(&definition).await.unwrap();
    let visitor = Visitor::new("one", VisitorSpec {});
    Api::namespaced(stage.client(), stage.name).create(&Default::default(), &visitor).await.unwrap();
    stage.hears("a visitor came or went", 1).await;

    let not_found = async || {
        let metrics = get(&port, "/metrics").await;
        let is_it = |line: &&str| line.starts_with("rest_client_requests_total{code=\"404\"");
        String::from_iter(metrics.lines().filter(is_it))
    };
    let before = not_found().await;
    let definitions = Api::<CustomResourceDefinition>::all(stage.client());
    definitions.delete(&definition.name_any(), &Default::default()).await.unwrap();
    stage.until(async || definitions.get_opt(&definition.name_any()).await.unwrap().is_none()).await;
    stage.until(async || not_found().await != before).await;
    deletes().await;
}
