//! The flags that choose and tune controllers.

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::ReplicaSet;
use regent::sandbox::{Signal, User};
use serde_json::Value;

use super::objects::workload;
use crate::harness::{Auth, Cluster, Fault, Match, Replica};
use crate::lifecycle::{GLACIAL, Seat};

const OLD_NAMES: &str = "attachdetach,bootstrapsigner,cloud-node-lifecycle,clusterrole-aggregation,cronjob,\
    csrapproving,csrcleaner,csrsigning,daemonset,deployment,disruption,endpoint,endpointslice,\
    endpointslicemirroring,ephemeral-volume,garbagecollector,horizontalpodautoscaling,job,\
    legacy-service-account-token-cleaner,namespace,nodeipam,nodelifecycle,persistentvolume-binder,\
    persistentvolume-expander,podgc,pv-protection,pvc-protection,replicaset,replicationcontroller,\
    resource-claim-controller,resourcequota,root-ca-cert-publisher,route,service,serviceaccount,\
    serviceaccount-token,statefulset,storage-version-gc,tokencleaner,ttl,ttl-after-finished";

/// Stock starts these only with a cloud provider or a feature gate.
const REFUSED: [&str; 4] = ["cloud-node-lifecycle", "route", "service", "storage-version-gc"];

/// The controllers that a replica says it has.
async fn selected(replica: &Replica) -> BTreeSet<String> {
    let lines = replica.logged("starting Regent").await;
    lines.split([' ', ',', '"']).filter(|word| word.ends_with("-controller")).map(String::from).collect()
}

#[tokio::test]
async fn old_names_mean_what_they_mean_to_stock() {
    let cluster = Cluster::shared().await;
    let seat = Seat::new(cluster);
    // While it leads, the other two touch nothing.
    let leader = seat.regent(GLACIAL).start().await;
    leader.leads().await;
    let flag = OLD_NAMES
        .split(',')
        .map(|name| if REFUSED.contains(&name) { format!("-{name}") } else { name.into() });
    let flag = format!("--controllers={}", Vec::from_iter(flag).join(","));
    let stock = seat.worker(cluster.stock(), GLACIAL).flag(&flag).start().await;
    let regent = seat.worker(cluster.regent(), GLACIAL).flag(&flag).start().await;

    stock.passes("/healthz").await;
    let config = stock.get("/configz", Auth::Certificate(User::admin())).await.unwrap().body;
    let config: Value = serde_json::from_str(&config).unwrap();
    let names = config["kubecontrollermanager.config.k8s.io"]["Generic"]["Controllers"].clone();
    let mut names: BTreeSet<String> = serde_json::from_value(names).unwrap();
    names.retain(|name| !name.starts_with('-'));
    assert_eq!(selected(&regent).await, names);
}

#[tokio::test]
async fn start_interval_garbage_collection_and_shutdown_timeout_are_honoured() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.inhabitable("settings").await, cluster.proxy());
    let flags = [
        "--controllers=garbagecollector,replicaset,serviceaccount",
        "--enable-garbage-collector=false",
        "--controller-start-interval=1h",
        "--controller-shutdown-timeout=1s",
    ];
    let leader = cluster.regent().via(&proxy).flags(flags).start().await;
    let hanging = proxy.inject(Match::write("/pods"), Fault::Swallow);
    cluster.create::<ReplicaSet>(&namespace, workload("web", 1)).await;
    hanging.hit().await;
    let active = async |name| leader.metric("regent_controller_active", &[("controller", name)]).await.ok();
    assert_eq!(active("garbage-collector-controller").await, None);
    assert_eq!(active("serviceaccount-controller").await, Some(0.0));

    leader.signal(Signal::Terminate);
    assert_eq!(leader.exit_code().await, Some(4));
    let line = leader.logged("the drain overran 1.0s").await;
    assert!(line.contains(&format!("[replicaset-controller on {namespace}/web]")), "{line}");
    assert_ne!(Seat::named(&cluster, "kube-controller-manager").holder().await, "");
}

#[tokio::test]
async fn the_machines_authorities_are_trusted_but_never_published() {
    let cluster = Cluster::dedicated().await;
    let path = cluster.kubeconfig(&regent::sandbox::User::controller_manager()).unwrap();
    let mut kubeconfig: serde_json::Value =
        serde_saphyr::from_str(&std::fs::read_to_string(&path).unwrap()).unwrap();
    let server = kubeconfig["clusters"][0]["cluster"]["server"].take();
    kubeconfig["clusters"][0]["cluster"] = serde_json::json!({"server": server});
    std::fs::write(&path, kubeconfig.to_string()).unwrap();
    let trusted = cluster.path(regent::sandbox::File::CaCertificate).display().to_string();
    let _leader = cluster
        .regent()
        .kubeconfig(path)
        .without("--root-ca-file")
        .env("SSL_CERT_FILE", trusted)
        .start()
        .await;
    let kubectl = cluster.kubectl("default");
    kubectl.run("wait --for=create --timeout=90s configmap/kube-root-ca.crt").await;
    assert_eq!(
        kubectl.run("get configmap/kube-root-ca.crt --output=jsonpath={.data}").await,
        r#"{"ca.crt":""}"#
    );
}
