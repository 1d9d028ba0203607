//! Manifests, and waits for what becomes of them.

use futures::{StreamExt, stream};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::harness::{AuditEvent, Cluster, Verb, ensure, eventually, holds};

pub const GROUP: &str = "example.com";

/// A Deployment or a ReplicaSet.
pub fn workload(name: &str, replicas: i32) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "app", "image": "app:1"}]}});
    json!({
        "metadata": {"name": name},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template},
    })
}

/// The metadata of an object that `owner` owns.
pub fn owned_by(name: &str, api_version: &str, kind: &str, owner: &impl ResourceExt) -> Value {
    let reference =
        json!({"apiVersion": api_version, "kind": kind, "name": owner.name_any(), "uid": owner.uid()});
    json!({"metadata": {"name": name, "ownerReferences": [reference]}})
}

/// A namespaced CRD in [`GROUP`], stored as `v1` and also served as `v2`.
pub fn definition(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let version = |name| json!({"name": name, "served": true, "storage": name == "v1", "schema": {"openAPIV3Schema": {"type": "object"}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{GROUP}")},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version("v1"), version("v2")]},
    })
}

pub async fn in_parallel(work: impl Iterator<Item = impl Future<Output = ()>>) {
    stream::iter(work).for_each_concurrent(16, |each| each).await;
}

impl Cluster {
    /// A new Namespace in which pods can be created.
    pub async fn inhabitable(&self, prefix: &str) -> String {
        let namespace = self.namespace(prefix).await;
        let account = serde_json::from_value(json!({"metadata": {"name": "default"}})).unwrap();
        let created = self.api::<ServiceAccount>(&namespace).create(&Default::default(), &account).await;
        assert!(
            created.is_ok()
                || matches!(&created, Err(kube::Error::Api(status)) if status.is_already_exists())
        );
        namespace
    }

    /// Creates an object of a CRD that may have only just been defined.
    pub async fn create_custom(&self, namespace: &str, kind: &str, mut manifest: Value) -> DynamicObject {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, "v1", kind));
        (manifest["apiVersion"], manifest["kind"]) = (resource.api_version.as_str().into(), kind.into());
        let api = Api::namespaced_with(self.admin(), namespace, &resource);
        let object = serde_json::from_value(manifest).unwrap();
        eventually("the CRD is served", async || Ok(api.create(&Default::default(), &object).await?)).await
    }

    pub async fn pods(&self, namespace: &str) -> Vec<Pod> {
        self.api(namespace).list(&Default::default()).await.unwrap().items
    }

    pub async fn has_pods(&self, namespace: &str, count: usize) {
        eventually(&format!("there are {count} pods"), async || {
            let found = self.pods(namespace).await.len();
            ensure!(found == count, "there are {found}");
            Ok(())
        })
        .await;
    }

    /// The pod creations that committed, by the server's own record.
    pub fn pod_creations(&self, namespace: &str) -> Vec<AuditEvent> {
        let mut events = self.audit_since(&mut 0, &format!("/namespaces/{namespace}/pods"));
        events.retain(|event| {
            event.verb == Verb::Create && event.object.subresource.is_empty() && event.succeeded()
        });
        events
    }

    pub async fn change_deployment(&self, namespace: &str, name: &str, spec: Value) {
        let patch = Patch::Merge(json!({"spec": spec}));
        self.api::<Deployment>(namespace).patch(name, &Default::default(), &patch).await.unwrap();
    }

    pub async fn rolls_out(&self, namespace: &str, name: &str) {
        self.kubectl(namespace).run(&format!("rollout status deployment/{name}")).await;
    }

    /// `object` is as kubectl names it.
    pub async fn has(&self, namespace: &str, object: &str) -> bool {
        !self
            .kubectl(namespace)
            .run(&format!("get {object} --ignore-not-found --output=name"))
            .await
            .is_empty()
    }

    pub async fn loses(&self, namespace: &str, object: &str) {
        eventually(&format!("{object} is gone"), async || holds!(!self.has(namespace, object).await)).await;
    }

    pub async fn reports(&self, namespace: &str, reason: &str) {
        let events = format!("events --field-selector=reason={reason}");
        eventually(&format!("there is a {reason} event"), async || {
            holds!(self.has(namespace, &events).await)
        })
        .await;
    }
}
