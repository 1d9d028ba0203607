//! Volumes of the sources `iscsi` and `fc`, which a node only has to list.

use serde_json::json;

use crate::differential::Scenario;
use crate::differential::cluster_manifests::attaching_node;
use crate::differential::in_tree_manifests::{are_bound, claimed, iscsi, listed, through_claim, using};
use crate::differential::manifests::{With, out_of_service, spec};

#[tokio::test]
async fn a_lun_is_listed_by_one_node_unless_it_may_be_shared_and_stays_while_it_is_mounted() {
    let mut s = Scenario::new("luns").await;
    let [single, its_claim] = claimed("single", iscsi("single"));
    let many = spec(json!({"accessModes": ["ReadWriteMany"]}));
    let shared = claimed("shared", json!({"fc": {"targetWWNs": ["{ns}", "b"], "lun": 0}}))
        .map(|it| it.with(many.clone()));
    for manifest in [attaching_node("a"), attaching_node("b"), single, its_claim].into_iter().chain(shared) {
        s.create(manifest).await;
    }
    s.checkpoint("bound", are_bound).await;
    let all = || {
        [
            through_claim("single"),
            through_claim("shared"),
            iscsi("inline"),
            json!({"fc": {"wwids": ["{ns}", "c"]}}),
        ]
    };
    s.create(using("first", "a", all())).await;
    s.checkpoint("listed", |w| listed(w) == [4, 0]).await;
    s.has_stocks_metrics("attachdetach_controller_").await;

    let mounted =
        json!({"volumesInUse": ["kubernetes.io/iscsi/127.0.0.1:3260:iqn.2001-04.com.example:{ns}-single:1"]});
    s.patch_status("Node/guest-{ns}-a", mounted.clone()).await;
    s.create(using("second", "b", all())).await;
    s.checkpoint("one is blocked", |w| listed(w) == [4, 3] && w.has_event("FailedAttachVolume")).await;
    s.kubectl("delete pod first --force --wait=false").await;
    s.checkpoint("still mounted", |w| listed(w) == [1, 3]).await;
    s.patch_status("Node/guest-{ns}-a", json!({"volumesInUse": null})).await;
    s.checkpoint("moved", |w| listed(w) == [0, 4]).await;

    s.patch_status("Node/guest-{ns}-b", mounted.clone()).await;
    s.patch("Node/guest-{ns}-b", out_of_service()).await;
    s.kubectl("delete pod second --force --wait=false").await;
    s.create(using("third", "a", [through_claim("single")])).await;
    s.pass("forced", |w| listed(w) == [1, 0]).await;

    s.patch_status("Node/guest-{ns}-a", mounted).await;
    s.delete("Node/guest-{ns}-a").await;
    s.kubectl("delete pod third --force --wait=false").await;
    s.create(attaching_node("c")).await;
    s.pass("the new node is known", |w| w.count("Node") == 2).await;
    s.create(using("fourth", "c", [through_claim("single"), iscsi("inline")])).await;
    s.pass("a deleted node keeps what it had mounted", |w| {
        listed(w) == [0, 1] && w.has("Warning event FailedAttachVolume on Pod/fourth")
    })
    .await;
}
