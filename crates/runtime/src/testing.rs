//! Runs one reconcile in a unit test, with no server.
//!
//! ```
//! use std::sync::Arc;
//!
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use regent_runtime::kube::{self, ResourceExt};
//! use regent_runtime::testing::Fixture;
//! use regent_runtime::{Action, Context};
//!
//! async fn reconcile(map: Arc<ConfigMap>, context: Context) -> kube::Result<Action> {
//!     let maps = kube::Api::<ConfigMap>::namespaced(context.client(), "shop");
//!     maps.delete(&map.name_any(), &Default::default()).await?;
//!     Ok(Action::await_change())
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let map = serde_json::from_str(r#"{"metadata": {"namespace": "shop", "name": "old"}}"#)?;
//! let run = Fixture::default().reconcile(map, reconcile).await?;
//! assert_eq!(run.result?, Action::await_change());
//! assert_eq!(run.writes[0].to_string(), "DELETE /api/v1/namespaces/shop/configmaps/old");
//! # Ok(())
//! # }
//! ```
//!
//! Nothing is defaulted, validated or stored. To test those, run the controller in the `sandbox`.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use k8s_openapi::api::core::v1::Event;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::cache::{Decoder, Metadata, Need, SharedCache, Source, View};
use crate::client::{Address, Cluster, Resource, divert};
use crate::{Cache, Context, Error, Recorder, Watch};

/// Objects for a reconcile to find. A GET by name returns those that were given here, and 404 for any other.
///
/// A write is recorded and changes nothing. It is answered with its own object, or a patch with the object as it was
/// given. A list or a watch through the client fails: read a cache instead.
#[derive(Debug, Default)]
pub struct Fixture {
    /// By path.
    objects: Arc<Mutex<HashMap<String, Bytes>>>,
}

/// What one reconcile did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Run<T> {
    /// What it returned.
    pub result: T,
    /// In their order.
    pub writes: Vec<Write>,
    /// Each has its type, reason, message and object.
    pub events: Vec<Event>,
}

/// A request that would have changed something. It prints as its method and path.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Write {
    /// Such as `PATCH`.
    pub method: Method,
    /// Without the query.
    pub path: String,
    /// `null` if it is not JSON.
    pub body: Value,
}

impl Fixture {
    /// Like [`Manager::cache`](crate::Manager::cache), filled with those of `objects` that `watch` selects.
    pub fn cache<K: DeserializeOwned + Send + Sync + 'static>(
        &self,
        watch: Watch<K>,
        objects: impl IntoIterator<Item = impl Serialize>,
    ) -> Result<Cache<K>, Error> {
        self.filled(&watch, objects, Decoder::of_whole::<K>(), Need::Possible)
    }

    /// Like [`Manager::view`](crate::Manager::view), filled in the same way.
    pub fn view<V: View>(
        &self,
        watch: Watch<impl Sized>,
        objects: impl IntoIterator<Item = impl Serialize>,
    ) -> Result<Cache<V>, Error> {
        self.filled(&watch, objects, Decoder::of_view::<V>(), Need::Certain)
    }

    /// Calls `reconcile` with `object`, as a controller would. It needs a tokio runtime.
    pub async fn reconcile<K, F>(
        &self,
        object: K,
        reconcile: impl FnOnce(Arc<K>, Context) -> F,
    ) -> Result<Run<F::Output>, Error>
    where
        K: kube::Resource<DynamicType = ()> + Serialize,
        F: Future,
    {
        self.keep(&Resource::of::<K>(), &object)?;
        let reference = object.object_ref(&()).into();
        self.run(|mut context| {
            context.object = Some(reference);
            reconcile(Arc::new(object), context)
        })
        .await
    }

    /// Like [`Self::reconcile`], for a keyed controller, a view or any other function that takes a context.
    pub async fn run<F: Future>(&self, work: impl FnOnce(Context) -> F) -> Result<Run<F::Output>, Error> {
        let (writes, objects) = (Arc::new(Mutex::new(Vec::new())), self.objects.clone());
        let recorded = writes.clone();
        let nowhere = kube::Config::new(http::Uri::from_static("http://fixture.invalid"));
        let cluster = Cluster::new(&nowhere, &Default::default()).map_err(unusable)?;
        let client = cluster.answered_by(Arc::new(move |request| {
            recorded.lock().extend(Write::of(&request));
            answer(request, &objects.lock())
        }));
        let (events, collect) = Recorder::collecting().map_err(unusable)?;
        let runtime = tokio::runtime::Handle::try_current().map_err(unusable)?;
        let result =
            work(Context::new(client, events, cluster.default_namespace, runtime, Default::default())).await;
        let writes = std::mem::take(&mut *writes.lock());
        Ok(Run { result, writes, events: collect() })
    }

    fn filled<W, T: Send + Sync + 'static>(
        &self,
        watch: &Watch<W>,
        objects: impl IntoIterator<Item = impl Serialize>,
        decoder: Decoder,
        need: Need,
    ) -> Result<Cache<T>, Error> {
        let mut decoded = Vec::new();
        for object in objects {
            let json = self.keep(watch.resource(), &object)?;
            decoded.push((
                serde_json::to_value(object).map_err(unusable)?,
                (decoder.decode)(&json).map_err(unusable)?,
            ));
        }
        Ok(Cache::new(watch, need, |source: Source| {
            let selected =
                decoded.extract_if(.., |(json, _)| source.selects(json)).map(|(_, view)| view).collect();
            let cache = SharedCache::new(source, decoder);
            cache.fill(selected);
            cache
        }))
    }

    fn keep(&self, resource: &Resource, object: &impl Serialize) -> Result<Bytes, Error> {
        let json = Bytes::from(serde_json::to_vec(object).map_err(unusable)?);
        let path = Metadata::decode(&json).map_err(unusable)?.0.key.path(resource);
        self.objects.lock().insert(path.as_str().into(), json.clone());
        Ok(json)
    }
}

fn unusable(error: impl fmt::Display) -> Error {
    Error::usage(format!("cannot set up the fixture: {error}"))
}

fn answer(request: Request<Bytes>, objects: &HashMap<String, Bytes>) -> Response<Bytes> {
    let address = Address::parse(request.uri().path()).unwrap_or_default();
    let refusal = |code: StatusCode, reason: &str, message: String| {
        let details = json!({"name": address.name});
        let status = json!({"kind": "Status", "status": "Failure", "code": code.as_u16(), "reason": reason, "message": message, "details": details});
        let mut response = Response::new(Bytes::from(status.to_string()));
        *response.status_mut() = code;
        response
    };
    match (request.method(), objects.get(address.collection().join(&address.name).as_str())) {
        (&Method::GET | &Method::PATCH, Some(object)) => Response::new(object.clone()),
        (&Method::GET, None) if address.name.is_empty() => refusal(
            StatusCode::NOT_IMPLEMENTED,
            "",
            "a fixture answers only a GET of one object; read a cache".into(),
        ),
        (&Method::GET, None) => divert::missing(&address),
        _ => divert::divert(request),
    }
}

impl Write {
    fn of(request: &Request<Bytes>) -> Option<Self> {
        (!request.method().is_safe()).then(|| Self {
            method: request.method().clone(),
            path: request.uri().path().into(),
            body: serde_json::from_slice(request.body()).unwrap_or_default(),
        })
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.path)
    }
}
