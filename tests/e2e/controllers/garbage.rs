//! The garbage collector deletes nothing on the word of a cache.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::json;

use super::objects::{definition, owned_by};
use crate::harness::{Cluster, Fault, Match, ensure, eventually, holds, throughout};

const A_WHILE: Duration = Duration::from_secs(2);

#[tokio::test]
async fn a_lagging_cache_gets_nothing_deleted() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.namespace("lag").await, cluster.proxy());
    let leader = cluster.regent().via(&proxy).start().await;
    leader.logged("controller=\"garbage-collector-controller\"").await;
    leader.passes("/readyz").await;
    let kubectl = cluster.kubectl(&namespace);
    let parent: ConfigMap = cluster.create(&namespace, json!({"metadata": {"name": "parent"}})).await;
    let doomed: ConfigMap = cluster.create(&namespace, json!({"metadata": {"name": "doomed"}})).await;
    cluster.create::<Secret>(&namespace, owned_by("rescued", "v1", "ConfigMap", &doomed)).await;
    // Once this one is gone, the cache of Secrets has the one before it.
    let mut canary = owned_by("canary", "v1", "ConfigMap", &doomed);
    canary["metadata"]["ownerReferences"][0]["name"] = "misspelt".into();
    cluster.create::<Secret>(&namespace, canary).await;
    cluster.loses(&namespace, "secret/canary").await;

    let lag = proxy.inject(Match::watch("/secrets"), Fault::HoldEvents);
    // An owner that the cache lacks, named in the lower case that stock accepts.
    let unseen: Secret = cluster.create(&namespace, json!({"metadata": {"name": "unseen"}})).await;
    cluster.create::<ConfigMap>(&namespace, owned_by("child", "v1", "secret", &unseen)).await;
    // A dependent that the cache lacks, of an owner that is deleted without its dependents.
    cluster.create::<Secret>(&namespace, owned_by("orphan", "v1", "ConfigMap", &parent)).await;
    kubectl.run("delete configmap/parent --cascade=orphan").await;
    // A dependent whose reference the cache still shows.
    kubectl.run(r#"patch secret/rescued --type=merge --patch={"metadata":{"ownerReferences":null}}"#).await;
    kubectl.run("delete configmap/doomed").await;

    let all_live = async || {
        for object in ["configmap/child", "secret/orphan", "secret/rescued"] {
            ensure!(cluster.has(&namespace, object).await, "{object} was deleted");
        }
        Ok(())
    };
    throughout(A_WHILE, "all live", all_live).await;
    lag.release();
    throughout(A_WHILE, "all live", all_live).await;
    kubectl.run("delete secret/unseen").await;
    cluster.loses(&namespace, "configmap/child").await;
}

#[tokio::test]
async fn kinds_are_collected_from_when_they_are_defined_until_they_are_removed() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.namespace("kinds").await, cluster.proxy());
    let leader = cluster.regent().via(&proxy).start().await;
    leader.logged("controller=\"garbage-collector-controller\"").await;
    let kubectl = cluster.kubectl(&namespace);
    let watches = || proxy.seen(&Match::any().path("/widgets")).len();

    for round in ["first", "again"] {
        kubectl.apply(definition("Widget")).await;
        let root: ConfigMap = cluster.create(&namespace, json!({"metadata": {"name": round}})).await;
        let widget =
            cluster.create_custom(&namespace, "Widget", owned_by("middle", "v1", "ConfigMap", &root)).await;
        cluster.create::<Secret>(&namespace, owned_by("leaf", "example.com/v1", "Widget", &widget)).await;
        let last = cluster.create_custom(&namespace, "Widget", json!({"metadata": {"name": "last"}})).await;
        cluster.create::<Secret>(&namespace, owned_by("of-last", "example.com/v1", "Widget", &last)).await;

        kubectl.run(&format!("delete configmap/{round}")).await;
        cluster.loses(&namespace, "secret/leaf").await;
        assert!(cluster.has(&namespace, "secret/of-last").await);
        kubectl.run("delete customresourcedefinition/widgets.example.com").await;
        cluster.loses(&namespace, "secret/of-last").await;
    }
    eventually("the collector stops asking for widgets", async || {
        let before = watches();
        tokio::time::sleep(A_WHILE).await;
        holds!(watches() == before)
    })
    .await;
    assert!(leader.metric("regent_cache_failing", &[]).await.is_err());
}
