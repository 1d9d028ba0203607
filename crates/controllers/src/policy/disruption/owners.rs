//! How many pods the owners of a budget's pods ask for.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use k8s_openapi::api::{apps, core};
use regent_runtime::Cache;
use regent_runtime::api::Api;
use regent_runtime::view::{Meta, Owner, Text, decodable_only};

use crate::apps::deployment::Deployment;
use crate::apps::replicaset::ReplicaSet;
use crate::apps::statefulset::StatefulSet;
use crate::discovery::Discovery;
use crate::scale::{self, Reference};
use crate::setup::{Setup, SetupError};
use crate::workload::ownership::controller_of;
use crate::workload::pod::Pod;

pub(super) struct Owners {
    pub(super) deployments: Cache<Deployment>,
    pub(super) sets: Cache<ReplicaSet>,
    pub(super) legacy: Cache<ReplicaSet>,
    pub(super) stateful: Cache<StatefulSet>,
    discovery: Arc<Discovery>,
}

impl Owners {
    pub(super) fn new(setup: &mut Setup<'_>) -> Result<Self, SetupError> {
        Ok(Self {
            deployments: setup.cache::<apps::v1::Deployment, _>(),
            sets: setup.cache::<apps::v1::ReplicaSet, _>(),
            legacy: setup.cache::<core::v1::ReplicationController, _>(),
            stateful: setup.cache::<apps::v1::StatefulSet, _>(),
            discovery: setup.discovery()?,
        })
    }

    /// Pods without a controller add nothing.
    pub(super) async fn want(&self, pods: &[Arc<Pod>], api: &Api) -> Result<i64, scale::Error> {
        // The last of an owner's pods stands for them all, and is a terminating one only if all are.
        let (leaving, staying): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| pod.meta.is_deleting());
        let controlled =
            leaving.into_iter().chain(staying).filter_map(|pod| Some((pod.meta.controller()?, &pod.meta)));
        let one_of_each: BTreeMap<_, _> = controlled.map(|(owner, pod)| (&owner.uid, (owner, pod))).collect();
        let mut sizes = HashMap::new();
        for (owner, pod) in one_of_each.into_values() {
            let (uid, size) = match decodable_only(|| self.cached(pod)) {
                Some(known) => known,
                None => match self.live(owner, &pod.key.namespace, api).await {
                    // A ReplicaSet may be pruned while its last pods are terminating. Nobody wants those any more.
                    Err(scale::Error::Absent(_)) if pod.is_deleting() => continue,
                    size => (owner.uid.clone(), size?),
                },
            };
            sizes.insert(uid, size);
        }
        // The status has 32 bits for it.
        Ok(sizes.values().sum::<i64>().min(i32::MAX.into()))
    }

    /// A Deployment stands for all of its ReplicaSets, so that a surge does not raise the number.
    fn cached(&self, pod: &Meta) -> Option<(Text, i64)> {
        let sized = |meta: &Meta, replicas| Some((meta.uid.clone(), replicas));
        if let Some(set) = controller_of(pod, &self.sets).or_else(|| controller_of(pod, &self.legacy)) {
            return match controller_of(&set.meta, &self.deployments) {
                Some(deployment) => sized(&deployment.meta, deployment.spec.replicas),
                None => sized(&set.meta, set.spec.replicas),
            };
        }
        controller_of(pod, &self.stateful).and_then(|set| sized(&set.meta, set.spec.replicas))
    }

    async fn live(&self, owner: &Owner, namespace: &str, api: &Api) -> Result<i64, scale::Error> {
        let Owner { api_version, kind, name, uid, .. } = owner.clone();
        let reference = Reference { api_version, kind, name };
        let scale = reference.scale_client(namespace, &self.discovery, api).await?.read(api).await?;
        let absent = || scale::Error::Absent(format!("{} {}", owner.kind, owner.name));
        (scale.metadata.uid == uid).then_some(scale.spec.replicas).ok_or_else(absent)
    }
}
