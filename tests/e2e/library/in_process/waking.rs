//! What wakes a reconcile, and what does not.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use regent::kube::api::{Api, Patch, ResourceExt};
use regent::sandbox::Ending;
use regent::{Action, Context, Controller, Key, Watch};
use serde_json::json;

use super::stage::Stage;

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
async fn with_the_generation_predicate_a_status_write_does_not_wake_itself_and_a_finalizer_still_works() {
    let stage = Stage::new("predicate").await;
    let sets = Api::<ReplicaSet>::namespaced(stage.client(), stage.name);
    for name in ["calm", "restless"] {
        let labels = json!({"set": name});
        let template =
            json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "v1"}]}});
        let set = json!({"metadata": {"name": name, "labels": labels}, "spec": {"selector": {"matchLabels": labels}, "template": template}});
        sets.create(&Default::default(), &serde_json::from_value(set).unwrap()).await.unwrap();
    }
    let _replica = stage.start(|manager, stage| {
        let [calm, restless] = ["calm", "restless"].map(|name| {
            let (sets, stage) = (
                manager.cache(Watch::<ReplicaSet>::namespaced(stage.name).label("set", name)),
                stage.clone(),
            );
            Controller::new(name, &sets, move |_, context: Context| {
                stage.tell(name);
                let status = Patch::Merge(json!({"status": {"replicas": stage.count(name)}}));
                async move {
                    let sets = Api::<ReplicaSet>::namespaced(context.client(), "predicate");
                    sets.patch_status(name, &Default::default(), &status)
                        .await
                        .map(|_| Action::await_change())
                }
            })
        });
        let calm = calm
            .when(|change| change.generation_changed())
            .finalizer("example.com/ours", async |_, _| anyhow::Ok(()));
        manager.controller(calm).controller(restless);
    });
    let rests_at = async |count| {
        stage.hears("calm", count).await;
        stage.hears("restless", stage.count("restless") + 20).await;
        assert_eq!(stage.count("calm"), count);
    };
    rests_at(1).await;
    sets.patch("calm", &Default::default(), &Patch::Merge(json!({"spec": {"replicas": 2}}))).await.unwrap();
    rests_at(2).await;

    sets.delete("calm", &Default::default()).await.unwrap();
    stage.until(async || sets.get_opt("calm").await.unwrap().is_none()).await;
}

#[tokio::test]
async fn a_predicate_of_its_own_and_a_debounce_hold_changes_back_and_a_resync_needs_none() {
    let stage = Stage::new("debounce").await;
    stage.create(json!({"metadata": {"name": "a"}})).await;
    let _replica = stage.start(|manager, stage| {
        let maps = manager.cache(Watch::<ConfigMap>::namespaced(stage.name));
        let [eager, picky, slow, brief, periodic] =
            ["eager", "picky", "slow", "brief", "periodic"].map(|name| {
                let stage = stage.clone();
                Controller::new(name, &maps, move |map: Arc<ConfigMap>, _| {
                    stage.tell(format!(
                        "{name} sees {}",
                        map.data.as_ref().map_or("nothing", |data| &data["round"])
                    ));
                    stage.done(name)
                })
            });
        manager
            .controller(eager)
            .controller(picky.when(|change| change.differs(|map| &map.metadata.labels)))
            .controller(slow.debounce(Duration::from_secs(3600)))
            .controller(brief.debounce(Duration::from_millis(200)))
            .controller(periodic.when(|_| false).resync(Duration::from_millis(20)));
    });
    for name in ["picky", "slow"] {
        stage.hears(name, 1).await;
    }
    for round in 1..=10 {
        stage.patch("a", json!({"data": {"round": round.to_string()}})).await;
    }
    for name in ["eager", "brief", "periodic"] {
        stage.hears(&format!("{name} sees 10"), 1).await;
    }
    assert_eq!([stage.count("picky"), stage.count("slow")], [1, 1]);

    stage.patch("a", json!({"metadata": {"labels": {"new": "label"}}})).await;
    stage.hears("picky sees 10", 1).await;
}

#[tokio::test]
async fn an_object_that_a_filter_leaves_out_is_forgotten_and_still_cleaned_up() {
    let stage = Stage::new("filter").await;
    stage.create(json!({"metadata": {"name": "other"}})).await;
    stage.create(json!({"metadata": {"name": "a", "labels": {"ours": "yes"}}})).await;
    let _replica = stage.start(|manager, stage| {
        let (maps, forgetful) = (manager.cache(Watch::<ConfigMap>::namespaced(stage.name)), stage.clone());
        let controller =
            Controller::new("it", &maps, move |map: Arc<ConfigMap>, _| stage.done(map.name_any()))
                .only(|map| map.labels().contains_key("ours"))
                .when(|change| change.differs(|map| &map.data))
                .when_gone(move |key| forgetful.tell(format!("forgot {key}")))
                .finalizer("example.com/ours", async |_, _| anyhow::Ok(()));
        manager.controller(controller);
    });
    stage.hears("a", 1).await;
    stage.patch("a", json!({"metadata": {"labels": null}})).await;
    stage.hears("forgot filter/a", 1).await;

    stage.maps().delete("a", &Default::default()).await.unwrap();
    stage.until(async || stage.maps().get_opt("a").await.unwrap().is_none()).await;
    assert_eq!((stage.count("other"), stage.maps().get("other").await.unwrap().finalizers().len()), (0, 0));

    stage.patch("other", json!({"metadata": {"labels": {"ours": "now"}}})).await;
    stage.hears("other", 1).await;
}

#[tokio::test]
async fn a_keyed_controller_has_keys_of_its_own_and_hears_of_what_has_gone() {
    let stage = Stage::new("keyed").await;
    stage.create(json!({"metadata": {"name": "a", "labels": {"team": "red"}}})).await;
    let _replica = stage.start(|manager, stage| {
        let maps = manager.cache(Watch::<ConfigMap>::namespaced(stage.name));
        let team = |map: &ConfigMap| map.labels().get("team").cloned();
        let (members, all) = (maps.index(team), maps.clone());
        let backlog = move || all.list().iter().filter_map(|map| team(map)).collect();
        let count =
            move |team: String, _| stage.done(format!("{team} has {}", members.find("", &team).len()));
        let controller = Controller::keyed("teams", backlog, count).watches(&maps, team);
        manager.controller(controller.alongside(async |queue| queue.add("outside".into())));
    });
    stage.hears("red has 1", 1).await;
    stage.hears("outside has 0", 1).await;
    stage.maps().delete("a", &Default::default()).await.unwrap();
    stage.hears("red has 0", 1).await;

    let misused = stage.start(|manager, stage| {
        let maps = manager.cache(Watch::<ConfigMap>::namespaced(stage.name));
        manager
            .controller(Controller::keyed("it", Vec::<Key>::new, move |_, _| stage.done("ran")).owns(&maps));
    });
    assert!(
        matches!(misused.ended().await, Ending::Failed(reason) if reason.contains("has no objects to own"))
    );
}
