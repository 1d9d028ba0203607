//! A reconcile in a unit test, with no server.

use regent::Cache;
use regent::testing::Fixture;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use regent::kube::api::{Api, Patch, ResourceExt};
use regent::{Action, Context, Key, Watch};
use serde_json::json;

/// Notes on a ConfigMap the type of the Secret of its name.
async fn reconcile(map: Arc<ConfigMap>, secrets: Cache<Secret>, context: Context) -> anyhow::Result<Action> {
    let Some(secret) = secrets.get(&Key::of(&*map)) else {
        context.warn("NoSecret", "Create a Secret of this name");
        return Ok(Action::requeue(Duration::from_secs(60)));
    };
    let maps = Api::<ConfigMap>::namespaced(context.client(), "shop");
    anyhow::ensure!(maps.get_opt("lock").await?.is_none(), "it is locked");
    let patch = Patch::Merge(json!({"metadata": {"annotations": {"type": secret.type_}}}));
    maps.patch(&map.name_any(), &Default::default(), &patch).await?;
    Ok(Action::await_change())
}

#[tokio::test]
async fn a_fixture_shows_what_a_reconcile_wrote_said_and_returned() {
    let named = |name: &str| json!({"metadata": {"namespace": "shop", "name": name}, "type": "Opaque"});
    let fixture = Fixture::default();
    let secrets = fixture.cache(Watch::<Secret>::namespaced("shop"), [named("paired")]).unwrap();
    let run = async |name| {
        let map: ConfigMap = serde_json::from_value(named(name)).unwrap();
        fixture.reconcile(map, |map, context| reconcile(map, secrets.clone(), context)).await.unwrap()
    };

    let paired = run("paired").await;
    assert_eq!(
        (paired.result.unwrap(), paired.writes.len(), paired.events.len()),
        (Action::await_change(), 1, 0)
    );
    assert_eq!(paired.writes[0].to_string(), "PATCH /api/v1/namespaces/shop/configmaps/paired");
    assert_eq!(paired.writes[0].body["metadata"]["annotations"]["type"], "Opaque");

    let single = run("single").await;
    assert_eq!((single.result.unwrap(), single.writes.len()), (Action::requeue(Duration::from_secs(60)), 0));
    let event = &single.events[0];
    assert_eq!(
        [&event.type_, &event.reason, &event.involved_object.name].map(|it| it.as_deref().unwrap()),
        ["Warning", "NoSecret", "single"]
    );

    fixture.cache(Watch::<ConfigMap>::all(), [named("lock")]).unwrap();
    assert_eq!(run("paired").await.result.unwrap_err().to_string(), "it is locked");
}
