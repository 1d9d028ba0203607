//! A look into a running manager, for `regent check`.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Manager;
use super::status::{ControllerReport, Reporter};
use crate::cache::{Health, History, Key, SharedCache};
use crate::client::{Api, Error, Resource};
use crate::reconcile::Settings;
use crate::reconcile::shadow::{Shadow, Summary};

pub struct Inspector {
    controllers: Vec<(Arc<Settings>, Reporter)>,
    declared: Vec<Arc<SharedCache>>,
    watches_anything: bool,
    history: Arc<History>,
    shadow: Option<Arc<Shadow>>,
    reviews: Api,
}

/// The kinds that ask the server about the caller, and store nothing.
#[derive(Clone, Copy)]
pub enum Review {
    Identity,
    Access,
}

impl Inspector {
    /// Call it when every controller has been added.
    pub fn new(manager: &Manager) -> Self {
        Self {
            controllers: manager
                .controllers
                .iter()
                .map(|it| (it.settings.clone(), it.reporter.clone()))
                .collect(),
            declared: manager.caches.declared(),
            watches_anything: manager.caches.is_shared(),
            history: manager.caches.history.clone(),
            shadow: manager.shadow.clone(),
            reviews: Api::new(manager.cluster.ungated("check"), CancellationToken::new()),
        }
    }

    /// Those whose feature is on and whose resources are served, like the next.
    pub fn controllers(&self) -> Vec<ControllerReport> {
        self.working().filter_map(|(_, report)| report()).collect()
    }

    pub fn names(&self) -> Vec<&str> {
        self.working().map(|(settings, _)| &*settings.name).collect()
    }

    fn working(&self) -> impl Iterator<Item = &(Arc<Settings>, Reporter)> {
        self.controllers.iter().filter(|(settings, _)| !settings.caches.iter().any(is_unserved))
    }

    /// What a controller whose feature is on waits for in vain.
    pub fn unserved(&self) -> BTreeSet<Resource> {
        let caches = self
            .controllers
            .iter()
            .filter(|(settings, _)| !settings.is_idle())
            .flat_map(|(it, _)| &it.caches);
        caches.filter(|cache| is_unserved(cache)).map(|cache| cache.source().resource.clone()).collect()
    }

    /// Each with its Namespace, which is empty for all. The group and resource `*` stand for any.
    pub fn watched(&self) -> Vec<(Resource, String)> {
        let sources = self.declared.iter().filter(|cache| !is_unserved(cache)).map(|cache| cache.source());
        let any = self.watches_anything.then(|| (Resource::new("*", "", "*", ""), String::new()));
        sources.map(|it| (it.resource.clone(), it.namespace.clone().unwrap_or_default())).chain(any).collect()
    }

    pub fn is_filling(&self) -> bool {
        let caches = self.declared.iter().cloned().chain(self.history.caches());
        caches.into_iter().any(|cache| cache.status().borrow().health == Health::Filling)
    }

    /// The resources that cannot be listed or watched.
    pub fn failing(&self) -> Vec<Resource> {
        let mut caches = self.history.caches();
        caches.retain(|cache| matches!(cache.status().borrow().health, Health::Failing(_)));
        caches.iter().map(|cache| cache.source().resource.clone()).collect()
    }

    /// Each with what is wrong with it.
    pub fn undecodable(&self) -> Vec<(Resource, Key, String)> {
        let mut all = Vec::new();
        for cache in &self.declared {
            let (resource, objects) = (&cache.source().resource, cache.undecodable());
            all.extend(
                objects.iter().map(|it| (resource.clone(), it.meta.key.clone(), it.decode_error.to_string())),
            );
        }
        all
    }

    /// With every write, and not only the first.
    pub fn shadow(&self) -> Option<Summary> {
        self.shadow.as_ref().map(|shadow| shadow.summary_of(usize::MAX))
    }

    pub async fn review(&self, kind: Review, question: &Value) -> Result<Bytes, Error> {
        let resource = match kind {
            Review::Identity => Resource::new("authentication.k8s.io", "v1", "selfsubjectreviews", ""),
            Review::Access => Resource::new("authorization.k8s.io", "v1", "selfsubjectaccessreviews", ""),
        };
        self.reviews.create(resource.collection(""), question).await
    }
}

/// An idle cache counts too.
fn is_unserved(cache: &Arc<SharedCache>) -> bool {
    cache.status().borrow().health == Health::NotServed
}
