//! The verbs that the built-in controllers use, on raw JSON so that no field is lost to a typed struct.

use bytes::Bytes;
use futures::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, Method, Request};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::journal::Effect;
use super::{Client, Error, Path, protobuf, request};

/// Tools such as Argo CD are told to ignore this manager's fields, so ours keep the name.
const FIELD_MANAGER: &str = "kube-controller-manager";

#[derive(Clone, Copy, Debug)]
pub(crate) enum Patch {
    Json,
    Merge,
    StrategicMerge,
}

/// What happens to the dependents of a deleted object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum Propagation {
    Background,
    Foreground,
    Orphan,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct DeleteOptions<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    preconditions: Option<Preconditions<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    propagation_policy: Option<Propagation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    grace_period_seconds: Option<u32>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Preconditions<'a> {
    uid: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    resource_version: Option<&'a str>,
}

/// A client that starts nothing once `stop` is cancelled, so a long reconcile ends between two writes.
#[derive(Clone)]
pub(crate) struct Api {
    client: Client,
    stop: CancellationToken,
    wants_receipts: bool,
}

impl Api {
    pub(crate) fn new(client: Client, stop: CancellationToken) -> Self {
        Self { client, stop, wants_receipts: false }
    }

    /// For writes whose answer nobody reads. They get only the object's name, version and labels back, in protobuf.
    /// A cache with a field selector cannot tell from that whether it will show the write.
    pub(crate) fn brief(&self) -> Self {
        Self { wants_receipts: true, ..self.clone() }
    }

    /// `None` if there is no such object.
    pub(crate) async fn get(&self, path: Path) -> Result<Option<Bytes>, Error> {
        match self.read(request(Method::GET, &path, Bytes::new())?).await {
            Err(error) if error.is_missing_object() => Ok(None),
            other => other.map(Some),
        }
    }

