//! The admission rules that pods are subject to. Only the server can say whether one refuses a pod, and asking it is a write.

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingAdmissionPolicy, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::core::v1::Namespace;
use regent_runtime::Key;
use regent_runtime::api::Resource;
use regent_runtime::view::Metadata;
use serde::Deserialize;

use super::{Narrow, Reader, Subject};
use crate::object::{Flat, Indexed};

/// A policy has its rules in `spec`, and a configuration of webhooks in `webhooks`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Admission {
    spec: Spec,
    webhooks: Vec<Rules>,
}

impl Indexed for Admission {}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    match_constraints: Rules,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rules {
    #[serde(alias = "resourceRules")]
    rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rule {
    operations: Vec<String>,
    resources: Vec<String>,
}

/// Selectors and conditions are not applied, so some may spare this Namespace.
pub(super) async fn for_pods(reader: &Reader, namespace: &str) -> Vec<String> {
    let own = reader.get::<Namespace, Metadata>(&Key::cluster_scoped(namespace)).await.unwrap_or_default();
    let level = own
        .as_ref()
        .and_then(|it| it.0.labels.get("pod-security.kubernetes.io/enforce"))
        .filter(|it| *it != "privileged");
    let mut rules = Vec::from_iter(level.map(|level| format!("the Namespace's pod security level {level}")));
    let has = |list: &[String], words: &[&str]| list.iter().any(|it| words.contains(&&**it));
    let is_for_pods = |Flat { meta, body, .. }: &Flat<Admission>| {
        let mut all = body.webhooks.iter().chain([&body.spec.match_constraints]).flat_map(|it| &it.rules);
        !meta.key.name.starts_with("regent-fence.")
            && all
                .any(|it| has(&it.operations, &["CREATE", "*"]) && has(&it.resources, &["pods", "*", "*/*"]))
    };
    for kind in [
        Resource::of::<ValidatingAdmissionPolicy>(),
        Resource::of::<ValidatingWebhookConfiguration>(),
        Resource::of::<MutatingWebhookConfiguration>(),
    ] {
        let found = reader.list_of(&kind, "", Narrow::All, &is_for_pods).await.unwrap_or_default();
        rules.extend(found.iter().map(|it| Subject::new(&kind, &it.meta.key).to_string()));
    }
    rules
}
