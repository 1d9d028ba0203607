//! Volumes, when a write's outcome is unknown.

use std::time::Duration;

use http::Method;
use regent::sandbox::Signal;
use serde_json::json;

use super::stage::{Stage, reaches};
use crate::differential::Side;
use crate::differential::cluster_manifests::{attaching_node, claim, mounting, placed, volume};
use crate::differential::manifests::With;
use crate::harness::{Check, Cluster, Fault, Match, eventually, holds, throughout};

async fn is_attached_to(side: &mut Side<'_>, nodes: &str) -> Check {
    let world = side.observe().await;
    let last = world.all("VolumeAttachment").filter_map(|it| it["spec"]["nodeName"].as_str()?.chars().last());
    let found = String::from_iter(last);
    holds!(found == nodes, "it is on {found:?}")
}

#[tokio::test]
async fn a_disk_stays_under_its_pod_when_its_volume_is_removed_by_force() {
    let (Stage { cluster, .. }, mut side) = Stage::enter("forced").await;
    side.also_observe("storage.k8s.io/v1", "VolumeAttachment");
    let user = placed("user", "guest-{ns}-a").with(mounting("data"));
    for manifest in [attaching_node("a"), volume("disk", "1Gi"), claim("data", "1Gi"), user] {
        side.create(manifest).await;
    }
    eventually("it is made", async || is_attached_to(&mut side, "a").await).await;
    side.attach().await;
    reaches(&mut side, "it is listed", |w| {
        w.all("Node").any(|it| it["status"]["volumesAttached"].is_array())
    })
    .await;

    side.delete("PersistentVolume/{ns}-disk").await;
    side.patch("PersistentVolume/{ns}-disk", "", &json!({"metadata": {"finalizers": null}})).await;
    cluster.reports(&side.namespace, "ClaimLost").await;
    throughout(Duration::from_secs(3), "it stays", async || is_attached_to(&mut side, "a").await).await;
    side.kubectl.run("delete pod user --force --wait=false").await;
    eventually("it is detached", async || is_attached_to(&mut side, "").await).await;
}

#[tokio::test]
async fn a_disk_that_may_be_attached_or_mounted_stays_where_it_is() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.inhabitable("doubt").await, cluster.proxy());
    let mut side = Side::new(&cluster, &namespace, &[("storage.k8s.io/v1", "VolumeAttachment")]);
    let unseen = proxy.inject(Match::watch("/volumeattachments"), Fault::HoldEvents);
    proxy.inject(Match::request(Method::POST, "/volumeattachments").times(1), Fault::CutReply);
    let launch = cluster.regent().via(&proxy).flag("--controllers=attachdetach,persistentvolume-binder");
    let leader = launch.start().await;
    for manifest in [
        attaching_node("a"),
        attaching_node("b"),
        volume("disk", "1Gi"),
        claim("data", "1Gi"),
        placed("first", "guest-{ns}-a").with(mounting("data")),
    ] {
        side.create(manifest).await;
    }
    eventually("it is made", async || is_attached_to(&mut side, "a").await).await;

    side.patch("Pod/first", "status", &json!({"status": {"phase": "Succeeded"}})).await;
    side.create(placed("second", "guest-{ns}-b").with(mounting("data"))).await;
    cluster.reports(&namespace, "FailedAttachVolume").await;
    throughout(Duration::from_secs(3), "it is on one node", async || is_attached_to(&mut side, "a").await)
        .await;
    unseen.release();
    eventually("it moves", async || is_attached_to(&mut side, "b").await).await;

    // A leader that never saw the node cannot know what it had mounted.
    leader.signal(Signal::Kill);
    side.attach().await;
    side.delete("Node/guest-{ns}-b").await;
    side.kubectl.run("delete pod second --force --wait=false").await;
    let flags =
        ["--controllers=attachdetach", "--disable-force-detach-on-timeout=true", "--leader-elect=false"];
    let successor = cluster.regent().flags(flags).start().await;
    successor.logged("controller started").await;
    throughout(Duration::from_secs(3), "it stays", async || is_attached_to(&mut side, "b").await).await;
}
