//! A control plane, as tests want it.

use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, Resource};
use regent::sandbox::{Builder, ControlPlane, Nodes, User};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{OnceCell, Semaphore};

use super::metrics_api::MetricsApi;

/// A [`ControlPlane`] with an audit log, and perhaps nodes.
pub struct Cluster {
    nodes: Option<Nodes>,
    metrics_api: Option<MetricsApi>,
    pub(super) plane: Arc<ControlPlane>,
}

impl Cluster {
    /// One for all tests that disturb nothing outside their own Namespaces and Leases. It has one node.
    ///
    /// A replica's controllers act on every Namespace, so a test that runs any needs a dedicated cluster.
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<Cluster> = OnceCell::const_new();
        SHARED.get_or_init(async || Self::dedicated().await.with_nodes(1).await).await
    }

    /// One for this test alone, without nodes.
    pub async fn dedicated() -> Self {
        Self::start(ControlPlane::builder()).await
    }

    pub async fn start(builder: Builder) -> Self {
        Self::unaudited(builder.audit_log()).await
    }

    /// Adds no audit log, which costs the server time.
    pub async fn unaudited(builder: Builder) -> Self {
        // A start takes a whole core. Many at once would starve the tests that hold a Lease.
        static STARTS: LazyLock<Semaphore> =
            LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));
        let _turn = STARTS.acquire().await;
        Self { nodes: None, metrics_api: None, plane: Arc::new(builder.start().await.unwrap()) }
    }

    pub async fn with_nodes(mut self, count: u16) -> Self {
        self.nodes = Some(Nodes::start(&self, count).await.unwrap());
        self
    }

    pub async fn with_metrics_api(mut self) -> Self {
        self.metrics_api = Some(MetricsApi::start(&self).await);
        self
    }

    /// Whether the server has the kinds that a controller is for. Two came with Kubernetes 1.34.
    pub async fn has_work_for(&self, controller: &str) -> bool {
        !["resourceclaim-controller", "volumeattributesclass-protection-controller"].contains(&controller)
            || self.admin().apiserver_version().await.unwrap().minor != "33"
    }

    /// A new client on the current runtime.
    pub fn admin(&self) -> Client {
        self.client(&User::admin()).unwrap()
    }

    pub fn api<K>(&self, namespace: &str) -> Api<K>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(self.admin(), namespace)
    }

    /// Creates a Namespace with a [`unique`] name, and returns the name.
    pub async fn namespace(&self, prefix: &str) -> String {
        let name = unique(prefix);
        let namespace = serde_json::from_value(json!({"metadata": {"name": name}})).unwrap();
        Api::<Namespace>::all(self.admin()).create(&Default::default(), &namespace).await.unwrap();
        name
    }

    /// Creates an object from a manifest, which needs no `apiVersion` or `kind`.
    pub async fn create<K>(&self, namespace: &str, manifest: Value) -> K
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
        K: Clone + std::fmt::Debug + Serialize + DeserializeOwned,
    {
        let object = serde_json::from_value(manifest).unwrap();
        self.api(namespace).create(&Default::default(), &object).await.unwrap()
    }

    /// Puts an object straight into etcd, as an old release may have left it. `key` is what follows `/registry/`.
    pub async fn store(&self, key: &str, object: &Value) {
        let [key, value] =
            [format!("/registry/{key}"), object.to_string()].map(|it| BASE64_STANDARD.encode(it));
        self.ask_etcd("/v3/kv/put", json!({"key": key, "value": value})).await;
    }

    /// Makes etcd forget every revision before this one.
    pub async fn compact(&self, revision: u64) {
        self.ask_etcd("/v3/kv/compaction", json!({"revision": revision})).await;
    }

    async fn ask_etcd(&self, path: &str, body: Value) {
        let etcd = Client::try_from(kube::Config::new(self.etcd_url().parse().unwrap())).unwrap();
        etcd.request_text(http::Request::post(path).body(body.to_string().into()).unwrap()).await.unwrap();
    }
}

impl Deref for Cluster {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.plane
    }
}

/// `prefix` and a number that no other test of this run gets.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}
