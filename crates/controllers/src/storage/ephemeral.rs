//! Makes the claim of each of a pod's ephemeral volumes.

use std::num::NonZeroUsize;

use k8s_openapi::api::core::v1::{self, PersistentVolumeClaim};
use prometheus::{IntCounter, register_int_counter_with_registry};
use regent_runtime::api::{Api, Error};
use regent_runtime::{Action, Cache, Context, Controller};
use serde_json::{Value, json};

use crate::Failure;
use crate::flags::Flag;
use crate::index::{self, keys};
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::claim::VolumeClaim;
use crate::workload::ownership::controller_reference;
use crate::workload::pod::Pod;

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("ephemeral-volume-controller", build)
    .alias("ephemeral-volume")
    .account("ephemeral-volume-controller")
    .flags(&[&WORKERS]);
const WORKERS: Flag<NonZeroUsize> = Flag::workers(
    "concurrent-ephemeralvolume-syncs",
    "5",
    "pods whose ephemeral volumes are reconciled at once",
);

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler {
        pods: setup.cache::<v1::Pod, _>(),
        claims: setup.cache::<PersistentVolumeClaim, _>(),
        attempts: register_int_counter_with_registry!(
            "ephemeral_volume_controller_create_total",
            "Attempts to create a claim.",
            setup.registry()
        )?,
        failures: register_int_counter_with_registry!(
            "ephemeral_volume_controller_create_failures_total",
            "Attempts that failed.",
            setup.registry()
        )?,
    });
    let controller = Controller::new(SPEC.name, &this.pods, async move |pod, context| {
        this.reconcile(&pod, &context).await
    })
    .only(|pod| !pod.meta.is_deleting() && pod.rare().mounts.iter().any(|mount| mount.is_ephemeral))
    .watches(&this.claims, |claim| {
        keys(this.pods.find([index::referring(&claim.meta.key.namespace, &claim.meta.key.name)]))
    })
    .queue_name("ephemeral_volume")
    .event_source("ephemeral_volume")
    .workers(setup.flag(&WORKERS)?);
    setup.add_creator(controller)
}

struct Reconciler {
    pods: Cache<Pod>,
    claims: Cache<VolumeClaim>,
    attempts: IntCounter,
    failures: IntCounter,
}

impl Reconciler {
    /// Read from the server, since the cache keeps only fields that we know. `None` if the pod has gone.
    async fn template(&self, pod: &Pod, claim: &str, api: &Api) -> Result<Option<Value>, Error> {
        let Some(json) = api.get(pod.meta.key.path(self.pods.resource())).await? else { return Ok(None) };
        let live: Value = serde_json::from_slice(&json)?;
        let volumes = live["spec"]["volumes"].as_array().filter(|_| live["metadata"]["uid"] == *pod.meta.uid);
        let name = claim.get(pod.meta.key.name.len() + 1..);
        let volume = volumes.into_iter().flatten().find(|volume| volume["name"].as_str() == name);
        Ok(volume.map(|volume| volume["ephemeral"]["volumeClaimTemplate"].clone()))
    }

    async fn reconcile(&self, pod: &Pod, context @ Context { api, .. }: &Context) -> Result<Action, Failure> {
        for name in pod.rare().mounts.iter().filter(|mount| mount.is_ephemeral).map(|mount| &mount.claim) {
            if let Some(claim) = self.claims.get(&pod.meta.key.sibling(name.clone())) {
                if !claim.is_mounted_by(pod) {
                    context.warn(
                        "FailedBinding",
                        format!("Claim {name} is not this pod's; delete it, or rename the volume"),
                    );
                }
                continue;
            }
            let Some(template) = self.template(pod, name, api).await? else { continue };
            let (given, owner) =
                (&template["metadata"], controller_reference(self.pods.resource(), &pod.meta));
            let metadata = json!({"name": name, "labels": given["labels"], "annotations": given["annotations"], "ownerReferences": [owner]});
            let collection = self.claims.resource().collection(&pod.meta.key.namespace);
            self.attempts.inc();
            match api.create(collection, &json!({"metadata": metadata, "spec": template["spec"]})).await {
                Ok(_) => {}
                // The cache will soon show it, or the pod is about to go.
                Err(error) if error.is_already_exists() || error.is_namespace_terminating() => {}
                Err(error) => {
                    if error.is_news() {
                        self.failures.inc();
                        context.warn("FailedBinding", format!("Cannot create claim {name}: {error}"));
                    }
                    return Err(error.into());
                }
            }
        }
        Ok(Action::await_change())
    }
}
