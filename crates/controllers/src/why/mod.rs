//! `regent why`: explains an object by the views and plans that the controllers act on.
//!
//! Each controller has a module `explain`, which reads what its reconcile would, runs its plan, and words the result.
//! What no controller decides, such as a pod's start, is here. Events only ever add to an answer.

mod admission;
pub(crate) mod creation;
pub(crate) mod deletion;
mod events;
mod finalizers;
mod finding;
mod leader;
pub(crate) mod node;
pub(crate) mod pod;
mod reader;
mod reason;
mod reporting;
mod spelling;
mod survey;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use jiff::Timestamp;
use regent_runtime::Key;
use regent_runtime::api::{self, Api, Resource};
use regent_runtime::view::{Meta, Metadata, View};
use serde::Serialize;

pub use self::finding::{Finding, Subject};
pub(crate) use self::finding::{count, sample, some_of};
pub(crate) use self::reader::{Found, Narrow, Reader};
pub use self::reason::{Reason, State};
pub(crate) use self::reporting::Reporting;
pub use self::survey::{Group, Survey};
use crate::condition::ConditionStatus;
use crate::discovery::Catalog;
use crate::features::{FeatureFlags, Release};
use crate::{apps, autoscaling, batch, network, policy, storage};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot ask the API server which kinds it has: {0}; check the kubeconfig and --context")]
    Discovery(api::Error),
    #[error("the API server has no kind {0:?}{1}; `kubectl api-resources` lists them")]
    UnknownKind(String, String),
    #[error("there is no {0}{1}; check the name and -n")]
    NotFound(Subject, String),
    #[error("{0}; use an identity that can")]
    Unread(String),
}

/// Asks one cluster, at one moment.
pub struct Inquiry(Reader);

#[derive(Debug, Serialize)]
pub struct Answer {
    pub state: State,
    pub finding: Finding,
    /// Each line names resources, and why they could not be read.
    pub unread: Vec<String>,
}

impl Inquiry {
    /// `release` and `now` are the API server's.
    pub async fn open(api: Api, release: Option<Release>, now: Timestamp) -> Result<Self, Error> {
        let catalog = reader::patiently(Catalog::read(&api)).await.map_err(Error::Discovery)?;
        let features = FeatureFlags::default().features(release.unwrap_or(Release::OLDEST));
        Ok(Self(Reader::new(api, catalog, features, now)))
    }

    /// `kind` is in any of kubectl's spellings.
    pub async fn about(self, kind: &str, namespace: &str, name: &str) -> Result<Answer, Error> {
        let reader = &self.0;
        let kind = spelling::resolve(&reader.catalog, kind)?;
        let key = Key::new(if kind.is_namespaced { namespace } else { "" }, name);
        let found = reader.get_of::<Metadata>(&kind.resource, &key).await;
        let Some(object) = found.map_err(|why| Error::Unread(why.to_string()))? else {
            let place =
                if kind.is_namespaced { format!(" in the Namespace {namespace}") } else { String::new() };
            return Err(Error::NotFound(Subject::new(&kind.resource, &key), place));
        };
        let finding = explain(reader, &kind.resource, &object.0).await;
        Ok(Answer { state: finding.state(), finding, unread: reader.unread() })
    }

    /// Of one Namespace, or with `None` of the cluster.
    pub async fn survey(mut self, namespace: Option<&str>) -> Result<Survey, Error> {
        self.0.surveyed = Some(namespace.unwrap_or_default().into());
        survey::survey(&self.0, namespace.unwrap_or_default()).await
    }
}

/// Boxed, since an explanation may lead to any other.
pub(crate) fn explain<'a>(
    reader: &'a Reader,
    resource: &'a Resource,
    meta: &'a Meta,
) -> LocalBoxFuture<'a, Finding> {
    let subject = Subject::new(resource, &meta.key);
    async move {
        match explainer(resource) {
            _ if meta.is_deleting() => deletion::explain(reader, resource, meta).await,
            Some(explain) => subject.or_unread(explain(reader, resource, &meta.key).await),
            None => subject.or_unread(of_another_kind(reader, resource, meta).await),
        }
    }
    .boxed_local()
}

/// No built-in controller works on it, but it may say for itself that it is not well.
async fn of_another_kind(reader: &Reader, resource: &Resource, meta: &Meta) -> Found {
    let subject = Subject::new(resource, &meta.key);
    // The rest of the core group has no such condition, and a Secret's content is not to be read.
    if resource.group.is_empty() {
        let hint = (&*resource.kind == "Namespace")
            .then(|| format!("; -n {} lists what is stuck in it", meta.key.name));
        return Ok(subject.says(format!("is not being deleted{}", hint.unwrap_or_default())));
    }
    let object = reader.get_of::<Reporting>(resource, &meta.key).await?;
    let verdict =
        object.as_ref().and_then(|it| ["Ready", "Available"].iter().find_map(|kind| it.condition(kind)));
    Ok(match verdict.filter(|it| it.status != ConditionStatus::True) {
        Some(it) => subject
            .has(Reason::Unknown, format!("says that it is not {}: {}: {}", it.kind, it.reason, it.message))
            .since(it.since())
            .advice("read the log of the controller that it belongs to"),
        None => subject.says("is not being deleted, and no condition says that it is not ready"),
    })
}

pub(crate) type Explainer = for<'a> fn(&'a Reader, &'a Resource, &'a Key) -> LocalBoxFuture<'a, Found>;

fn explainer(resource: &Resource) -> Option<Explainer> {
    Some(match (&*resource.group, &*resource.plural) {
        ("", "pods") => pod::EXPLAIN,
        ("", "nodes") => node::EXPLAIN,
        ("", "services") => network::explain::EXPLAIN,
        ("", "replicationcontrollers") | ("apps", "replicasets") => apps::replicaset::explain::EXPLAIN,
        ("apps", "deployments") => apps::deployment::explain::EXPLAIN,
        ("apps", "statefulsets") => apps::statefulset::explain::EXPLAIN,
        ("apps", "daemonsets") => apps::daemonset::explain::EXPLAIN,
        ("batch", "jobs") => batch::job::explain::EXPLAIN,
        ("batch", "cronjobs") => batch::cronjob::explain::EXPLAIN,
        ("autoscaling", "horizontalpodautoscalers") => autoscaling::explain::EXPLAIN,
        ("policy", "poddisruptionbudgets") => policy::disruption::explain::EXPLAIN,
        ("coordination.k8s.io", "leases") => leader::EXPLAIN,
        ("", "persistentvolumeclaims") => storage::binder::explain::CLAIM,
        ("", "persistentvolumes") => storage::binder::explain::VOLUME,
        _ => return None,
    })
}

/// Reads the view that `explain` takes.
pub(crate) fn viewed<'a, V: View>(
    reader: &'a Reader,
    resource: &'a Resource,
    key: &'a Key,
    explain: impl AsyncFnOnce(&Reader, &Subject, &V) -> Found + 'a,
) -> LocalBoxFuture<'a, Found> {
    async move {
        let (subject, view): (_, Option<Arc<V>>) =
            (Subject::new(resource, key), reader.get_of(resource, key).await?);
        match view {
            Some(view) => explain(reader, &subject, &view).await,
            None => Ok(subject.says("has just gone")),
        }
    }
    .boxed_local()
}
