//! Reads the controllers' views from the server, in place of their caches. It sends nothing but GET.

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use parking_lot::Mutex;
use regent_runtime::Key;
use regent_runtime::api::{Api, Error, Path, Resource};
use regent_runtime::view::{Text, View};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::finding::{Finding, Subject};
use super::reason::Reason;
use crate::accept::{METADATA, METADATA_LIST};
use crate::discovery::Catalog;
use crate::features::Features;
use crate::workload::selector::Selector;

const JSON: &str = "application/json";
const PAGE: &str = "500";
pub(super) const PATIENCE: Duration = Duration::from_secs(15);

/// What could not be read, and why.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unread(String);

pub(crate) type Found<T = Finding> = Result<T, Unread>;

impl From<serde_json::Error> for Unread {
    fn from(error: serde_json::Error) -> Self {
        Self(Error::from(error).to_string())
    }
}

impl Subject {
    /// What is known of the objects above it still stands.
    pub(crate) fn or_unread(&self, found: Found) -> Finding {
        found.unwrap_or_else(|why| {
            self.has(Reason::Unreadable, format!("cannot be explained: {why}"))
                .advice("ask again with an identity that can read that")
        })
    }
}

/// Spares the server. The caller still tests each object, since a survey reads a collection once and whole.
pub(crate) enum Narrow {
    All,
    Labels(String),
    Fields(String),
}

/// Views of one type. It is erased, so that the code that reads them exists once.
type Objects = Arc<BTreeMap<Key, Erased>>;
type Erased = Arc<dyn Any + Send + Sync>;

struct Decoder {
    view: TypeId,
    is_metadata: bool,
    decode: fn(&[u8]) -> serde_json::Result<(Key, Erased)>,
}

impl Decoder {
    fn of<V: View>() -> Self {
        let decode =
            |json: &[u8]| V::decode(json).map(|view| (view.meta().key.clone(), Arc::new(view) as Erased));
        Self { view: TypeId::of::<V>(), is_metadata: V::METADATA_ONLY, decode }
    }
}

pub(crate) struct Reader {
    api: Api,
    pub(crate) catalog: Catalog,
    pub(crate) features: Features,
    /// By the API server's clock.
    pub(crate) now: Timestamp,
    /// In a survey: its Namespace, which is empty for all.
    pub(super) surveyed: Option<String>,
    /// By path and view.
    answers: Mutex<HashMap<(String, TypeId), Found<Objects>>>,
    /// The resources, by what went wrong with them.
    unread: Mutex<BTreeMap<String, BTreeSet<String>>>,
    /// The UIDs of the deletions that are being explained, outermost first. Owners may form a cycle.
    pub(super) trail: Mutex<Vec<Text>>,
}

impl Reader {
    pub(super) fn new(api: Api, catalog: Catalog, features: Features, now: Timestamp) -> Self {
        let (answers, unread, trail) = Default::default();
        Self { api, catalog, features, now, surveyed: None, answers, unread, trail }
    }

    pub(crate) fn unread(&self) -> Vec<String> {
        let line = |(why, resources): (&String, &BTreeSet<String>)| {
            format!("{}: {why}", Vec::from_iter(resources.iter().map(String::as_str)).join(", "))
        };
        self.unread.lock().iter().map(line).collect()
    }

    pub(crate) async fn get<K: kube::Resource<DynamicType = ()>, V: View>(
        &self,
        key: &Key,
    ) -> Found<Option<Arc<V>>> {
        self.get_of(&Resource::of::<K>(), key).await
    }

    pub(crate) async fn get_of<V: View>(&self, resource: &Resource, key: &Key) -> Found<Option<Arc<V>>> {
        let found = Box::pin(self.object(resource, key, Decoder::of::<V>())).await?;
        Ok(found.and_then(|it| it.downcast().ok()))
    }

    async fn object(&self, resource: &Resource, key: &Key, decoder: Decoder) -> Found<Option<Erased>> {
        // A reference may name what no object could be called.
        if !Path::is_segment(&key.name) || !key.namespace.is_empty() && !Path::is_segment(&key.namespace) {
            return Ok(None);
        }
        let (path, is_list) = self
            .whole(resource, &key.namespace)
            .map_or_else(|| (key.path(resource), false), |path| (path, true));
        Ok(self.load(resource, path, is_list, decoder).await?.get(key).cloned())
    }

    /// By name. An empty `namespace` stands for all.
    pub(crate) async fn list<K: kube::Resource<DynamicType = ()>, V: View>(
        &self,
        namespace: &str,
        narrow: Narrow,
        is_wanted: impl Fn(&V) -> bool,
    ) -> Found<Vec<Arc<V>>> {
        self.list_of(&Resource::of::<K>(), namespace, narrow, &is_wanted).await
    }

    pub(crate) async fn selected<K: kube::Resource<DynamicType = ()>, V: View>(
        &self,
        namespace: &str,
        selector: &Selector,
    ) -> Found<Vec<Arc<V>>> {
        if selector.is_empty() || !selector.is_understood() {
            return Ok(Vec::new());
        }
        let narrow = Narrow::Labels(selector.to_string());
        self.list::<K, V>(namespace, narrow, |it| selector.matches(&it.meta().labels)).await
    }

