//! What every Namespace and ServiceAccount is given.

use serde_json::json;

use crate::cases::Case;
use crate::cases::Step::{Create, Delete, Patch};
use crate::differential::manifests::{object, token_secret};

pub(super) fn cases() -> Vec<Case> {
    vec![
        Case {
            controller: "serviceaccount-controller",
            kinds: &[],
            setup: vec![],
            drift: vec![Delete("ServiceAccount/default")],
            would: &["create serviceaccounts default"],
            repaired: |w| w.has("ServiceAccount/default"),
        },
        Case {
            controller: "root-ca-certificate-publisher-controller",
            kinds: &[],
            setup: vec![],
            drift: vec![Patch("ConfigMap/kube-root-ca.crt", json!({"data": {"ca.crt": "wrong"}}))],
            would: &["update configmaps kube-root-ca.crt: data.ca.crt: <hidden> -> <hidden>"],
            repaired: |w| w.get("ConfigMap/kube-root-ca.crt")["data"]["ca.crt"] != "wrong",
        },
        Case {
            controller: "serviceaccount-token-controller",
            kinds: &[],
            setup: vec![Create(object("ServiceAccount", "robot"))],
            drift: vec![Create(token_secret("token", "robot"))],
            would: &["update secrets token: data.token: <hidden>"],
            repaired: |w| w.get("Secret/token")["data"]["token"].is_object(),
        },
    ]
}
