//! The verbs of the API, on raw JSON so that no field is lost to a typed struct.

use bytes::Bytes;
use futures::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, Method, Request};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::journal::Effect;
use super::{Client, Error, Path, protobuf, request};

/// The format of a patch.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Patch {
    /// RFC 6902.
    Json,
    /// RFC 7386.
    Merge,
    /// Kubernetes' own, for built-in kinds.
    StrategicMerge,
}

/// What happens to the dependents of a deleted object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Propagation {
    /// They are deleted after it.
    Background,
    /// They are deleted before it.
    Foreground,
    /// They stay.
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

/// A client for raw JSON. In a reconcile its writes pass the same gate as those of
/// [`Context::client`](crate::Context::client).
///
/// It starts no request once the manager is stopping, so a long reconcile ends between two writes.
#[derive(Clone)]
pub struct Api {
    client: Client,
    stop: CancellationToken,
    wants_receipts: bool,
    is_read_only: bool,
}

impl Api {
    /// How many requests one controller has under way at most. More of them wait.
    pub const MAX_IN_FLIGHT: usize = super::MAX_IN_FLIGHT;

    pub(crate) fn new(client: Client, stop: CancellationToken) -> Self {
        Self { client, stop, wants_receipts: false, is_read_only: false }
    }

    pub(crate) fn read_only(client: Client) -> Self {
        Self { is_read_only: true, ..Self::new(client, CancellationToken::new()) }
    }

    /// Whether the manager has begun to stop.
    pub fn is_stopping(&self) -> bool {
        self.stop.is_cancelled()
    }

    /// For writes whose answer nobody reads. They get only the object's name, version and labels back, in protobuf.
    /// A cache with a field selector cannot tell from that whether it will show the write.
    pub fn brief(&self) -> Self {
        Self { wants_receipts: true, ..self.clone() }
    }

    /// The object as JSON, or `None` if there is none.
    pub async fn get(&self, path: Path) -> Result<Option<Bytes>, Error> {
        match self.read(request(Method::GET, &path, Bytes::new())?).await {
            Err(error) if error.is_missing_object() => Ok(None),
            other => other.map(Some),
        }
    }

    /// A GET that asks for another representation, such as metadata only.
    pub async fn get_as(&self, path: Path, accept: &'static str) -> Result<Bytes, Error> {
        let mut request = request(Method::GET, &path, Bytes::new())?;
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static(accept));
        self.read(request).await
    }

    pub(crate) async fn get_with_time(&self, path: Path) -> Result<(Bytes, Option<jiff::Timestamp>), Error> {
        let (head, body) = self.client.fetch(request(Method::GET, &path, Bytes::new())?).await?.into_parts();
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        Ok((body, head.headers.get(http::header::DATE).and_then(|date| parser.parse_timestamp(date).ok())))
    }

    /// Like [`Self::get`], for roles that may only list.
    pub async fn find<T: DeserializeOwned>(&self, collection: Path, name: &str) -> Result<Option<T>, Error> {
        Ok(self.list(collection.named(name)).await?.pop())
    }

    /// The objects of a collection that is known to be short.
    pub async fn list<T: DeserializeOwned>(&self, path: Path) -> Result<Vec<T>, Error> {
        #[derive(Deserialize)]
        struct List<T> {
            items: Option<Vec<T>>,
        }
        Ok(self.read_json::<List<T>>(path).await?.items.unwrap_or_default())
    }

    /// Whether any object of a collection, as JSON, passes `test`. It reads a page at a time.
    pub async fn any(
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

    /// Decodes the answer to a GET.
    pub async fn read_json<T: DeserializeOwned>(&self, path: Path) -> Result<T, Error> {
        Ok(serde_json::from_slice(&self.read(request(Method::GET, &path, Bytes::new())?).await?)?)
    }

    /// Returns the stored object.
    pub async fn create(&self, collection: Path, object: &impl Serialize) -> Result<Bytes, Error> {
        self.write(request(Method::POST, &collection, serde_json::to_vec(object)?)?).await
    }

    /// Replaces an object, and returns what was stored.
    pub async fn update(&self, path: Path, object: &impl Serialize) -> Result<Bytes, Error> {
        self.write(request(Method::PUT, &path, serde_json::to_vec(object)?)?).await
    }

    /// Returns the stored object.
    pub async fn patch(&self, path: Path, kind: Patch, patch: &impl Serialize) -> Result<Bytes, Error> {
        let mut request = request(Method::PATCH, &path, serde_json::to_vec(patch)?)?;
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
    pub async fn delete(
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
    pub async fn delete_at_once(&self, path: Path, uid: &str) -> Result<bool, Error> {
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
    pub async fn delete_collection(&self, path: Path, accept: &'static str) -> Result<(), Error> {
        let options =
            DeleteOptions { propagation_policy: Some(Propagation::Background), ..Default::default() };
        let mut request = request(Method::DELETE, &path, serde_json::to_vec(&options)?)?;
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static(accept));
        self.write(request).await.map(drop)
    }

    /// Makes the running reconcile's key wait for a version of `path`'s resource that it has learnt of.
    pub fn await_version(&self, path: &Path, version: u64) {
        self.client.note(path, Effect::Stored(version));
    }

    /// Gives `read` up if the manager stops, since no read is worth delaying the next leader for.
    pub async fn unless_stopping<T>(&self, read: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        self.stop.run_until_cancelled(read).await.unwrap_or(Err(Error::Stopping))
    }

    async fn read(&self, request: Request<Bytes>) -> Result<Bytes, Error> {
        self.unless_stopping(self.call(request)).await
    }

    /// A write that has started is awaited: the Lease is released only when none is under way.
    async fn write(&self, mut request: Request<Bytes>) -> Result<Bytes, Error> {
        if self.is_read_only {
            return Err(Error::NotSent(
                "a reader sends no write; use the `api` of a reconcile's context".into(),
            ));
        }
        if self.is_stopping() {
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

impl std::fmt::Debug for Api {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Api").finish_non_exhaustive()
    }
}
