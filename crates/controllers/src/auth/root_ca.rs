//! Publishes the root CA in every Namespace, as the ConfigMap that each pod mounts.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use regent_runtime::api::Error;
use regent_runtime::view::{Interned, Labels, Meta, Metadata, View, WireMeta};
use regent_runtime::{Action, Cache, Context, Key};
use serde::Deserialize;
use serde_json::json;

use super::RootCa;
use super::account::{create_if_possible, namespace_of};
use super::sync_metrics::SyncMetrics;
use crate::Failure;
use crate::raw::Raw;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use regent_runtime::view::from_slice;
use regent_runtime::{Controller, Watch};

const NAME: &str = "kube-root-ca.crt";
const ENTRY: &str = "ca.crt";
const DESCRIPTION_KEY: &str = "kubernetes.io/description";
/// The value that stock stores, so that the object is the same under either.
const DESCRIPTION: &str = "Contains a CA bundle that can be used to verify the kube-apiserver when using internal \
    endpoints such as the internal service IP or kubernetes.default.svc. No other usage is guaranteed across \
    distributions of Kubernetes clusters.";

pub(crate) const SPEC: ControllerSpec =
    ControllerSpec::new("root-ca-certificate-publisher-controller", build)
        .alias("root-ca-cert-publisher")
        .account("root-ca-cert-publisher");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler {
        namespaces: setup.cache::<Namespace, _>(),
        published: setup.watch(Watch::<ConfigMap>::all().field("metadata.name", NAME)),
        root_ca: setup.root_ca()?,
        metrics: SyncMetrics::new("root_ca_cert_publisher", setup.registry())?,
    });
    let controller = Controller::new(SPEC.name, &this.namespaces, async move |namespace, context| {
        this.reconcile(&namespace, &context).await
    })
    .only(|namespace| !namespace.0.is_deleting())
    .watches(&this.published.metadata(), |map| namespace_of(map, NAME))
    .on_start(|queue| this.root_ca.wake(queue, || this.namespaces.keys()))
    .queue_name("root_ca_cert_publisher");
    setup.add(controller)
}

struct Published {
    meta: Meta,
    is_described: bool,
    data: Interned<Labels>,
    /// Stock's role may update a ConfigMap, but neither get nor patch it.
    raw: Raw,
}

impl View for Published {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Wire {
            metadata: WireMeta<Labels>,
            #[serde(default)]
            data: Interned<Labels>,
        }
        let Wire { metadata, data } = from_slice(json)?;
        let (meta, annotations) = metadata.split();
        let is_described = annotations.get(DESCRIPTION_KEY).is_some_and(|text| !text.is_empty());
        Ok(Self { meta, is_described, data, raw: Raw::new(json)? })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

struct Reconciler {
    namespaces: Cache<Metadata>,
    published: Cache<Published>,
    root_ca: Arc<RootCa>,
    metrics: SyncMetrics,
}

impl Reconciler {
    async fn reconcile(
        &self,
        Metadata(Meta { key, .. }): &Metadata,
        context: &Context,
    ) -> Result<Action, Failure> {
        self.metrics.record(self.publish(key, context)).await?;
        Ok(Action::await_change())
    }

    async fn publish(&self, key: &Key, context: &Context) -> Result<(), Error> {
        let bundle = self.root_ca.get();
        let published = self.published.get(&Key::new(&key.name, NAME));
        let is_right = |map: &Arc<Published>| map.is_described && map.data.iter().eq([(ENTRY, &*bundle)]);
        if published.as_ref().is_some_and(is_right) {
            return Ok(());
        }
        let mut map = match &published {
            Some(published) => published.raw.edit()?,
            None => json!({"metadata": {"name": NAME}}),
        };
        map["metadata"]["annotations"][DESCRIPTION_KEY] = DESCRIPTION.into();
        map["data"] = json!({ENTRY: bundle});
        let maps = self.published.resource().collection(&key.name);
        match published {
            Some(_) => drop(context.api.update(maps.join(NAME), &map).await?),
            None => create_if_possible(&context.api, maps, &map).await?,
        }
        Ok(())
    }
}
