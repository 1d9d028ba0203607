//! No pod is created twice, however late or lost the news of it.

use std::time::Duration;

use http::Method;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use regent::sandbox::PodBehavior;
use serde_json::json;

use super::objects::workload;
use crate::harness::{Cluster, Fault, Match, ensure, eventually, holds, throughout};

const A_WHILE: Duration = Duration::from_secs(3);

async fn settles_at(cluster: &Cluster, namespace: &str, replicas: i32) {
    eventually("the ReplicaSet has counted its pods", async || {
        let status = cluster.api::<ReplicaSet>(namespace).get("web").await?.status.unwrap();
        ensure!(status.replicas == replicas && status.conditions.is_none(), "{status:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_pod_watch_that_lags_and_then_expires_causes_no_surplus_pod() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.inhabitable("lag").await, cluster.proxy());
    let leader = cluster.regent().via(&proxy).flag("--min-resync-period=200ms").start().await;
    cluster.create::<ReplicaSet>(&namespace, workload("web", 0)).await;
    leader.logged("controller=\"replicaset-controller\"").await;

    let lag = proxy.inject(Match::watch("/pods"), Fault::HoldEvents);
    cluster.kubectl(&namespace).run("scale replicaset/web --replicas=5").await;
    cluster.has_pods(&namespace, 5).await;
    for pod in &cluster.pods(&namespace).await[..2] {
        cluster.api::<Pod>(&namespace).delete(&pod.name_any(), &Default::default()).await.unwrap();
    }
    // Resyncs keep waking the ReplicaSet, whose cache shows no pod at all.
    throughout(A_WHILE, "there were five creates", async || {
        holds!(cluster.pod_creations(&namespace).len() == 5)
    })
    .await;

    lag.expire();
    settles_at(&cluster, &namespace, 5).await;
    assert_eq!((cluster.pods(&namespace).await.len(), cluster.pod_creations(&namespace).len()), (5, 7));
}

#[tokio::test]
async fn a_create_of_unknown_outcome_is_retried_under_the_same_name() {
    let cluster = Cluster::dedicated().await;
    let proxy = cluster.proxy();
    let _leader = cluster.regent().via(&proxy).start().await;
    let create = || Match::request(Method::POST, "/pods").times(1);

    // It commits, and neither the reply nor the watch says so.
    let namespace = cluster.inhabitable("lost-reply").await;
    let lag = proxy.inject(Match::watch("/pods"), Fault::HoldEvents);
    proxy.inject(create(), Fault::CutReply);
    cluster.create::<ReplicaSet>(&namespace, workload("web", 3)).await;
    cluster.has_pods(&namespace, 3).await;
    throughout(A_WHILE, "there are three pods", async || holds!(cluster.pods(&namespace).await.len() == 3))
        .await;
    lag.release();
    settles_at(&cluster, &namespace, 3).await;
    assert_eq!(cluster.pod_creations(&namespace).len(), 3);

    // It reaches the server only after its retry has.
    let namespace = cluster.inhabitable("late-request").await;
    let late = proxy.inject(create(), Fault::DelayRequest);
    cluster.create::<ReplicaSet>(&namespace, workload("web", 1)).await;
    late.hit().await;
    proxy.close_connections();
    settles_at(&cluster, &namespace, 1).await;
    late.release();
    eventually("the late create is refused", async || {
        let attempts = cluster.audit_since(&mut 0, &format!("/namespaces/{namespace}/pods?"));
        holds!(attempts.iter().any(|attempt| attempt.code() == 409))
    })
    .await;
    assert_eq!(cluster.pod_creations(&namespace).len(), 1);
}

#[tokio::test]
async fn pods_that_fail_at_once_are_replaced_slowly_until_they_stop_failing() {
    let cluster = Cluster::dedicated().await.with_nodes(1).await;
    let namespace = cluster.inhabitable("failing").await;
    let _leader = cluster.regent().start().await;
    let mut set = workload("web", 3);
    set["spec"]["template"]["metadata"]["annotations"] =
        json!({PodBehavior::ANNOTATION: PodBehavior::Failing.as_str()});
    cluster.create::<ReplicaSet>(&namespace, set).await;
    cluster.reports(&namespace, "ReplacementBackOff").await;
    throughout(Duration::from_secs(60), "under 15 pods were made", async || {
        let made = cluster.pods(&namespace).await.len();
        holds!(made < 15, "{made} were")
    })
    .await;

    let cure = json!({"spec": {"template": {"metadata": {"annotations": null}}}});
    cluster.kubectl(&namespace).run(&format!("patch replicaset/web --type=merge --patch={cure}")).await;
    cluster
        .kubectl(&namespace)
        .run("wait replicaset/web --for=jsonpath={.status.readyReplicas}=3 --timeout=80s")
        .await;
}
