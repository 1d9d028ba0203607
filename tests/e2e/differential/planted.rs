//! The comparison catches bugs, planted here by tampering with the candidate's writes.

use std::time::Duration;

use serde_json::{Value, json};

use super::Scenario;
use super::manifests::workload;
use super::rig::Rig;
use crate::harness::{Fault, Match, ensure, eventually};

/// Rolls out a Deployment with `edit` applied to writes of `resource`. `finding` must be all that differs.
async fn caught(resource: &str, edit: fn(&mut Value), finding: &str) {
    let mut scenario = Scenario::new("planted").await;
    let writes = Match::write(&format!("/namespaces/{}/{resource}", scenario.namespace));
    Rig::shared().await.proxy.inject(writes, Fault::Rewrite(edit));
    scenario.create(workload("Deployment", 2)).await;

    eventually("the planted bug is the only difference", async || {
        let rolled_out = |w: &super::World| w.status("Deployment/web", "availableReplicas") == 2;
        let lines =
            scenario.compare(Duration::from_secs(2), rolled_out).await.expect_err("the bug went unnoticed");
        ensure!(!lines.is_empty() && lines.iter().all(|line| line.contains(finding)), "{lines:#?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_dropped_label_is_caught() {
    let drop_label = |set: &mut Value| {
        set.pointer_mut("/metadata/labels")
            .and_then(Value::as_object_mut)
            .map(|labels| labels.remove("tier"));
    };
    caught("replicasets", drop_label, r#".metadata.labels.tier: stock has "front", the candidate nothing"#)
        .await;
}

#[tokio::test]
async fn a_wrong_condition_reason_is_caught() {
    let misname = |deployment: &mut Value| {
        let conditions = deployment.pointer_mut("/status/conditions").and_then(Value::as_array_mut);
        for condition in conditions.into_iter().flatten().filter(|c| c["type"] == "Available") {
            condition["reason"] = json!("Fine");
        }
    };
    caught("deployments", misname, r#"stock has "MinimumReplicasAvailable", the candidate "Fine""#).await;
}

#[tokio::test]
async fn a_missing_event_is_caught() {
    // The server refuses an event about another Namespace.
    let spoil = |event: &mut Value| {
        if event["reason"] == "ScalingReplicaSet" {
            event["involvedObject"]["namespace"] = json!("elsewhere");
        }
    };
    caught("events", spoil, "event ScalingReplicaSet on Deployment/web: stock has 1, the candidate 0").await;
}

#[tokio::test]
async fn a_wrong_count_is_caught() {
    let miscount = |set: &mut Value| {
        if let Some(count) = set.pointer_mut("/status/fullyLabeledReplicas").filter(|count| **count == 2) {
            *count = json!(1);
        }
    };
    caught("replicasets", miscount, ".status.fullyLabeledReplicas: stock has 2, the candidate 1").await;
}

#[tokio::test]
async fn a_needlessly_replaced_pod_is_caught() {
    let mut scenario = Scenario::new("planted").await;
    let running = |w: &super::World| w.status("ReplicaSet/web", "readyReplicas") == 1;
    scenario.create(workload("ReplicaSet", 1)).await;
    scenario.checkpoint("created", running).await;

    scenario.sides[1].kubectl.run("delete pods --all").await;

    eventually("the second creation is the only difference", async || {
        let lines =
            scenario.compare(Duration::from_secs(2), running).await.expect_err("the bug went unnoticed");
        ensure!(
            lines == ["objects created by the manager .pods: stock has 1, the candidate 2"],
            "{lines:#?}"
        );
        Ok(())
    })
    .await;
}
