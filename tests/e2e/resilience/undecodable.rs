//! An object that cannot be decoded still exists.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kube::api::{DeleteParams, ObjectMeta};
use regent::sandbox::{Replica, User};
use regent::{Action, Context, Controller, Manager, Watch};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::LONG_LEASE;
use crate::controllers::objects::{owned_by, workload};
use crate::harness::{Cluster, Fault, Match, eventually, holds, throughout};

const A_WHILE: Duration = Duration::from_secs(3);

async fn warning(cluster: &Cluster, namespace: &str, name: &str) -> String {
    let get = format!(
        "get events --field-selector=reason=Undecodable,involvedObject.name={name} --output=jsonpath={{..message}}"
    );
    eventually("there is a Warning", async || {
        Ok(Some(cluster.kubectl(namespace).run(&get).await)
            .filter(|it| !it.is_empty())
            .ok_or("there is none")?)
    })
    .await
}

fn garble(object: &mut Value) {
    if object["metadata"]["annotations"]["garbled"].is_string() {
        object["status"]["conditions"] = "hunter2".into();
    }
}

#[tokio::test]
async fn it_holds_up_only_what_needs_its_content_and_is_reported_until_it_is_mended() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.inhabitable("garbled").await, cluster.proxy());
    let kubectl = cluster.kubectl(&namespace);
    proxy.inject(Match::request(http::Method::GET, "/pods"), Fault::EditObjects(garble));
    let leader = cluster.regent().via(&proxy).timing(LONG_LEASE).start().await;
    cluster.create::<ReplicaSet>(&namespace, workload("web", 1)).await;
    cluster.has_pods(&namespace, 1).await;
    let pod = cluster.pods(&namespace).await.remove(0);
    let name = pod.name_any();
    cluster.create::<Secret>(&namespace, owned_by("dependent", "v1", "Pod", &pod)).await;

    kubectl.run(&format!("annotate pod/{name} garbled=yes")).await;
    let message = warning(&cluster, &namespace, &name).await;
    assert!(message.contains("status.conditions") && !(message + &leader.log()).contains("hunter2"));
    let count = async || leader.metric("regent_cache_objects_undecodable", &[("resource", "pods")]).await;
    assert_eq!(count().await.unwrap(), 1.);

    kubectl.run("annotate replicaset/web woken=yes").await;
    cluster.create::<ReplicaSet>(&namespace, workload("other", 1)).await;
    cluster.has_pods(&namespace, 2).await;
    throughout(A_WHILE, "it is neither replaced nor taken for gone", async || {
        holds!(
            cluster.pod_creations(&namespace).len() == 2 && cluster.has(&namespace, "secret/dependent").await
        )
    })
    .await;

    kubectl.run("scale replicaset/web --replicas=2").await;
    kubectl.run(&format!("annotate pod/{name} garbled-")).await;
    cluster.has_pods(&namespace, 3).await;
    eventually("the gauge falls", async || holds!(count().await? == 0.)).await;

    // Its metadata is all that the garbage collector needs.
    kubectl.run(&format!("annotate pod/{name} garbled=again")).await;
    kubectl.run("delete replicaset/web").await;
    cluster.has_pods(&namespace, 1).await;
}

/// A library user's view of a ConfigMap.
#[derive(Deserialize, kube::Resource)]
#[resource(inherit = ConfigMap)]
struct Setting {
    metadata: ObjectMeta,
    #[serde(rename = "data")]
    _data: Data,
}

#[derive(Deserialize)]
struct Data {
    #[serde(rename = "mode", deserialize_with = "fussy")]
    _mode: (),
}

fn fussy<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(), D::Error> {
    assert_ne!(String::deserialize(deserializer)?, "panic");
    Ok(())
}

#[tokio::test]
async fn a_library_users_controller_deletes_nothing_for_want_of_an_object_that_its_type_rejects() {
    let cluster = Cluster::shared().await;
    let namespace = cluster.namespace("settings").await;
    let kubectl = cluster.kubectl(&namespace);
    for (name, data) in
        [("good", json!({"mode": "a"})), ("lacking", json!({"x": "a"})), ("panics", json!({"mode": "panic"}))]
    {
        cluster.create::<ConfigMap>(&namespace, json!({"metadata": {"name": name}, "data": data})).await;
    }
    for name in ["good", "lacking", "panics", "stray"] {
        cluster.create::<Secret>(&namespace, json!({"metadata": {"name": name}})).await;
    }
    let (config, here) = (cluster.config(&User::admin()).unwrap(), namespace.clone());
    let _replica = Replica::start(async move {
        let mut manager = Manager::new(config)?;
        let settings = manager.cache(Watch::<Setting>::namespaced(&here));
        let (secrets, known) = (manager.cache(Watch::<Secret>::namespaced(&here)), settings.clone());
        let sweep = move |secret: Arc<Secret>, context: Context| {
            let is_wanted = known.list().iter().any(|setting| setting.name_any() == secret.name_any());
            async move {
                let api = kube::Api::<Secret>::namespaced(context.client(), &secret.namespace().unwrap());
                if is_wanted {
                    let seen = kube::api::Patch::Merge(json!({"metadata": {"labels": {"seen": "yes"}}}));
                    api.patch(&secret.name_any(), &Default::default(), &seen).await?;
                } else {
                    api.delete(&secret.name_any(), &DeleteParams::default()).await?;
                }
                Ok::<_, kube::Error>(Action::await_change())
            }
        };
        manager.controller(Controller::new("sweeper", &secrets, sweep).reads(&settings));
        anyhow::Ok(manager)
    });

    assert!(warning(cluster, &namespace, "lacking").await.contains("data.mode is missing"));
    assert!(warning(cluster, &namespace, "panics").await.contains("panicked"));
    kubectl.run("wait secret/good --for=jsonpath={.metadata.labels.seen}=yes --timeout=80s").await;
    let secrets =
        async || cluster.api::<Secret>(&namespace).list(&Default::default()).await.unwrap().items.len();
    throughout(A_WHILE, "no Secret is deleted", async || holds!(secrets().await == 4)).await;

    for name in ["lacking", "panics"] {
        kubectl.run(&format!(r#"patch configmap/{name} --patch={{"data":{{"mode":"a"}}}}"#)).await;
    }
    cluster.loses(&namespace, "secret/stray").await;
    assert_eq!(secrets().await, 3);
}
