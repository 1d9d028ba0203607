//! Publishes the root CA as the ClusterTrustBundle of the API server's signer.

use std::num::NonZeroUsize;
use std::sync::Arc;

use regent_runtime::api::{Api, Error};
use regent_runtime::{Action, Cache, Context, Controller};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::RootCa;
use super::sync_metrics::SyncMetrics;
use crate::features::Gate;
use crate::gated::GatedKind;
use crate::object::{Indexed, Object};
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::{Failure, FeatureSource};

const SIGNER: &str = "kubernetes.io/kube-apiserver-serving";
const BUNDLES: GatedKind = GatedKind {
    group: "certificates.k8s.io",
    plural: "clustertrustbundles",
    kind: "ClusterTrustBundle",
    gates: &[Gate::TrustBundles],
    versions: &[(33, "v1beta1"), (37, "v1")],
};

pub(crate) const SPEC: ControllerSpec =
    ControllerSpec::new("kube-apiserver-serving-clustertrustbundle-publisher-controller", build)
        .gated()
        .account("kube-apiserver-serving-clustertrustbundle-publisher");

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    trust_bundle: String,
}

impl Indexed for Spec {}

struct Publisher {
    bundles: Cache<Object<Spec, IgnoredAny>>,
    root_ca: Arc<RootCa>,
    features: FeatureSource,
    metrics: SyncMetrics,
}

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let root_ca = setup.root_ca()?;
    let this = keep(Publisher {
        bundles: setup.gated(&BUNDLES, BUNDLES.watch().field("spec.signerName", SIGNER)),
        root_ca,
        features: setup.features(),
        metrics: SyncMetrics::new("clustertrustbundle_publisher", setup.registry())?,
    });
    let only_key = || vec![regent_runtime::Key::cluster_scoped(SIGNER)];
    let controller = Controller::keyed(SPEC.name, only_key, async move |_, context: Context| {
        this.metrics.record(this.publish(&context.api)).await?;
        Ok::<_, Failure>(Action::await_change())
    })
    .watches(&this.bundles, move |_| only_key())
    .on_start(move |queue| this.root_ca.wake(queue, only_key))
    .alongside(move |queue| this.features.wake(queue, only_key));
    setup.add(controller.queue_name("ca_cert_publisher_cluster_trust_bundles").workers(NonZeroUsize::MIN))
}

impl Publisher {
    /// The new bundle comes before the old ones go, so that pods never trust nothing.
    async fn publish(&self, api: &Api) -> Result<(), Error> {
        let (pem, resource) = (self.root_ca.get(), BUNDLES.resource(self.features.get(api).await?));
        let Some(resource) = resource.filter(|_| !pem.is_empty()) else { return Ok(()) };
        let name = name_of(&pem);
        let (ours, others): (Vec<_>, Vec<_>) =
            self.bundles.list().into_iter().partition(|it| *it.meta.key.name == name);
        match ours.first() {
            None => {
                let bundle =
                    json!({"metadata": {"name": name}, "spec": {"signerName": SIGNER, "trustBundle": pem}});
                api.create(resource.collection(""), &bundle).await?;
            }
            Some(bundle) if bundle.spec.trust_bundle != *pem => {
                let mut object = bundle.raw.edit()?;
                (object["apiVersion"], object["spec"]["trustBundle"]) =
                    (json!(resource.api_version()), json!(pem));
                api.update(resource.object("", &name), &object).await?;
            }
            Some(_) => {}
        }
        for other in others.iter().filter(|it| !it.meta.is_deleting()) {
            api.delete(other.meta.key.path(&resource), &other.meta.uid, None, None).await?;
        }
        Ok(())
    }
}

/// Stock's name for this content, so that a swap replaces no bundle.
fn name_of(pem: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, pem.as_bytes());
    digest.as_ref()[..12]
        .iter()
        .fold(SIGNER.replace('/', ":") + ":", |name, byte| format!("{name}{byte:02x}"))
}
