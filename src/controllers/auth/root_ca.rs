//! Publishes the root CA in every Namespace, as the ConfigMap that each pod mounts.

use std::sync::Arc;
use std::time::Instant;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use prometheus::{
    HistogramVec, IntCounterVec, exponential_buckets, register_histogram_vec_with_registry,
    register_int_counter_vec_with_registry,
};
use serde::Deserialize;
use serde_json::json;

use super::RootCa;
use super::account::{create_if_possible, is_open, wake_namespaces};
use crate::cache::{AnyCache, Cache, Key, Labels, Meta, Metadata, Shared, Source, View, WireMeta};
use crate::client::{Error, Resource};
use crate::controllers::raw::Raw;
use crate::controllers::setup::{Setup, SetupError};
use crate::lifecycle::Moment;
use crate::reconcile::{Action, Context, Failure, Queue, Reconciler, Settings, Subject, backlog_of};

const NAME: &str = "kube-root-ca.crt";
const ENTRY: &str = "ca.crt";
const DESCRIPTION_KEY: &str = "kubernetes.io/description";
/// The value that stock stores, so that the object is the same under either.
const DESCRIPTION: &str = "Contains a CA bundle that can be used to verify the kube-apiserver when using internal \
    endpoints such as the internal service IP or kubernetes.default.svc. No other usage is guaranteed across \
    distributions of Kubernetes clusters.";

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let source = Source::from(Resource::of::<ConfigMap>()).with_field("metadata.name", NAME);
    let controller = Controller {
        namespaces: setup.cache::<Namespace, _>(),
        published: setup.manager.caches().declare(source),
        root_ca: setup.root_ca()?,
        syncs: register_int_counter_vec_with_registry!(
            "root_ca_cert_publisher_sync_total",
            "Reconciles of one Namespace, by the server's answer.",
            &["code"],
            setup.manager.registry()
        )?,
        durations: register_histogram_vec_with_registry!(
            "root_ca_cert_publisher_sync_duration_seconds",
            "Time that they took.",
            &["code"],
            exponential_buckets(0.001, 2., 15)?,
            setup.manager.registry()
        )?,
    };
    let settings = Settings {
        queue: "root_ca_cert_publisher".into(),
        caches: vec![controller.namespaces.clone(), controller.published.clone()],
        ..named
    };
    setup.add(settings, Arc::new(controller));
    Ok(())
}

struct Published {
    meta: Meta,
    is_described: bool,
    data: Shared<Labels>,
    /// Stock's role may update a ConfigMap, but neither get nor patch it.
    raw: Raw,
}

impl View for Published {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Wire {
            metadata: WireMeta<Labels>,
            #[serde(default)]
            data: Shared<Labels>,
        }
        let Wire { metadata, data } = crate::json::from_slice(json)?;
        let (meta, annotations) = metadata.split();
        let is_described = annotations.get(DESCRIPTION_KEY).is_some_and(|text| !text.is_empty());
        Ok(Self { meta, is_described, data, raw: Raw::new(json)? })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

struct Controller {
    namespaces: Arc<Cache<Metadata>>,
    published: Arc<Cache<Published>>,
    root_ca: Arc<RootCa>,
    syncs: IntCounterVec,
    durations: HistogramVec,
}

impl Reconciler for Controller {
    type Key = Key;

    fn watch(self: &Arc<Self>, queue: &Queue<Key>, _: Moment) {
        wake_namespaces(&*self.namespaces, &*self.published, NAME, queue);
        let (namespaces, queue) = (self.namespaces.clone(), queue.clone());
        self.root_ca.subscribe(move || queue.add_backlog(backlog_of(&*namespaces)));
    }

    fn backlog(&self) -> Vec<Key> {
        backlog_of(&*self.namespaces)
    }

    fn subject(&self, key: &Key) -> Option<Subject> {
        Subject::cached(&*self.namespaces, key)
    }

    async fn reconcile(&self, key: &Key, context: &Context) -> Result<Action, Failure> {
        let started = Instant::now();
        let outcome = self.publish(key, context).await;
        let code = outcome.as_ref().map_or_else(|error| error.status().map_or(500, |it| it.code), |()| 200);
        self.syncs.with_label_values(&[code.to_string()]).inc();
        self.durations.with_label_values(&[code.to_string()]).observe(started.elapsed().as_secs_f64());
        Ok(outcome.map(|()| Action::await_change())?)
    }
}

impl Controller {
    async fn publish(&self, key: &Key, context: &Context) -> Result<(), Error> {
        let bundle = self.root_ca.get();
        let published = self.published.get(&Key::new(key.name.clone(), NAME));
        let is_right = |map: &Arc<Published>| map.is_described && map.data.iter().eq([(ENTRY, &*bundle)]);
        if !is_open(&self.namespaces, key) || published.as_ref().is_some_and(is_right) {
            return Ok(());
        }
        let mut map = match &published {
            Some(published) => published.raw.edit()?,
            None => json!({"metadata": {"name": NAME}}),
        };
        map["metadata"]["annotations"][DESCRIPTION_KEY] = DESCRIPTION.into();
        map["data"] = json!({ENTRY: bundle});
        let maps = self.published.source().resource.collection(&key.name);
        match published {
            Some(_) => drop(context.api.update(maps.join(NAME), &map).await?),
            None => create_if_possible(&context.api, maps, &map).await?,
        }
        Ok(())
    }
}
