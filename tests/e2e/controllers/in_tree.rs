//! Disks of in-tree volumes, across a change of leader and when a cache is wrong.

use std::time::Duration;

use http::Method;
use regent::sandbox::Signal;
use serde_json::{Value, json};

use super::stage::{Stage, reaches};
use crate::differential::cluster_manifests::attaching_node;
use crate::differential::in_tree_manifests::{
    are_bound, azure_file, claimed, csi_node, ebs, iscsi, listed, migrated, portworx, through_claim, using,
};
use crate::differential::manifests::{With, metadata, object, spec};
use crate::differential::{Side, World};
use crate::harness::{Cluster, Fault, Match, eventually, holds, throughout};

const ATTACHMENTS: &[(&str, &str)] = &[("storage.k8s.io/v1", "VolumeAttachment")];
const FLAGS: [&str; 2] = ["--controllers=attachdetach,persistentvolume-binder", "--leader-elect=false"];

async fn keeps(side: &mut Side<'_>, what: &str, test: impl Fn(&World) -> bool) {
    throughout(Duration::from_secs(2), what, async || {
        let world = side.observe().await;
        holds!(test(&world), "it has {}", world.outline())
    })
    .await;
}

#[tokio::test]
async fn a_swap_of_stock_for_regent_and_back_moves_no_disk() {
    let cluster = Cluster::dedicated().await;
    let namespace = cluster.inhabitable("swap").await;
    let mut side = Side::new(&cluster, &namespace, ATTACHMENTS);
    let nodes = ["a", "b", "c"];
    for node in nodes {
        side.create(attaching_node(node)).await;
        side.create(csi_node(node, "kubernetes.io/portworx-volume")).await;
    }
    // No node says that a disk is in use, so one that a manager does not recognise would go at once.
    let mut lists = [0; 3];
    for (turn, launch) in [cluster.stock(), cluster.regent(), cluster.stock()].into_iter().enumerate() {
        let (node, mut offset) = (nodes[turn], cluster.audit_end());
        let manager = launch.flags(FLAGS).flag("--kube-api-qps=1000").start().await;
        let sources = |name: &str| migrated(name).into_iter().chain([iscsi(name)]);
        let mut volumes = Vec::from_iter(sources(&format!("inline-{node}")));
        for (at, source) in sources(node).enumerate() {
            let name = format!("{node}{at}");
            for manifest in claimed(&name, source) {
                side.create(manifest).await;
            }
            volumes.push(through_claim(&name));
        }
        reaches(&mut side, "the claims are bound", are_bound).await;
        side.create(using(&format!("probe-{node}"), node, [iscsi(&format!("probe-{node}"))])).await;
        lists[turn] = 1;
        reaches(&mut side, "the manager attaches", |w| listed(w) == lists).await;
        keeps(&mut side, "the earlier disks stay", |w| listed(w) == lists).await;
        let mut writes = cluster.audit_since(&mut offset, "volumeattachments");
        writes.retain(|it| it.is_write() && it.object.subresource.is_empty());
        assert!(writes.is_empty(), "{writes:#?}");

        if turn == 2 {
            side.kubectl.run("delete pod --all --force --wait=false").await;
            reaches(&mut side, "stock detaches what Regent attached", |w| {
                w.count("VolumeAttachment") == 0 && listed(w) == [0; 3]
            })
            .await;
            break;
        }
        side.create(using(node, node, volumes)).await;
        reaches(&mut side, "all are being attached", |w| w.count("VolumeAttachment") == 14 * (turn + 1))
            .await;
        side.attach().await;
        lists[turn] = 17;
        reaches(&mut side, "all are listed", |w| listed(w) == lists).await;
        manager.signal(Signal::Kill);
        manager.exit_code().await;
    }
}

