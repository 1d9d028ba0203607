//! hostPath volumes and the recycler. Their names come from UIDs, so stock and Regent take turns on one cluster.

use std::path::Path;
use std::time::Duration;

use regent::sandbox::Signal;
use serde_json::{Value, json};

use crate::differential::cluster_manifests::{claim, volume};
use crate::differential::in_tree_manifests::{claimed, through_claim, using};
use crate::differential::manifests::{With, metadata, object, spec};
use crate::differential::{Normalizer, Side, text};
use crate::harness::{Check, Cluster, Shadow, eventually, holds, throughout};

const FLAGS: [&str; 6] = [
    "--controllers=persistentvolume-binder",
    "--leader-elect=false",
    "--pvclaimbinder-sync-period=1s",
    "--enable-hostpath-provisioner=true",
    "--pv-recycler-minimum-timeout-hostpath=70",
    "--pv-recycler-increment-timeout-nfs=200",
];

/// Null if there is none.
async fn get(side: &Side<'_>, object: &str) -> Value {
    let command = format!("get {object} --ignore-not-found --output=json").replace("{ns}", &side.namespace);
    side.kubectl.run(&command).await.parse().unwrap_or_default()
}

async fn in_phase(side: &Side<'_>, object: &str, phase: &str) -> Value {
    eventually(&format!("{object} is {phase}"), async || -> Check<Value> {
        let found = get(side, object).await;
        holds!(found["status"]["phase"] == phase, "it is {found}").map(|()| found)
    })
    .await
}

async fn goes(side: &Side<'_>, object: &str) {
    eventually(&format!("{object} has gone"), async || holds!(get(side, object).await.is_null())).await;
}

async fn end(side: &Side<'_>, pod: &str, phase: &str) {
    let patch = json!({"status": {"phase": phase}});
    side.kubectl
        .run(&format!("patch {} --subresource=status --patch={patch}", pod.replace("{ns}", &side.namespace)))
        .await;
}

/// No controller removes its finalizer here.
async fn remove_claim(side: &Side<'_>, name: &str) {
    let key = format!("PersistentVolumeClaim/{name}");
    side.patch(&key, "", &metadata(json!({"finalizers": null}))).await;
    side.delete(&key).await;
}

fn policy(name: &str) -> Value {
    spec(json!({"persistentVolumeReclaimPolicy": name}))
}

/// The objects that the manager made or changed on the way, without what differs by chance.
async fn provision_delete_and_recycle(side: &mut Side<'_>) -> Vec<Value> {
    side.create(object("StorageClass", "{ns}").with(json!({"provisioner": "kubernetes.io/host-path"}))).await;
    side.create(claim("data", "1Gi")).await;
    let bound = in_phase(side, "pvc/data", "Bound").await;
    let name = format!("pv/{}", text(&bound["spec"]["volumeName"]));
    let mut made = in_phase(side, &name, "Bound").await;
    let directory = made["spec"]["hostPath"]["path"].take();
    let directory = Path::new(text(&directory));
    assert_eq!(directory.parent(), Some(Path::new("/tmp/hostpath_pv")));
    std::fs::write(directory.join("file"), "data").unwrap();
    remove_claim(side, "data").await;
    eventually("only its protection keeps the volume", async || {
        holds!(get(side, &name).await["metadata"]["finalizers"] == json!(["kubernetes.io/pv-protection"]))
    })
    .await;
    assert!(!directory.exists());
    let mut seen = vec![bound, made];

    let large = spec(json!({"capacity": {"storage": "2500Mi"}}));
    for (name, source) in [
        ("local", json!({"hostPath": {"path": "/data/{ns}"}})),
        ("nfs", json!({"nfs": {"server": "127.0.0.1", "path": "/{ns}", "readOnly": true}})),
    ] {
        let [volume, claim] = claimed(name, source);
        let (key, pod) =
            (format!("pv/{{ns}}-{name}"), format!("pod/recycler-for-{{ns}}-{name} --namespace=default"));
        side.create(volume.with(policy("Recycle")).with(large.clone())).await;
        side.create(claim).await;
        in_phase(side, &format!("pvc/{name}"), "Bound").await;
        remove_claim(side, name).await;
        seen.push(in_phase(side, &pod, "Pending").await);
        end(side, &pod, "Failed").await;
        in_phase(side, &key, "Failed").await;
        in_phase(side, &pod, "Pending").await;
        end(side, &pod, "Succeeded").await;
        seen.push(in_phase(side, &key, "Available").await);
        goes(side, &pod).await;
    }
    let mut normalizer = Normalizer::default();
    normalizer.erase_namespace(&side.namespace);
    let claim_uid = text(&seen[0]["metadata"]["uid"]).to_owned();
    let erase = |mut object: Value| {
        object["metadata"]["uid"].take();
        normalizer.object(object.to_string().replace(&claim_uid, "<claim>").parse().unwrap())
    };
    seen.into_iter().map(erase).collect()
}