    /// A GET that asks for another representation, such as metadata only.
    pub(crate) async fn get_as(&self, path: Path, accept: &'static str) -> Result<Bytes, Error> {
        let mut request = request(Method::GET, &path, Bytes::new())?;
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static(accept));
        self.read(request).await
    }

    /// Like [`Self::get`], for roles that may only list.
    pub(crate) async fn find<T: DeserializeOwned>(
        &self,
        collection: Path,
        name: &str,
    ) -> Result<Option<T>, Error> {
        Ok(self.list(collection.named(name)).await?.pop())
    }

    /// A list that is known to be short.
    pub(crate) async fn list<T: DeserializeOwned>(&self, path: Path) -> Result<Vec<T>, Error> {
        #[derive(Deserialize)]
        struct List<T> {
            items: Option<Vec<T>>,
        }
        Ok(self.read_json::<List<T>>(path).await?.items.unwrap_or_default())
    }

    /// Whether any object of a collection, as JSON, passes `test`. It reads a page at a time.
    pub(crate) async fn any(
        &self,
        collection: Path,
        test: impl Fn(&str) -> serde_json::Result<bool>,
    ) -> Result<bool, Error> {
        #[derive(Deserialize)]
        struct Page {
            metadata: k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta,
            items: Option<Vec<Box<serde_json::value::RawValue>>>,
        }
        let mut position = String::new();
        loop {
            let page: Page =
                self.read_json(collection.clone().query("limit", "250").query("continue", &position)).await?;
            for item in page.items.iter().flatten() {
                if test(item.get())? {
                    return Ok(true);
                }
            }
            position = page.metadata.continue_.unwrap_or_default();
            if position.is_empty() {
                return Ok(false);
            }
        }
    }

    pub(crate) async fn read_json<T: DeserializeOwned>(&self, path: Path) -> Result<T, Error> {
        Ok(serde_json::from_slice(&self.read(request(Method::GET, &path, Bytes::new())?).await?)?)
    }

    pub(crate) async fn create(&self, collection: Path, object: &impl Serialize) -> Result<Bytes, Error> {
        self.write(managed(Method::POST, collection, object)?).await
    }

    pub(crate) async fn update(&self, path: Path, object: &impl Serialize) -> Result<Bytes, Error> {
        self.write(managed(Method::PUT, path, object)?).await
    }

    pub(crate) async fn patch(
        &self,
        path: Path,
        kind: Patch,
        patch: &impl Serialize,
    ) -> Result<Bytes, Error> {
        let mut request = managed(Method::PATCH, path, patch)?;
        let content_type = match kind {
            Patch::Json => "application/json-patch+json",
            Patch::Merge => "application/merge-patch+json",
            Patch::StrategicMerge => "application/strategic-merge-patch+json",
        };
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        self.write(request).await
    }

    /// Deletes the object with this UID and no other of its name; with `version`, only if it is unchanged.
    /// Returns whether it was still there.
    pub(crate) async fn delete(
        &self,
        path: Path,
        uid: &str,
        version: Option<&str>,
        propagation: Option<Propagation>,
    ) -> Result<bool, Error> {
        let preconditions = Some(Preconditions { uid, resource_version: version });
        self.remove(
            path,
            uid,
            DeleteOptions { preconditions, propagation_policy: propagation, ..Default::default() },
        )
        .await
    }

    /// Like [`Self::delete`], without waiting for a pod's kubelet.
    pub(crate) async fn delete_at_once(&self, path: Path, uid: &str) -> Result<bool, Error> {
        let preconditions = Some(Preconditions { uid, resource_version: None });
        self.remove(
            path,
            uid,
            DeleteOptions { preconditions, grace_period_seconds: Some(0), ..Default::default() },
        )
        .await
    }

    async fn remove(&self, path: Path, uid: &str, options: DeleteOptions<'_>) -> Result<bool, Error> {
        let mut request = request(Method::DELETE, &path, serde_json::to_vec(&options)?)?;
        // Outside the core group, the server may be anyone's.
        if path.as_str().starts_with("/api/v1/") {
            protobuf::ask_for(protobuf::OR_JSON, &mut request);
        }
        match self.write(request).await {
            Ok(_) => Ok(true),
            Err(error) if error.is_missing_object() || error.is_other_object_than(uid) => {
                // We now know better than the cache, and must not act on it until it agrees.
                self.client.note(&path, Effect::Deleted(uid.into()));
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    /// Deletes every object of a collection. The answer lists them, so it is asked for as `accept`.
    pub(crate) async fn delete_collection(&self, path: Path, accept: &'static str) -> Result<(), Error> {
        let options =
            DeleteOptions { propagation_policy: Some(Propagation::Background), ..Default::default() };
        let mut request = request(Method::DELETE, &path, serde_json::to_vec(&options)?)?;
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static(accept));
        self.write(request).await.map(drop)
    }

    /// Makes the running reconcile's key wait for a version of `path`'s resource that it has learnt of.
    pub(crate) fn await_version(&self, path: &Path, version: u64) {
        self.client.note(path, Effect::Stored(version));
    }

    /// Gives `read` up if the manager stops, since no read is worth delaying the next leader for.
    pub(crate) async fn unless_stopping<T>(
        &self,
        read: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        self.stop.run_until_cancelled(read).await.unwrap_or(Err(Error::Stopping))
    }

    async fn read(&self, request: Request<Bytes>) -> Result<Bytes, Error> {
        self.unless_stopping(self.call(request)).await
    }

    /// A write that has started is awaited: the Lease is released only when none is under way.
    async fn write(&self, mut request: Request<Bytes>) -> Result<Bytes, Error> {
        if self.stop.is_cancelled() {
            return Err(Error::Stopping);
        }
        if self.wants_receipts {
            protobuf::ask_for(protobuf::OR_JSON, &mut request);
        }
        self.call(request).await
    }

    /// Boxed, or every reconcile's future would hold a whole request's for each place that makes one.
    fn call(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Bytes, Error>> {
        Box::pin(self.client.call(request))
    }
}

fn managed(method: Method, path: Path, body: &impl Serialize) -> Result<Request<Bytes>, Error> {
    request(method, &path.query("fieldManager", FIELD_MANAGER), serde_json::to_vec(body)?)
}
