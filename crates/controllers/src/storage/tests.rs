use std::sync::Arc;

use serde_json::{Value, json};

use super::attachment::plan::{self as attachment, Link, NodeState, UNMOUNT_TIMEOUT};
use super::binder::{claims, volumes};
use super::protection::holds;
use super::volume::{Phase, Volume};
use crate::sample::{NOW, decode, running, with};
use crate::workload::claim::VolumeClaim;

fn volume(name: &str, size: &str, changes: Value) -> Arc<Volume> {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}});
    Arc::new(decode(with(
        json!({"metadata": {"name": name}, "spec": spec, "status": {"phase": "Available"}}),
        changes,
    )))
}

fn claim(changes: Value) -> VolumeClaim {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2Gi"}}});
    decode(with(json!({"metadata": {"name": "data", "uid": "mine"}, "spec": spec}), changes))
}

fn bound_to(uid: &str) -> Value {
    json!({"spec": {"claimRef": {"name": "data", "uid": uid}}})
}

#[test]
fn a_claim_gets_the_least_volume_that_fits_or_is_told_why_not() {
    let class = |name, provisioner, mode| {
        Arc::new(decode(
            json!({"metadata": {"name": name}, "provisioner": provisioner, "volumeBindingMode": mode}),
        ))
    };
    let classes = [
        class("csi", "example.com", "Immediate"),
        class("late", "example.com", "WaitForFirstConsumer"),
        class("moved", "kubernetes.io/aws-ebs", ""),
        class("old", "kubernetes.io/rbd", ""),
    ];
    let of = |class| json!({"spec": {"storageClassName": class}});
    let (naming, done) = (
        || json!({"spec": {"volumeName": "a"}}),
        json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}}),
    );
    let (plain, shared) = (
        |name, size| volume(name, size, json!({})),
        json!({"spec": {"accessModes": ["ReadWriteOnce", "ReadWriteMany"]}}),
    );
    for (changes, offered, expected) in [
        (
            json!({}),
            vec![plain("a", "1Gi"), plain("b", "9Gi"), plain("c", "3Gi"), volume("d", "2Gi", shared)],
            "Reserve c",
        ),
        (json!({}), vec![plain("a", "2Gi"), volume("b", "9Gi", bound_to(""))], "Reserve b"),
        (json!({}), vec![volume("a", "2Gi", bound_to("mine"))], "Accept a"),
        (naming(), vec![volume("a", "2Gi", json!({"status": {"phase": "Quarantined"}}))], "Rest"),
        (
            json!({}),
            vec![
                volume("a", "2Gi", bound_to("earlier")),
                volume("b", "2Gi", json!({"spec": {"volumeMode": "Block"}})),
            ],
            "Wait(NoVolume)",
        ),
        (
            json!({"spec": {"selector": {"matchLabels": {"a": "b"}}}}),
            vec![plain("a", "2Gi")],
            "Wait(NoVolume)",
        ),
        (json!({"spec": {"volumeMode": "Object"}}), vec![plain("a", "2Gi")], "Wait(NoVolume)"),
        (
            json!({"spec": {"resources": {"requests": {"storage": "1e40"}}}}),
            vec![plain("a", "7Ei")],
            "Wait(NoVolume)",
        ),
        (json!({"status": {"phase": "Migrating"}}), vec![plain("a", "2Gi")], "Rest"),
        (of("csi"), vec![plain("a", "2Gi")], r#"AskProvisioner("example.com")"#),
        (of("late"), vec![volume("a", "2Gi", of("late"))], "Wait(NoConsumer)"),
        (of("moved"), vec![], r#"AskProvisioner("ebs.csi.aws.com")"#),
        (of("old"), vec![], "Wait(InTreeProvisioner)"),
        (of("none"), vec![], "Wait(NoClass)"),
        (naming(), vec![plain("a", "1Gi")], r#"Wait(Mismatch("it is too small"))"#),
        (naming(), vec![volume("a", "2Gi", bound_to("other"))], "Wait(Taken)"),
        (with(naming(), done.clone()), vec![volume("a", "2Gi", bound_to("mine"))], "Bound None"),
        (with(naming(), done.clone()), vec![volume("a", "2Gi", bound_to("other"))], "Lost Some(VolumeTaken)"),
        (with(naming(), done), vec![], "Lost Some(VolumeGone)"),
    ] {
        let step = match claims::plan(&claim(changes.clone()), &offered, &classes, true) {
            claims::Step::Reserve(volume) => format!("Reserve {}", volume.meta.key),
            claims::Step::Accept(volume) => format!("Accept {}", volume.meta.key),
            claims::Step::SetStatus(status, loss) => format!("{:?} {loss:?}", status.phase),
            other => format!("{other:?}"),
        };
        assert_eq!(step, expected, "{changes}");
    }
}

#[test]
fn a_volume_follows_its_claim_and_is_never_offered_again_with_data_on_it() {
    use volumes::Reclamation;
    use volumes::Step::{Delete, Fail, Recycle, Rest, SetPhase, Unbind};
    let released =
        |policy| json!({"spec": {"persistentVolumeReclaimPolicy": policy}, "status": {"phase": "Released"}});
    let local = |policy| with(released(policy), json!({"spec": {"hostPath": {"path": "/tmp/a"}}}));
    let made = json!({"metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": "example.com"}}, "spec": {"persistentVolumeReclaimPolicy": "Delete"}});
    for (changes, named, expected) in [
        (json!({}), Some(""), Rest),
        (json!({}), Some("a"), SetPhase(Phase::Bound)),
        (json!({}), Some("b"), Unbind),
        (made.clone(), Some("b"), SetPhase(Phase::Released)),
        (json!({}), None, SetPhase(Phase::Released)),
        (released("Retain"), None, Rest),
        (released("Archive"), None, Rest),
        (json!({"status": {"phase": "Migrating"}}), None, Rest),
        (with(released("Delete"), made.clone()), None, Rest),
        (released("Delete"), None, Fail(Reclamation::Delete)),
        (released("Recycle"), None, Fail(Reclamation::Recycle)),
        (local("Delete"), None, Delete("/tmp/a".into())),
        (local("Delete"), Some("a"), SetPhase(Phase::Bound)),
        (local("Retain"), None, Rest),
        (with(local("Delete"), made), None, Rest),
        (with(local("Delete"), json!({"metadata": {"deletionTimestamp": NOW}})), None, Rest),
        (with(local("Recycle"), json!({"status": {"phase": "Failed"}})), None, Recycle),
        (
            with(
                local("Recycle"),
                json!({"metadata": {"annotations": {"pv.kubernetes.io/migrated-to": "a"}}}),
            ),
            None,
            Rest,
        ),
    ] {
        let claim = named.map(|name| claim(json!({"spec": {"volumeName": name}})));
        assert_eq!(
            volumes::plan(&volume("a", "2Gi", with(bound_to("mine"), changes.clone())), claim.as_ref()),
            expected,
            "{changes} {named:?}"
        );
    }
}

