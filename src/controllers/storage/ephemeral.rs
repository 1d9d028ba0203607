//! Makes the claim of each of a pod's ephemeral volumes.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{self, PersistentVolumeClaim};
use prometheus::{IntCounter, register_int_counter_with_registry};
use serde_json::{Value, json};

use crate::cache::{AnyCache, Cache, Key, Term};
use crate::client::{Api, Error};
use crate::controllers::each::{Tender, keys, wake};
use crate::controllers::setup::{Setup, SetupError};
use crate::controllers::workload::claim::Claim;
use crate::controllers::workload::ownership::controller_reference;
use crate::controllers::workload::pod::Pod;
use crate::reconcile::{Action, Context, Failure, Queue, Settings};

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let registry = setup.manager.registry();
    let controller = Controller {
        pods: setup.cache::<v1::Pod, _>(),
        claims: setup.cache::<PersistentVolumeClaim, _>(),
        attempts: register_int_counter_with_registry!(
            "ephemeral_volume_controller_create_total",
            "Attempts to create a claim.",
            registry
        )?,
        failures: register_int_counter_with_registry!(
            "ephemeral_volume_controller_create_failures_total",
            "Attempts that failed.",
            registry
        )?,
    };
    let settings = Settings {
        queue: "ephemeral_volume".into(),
        component: "ephemeral_volume".into(),
        caches: vec![controller.pods.clone(), controller.claims.clone()],
        workers: setup.settings.storage.ephemeral_workers,
        ..named
    };
    setup.add_creator(settings, Arc::new(controller));
    Ok(())
}

struct Controller {
    pods: Arc<Cache<Pod>>,
    claims: Arc<Cache<Claim>>,
    attempts: IntCounter,
    failures: IntCounter,
}

impl Controller {
    /// Read from the server, since the cache keeps only fields that we know. `None` if the pod has gone.
    async fn template(&self, pod: &Pod, claim: &str, api: &Api) -> Result<Option<Value>, Error> {
        let Some(json) = api.get(pod.meta.key.path(self.resource())).await? else { return Ok(None) };
        let live: Value = serde_json::from_slice(&json)?;
        let volumes = live["spec"]["volumes"].as_array().filter(|_| live["metadata"]["uid"] == *pod.meta.uid);
        let name = claim.get(pod.meta.key.name.len() + 1..);
        let volume = volumes.into_iter().flatten().find(|volume| volume["name"].as_str() == name);
        Ok(volume.map(|volume| volume["ephemeral"]["volumeClaimTemplate"].clone()))
    }
}

impl Tender for Controller {
    type Object = Pod;

    fn objects(&self) -> &Cache<Pod> {
        &self.pods
    }

    fn concerns(&self, pod: &Pod) -> bool {
        !pod.meta.is_deleting() && pod.rare().mounts.iter().any(|mount| mount.is_ephemeral)
    }

    fn follow(self: &Arc<Self>, queue: &Queue<Key>) {
        let pods = self.pods.clone();
        wake(&self.claims, queue, move |claim| {
            keys(
                pods.find([Term::Referring {
                    namespace: &claim.meta.key.namespace,
                    name: &claim.meta.key.name,
                }]),
            )
        });
    }

    async fn tend(&self, pod: &Pod, Context { api, events, .. }: &Context) -> Result<Action, Failure> {
        for name in pod.rare().mounts.iter().filter(|mount| mount.is_ephemeral).map(|mount| &mount.claim) {
            if let Some(claim) = self.claims.get(&pod.meta.key.sibling(name.clone())) {
                if !claim.is_mounted_by(pod) {
                    events.warn(
                        &self.about(pod),
                        "FailedBinding",
                        format!("Claim {name} is not this pod's; delete it, or rename the volume"),
                    );
                }
                continue;
            }
            let Some(template) = self.template(pod, name, api).await? else { continue };
            let (given, owner) = (&template["metadata"], controller_reference(self.resource(), &pod.meta));
            let metadata = json!({"name": name, "labels": given["labels"], "annotations": given["annotations"], "ownerReferences": [owner]});
            let collection = self.claims.source().resource.collection(&pod.meta.key.namespace);
            self.attempts.inc();
            match api.create(collection, &json!({"metadata": metadata, "spec": template["spec"]})).await {
                Ok(_) => {}
                // The cache will soon show it, or the pod is about to go.
                Err(error) if error.is_already_exists() || error.is_namespace_terminating() => {}
                Err(error) => {
                    if error.is_news() {
                        self.failures.inc();
                        events.warn(
                            &self.about(pod),
                            "FailedBinding",
                            format!("Cannot create claim {name}: {error}"),
                        );
                    }
                    return Err(error.into());
                }
            }
        }
        Ok(Action::await_change())
    }
}
