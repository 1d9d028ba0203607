//! The controllers that cannot have a case: stock runs them at its start and then rarely, or on objects of which a
//! cluster has one. Each makes a single write to an object, so a kill cannot come in between.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{FLAGS, manager};
use crate::differential::cluster_manifests::{approval, signing_request};
use crate::differential::manifests::{With, metadata, object, pod, spec, token_secret};
use crate::differential::{Side, World, differences};
use crate::harness::{Cluster, Shadow, eventually, holds};

pub(super) const CONTROLLERS: [&str; 4] = [
    "bootstrap-signer-controller",
    "certificatesigningrequest-cleaner-controller",
    "legacy-serviceaccount-token-cleaner-controller",
    "token-cleaner-controller",
];
const PERIOD: &str = "--legacy-service-account-token-clean-up-period=1s";

fn bootstrap_token(id: &str, expiry: &str) -> Value {
    let data = json!({"token-id": id, "token-secret": "0123456789abcdef", "usage-bootstrap-signing": "true", "expiration": expiry});
    object("Secret", &format!("bootstrap-token-{id}"))
        .with(json!({"type": "bootstrap.kubernetes.io/token", "stringData": data}))
}

async fn plant(cluster: &Cluster) -> [Side<'_>; 2] {
    let [mut system, mut public] =
        ["kube-system", "kube-public"].map(|namespace| Side::new(cluster, namespace, &[]));
    public
        .create(
            object("ConfigMap", "cluster-info")
                .with(json!({"data": {"kubeconfig": "a<b", "jws-kubeconfig-gone00": "x"}})),
        )
        .await;
    system.create(bootstrap_token("live00", "9999-12-31T23:59:59Z")).await;
    system.create(bootstrap_token("past00", "2020-01-01T00:00:00Z")).await;

    let listed = ["idle", "invalid", "mounted", "used"].map(|name| json!({"name": name}));
    cluster
        .kubectl("kube-system")
        .apply(object("ServiceAccount", "old").with(json!({"secrets": listed})))
        .await;
    let filled = json!({"data": {"token": BASE64_STANDARD.encode("x")}});
    for (name, label, day) in [
        ("idle", "a", "b"),
        ("manual", "a", "b"),
        ("mounted", "a", "b"),
        ("invalid", "invalid-since", "2020-01-01"),
        ("used", "last-used", "2999-01-01"),
    ] {
        let labels = metadata(json!({"labels": {format!("kubernetes.io/legacy-token-{label}"): day}}));
        system.create(token_secret(name, "old").with(labels).with(filled.clone())).await;
    }
    let mounting = spec(
        json!({"serviceAccountName": "old", "volumes": [{"name": "v", "secret": {"secretName": "mounted"}}]}),
    );
    system.create(pod("user").with(mounting)).await;
    let since = r#"patch configmap kube-apiserver-legacy-service-account-token-tracking --patch={"data":{"since":"2020-01-01"}}"#;
    system.kubectl.run(since).await;

    for (name, time) in [("denied", "2020-01-01T00:00:00Z"), ("fresh", "2999-01-01T00:00:00Z")] {
        system.create(signing_request(name, "kube-apiserver-client", &["me"], &[], &["client auth"])).await;
        let mut denial = approval("Denied");
        denial["status"]["conditions"][0]["lastUpdateTime"] = time.into();
        system.patch(&format!("CertificateSigningRequest/{name}"), "approval", &denial).await;
    }
    // A token is spared until it is older than the period, and its age is known only to the second.
    tokio::time::sleep(Duration::from_secs(2)).await;
    [system, public]
}

async fn swept(sides: &mut [Side<'_>; 2]) -> [World; 2] {
    eventually("all is swept", async || {
        let [system, public] = [sides[0].observe().await, sides[1].observe().await];
        let is_marked =
            system.get("Secret/idle")["metadata"]["labels"]["kubernetes.io/legacy-token-invalid-since"]
                .is_string();
        let is_signed = public.get("ConfigMap/cluster-info")["data"]["jws-kubeconfig-live00"].is_string();
        let is_done = is_marked
            && is_signed
            && (system.count("Secret"), system.count("CertificateSigningRequest")) == (5, 1);
        holds!(is_done, "{}", system.outline()).map(|()| [system, public])
    })
    .await
}

#[tokio::test]
async fn tokens_and_requests_are_swept_as_stock_sweeps_them_and_as_the_shadow_foretold() {
    let (first, second) = tokio::join!(Cluster::dedicated(), Cluster::dedicated());
    let (mut stocks, mut ours) = tokio::join!(plant(&first), plant(&second));
    let only = format!("--controllers={}", CONTROLLERS.join(","));
    let shadow = Shadow::start(&first, "1s", &[FLAGS, &[&only, PERIOD]].concat()).await;
    let expected = [
        "delete certificatesigningrequests.certificates.k8s.io denied",
        "delete secrets kube-system/bootstrap-token-past00",
        "delete secrets kube-system/invalid",
        "patch secrets kube-system/idle",
        "update configmaps kube-public/cluster-info",
    ];
    let reports = async |expected: &[&str]| {
        let mut writes = Vec::from_iter(
            shadow
                .summary()
                .await?
                .writes
                .iter()
                .map(|it| format!("{} {} {}", it.verb, it.resource, it.object)),
        );
        writes.sort();
        holds!(writes == expected, "{writes:#?}")
    };
    eventually("the shadow reports exactly what is due", async || reports(&expected).await).await;

    let _managers = tokio::join!(
        manager(first.stock().flag(&only).flag(PERIOD)),
        manager(second.regent().flag(&only).flag(PERIOD))
    );
    // Stock's first look at requests mostly comes before its cache has filled, and its next in an hour.
    stocks[0].kubectl.run("delete certificatesigningrequest denied --ignore-not-found").await;
    for (stock, regent) in swept(&mut stocks).await.iter().zip(&swept(&mut ours).await) {
        assert_eq!(differences(stock, regent), Vec::<String>::new());
    }
    eventually("Regent would change nothing that stock has done", async || reports(&[]).await).await;
}
