//! One scenario's Namespace on one control plane.

use std::collections::BTreeMap;

use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch};
use kube::core::GroupVersion;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::World;
use super::normalize::Normalizer;

use crate::harness::{Cluster, Kubectl, Verb};

/// One of these belongs to the Namespace that its label `scenario` names. [`Side::create`] adds the label.
const CLUSTER_SCOPED: &[&str] = &[
    "CSIDriver",
    "CSINode",
    "CertificateSigningRequest",
    "ClusterRole",
    "ClusterTrustBundle",
    "DeviceClass",
    "DeviceTaintRule",
    "IPAddress",
    "Node",
    "PersistentVolume",
    "ResourceSlice",
    "ServiceCIDR",
    "StorageClass",
    "StorageVersionMigration",
    "ValidatingAdmissionPolicy",
    "VolumeAttributesClass",
];

pub struct Side<'a> {
    pub cluster: &'a Cluster,
    pub kubectl: Kubectl,
    pub normalizer: Normalizer,
    pub namespace: String,
    client: Client,
    kinds: BTreeMap<String, ApiResource>,
    /// By `Kind/name`, of the objects that the scenario made.
    uids: BTreeMap<String, String>,
    audit_offset: u64,
    creations: BTreeMap<String, usize>,
    uncounted: Vec<&'static str>,
}

impl<'a> Side<'a> {
    /// Beyond `kinds`, a kind is observed once the scenario has created one.
    pub fn new(cluster: &'a Cluster, namespace: &str, kinds: &[(&str, &str)]) -> Self {
        let mut side = Self {
            cluster,
            kubectl: cluster.kubectl(namespace),
            normalizer: Normalizer::default(),
            client: cluster.admin(),
            namespace: namespace.into(),
            kinds: BTreeMap::new(),
            uids: BTreeMap::new(),
            audit_offset: cluster.audit_end(),
            creations: BTreeMap::new(),
            uncounted: Vec::new(),
        };
        kinds.iter().for_each(|(version, kind)| side.also_observe(version, kind));
        side
    }

    pub fn also_observe(&mut self, api_version: &str, kind: &str) {
        self.kinds.entry(kind.into()).or_insert_with(|| resource(api_version, kind));
    }

    pub fn api(&self, kind: &str) -> Api<DynamicObject> {
        self.api_in(&self.namespace, kind)
    }

    fn api_in(&self, namespace: &str, kind: &str) -> Api<DynamicObject> {
        if ["Namespace", "VolumeAttachment"].contains(&kind) || CLUSTER_SCOPED.contains(&kind) {
            Api::all_with(self.client.clone(), &self.kinds[kind])
        } else {
            Api::namespaced_with(self.client.clone(), namespace, &self.kinds[kind])
        }
    }

    /// In any text, `{ns}` stands for the Namespace.
    fn filled(&self, value: &Value) -> Value {
        value.to_string().replace("{ns}", &self.namespace).parse().unwrap()
    }

    fn locate(&self, key: &str) -> (Api<DynamicObject>, String) {
        let (kind, name) = key.split_once('/').unwrap();
        (self.api(kind), name.replace("{ns}", &self.namespace))
    }

    /// Merges `patch` into the object `Kind/name`, through `subresource` unless that is empty.
    pub async fn patch(&self, key: &str, subresource: &str, patch: &Value) {
        let ((api, name), patch) = (self.locate(key), Patch::Merge(self.filled(patch)));
        match subresource {
            "" => api.patch(&name, &Default::default(), &patch).await.unwrap(),
            _ => api.patch_subresource(subresource, &name, &Default::default(), &patch).await.unwrap(),
        };
    }

    /// Says, as their driver would, that all volumes are attached.
    pub async fn attach(&self) {
        for attachment in self.list(&self.kinds["VolumeAttachment"]).await {
            let key = format!("VolumeAttachment/{}", text(&attachment["metadata"]["name"]));
            self.patch(&key, "status", &json!({"status": {"attached": true}})).await;
        }
    }