#[test]
fn a_volume_says_who_will_delete_it_and_has_only_their_finalizer() {
    use volumes::Step::{Rest, SetFinalizers, SetMigratedTo};
    const OURS: &str = "kubernetes.io/pv-controller";
    const THEIRS: &str = "external-provisioner.volume.kubernetes.io/finalizer";
    const DRIVER: &str = "ebs.csi.aws.com";
    let only = |name: &str| SetFinalizers(vec![name.into()]);
    for (provisioner, migrated_to, policy, finalizers, expected) in [
        ("kubernetes.io/aws-ebs", "", "Delete", vec![], SetMigratedTo(Some(DRIVER))),
        ("kubernetes.io/aws-ebs", DRIVER, "Delete", vec![OURS, THEIRS], only(THEIRS)),
        ("kubernetes.io/aws-ebs", DRIVER, "Delete", vec![THEIRS], Rest),
        (DRIVER, DRIVER, "Delete", vec![], SetMigratedTo(None)),
        (DRIVER, "", "Delete", vec![OURS, THEIRS], Rest),
        ("kubernetes.io/host-path", "", "Delete", vec![THEIRS], only(OURS)),
        ("kubernetes.io/host-path", "", "Retain", vec![OURS, "other"], only("other")),
    ] {
        let annotations = json!({"pv.kubernetes.io/provisioned-by": provisioner, "pv.kubernetes.io/migrated-to": migrated_to});
        let changes = json!({"metadata": {"annotations": annotations, "finalizers": finalizers}, "spec": {"persistentVolumeReclaimPolicy": policy}});
        assert_eq!(volumes::plan(&volume("a", "2Gi", changes.clone()), None), expected, "{changes}");
    }
}

