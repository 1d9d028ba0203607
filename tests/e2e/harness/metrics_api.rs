//! The three metrics APIs, served behind real APIServices. It keeps no state, so two clusters give equal answers.
//!
//! A pod's values are in its annotation [`USAGE`]. Those of an object or an external metric are the numbers in the
//! metric's selector, a series for each.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::Full;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use regent::sandbox::{ControlPlane, User};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Cluster, eventually, proxy};

/// Such as `app=200m,side=1`. A pods metric has the first.
pub const USAGE: &str = "example.com/usage";
const RESOURCE: &str = "metrics.k8s.io";
const CUSTOM: &str = "custom.metrics.k8s.io";
const EXTERNAL: &str = "external.metrics.k8s.io";

/// Runs on a thread of its own until it is dropped.
pub struct MetricsApi {
    stop: CancellationToken,
    thread: Option<JoinHandle<()>>,
}

impl MetricsApi {
    pub(super) async fn start(cluster: &Cluster) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, stop) = (listener.local_addr().unwrap().port(), CancellationToken::new());
        let work = stop.clone().run_until_cancelled_owned(serve(listener, cluster.plane.clone()));
        let thread = thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work);
        });
        let this = Self { stop, thread: Some(thread) };

        // Endpoints may not be on loopback, but a name may.
        let spec = json!({"type": "ExternalName", "externalName": "127.0.0.1"});
        let mut manifests =
            json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "metrics"}, "spec": spec})
                .to_string();
        for (group, version) in [(RESOURCE, "v1beta1"), (CUSTOM, "v1beta2"), (EXTERNAL, "v1beta1")] {
            let spec = json!({
                "group": group, "version": version, "groupPriorityMinimum": 100, "versionPriority": 100,
                "service": {"namespace": "default", "name": "metrics", "port": port}, "insecureSkipTLSVerify": true,
            });
            let metadata = json!({"name": format!("{version}.{group}")});
            manifests += &json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": metadata, "spec": spec}).to_string();
        }
        let kubectl = cluster.kubectl("default");
        kubectl.apply(manifests).await;
        kubectl.run("wait --for=condition=Available --timeout=80s apiservice --all").await;
        eventually("the metrics APIs are discovered", async || {
            let output = kubectl.attempt(&["api-resources"], "").await;
            super::holds!(output.success, "{}", output.stderr)
        })
        .await;
        this
    }
}

impl Drop for MetricsApi {
    fn drop(&mut self) {
        self.stop.cancel();
        self.thread.take().map(JoinHandle::join);
    }
}

async fn serve(listener: std::net::TcpListener, plane: Arc<ControlPlane>) {
    listener.set_nonblocking(true).unwrap();
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    let (tls, client) = (proxy::open_acceptor(&plane), plane.client(&User::admin()).unwrap());
    loop {
        let (handshake, client) = (tls.accept(listener.accept().await.unwrap().0), client.clone());
        let service = hyper::service::service_fn(move |request: Request<_>| {
            let client = client.clone();
            async move {
                let response = Response::builder().header("content-type", "application/json");
                match answer(request.uri(), client).await {
                    Some(body) => response.body(Full::new(Bytes::from(body.to_string()))),
                    None => response.status(404).body(Full::default()),
                }
            }
        });
        #[allow(clippy::disallowed_methods, reason = "it ends with this thread's runtime")]
        tokio::spawn(async move {
            let stream = TokioIo::new(handshake.await.ok()?);
            hyper::server::conn::http1::Builder::new().serve_connection(stream, service).await.ok()
        });
    }
}

async fn answer(uri: &Uri, client: Client) -> Option<Value> {
    let path = uri.path().replace("%2A", "*");
    let ["", "apis", group, version, rest @ ..] = &Vec::from_iter(path.split('/'))[..] else { return None };
    let parameter =
        |name: &str| Some(form_urlencoded::parse(uri.query()?.as_bytes()).find(|it| it.0 == name)?.1);
    let numbers = |name| {
        Some(Vec::from_iter(
            parameter(name)?.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse::<u32>().ok()),
        ))
    };
    let pods = async |namespace: &str| {
        let selected = ListParams::default().labels(&parameter("labelSelector")?);
        let pods = Api::<Pod>::namespaced(client.clone(), namespace).list(&selected).await.ok()?;
        Some(Vec::from_iter(
            pods.iter().filter_map(|pod| Some((pod.name_any(), pod.annotations().get(USAGE)?.clone()))),
        ))
    };
    let now = jiff::Timestamp::now();
    let value = |name: &str, value: String| json!({"describedObject": {"name": name}, "timestamp": now, "value": value});
    let (kind, items): (_, Vec<_>) = match (*group, rest) {
        (_, []) => {
            let entry = json!({"name": "pods", "singularName": "", "kind": "PodMetrics", "namespaced": true, "verbs": ["get", "list"]});
            return Some(
                json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": format!("{group}/{version}"), "resources": [entry]}),
            );
        }
        (RESOURCE, ["namespaces", namespace, "pods"]) => {
            let item = |(name, usage): (String, String)| {
                let each = usage.split(',').filter_map(|it| it.split_once('='));
                let containers =
                    each.map(|(name, used)| json!({"name": name, "usage": {"cpu": used, "memory": used}}));
                json!({"metadata": {"name": name}, "timestamp": now, "window": "0s", "containers": Vec::from_iter(containers)})
            };
            ("PodMetricsList", pods(namespace).await?.into_iter().map(item).collect())
        }
        (CUSTOM, ["namespaces", namespace, "pods", "*", "load"]) => {
            let item =
                |(name, usage): (String, String)| Some(value(&name, usage.split(['=', ',']).nth(1)?.into()));
            ("MetricValueList", pods(namespace).await?.into_iter().filter_map(item).collect())
        }
        (
            CUSTOM,
            ["namespaces", _, "deployments.apps", "web", "load"] | ["namespaces", _, "metrics", "load"],
        ) => (
            "MetricValueList",
            numbers("metricLabelSelector")?.iter().map(|it| value("web", it.to_string())).collect(),
        ),
        (EXTERNAL, ["namespaces", _, "load"]) => (
            "ExternalMetricValueList",
            numbers("labelSelector")?.iter().map(|it| value("", it.to_string())).collect(),
        ),
        _ => return None,
    };
    Some(json!({"kind": kind, "apiVersion": format!("{group}/{version}"), "metadata": {}, "items": items}))
}
