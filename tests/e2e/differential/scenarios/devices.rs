//! ResourceClaims. The test plays the scheduler.

use serde_json::json;

use crate::differential::cluster_manifests::{allocated, device_template, devices, placed};
use crate::differential::manifests::{With, metadata, object, spec};
use crate::differential::{Scenario, World};

#[tokio::test]
async fn a_pod_gets_its_claims_and_gives_their_devices_back_when_it_ends() {
    const SHARED: &str = "ResourceClaim/shared";
    let mut s = Scenario::new("devices").await;
    s.create(device_template()).await;
    s.create(object("ResourceClaim", "shared").with(spec(devices()))).await;
    s.patch(SHARED, metadata(json!({"finalizers": ["resource.kubernetes.io/delete-protection"]}))).await;
    s.patch_status(SHARED, allocated()).await;
    s.checkpoint("allocated", |_| true).await;
    let wanted = json!([{"name": "own", "resourceClaimTemplateName": "gpu"}, {"name": "shared", "resourceClaimName": "shared"}]);
    let reserved = |w: &World| w.get(SHARED)["status"]["reservedFor"].as_array().map_or(0, Vec::len);
    for (count, name) in [(1, "a"), (2, "b")] {
        s.create(placed(name, "node-0").with(spec(json!({"resourceClaims": wanted})))).await;
        s.checkpoint("equipped", |w| {
            reserved(w) == count
                && w.get(&format!("Pod/{name}"))["status"]["resourceClaimStatuses"].is_array()
        })
        .await;
    }
    s.has_stocks_metrics("resourceclaim_controller_").await;
    // Stock makes a new claim for a pod that has ended, and deletes it again, as often as its own timing has it.
    s.sides.iter_mut().for_each(|side| side.stop_counting("resourceclaims"));
    s.patch_status("Pod/a", Scenario::ended(0)).await;
    s.checkpoint("one has ended", |w| reserved(w) == 1 && w.count("ResourceClaim") == 2).await;
    s.kubectl("delete pod b --force --wait=false").await;
    s.checkpoint("freed", |w| {
        w.get(SHARED)["status"] == json!({}) && w.get(SHARED)["metadata"]["finalizers"].is_null()
    })
    .await;
    assert_eq!(s.sides[1].created("resourceclaims"), 2);
}
