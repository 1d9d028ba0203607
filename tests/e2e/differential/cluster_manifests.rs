//! The objects of the controllers that run the cluster itself. Those without a Namespace are named after one.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use regent::sandbox::PodBehavior::Ignored;
use serde_json::{Value, json};

use super::manifests::{With, behaving, guest_node, metadata, object, pod, spec};

pub const KUBELET_CLIENT: &str = "kube-apiserver-client-kubelet";
pub const NODE_SUBJECT: [&str; 2] = ["system:node:a", "system:nodes"];

pub fn service(name: &str, overlay: Value) -> Value {
    let ports = json!([{"name": "http", "port": 80, "targetPort": 8080}]);
    object("Service", name).with(spec(json!({"selector": {"app": "web"}, "ports": ports}).with(overlay)))
}

/// A pod that is bound, and whose status is the test's to write.
pub fn placed(name: &str, node: &str) -> Value {
    pod(name).with(spec(json!({"nodeName": node}))).with(behaving(Some(Ignored)))
}

pub fn conditions(list: &[(&str, &str)]) -> Value {
    json!({"conditions": Value::from_iter(list.iter().map(|(kind, status)| json!({"type": kind, "status": status})))})
}

pub fn running_at(addresses: &[&str], is_ready: bool) -> Value {
    let all = Value::from_iter(addresses.iter().map(|ip| json!({"ip": ip})));
    json!({"phase": "Running", "podIP": addresses[0], "podIPs": all})
        .with(conditions(&[("Ready", if is_ready { "True" } else { "False" })]))
}

/// `subject` is a common name, and then groups. The same arguments give the same request.
pub fn signing_request(name: &str, signer: &str, subject: &[&str], hosts: &[&str], usages: &[&str]) -> Value {
    // Ed25519 signs without chance.
    static KEY: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap());
    let mut parameters =
        CertificateParams::new(Vec::from_iter(hosts.iter().map(|it| it.to_string()))).unwrap();
    parameters.distinguished_name = DistinguishedName::new();
    let kinds = [DnType::CommonName, DnType::OrganizationName, DnType::CustomDnType(vec![2, 5, 4, 10])];
    kinds.into_iter().zip(subject).for_each(|(kind, text)| parameters.distinguished_name.push(kind, *text));
    parameters
        .distinguished_name
        .push(DnType::CustomDnType(vec![1, 3, 6, 1, 4, 1, 57683, 2]), "someone's uid");
    parameters.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let request = BASE64_STANDARD.encode(parameters.serialize_request(&*KEY).unwrap().pem().unwrap());
    object("CertificateSigningRequest", name).with(spec(
        json!({"request": request, "signerName": format!("kubernetes.io/{signer}"), "usages": usages}),
    ))
}

pub fn approval(kind: &str) -> Value {
    json!({"status": {"conditions": [{"type": kind, "status": "True", "reason": "Test"}]}})
}

pub fn role(name: &str, verb: &str) -> Value {
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": [verb]}]);
    object("ClusterRole", name)
        .with(json!({"rules": rules}))
        .with(metadata(json!({"labels": {"part-of": "{ns}"}})))
}

pub fn aggregate() -> Value {
    object("ClusterRole", "{ns}")
        .with(json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"part-of": "{ns}"}}]}}))
}

/// It has no binding, and so no effect.
pub fn admission_policy() -> Value {
    let rules =
        json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}]);
    object("ValidatingAdmissionPolicy", "{ns}").with(spec(
        json!({"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": "true"}]}),
    ))
}

pub fn quota(name: &str, limited: &[&str], overlay: Value) -> Value {
    object("ResourceQuota", name)
        .with(spec(json!({"hard": Value::from_iter(limited.iter().map(|it| (*it, "1T")))}).with(overlay)))
}

/// Of the class and the driver `{ns}`, which need not exist.
pub fn volume(name: &str, size: &str) -> Value {
    let csi = json!({"driver": "{ns}", "volumeHandle": name});
    let offer = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}, "storageClassName": "{ns}", "csi": csi});
    object("PersistentVolume", &format!("{{ns}}-{name}")).with(spec(offer))
}

pub fn claim(name: &str, size: &str) -> Value {
    let wish = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}, "storageClassName": "{ns}"});
    object("PersistentVolumeClaim", name).with(spec(wish))
}

pub fn attributes_class() -> Value {
    object("VolumeAttributesClass", "{ns}")
        .with(json!({"driverName": "example.com", "parameters": {"a": "b"}}))
}

/// An overlay for a pod, like the next.
pub fn mounting(claim: &str) -> Value {
    spec(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}))
}

pub fn with_ephemeral_volume() -> Value {
    let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": claim("", "1Gi")["spec"]});
    spec(json!({"volumes": [{"name": "data", "ephemeral": {"volumeClaimTemplate": template}}]}))
}

pub fn attaching_node(name: &str) -> Value {
    guest_node(name).with(metadata(
        json!({"annotations": {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}}),
    ))
}

pub fn devices() -> Value {
    json!({"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu", "count": 2}}]}})
}

pub fn device_template() -> Value {
    object("ResourceClaimTemplate", "gpu")
        .with(spec(json!({"metadata": {"labels": {"a": "b"}}, "spec": devices()})))
}

/// The status that the scheduler gives a claim.
pub fn allocated() -> Value {
    json!({"allocation": {"devices": {"results": [{"request": "gpu", "driver": "example.com", "pool": "a", "device": "b"}]}}})
}