async fn cluster() -> Cluster {
    let cluster = Cluster::dedicated().await;
    cluster.kubectl("default").apply(object("ServiceAccount", "default")).await;
    cluster
}

#[tokio::test]
async fn volumes_are_provisioned_deleted_and_recycled_as_under_stock() {
    let cluster = cluster().await;
    let template = cluster.directory().join("recycler.yaml");
    let pod = "{apiVersion: v1, kind: Pod, metadata: {generateName: a-, namespace: default, labels: {a: b}}, \
               spec: {restartPolicy: Never, containers: [{name: own, image: v1}], volumes: [{name: v, emptyDir: {}}]}}";
    std::fs::write(&template, format!("---\n{pod}")).unwrap();
    let mut outcomes = Vec::new();
    for launch in [cluster.stock(), cluster.regent()] {
        let launch = launch.flag(format!("--pv-recycler-pod-template-filepath-nfs={}", template.display()));
        let manager = launch.flags(FLAGS).start().await;
        let mut side = Side::new(&cluster, &cluster.inhabitable("reclaim").await, &[]);
        outcomes.push(provision_delete_and_recycle(&mut side).await);
        manager.signal(Signal::Kill);
        manager.exit_code().await;
    }
    outcomes[0].iter().zip(&outcomes[1]).for_each(|(stock, regent)| assert_eq!(regent, stock));

    std::fs::write(&template, "spec: {volumes: []}").unwrap();
    let flag = format!("--pv-recycler-pod-template-filepath-hostpath={}", template.display());
    cluster.regent().flag(flag).start().await.logged("give a Pod with at least one volume").await;
}

#[tokio::test]
async fn no_data_goes_by_a_shadow_through_a_link_under_a_pod_or_once_it_is_to_be_kept() {
    let cluster = cluster().await;
    let namespace = cluster.inhabitable("kept").await;
    let mut side = Side::new(&cluster, &namespace, &[]);
    let base = format!("/tmp/regent-{namespace}-{}", std::process::id());
    let exists = |rest: &str| Path::new(&format!("{base}/{rest}")).exists();
    for directory in ["plain", "kept/data"] {
        std::fs::create_dir_all(format!("{base}/{directory}")).unwrap();
    }
    std::os::unix::fs::symlink("kept", format!("{base}/link")).unwrap();
    for (name, path, how) in [
        ("plain", "plain", "Delete"),
        ("linked", "link/data", "Delete"),
        ("used", "used", "Recycle"),
        ("taken", "taken", "Recycle"),
    ] {
        let reference = json!({"namespace": "{ns}", "name": name, "uid": "gone"});
        let source =
            json!({"csi": null, "hostPath": {"path": format!("{base}/{path}")}, "claimRef": reference});
        side.create(volume(name, "1Gi").with(spec(source)).with(policy(how))).await;
        side.patch(
            &format!("PersistentVolume/{{ns}}-{name}"),
            "status",
            &json!({"status": {"phase": "Released"}}),
        )
        .await;
    }
    side.create(using("user", "a", [through_claim("used")])).await;
    let stranger = using(&format!("recycler-for-{namespace}-taken"), "a", []);
    side.create(stranger.with(metadata(json!({"namespace": "default"})))).await;

    let shadow = Shadow::start(&cluster, "200ms", &[]).await;
    eventually("the shadow would delete the volume", async || {
        holds!(
            shadow
                .summary()
                .await?
                .writes
                .iter()
                .any(|it| it.verb == "delete" && it.object.ends_with("-plain"))
        )
    })
    .await;
    assert!(exists("plain"));
    drop(shadow);

    let _leader = cluster.regent().flags(FLAGS).start().await;
    eventually("the plain directory has gone", async || holds!(!exists("plain"))).await;
    in_phase(&side, "pv/{ns}-linked", "Failed").await;
    assert!(exists("kept/data"));
    in_phase(&side, "pv/{ns}-taken", "Failed").await;
    in_phase(&side, "pod/recycler-for-{ns}-taken --namespace=default", "Pending").await;

    let recycler = "pod/recycler-for-{ns}-used --namespace=default";
    throughout(Duration::from_secs(2), "the used volume waits", async || {
        holds!(get(&side, recycler).await.is_null())
    })
    .await;
    end(&side, "pod/user", "Succeeded").await;
    in_phase(&side, recycler, "Pending").await;
    side.patch("PersistentVolume/{ns}-used", "", &policy("Retain")).await;
    goes(&side, recycler).await;
    std::fs::remove_dir_all(base).unwrap();
}
