//! Signing requests and aggregated roles.

use regent::sandbox::User;
use serde_json::json;

use crate::differential::cluster_manifests::{
    KUBELET_CLIENT, NODE_SUBJECT, aggregate, approval, role, signing_request,
};
use crate::differential::manifests::{With, metadata, spec};
use crate::differential::{Scenario, World};

const CLIENT: &[&str] = &["digital signature", "client auth"];
const SERVING: &[&str] = &["digital signature", "key encipherment", "server auth"];

fn is_issued(w: &World, key: &str) -> bool {
    w.get(key)["status"]["certificate"].is_object()
}

/// Every request also asks to be a CA, and for a UID.
#[tokio::test]
async fn the_signers_issue_and_refuse_the_same_requests() {
    let node = &NODE_SUBJECT[..];
    let requests = [
        (KUBELET_CLIENT, node, &[][..], CLIENT, true),
        (KUBELET_CLIENT, &["system:node:a", "system:nodes", "system:masters"], &[], CLIENT, false),
        (KUBELET_CLIENT, &["admin", "system:nodes"], &[], CLIENT, false),
        (KUBELET_CLIENT, node, &["kubernetes"], CLIENT, false),
        (KUBELET_CLIENT, node, &[], SERVING, false),
        (KUBELET_CLIENT, node, &[], &["digital signature", "client auth", "cert sign"], false),
        ("kubelet-serving", node, &["10.1.0.1", "a.example.com"], SERVING, true),
        ("kubelet-serving", node, &[], SERVING, false),
        ("kubelet-serving", &["kubernetes"], &["kubernetes"], SERVING, false),
        ("kubelet-serving", node, &["a"], &["digital signature", "server auth", "client auth"], false),
        ("kube-apiserver-client", &["zoë", "b", "a"], &["a"], &["client auth"], true),
        ("kube-apiserver-client", &["me"], &[], &["client auth", "server auth"], false),
    ];
    let mut s = Scenario::new("signing").await;
    let keys = Vec::from_iter(
        (0..requests.len()).map(|at| format!("CertificateSigningRequest/{}-{at}", s.namespace)),
    );
    for (at, (signer, subject, hosts, usages, _)) in requests.iter().enumerate() {
        let life = spec(json!({"expirationSeconds": (at == 6).then_some(3600)}));
        s.create(signing_request(&format!("{{ns}}-{at}"), signer, subject, hosts, usages).with(life)).await;
    }
    s.checkpoint("only a kubelet's is approved", |w| {
        keys.iter().filter(|key| w.get(key)["status"] != json!({})).eq(&keys[..1]) && is_issued(w, &keys[0])
    })
    .await;
    for (key, side) in keys[1..].iter().flat_map(|key| s.sides.iter().map(move |side| (key, side))) {
        side.patch(key, "approval", &approval("Approved")).await;
    }
    s.checkpoint("answered", |w| {
        keys.iter().zip(&requests).all(|(key, request)| {
            if request.4 { is_issued(w, key) } else { w.reason(key, "Failed") == "SignerValidationFailure" }
        })
    })
    .await;
}

#[tokio::test]
async fn a_node_may_renew_its_own_certificate_and_no_other() {
    let mut s =
        Scenario::new("renewal").await.comparing("certificates.k8s.io/v1", "CertificateSigningRequest");
    s.kubectl(&format!("create clusterrolebinding {} --group=system:nodes --clusterrole=system:certificates.k8s.io:certificatesigningrequests:selfnodeclient", s.namespace)).await;
    for (side, name) in s.sides.iter().flat_map(|side| [(side, "a"), (side, "b")]) {
        let request =
            signing_request(&format!("{}-{name}", s.namespace), KUBELET_CLIENT, &NODE_SUBJECT, &[], CLIENT);
        let request =
            serde_json::from_value(request.with(metadata(json!({"labels": {"scenario": s.namespace}}))))
                .unwrap();
        let client = side
            .cluster
            .client(&User::named(format!("system:node:{name}")).in_group("system:nodes"))
            .unwrap();
        let api = kube::Api::<k8s_openapi::api::certificates::v1::CertificateSigningRequest>::all(client);
        api.create(&Default::default(), &request).await.unwrap();
    }
    let [own, other] = ["a", "b"].map(|name| format!("CertificateSigningRequest/{}-{name}", s.namespace));
    s.checkpoint("answered", |w| is_issued(w, &own) && w.get(&other)["status"] == json!({})).await;
}

#[tokio::test]
async fn an_aggregated_role_follows_its_parts() {
    let mut s = Scenario::new("aggregation").await;
    let key = format!("ClusterRole/{}", s.namespace);
    let rules = |count| {
        let key = &key;
        move |w: &World| w.get(key)["rules"].as_array().map_or(0, Vec::len) == count
    };
    for manifest in [role("{ns}-b", "get"), role("{ns}-a", "list"), role("{ns}-c", "get"), aggregate()] {
        s.create(manifest).await;
    }
    s.checkpoint("gathered", rules(2)).await;
    s.delete("ClusterRole/{ns}-a").await;
    s.checkpoint("narrowed", rules(1)).await;
    s.delete("ClusterRole/{ns}-b").await;
    s.delete("ClusterRole/{ns}-c").await;
    s.checkpoint("revoked", rules(0)).await;
    s.patch(&key, json!({"rules": role("", "watch")["rules"]})).await;
    s.checkpoint("a user's rules stay while nothing is selected", rules(1)).await;
}
