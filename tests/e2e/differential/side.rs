//! One scenario's Namespace on one control plane.

use std::collections::BTreeMap;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::core::GroupVersion;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::World;
use super::normalize::Normalizer;
use super::rig::Station;
use crate::harness::{Kubectl, Verb};

/// What every scenario compares. Any other kind is compared once the scenario has created one.
const KINDS: &[(&str, &str)] = &[
    ("apps/v1", "Deployment"),
    ("apps/v1", "ReplicaSet"),
    ("v1", "ConfigMap"),
    ("v1", "Event"),
    ("v1", "Namespace"),
    ("v1", "Pod"),
    ("v1", "ReplicationController"),
    ("v1", "Secret"),
    ("v1", "ServiceAccount"),
];

pub struct Side {
    pub station: &'static Station,
    pub kubectl: Kubectl,
    pub normalizer: Normalizer,
    client: Client,
    namespace: String,
    kinds: BTreeMap<String, ApiResource>,
    /// By `Kind/name`, of the objects that the scenario made.
    uids: BTreeMap<String, String>,
    audit_offset: u64,
    creations: BTreeMap<String, usize>,
}

impl Side {
    pub fn new(station: &'static Station, namespace: &str) -> Self {
        Self {
            station,
            kubectl: station.cluster.kubectl(namespace),
            normalizer: Normalizer::default(),
            client: station.cluster.admin(),
            namespace: namespace.into(),
            kinds: KINDS.iter().map(|&(version, kind)| (kind.into(), resource(version, kind))).collect(),
            uids: BTreeMap::new(),
            audit_offset: 0,
            creations: BTreeMap::new(),
        }
    }

    pub fn api(&self, kind: &str) -> Api<DynamicObject> {
        self.api_in(&self.namespace, kind)
    }

    fn api_in(&self, namespace: &str, kind: &str) -> Api<DynamicObject> {
        match kind {
            "Namespace" => Api::all_with(self.client.clone(), &self.kinds[kind]),
            _ => Api::namespaced_with(self.client.clone(), namespace, &self.kinds[kind]),
        }
    }

    pub async fn create(&mut self, mut manifest: Value) {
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
        self.kinds.entry(kind.clone()).or_insert_with(|| resource(text(&manifest["apiVersion"]), &kind));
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
        World::new(objects.into_iter().map(|object| self.normalizer.object(object)), &self.creations)
    }

    async fn list(&self, kind: &ApiResource) -> Vec<Value> {
        let mut params = ListParams::default();
        if kind.kind == "Namespace" {
            params = params.fields(&format!("metadata.name={}", self.namespace));
        }
        let list = self.api(&kind.kind).list(&params).await.unwrap();
        let typed = list.items.into_iter().map(|object| {
            let mut object = serde_json::to_value(object).unwrap();
            object["kind"] = json!(kind.kind);
            object
        });
        typed.collect()
    }

    /// An object that is made and removed between two checkpoints shows only in the audit log.
    fn count_creations(&mut self) {
        let needle = format!("/namespaces/{}/", self.namespace);
        for event in self.station.cluster.audit_since(&mut self.audit_offset, &needle) {
            let whole_object = event.object.subresource.is_empty() && event.object.resource != "events";
            let by_manager = event.user.username.starts_with("system:");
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