#[tokio::test]
async fn no_disk_moves_for_a_reason_that_only_a_cache_has() {
    fn mislead(object: &mut Value) {
        if object["metadata"]["labels"]["misread"].is_string() {
            object["status"]["phase"] = "Succeeded".into();
            object["spec"]["attachRequired"] = false.into();
        }
        if object["metadata"]["labels"]["garbled"].is_string() {
            object["status"]["conditions"] = 1.into();
        }
    }
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.inhabitable("misread").await, cluster.proxy());
    let mut side = Side::new(&cluster, &namespace, ATTACHMENTS);
    for path in ["/pods", "/csidrivers", "/nodes"] {
        proxy.inject(Match::watch(path), Fault::EditObjects(mislead));
    }
    let _leader = cluster.regent().via(&proxy).flags(FLAGS).start().await;
    let driver = object("CSIDriver", "file.csi.azure.com").with(spec(json!({"attachRequired": true})));
    for manifest in [
        driver,
        attaching_node("a"),
        attaching_node("b"),
        using("disk", "a", [ebs("a"), azure_file("ended")]),
        using("share", "a", [azure_file("running")]),
        using("lun", "b", [iscsi("a")]),
    ] {
        side.create(manifest).await;
    }
    let are_attached = |w: &World| w.count("VolumeAttachment") == 3 && listed(w) == [0, 1];
    reaches(&mut side, "they are being attached", are_attached).await;
    for key in ["Pod/disk", "Pod/lun", "CSIDriver/file.csi.azure.com"] {
        side.patch(key, "", &metadata(json!({"labels": {"misread": "yes"}}))).await;
    }
    let pods_on = |node| Match::request(Method::GET, "/api/v1/pods").query(&format!("{namespace}-{node}"));
    for reads in [pods_on("a"), pods_on("b"), Match::request(Method::GET, "/csidrivers/file.csi.azure.com")] {
        eventually("it has asked again", async || holds!(proxy.seen(&reads).len() >= 4)).await;
    }
    let world = side.observe().await;
    assert!(are_attached(&world), "{}", world.outline());

    let name = "kubernetes.io/iscsi/127.0.0.1:3260:iqn.2001-04.com.example:{ns}-single:1";
    let status = json!({"volumesAttached": [{"name": name, "devicePath": ""}], "volumesInUse": [name]});
    side.create(
        attaching_node("c").with(json!({"metadata": {"labels": {"garbled": "yes"}}, "status": status})),
    )
    .await;
    for manifest in claimed("single", iscsi("single")) {
        side.create(manifest).await;
    }
    reaches(&mut side, "the claim is bound", are_bound).await;
    side.create(using("rival", "a", [through_claim("single")])).await;
    keeps(&mut side, "a node that cannot be decoded keeps its LUN", |w| listed(w) == [0, 1, 1]).await;
    side.patch("Node/guest-{ns}-c", "", &metadata(json!({"labels": {"garbled": null}}))).await;
    cluster.reports(&namespace, "FailedAttachVolume").await;
}

#[tokio::test]
async fn a_disk_follows_what_its_csinode_and_its_csidriver_say() {
    let (_, mut side) = Stage::enter("choices").await;
    side.also_observe("storage.k8s.io/v1", "VolumeAttachment");
    let drivers = |w: &World| {
        let mut names =
            Vec::from_iter(w.all("VolumeAttachment").map(|it| it["spec"]["attacher"].to_string()));
        names.sort();
        names.concat().replace('"', " ")
    };
    side.create(attaching_node("a")).await;
    side.create(using("user", "a", [portworx("a"), azure_file("a")])).await;
    reaches(&mut side, "only the share is attached", |w| drivers(w) == " file.csi.azure.com ").await;
    side.create(csi_node("a", "kubernetes.io/portworx-volume")).await;
    reaches(&mut side, "both are", |w| w.count("VolumeAttachment") == 2).await;
    side.attach().await;
    reaches(&mut side, "both are listed", |w| listed(w) == [2]).await;

    side.delete("CSINode/guest-{ns}-a").await;
    side.create(object("CSIDriver", "file.csi.azure.com").with(spec(json!({"attachRequired": false})))).await;
    let is_left = |w: &World| drivers(w) == " pxd.portworx.com " && listed(w) == [1];
    reaches(&mut side, "the share is detached", is_left).await;
    keeps(&mut side, "the disk stays under its pod", is_left).await;
}

#[tokio::test]
async fn a_new_leader_detaches_what_has_lost_its_volume_and_its_entry_unless_it_is_needed() {
    let cluster = Cluster::dedicated().await;
    let namespace = cluster.inhabitable("orphans").await;
    let mut side = Side::new(&cluster, &namespace, ATTACHMENTS);
    let names = ["idle", "mounted", "wanted"];
    let leader = cluster.regent().flags(FLAGS).start().await;
    side.create(attaching_node("a")).await;
    for name in names {
        for manifest in claimed(name, ebs(name)).into_iter().chain([using(name, "a", [through_claim(name)])])
        {
            side.create(manifest).await;
        }
    }
    reaches(&mut side, "they are being attached", |w| w.count("VolumeAttachment") == 3).await;
    side.attach().await;
    reaches(&mut side, "they are listed", |w| listed(w) == [3]).await;

    // Their pods keep them attached.
    for name in names {
        let key = format!("PersistentVolume/{{ns}}-{name}");
        side.patch(&key, "", &metadata(json!({"finalizers": null}))).await;
        side.delete(&key).await;
    }
    reaches(&mut side, "they are unlisted", |w| listed(w) == [0]).await;
    leader.signal(Signal::Kill);
    leader.exit_code().await;
    let in_use = |disks| json!({"status": {"volumesInUse": disks}});
    let mounted = json!(["kubernetes.io/csi/ebs.csi.aws.com^vol-{ns}-mounted"]);
    side.patch("Node/guest-{ns}-a", "status", &in_use(mounted)).await;
    side.kubectl.run("delete pod idle mounted --force --wait=false").await;

    let _successor = cluster.regent().flags(FLAGS).start().await;
    let are_left = |w: &World| {
        let sources = w.all("VolumeAttachment").map(|it| it["spec"]["source"].to_string());
        sources.map(|it| it.contains("idle")).eq([false; 2])
    };
    reaches(&mut side, "the idle one is detached", are_left).await;
    keeps(&mut side, "the others stay", are_left).await;
    side.patch("Node/guest-{ns}-a", "status", &in_use(Value::Null)).await;
    side.kubectl.run("delete pod wanted --force --wait=false").await;
    reaches(&mut side, "all are detached", |w| w.count("VolumeAttachment") == 0).await;
}
