//! Controllers of the network, of nodes, and of who may do what.

use serde_json::json;

use crate::cases::Case;
use crate::cases::Step::{Approve, Create, Patch, Status, Until};
use crate::differential::World;
use crate::differential::cluster_manifests::{
    KUBELET_CLIENT, NODE_SUBJECT, admission_policy, aggregate, conditions, placed, quota, role, running_at,
    service, signing_request,
};
use crate::differential::manifests::{With, guest_node, held, metadata, object, spec};

const NODE: &str = "Node/guest-{ns}-a";
const REQUEST: &str = "CertificateSigningRequest/{ns}";
const SLICES: &[(&str, &str)] = &[("v1", "Endpoints"), ("discovery.k8s.io/v1", "EndpointSlice")];

fn slice_has(w: &World, address: &str) -> bool {
    w.get("EndpointSlice/web-*")["endpoints"][0]["addresses"][0] == address
}

fn is_settled(w: &World, taints: usize) -> bool {
    let node = w.get(NODE);
    node["spec"]["podCIDR"].is_string()
        && node["metadata"]["annotations"].is_object()
        && node["spec"]["taints"].as_array().map_or(0, Vec::len) == taints
}

pub(super) fn cases() -> Vec<Case> {
    let manual = |ip| json!({"subsets": [{"addresses": [{"ip": ip}]}]});
    let request =
        |signer| signing_request("{ns}", signer, &NODE_SUBJECT, &[], &["digital signature", "client auth"]);
    let is_issued = |w: &World| w.get(REQUEST)["status"]["certificate"].is_object();
    vec![
        Case {
            controller: "endpoints-controller endpointslice-controller",
            kinds: SLICES,
            setup: vec![
                Create(placed("web", "node-0")),
                Status("Pod/web", running_at(&["10.1.0.1"], true)),
                Create(service("web", json!({}))),
                Until(|w| slice_has(w, "10.1.0.1") && w.get("Endpoints/web")["subsets"].is_array()),
            ],
            drift: vec![Status("Pod/web", running_at(&["10.1.0.2"], false))],
            would: &["update endpoints web", "update endpointslices.discovery.k8s.io web-#"],
            repaired: |w| {
                slice_has(w, "10.1.0.2")
                    && w.get("Endpoints/web")["subsets"][0]["notReadyAddresses"].is_array()
            },
        },
        Case {
            controller: "endpointslice-mirroring-controller",
            kinds: SLICES,
            setup: vec![Create(service("web", json!({"selector": null})))],
            drift: vec![Create(object("Endpoints", "web").with(manual("10.1.0.1")))],
            would: &["create endpointslices.discovery.k8s.io web-*"],
            repaired: |w| slice_has(w, "10.1.0.1"),
        },
        Case {
            controller: "service-cidr-controller",
            kinds: &[],
            setup: vec![],
            drift: vec![Create(object("ServiceCIDR", "{ns}").with(spec(json!({"cidrs": ["10.96.0.0/24"]}))))],
            would: &["update servicecidrs.networking.k8s.io {ns}"],
            repaired: |w| w.get("ServiceCIDR/{ns}")["status"]["conditions"].is_array(),
        },
        Case {
            controller: "node-ipam-controller ttl-controller",
            kinds: &[],
            setup: vec![],
            drift: vec![Create(guest_node("a"))],
            would: &[
                "patch nodes guest-{ns}-a: spec.podCIDR: #",
                "patch nodes guest-{ns}-a: #/ttl: \"0\"",
                "patch nodes guest-{ns}-a",
            ],
            repaired: |w| is_settled(w, 0),
        },
        Case {
            controller: "node-lifecycle-controller",
            kinds: &[],
            setup: vec![
                Create(
                    guest_node("a")
                        .with(metadata(json!({"labels": {"topology.kubernetes.io/zone": "{ns}"}}))),
                ),
                Status(NODE, conditions(&[("Ready", "True")])),
                Until(|w| is_settled(w, 0)),
            ],
            drift: vec![Status(NODE, conditions(&[("Ready", "False")]))],
            would: &["patch nodes guest-{ns}-a: #NoSchedule#", "patch nodes guest-{ns}-a: #NoExecute#"],
            repaired: |w| is_settled(w, 2),
        },
        Case {
            controller: "taint-eviction-controller",
            kinds: &[],
            setup: vec![
                Create(guest_node("a")),
                Create(placed("web", "guest-{ns}-a").with(held())),
                Until(|w| is_settled(w, 0)),
            ],
            drift: vec![Patch(
                NODE,
                spec(json!({"taints": [{"key": "example.com/leave", "effect": "NoExecute"}]})),
            )],
            would: &["patch pods/status web", "delete pods web"],
            repaired: |w| w.get("Pod/web")["metadata"]["deletionTimestamp"].is_string(),
        },
        Case {
            controller: "certificatesigningrequest-approving-controller",
            kinds: &[],
            setup: vec![],
            drift: vec![Create(request(KUBELET_CLIENT))],
            would: &["update certificatesigningrequests.certificates.k8s.io/approval {ns}"],
            repaired: is_issued,
        },
        Case {
            controller: "certificatesigningrequest-signing-controller",
            kinds: &[],
            setup: vec![Create(request("kube-apiserver-client"))],
            drift: vec![Approve(REQUEST)],
            would: &[
                "update certificatesigningrequests.certificates.k8s.io/status {ns}: status.certificate: <hidden>",
            ],
            repaired: is_issued,
        },
        Case {
            controller: "clusterrole-aggregation-controller",
            kinds: &[],
            setup: vec![Create(aggregate())],
            drift: vec![Create(role("{ns}-a", "get"))],
            would: &["update clusterroles.rbac.authorization.k8s.io {ns}"],
            repaired: |w| w.get("ClusterRole/{ns}")["rules"].is_array(),
        },
        Case {
            controller: "resourcequota-controller",
            kinds: &[],
            setup: vec![],
            drift: vec![Create(quota("all", &["pods", "configmaps"], json!({})))],
            would: &[r#"update resourcequotas/status all: status.used.configmaps: "1""#],
            repaired: |w| w.get("ResourceQuota/all")["status"]["used"]["configmaps"] == "1",
        },
        Case {
            controller: "validatingadmissionpolicy-status-controller",
            kinds: &[],
            setup: vec![],
            drift: vec![Create(admission_policy())],
            would: &["update validatingadmissionpolicies.admissionregistration.k8s.io/status {ns}"],
            repaired: |w| w.is_observed("ValidatingAdmissionPolicy/{ns}"),
        },
    ]
}
