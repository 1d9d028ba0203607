//! Pods that no kubelet will finish. A finalizer keeps each, so that what was done to it can be compared.

use regent::sandbox::PodBehavior::Ignored;
use serde_json::json;

use crate::differential::manifests::{With, behaving, guest_node, held, out_of_service, pod, spec};
use crate::differential::{Scenario, World};
use crate::harness::{PATIENCE, eventually_within, holds};

fn is_forced(w: &World, name: &str) -> bool {
    let pod = w.get(&format!("Pod/{name}"));
    pod["status"]["phase"] == "Failed" && pod["metadata"]["deletionGracePeriodSeconds"] == 0
}

#[tokio::test]
async fn orphaned_unscheduled_and_out_of_service_pods_are_failed_and_forced() {
    let mut s = Scenario::new("pod-garbage").await;
    for node in ["off", "tainted", "silent"] {
        s.create(guest_node(node).with(if node == "silent" { json!({}) } else { out_of_service() })).await;
    }
    s.patch_status("Node/guest-{ns}-tainted", json!({"conditions": [{"type": "Ready", "status": "True"}]}))
        .await;
    let pods = [
        ("orphaned", Some("gone"), false, true),
        ("unscheduled", None, true, true),
        ("waiting", None, false, false),
        ("stuck", Some("off"), true, true),
        ("undeleted", Some("off"), false, false),
        ("alive", Some("tainted"), true, false),
        ("unvouched", Some("silent"), true, false),
    ];
    for (name, node, is_deleted, _) in pods {
        let bound = spec(json!({"nodeName": node.map(|node| format!("guest-{{ns}}-{node}"))}));
        s.create(pod(name).with(bound).with(held()).with(behaving(Some(Ignored)))).await;
        if is_deleted {
            s.kubectl(&format!("delete pod {name} --wait=false")).await;
        }
    }
    // Stock takes up to 80 s over a node that has gone.
    for side in &mut s.sides {
        eventually_within(2 * PATIENCE, "the orphan is forced", async || {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            holds!(is_forced(&side.observe().await, "orphaned"))
        })
        .await;
    }
    s.checkpoint("swept", |w| pods.iter().all(|(name, .., expected)| is_forced(w, name) == *expected)).await;
    s.has_stocks_metrics("pod_gc_collector_").await;
}