#[test]
fn a_disk_moves_only_once_it_is_unmounted_unlisted_and_detached() {
    use attachment::Step::{Attach, Blocked, Detach, List, Unlist};
    let wanted = |link| NodeState { is_wanted: true, link, ..NodeState::default() };
    let old = |link, is_listed, is_in_use| NodeState { link, is_listed, is_in_use, ..NodeState::default() };
    let mounted = || old(Link::Attached, true, true);
    for (first, is_shareable, expected) in [
        (wanted(Link::Absent), false, [Some(Attach), Some(Blocked)]),
        (wanted(Link::Attached), true, [Some(List), Some(Attach)]),
        (mounted(), false, [None, Some(Blocked)]),
        (NodeState { waited: Some(UNMOUNT_TIMEOUT / 2), ..mounted() }, false, [None, Some(Blocked)]),
        (NodeState { waited: Some(UNMOUNT_TIMEOUT), ..mounted() }, false, [Some(Unlist), Some(Blocked)]),
        (
            NodeState { is_out_of_service: true, is_listed: false, ..mounted() },
            false,
            [Some(Detach), Some(Blocked)],
        ),
        (old(Link::Attached, true, false), false, [Some(Unlist), Some(Blocked)]),
        (old(Link::Attached, false, true), false, [None, Some(Blocked)]),
        (old(Link::Attached, false, false), false, [Some(Detach), Some(Blocked)]),
        (old(Link::Detaching, false, false), false, [None, Some(Blocked)]),
        (old(Link::Doubtful, false, false), false, [Some(Attach), Some(Blocked)]),
        (old(Link::Absent, true, true), false, [Some(Unlist), Some(Attach)]),
    ] {
        assert_eq!(
            attachment::plan(&[first.clone(), wanted(Link::Absent)], is_shareable),
            expected,
            "{first:?}"
        );
    }
}

#[test]
fn only_a_node_that_is_not_ready_times_out_and_none_if_that_is_turned_off() {
    let node = |status| decode(json!({"status": {"conditions": [{"type": "Ready", "status": status}]}}));
    for (node, times_out) in [(Some(node("True")), false), (Some(node("Unknown")), true), (None, true)] {
        let with_and_without = [true, false].map(|it| attachment::may_time_out(node.as_ref(), it));
        assert_eq!(with_and_without, [times_out, false]);
    }
}

#[test]
fn a_claim_is_held_by_any_scheduled_pod_that_mounts_it() {
    let named = json!({"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "pod-v"}}]}});
    let ephemeral = json!({"spec": {"volumes": [{"name": "v", "ephemeral": {"volumeClaimTemplate": {}}}]}});
    let forced = || json!({"metadata": {"deletionTimestamp": NOW, "deletionGracePeriodSeconds": 0}});
    for (changes, owner, expected) in [
        (with(named.clone(), json!({"status": {"phase": "Succeeded"}})), "other", true),
        (with(named.clone(), forced()), "other", true),
        (with(named, json!({"spec": {"nodeName": ""}})), "other", false),
        (ephemeral.clone(), "pod", true),
        (ephemeral.clone(), "other", false),
        (with(ephemeral, forced()), "pod", false),
    ] {
        let claim = claim(
            json!({"metadata": {"name": "pod-v", "ownerReferences": [{"uid": owner, "controller": true}]}}),
        );
        assert_eq!(holds(&running("pod", changes.clone()), &claim), expected, "{changes}");
    }
}
