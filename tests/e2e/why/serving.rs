use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Node, Pod, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use regent::sandbox::PodBehavior;
use serde_json::json;

use super::desk::Desk;
use crate::controllers::objects::workload;

pub async fn a_service_names_its_selector_its_port_or_its_unready_pods(desk: Desk<'_>) {
    let containers = json!({"containers": [{"name": "app", "image": "app:1", "ports": [{"name": "http", "containerPort": 80}]}]});
    desk.pod("web", None, containers.clone()).await;
    desk.pod("done", Some(PodBehavior::Succeeding), json!({})).await;
    desk.pod("sick", Some(PodBehavior::Unready), containers).await;
    let cases = [
        ("twin", json!({"app": "web"}), "http", "", "Healthy: service/twin has 1 ready endpoint"),
        (
            "typo",
            json!({"app": "web", "tier": "frnot"}),
            "http",
            "SelectorMatchesNothing",
            "none has the label tier=frnot",
        ),
        ("port", json!({"app": "web"}), "htpp", "PortName", "port named htpp, which none of its pods has"),
        (
            "unready",
            json!({"app": "sick"}),
            "http",
            "NotReady",
            "└ pod/sick runs container app, which is not ready",
        ),
        ("done", json!({"app": "done"}), "http", "NoAddress", "selects no running pod"),
        ("manual", json!(null), "http", "NoSelector", "write its EndpointSlice"),
    ];
    for (name, selector, port, reason, words) in cases {
        desk.put::<Service>(
            name,
            json!({"spec": {"selector": selector, "ports": [{"port": 80, "targetPort": port}]}}),
        )
        .await;
        desk.blames(&format!("svc/{name}"), reason, &[words]).await;
    }
}

pub async fn a_drain_names_the_budget_and_the_pods_that_close_it(desk: Desk<'_>) {
    let name = desk.node("a").await;
    let (node, mut set) = (format!("node/{name}"), workload("db", 3));
    set["spec"]["template"]["spec"]["nodeName"] = name.as_str().into();
    desk.put::<StatefulSet>("db", set).await;
    let budget = json!({"spec": {"minAvailable": 2, "selector": {"matchLabels": {"app": "db"}}}});
    desk.put::<PodDisruptionBudget>("quorum", budget.clone()).await;
    desk.is_healthy("sts/db").await;
    desk.patch::<Node>(&name, json!({"spec": {"unschedulable": true}})).await;
    assert!(desk.is_healthy(&node).await.contains("3 pods to evict"));

    let behave = async |behavior: Option<&str>| {
        desk.patch::<Pod>("db-2", json!({"metadata": {"annotations": {PodBehavior::ANNOTATION: behavior}}}))
            .await
    };
    behave(Some(PodBehavior::Unready.as_str())).await;
    let words = [
        "pod/db-0 in why-",
        "poddisruptionbudget/quorum",
        "it needs 2 healthy, and has 2 of 3 pods",
        "└ pod/db-2",
    ];
    desk.blames(&node, "DisruptionBudget NotReady", &words).await;

    behave(None).await;
    desk.patch::<PodDisruptionBudget>("quorum", json!({"spec": {"minAvailable": 3}})).await;
    desk.blames(&node, "DisruptionBudget", &["none even with every pod ready"]).await;
    desk.put::<PodDisruptionBudget>("second", budget).await;
    desk.blames(&node, "DisruptionBudget", &["several budgets select it: quorum, second"]).await;
}