    pub(crate) async fn list_of<V: View>(
        &self,
        resource: &Resource,
        namespace: &str,
        narrow: Narrow,
        is_wanted: &dyn Fn(&V) -> bool,
    ) -> Found<Vec<Arc<V>>> {
        let test = |it: &Erased| it.downcast_ref().is_some_and(is_wanted);
        let found = Box::pin(self.objects(resource, namespace, narrow, Decoder::of::<V>(), &test)).await?;
        Ok(found.into_iter().filter_map(|it| it.downcast().ok()).collect())
    }

    async fn objects(
        &self,
        resource: &Resource,
        namespace: &str,
        narrow: Narrow,
        decoder: Decoder,
        is_wanted: &dyn Fn(&Erased) -> bool,
    ) -> Found<Vec<Erased>> {
        let path = self.whole(resource, namespace).unwrap_or_else(|| match narrow {
            Narrow::All => resource.collection(namespace),
            Narrow::Labels(labels) => resource.collection(namespace).query("labelSelector", &labels),
            Narrow::Fields(fields) => resource.collection(namespace).query("fieldSelector", &fields),
        });
        let objects = self.load(resource, path, true, decoder).await?;
        let within = objects
            .range(Key::new(namespace, "")..)
            .take_while(|(key, _)| namespace.is_empty() || *key.namespace == *namespace);
        Ok(within.map(|(_, it)| it).filter(|it| is_wanted(it)).cloned().collect())
    }

    /// Whether any object has these labels, without reading them all.
    pub(crate) async fn has_any(&self, resource: &Resource, namespace: &str, labels: &str) -> Found<bool> {
        let path = resource.collection(namespace).query("labelSelector", labels);
        let first = self.pages(path, METADATA_LIST, "1", |items| !items.is_empty()).await;
        Ok(!first.map_err(|error| self.note(resource, &error))?.is_empty())
    }

    fn whole(&self, resource: &Resource, namespace: &str) -> Option<Path> {
        let surveyed = self.surveyed.as_deref().filter(|it| it.is_empty() || *it == namespace)?;
        Some(resource.collection(surveyed))
    }

    async fn load(&self, resource: &Resource, path: Path, is_list: bool, decoder: Decoder) -> Found<Objects> {
        let id = (path.as_str().to_owned(), decoder.view);
        let known = self.answers.lock().get(&id).cloned();
        if let Some(known) = known {
            return known;
        }
        let answer = self.fetch(resource, path, is_list, decoder.is_metadata).await.and_then(|items| {
            let decode = |item: &RawValue| {
                (decoder.decode)(item.get().as_bytes()).map_err(|error| self.note(resource, &error.into()))
            };
            // One odd object must not hide the others of its list.
            items
                .iter()
                .map(|item| decode(item))
                .filter(|it| it.is_ok() || !is_list)
                .collect::<Found<_>>()
                .map(Arc::new)
        });
        self.answers.lock().insert(id, answer.clone());
        answer
    }

    async fn fetch(
        &self,
        resource: &Resource,
        path: Path,
        is_list: bool,
        is_metadata: bool,
    ) -> Found<Vec<Box<RawValue>>> {
        let items = match is_list {
            true => self.pages(path, if is_metadata { METADATA_LIST } else { JSON }, PAGE, |_| false).await,
            false => self.read(path, if is_metadata { METADATA } else { JSON }).await.map(|one| vec![one]),
        };
        match items {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            other => other.map_err(|error| self.note(resource, &error)),
        }
    }

    async fn pages(
        &self,
        path: Path,
        accept: &'static str,
        limit: &str,
        is_enough: fn(&[Box<RawValue>]) -> bool,
    ) -> Result<Vec<Box<RawValue>>, Error> {
        #[derive(Deserialize)]
        struct Page {
            #[serde(default)]
            metadata: k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta,
            items: Option<Vec<Box<RawValue>>>,
        }
        let (mut items, mut position) = (Vec::new(), String::new());
        loop {
            let page: Page =
                self.read(path.clone().query("limit", limit).query("continue", &position), accept).await?;
            items.extend(page.items.into_iter().flatten());
            position = page.metadata.continue_.unwrap_or_default();
            if position.is_empty() || is_enough(&items) {
                return Ok(items);
            }
        }
    }

    async fn read<T: serde::de::DeserializeOwned>(
        &self,
        path: Path,
        accept: &'static str,
    ) -> Result<T, Error> {
        Ok(serde_json::from_slice(&patiently(self.api.get_as(path, accept)).await?)?)
    }

    fn note(&self, resource: &Resource, error: &Error) -> Unread {
        let why = if error.has_code(StatusCode::FORBIDDEN) { "forbidden".into() } else { error.to_string() };
        let unread = Unread(format!("cannot read {resource}: {why}"));
        self.unread.lock().entry(why).or_default().insert(resource.to_string());
        unread
    }
}

pub(super) async fn patiently<T>(read: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let answer = tokio::time::timeout(PATIENCE, read).await;
    answer.unwrap_or_else(|_| Err(Error::Unanswered(format!("waited {PATIENCE:?}"))))
}