    pub async fn delete(&self, key: &str) {
        let (api, name) = self.locate(key);
        api.delete(&name, &DeleteParams::background()).await.unwrap();
    }

    pub async fn create(&mut self, manifest: Value) {
        let mut manifest = self.filled(&manifest);
        // UIDs differ between the sides, so a manifest names its owners without them.
        for owner in manifest
            .pointer_mut("/metadata/ownerReferences")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            if owner.get("uid").is_none() {
                owner["uid"] =
                    json!(self.uids[&format!("{}/{}", text(&owner["kind"]), text(&owner["name"]))]);
            }
        }
        let kind = text(&manifest["kind"]).to_owned();
        self.also_observe(text(&manifest["apiVersion"]), &kind);
        if CLUSTER_SCOPED.contains(&&*kind) {
            manifest["metadata"]["labels"]["scenario"] = json!(self.namespace);
        }
        let object: DynamicObject = serde_json::from_value(manifest).unwrap();
        let api = self.api_in(object.metadata.namespace.as_ref().unwrap_or(&self.namespace), &kind);
        let created = api.create(&Default::default(), &object).await.unwrap();
        self.uids.insert(format!("{kind}/{}", created.name_any()), created.uid().unwrap());
        self.normalizer.learn(&[serde_json::to_value(created).unwrap()]);
    }

    pub async fn observe(&mut self) -> World {
        let lists = self.kinds.values().map(|kind| self.list(kind));
        let objects = futures::future::join_all(lists).await.concat();
        self.normalizer.learn(&objects);
        self.count_creations();
        let mut counted = self.creations.clone();
        counted.retain(|resource, _| !self.uncounted.contains(&&**resource));
        World::new(objects.into_iter().map(|object| self.normalizer.object(object)), &counted)
    }

    async fn list(&self, kind: &ApiResource) -> Vec<Value> {
        let mut params = ListParams::default();
        if kind.kind == "Namespace" {
            params = params.fields(&format!("metadata.name={}", self.namespace));
        } else if CLUSTER_SCOPED.contains(&&*kind.kind) {
            params = params.labels(&format!("scenario={}", self.namespace));
        }
        let list = self.api(&kind.kind).list(&params).await.unwrap();
        let typed = list.items.into_iter().map(|object| {
            let mut object = serde_json::to_value(object).unwrap();
            object["kind"] = json!(kind.kind);
            object
        });
        // A controller makes these, so they go by their driver or their node.
        let is_ours = |spec: &Value| {
            spec["attacher"] == *self.namespace
                || text(&spec["nodeName"]).contains(&format!("-{}-", self.namespace))
        };
        typed.filter(|it| kind.kind != "VolumeAttachment" || is_ours(&it["spec"])).collect()
    }

    /// Leaves out of every later [`World`] how many objects of this resource the manager has made.
    pub fn stop_counting(&mut self, resource: &'static str) {
        self.uncounted.push(resource);
    }

    /// How many objects of this resource the manager had made at the last look, whether counted or not.
    pub fn created(&self, resource: &str) -> usize {
        self.creations.get(resource).copied().unwrap_or(0)
    }

    /// An object that is made and removed between two checkpoints shows only in the audit log.
    fn count_creations(&mut self) {
        let needle = format!("/namespaces/{}/", self.namespace);
        for event in self.cluster.audit_since(&mut self.audit_offset, &needle) {
            let whole_object = event.object.subresource.is_empty() && event.object.resource != "events";
            // Stock may replace a slice where it could have kept it.
            let whole_object = whole_object && event.object.resource != "endpointslices";
            let by_manager = event.user.username.strip_prefix("system:").is_some_and(|it| it != "apiserver");
            if event.verb == Verb::Create && event.succeeded() && whole_object && by_manager {
                *self.creations.entry(event.object.resource).or_default() += 1;
            }
        }
    }
}

fn resource(api_version: &str, kind: &str) -> ApiResource {
    let GroupVersion { group, version } = api_version.parse().unwrap();
    ApiResource::from_gvk(&GroupVersionKind::gvk(&group, &version, kind))
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
