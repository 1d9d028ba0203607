//! Who a client is, and the proof.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

/// An identity that a client certificate can carry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub(super) name: String,
    pub(super) group: Option<String>,
}

impl User {
    /// A user who may do only what RBAC grants to `name`.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), group: None }
    }

    /// `admin`, who may do anything.
    pub fn admin() -> Self {
        Self::named("admin").in_group("system:masters")
    }

    /// `system:kube-controller-manager`, who has kube-controller-manager's roles.
    pub fn controller_manager() -> Self {
        Self::named("system:kube-controller-manager")
    }

    /// Sets the user's group.
    #[must_use]
    pub fn in_group(self, group: impl Into<String>) -> Self {
        Self { group: Some(group.into()), ..self }
    }
}

/// A certificate and its private key.
#[derive(Clone)]
#[non_exhaustive]
pub struct Credentials {
    /// The certificate, as PEM.
    pub certificate: String,
    /// The PKCS #8 key, as PEM.
    pub key: String,
}

impl Credentials {
    pub(super) fn kubeconfig(&self, server: &str, authority: &str) -> serde_json::Value {
        let data = |pem: &str| BASE64_STANDARD.encode(pem);
        let cluster = json!({"server": server, "certificate-authority-data": data(authority)});
        let user =
            json!({"client-certificate-data": data(&self.certificate), "client-key-data": data(&self.key)});
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": user}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        })
    }
}

impl std::fmt::Debug for Credentials {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}
