//! Which resources the API server has. One copy serves every controller, on every replica.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use prometheus::{
    IntCounter, IntGauge, register_int_counter_with_registry, register_int_gauge_with_registry,
};
use regent_base::lifecycle::Moment;
use regent_runtime::api::{Api, Error, Path, Resource};
use regent_runtime::view::{Metadata, from_slice};
use regent_runtime::{Manager, Watch};
use serde::Deserialize;
use tokio::sync::{Mutex, Notify, watch};

/// Two requests describe every group, and a broken one is marked instead of making us wait for it.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
/// The documents follow a change a little late, so each change is followed by reads that thin out to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Kind {
    pub(super) resource: Resource,
    pub(super) is_namespaced: bool,
    verbs: Vec<Verb>,
    /// Its singular, and its short names.
    pub(super) other_names: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Verb {
    List,
    Watch,
    Patch,
    Delete,
    DeleteCollection,
    #[serde(other)]
    Other,
}

impl Kind {
    pub(super) fn allows(&self, verbs: &[Verb]) -> bool {
        verbs.iter().all(|verb| self.verbs.contains(verb))
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Catalog {
    /// Each resource once, at its preferred version.
    pub(super) kinds: Vec<Kind>,
    /// The groups and versions whose server does not answer, so that their resources are unknown.
    pub(super) unavailable: Vec<(String, String)>,
    /// By group. A metrics API may list no resource at all.
    preferred_versions: HashMap<String, String>,
}

pub(super) struct Discovery {
    client: Api,
    /// `None` until the first answer.
    catalog: watch::Sender<Option<Arc<Catalog>>>,
    /// When the last successful read began. Held during a read, so that callers share it.
    read: Mutex<Option<Moment>>,
    unavailable: IntGauge,
    failures: IntCounter,
}

impl Discovery {
    pub(super) fn install(manager: &mut Manager) -> prometheus::Result<Arc<Self>> {
        let unavailable = register_int_gauge_with_registry!(
            "regent_discovery_unavailable_group_versions",
            "API group versions whose resources cannot be discovered.",
            manager.registry()
        )?;
        // Stock's garbage collector has a discovery of its own, and hence the name.
        let failures = register_int_counter_with_registry!(
            "garbagecollector_controller_resources_sync_error_total",
            "Failed attempts to discover the API server's resources.",
            manager.registry()
        )?;
        let client = manager.reader("discovery");
        let discovery = Arc::new(Self {
            client,
            catalog: Default::default(),
            read: Mutex::default(),
            unavailable,
            failures,
        });
        let changed = Arc::new(Notify::new());
        let definitions = manager.view::<Metadata>(Watch::<CustomResourceDefinition>::all());
        for cache in [definitions, manager.view(Watch::<APIService>::all())] {
            let changed = changed.clone();
            cache.subscribe(move |_| changed.notify_one());
        }
        let this = discovery.clone();
        manager.beside_caches("discovery", async move { this.follow(&changed).await });
        Ok(discovery)
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<Option<Arc<Catalog>>> {
        self.catalog.subscribe()
    }

    pub(super) fn preferred_version(&self, group: &str) -> Option<String> {
        self.catalog.borrow().as_ref()?.preferred_versions.get(group).cloned()
    }

    /// A catalog that was read no more than `age` ago.
    pub(super) async fn recent(&self, age: Duration) -> Result<Arc<Catalog>, Error> {
        let asked = Moment::now();
        let mut read = self.read.lock().await;
        let known = self.catalog.borrow().clone();
        if let Some(known) = known.clone().filter(|_| read.is_some_and(|read| read + age >= asked)) {
            return Ok(known);
        }
        let began = Moment::now();
        let catalog = Arc::new(Catalog::read(&self.client).await?);
        *read = Some(began);
        if known.as_ref() != Some(&catalog) {
            let was_reported =
                |entry: &&(String, String)| known.iter().any(|known| known.unavailable.contains(entry));
            for (group, version) in catalog.unavailable.iter().filter(|entry| !was_reported(entry)) {
                tracing::warn!(group, version, "this API is unavailable; its objects are left alone");
            }
            self.unavailable.set(catalog.unavailable.len() as i64);
            self.catalog.send_replace(Some(catalog.clone()));
        }
        Ok(catalog)
    }

    async fn follow(&self, changed: &Notify) {
        let (mut pause, mut last_error) = (FIRST_PAUSE, None);
        loop {
            let error = self.recent(Duration::ZERO).await.err().map(|error| error.to_string());
            if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                tracing::warn!(error, "cannot discover the API server's resources; retrying");
            }
            self.failures.inc_by(error.is_some().into());
            last_error = error;
            tokio::time::sleep(FIRST_PAUSE).await;
            pause = match tokio::time::timeout(pause - FIRST_PAUSE, changed.notified()).await {
                Ok(()) => FIRST_PAUSE,
                Err(_) => (pause * 2).min(LONGEST_PAUSE),
            };
        }
    }
}

/// `items` is required: a server too old for this format must not look like one without resources.
#[derive(Deserialize)]
struct Document {
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: GroupName,
    /// The preferred one first.
    versions: Vec<GroupVersion>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupName {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupVersion {
    version: String,
    freshness: String,
    resources: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    resource: String,
    singular_resource: String,
    short_names: Vec<String>,
    response_kind: Option<ResponseKind>,
    scope: String,
    verbs: Option<Vec<Verb>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}

impl Catalog {
    pub(super) async fn read(api: &Api) -> Result<Self, Error> {
        let document =
            async |root| Ok::<Document, Error>(from_slice(&api.get_as(Path::root(root), AGGREGATED).await?)?);
        let (core, named) = tokio::try_join!(document("api"), document("apis"))?;
        Ok(Self::new(core.items.into_iter().chain(named.items)))
    }

    fn new(groups: impl Iterator<Item = Group>) -> Self {
        let mut catalog = Self::default();
        for Group { metadata: GroupName { name: group }, versions } in groups {
            catalog.preferred_versions.extend(versions.first().map(|it| (group.clone(), it.version.clone())));
            let mut seen = HashSet::new();
            for GroupVersion { version, freshness, resources } in versions {
                if freshness == "Stale" {
                    catalog.unavailable.push((group.clone(), version));
                    continue;
                }
                for entry in resources {
                    // An entry without a kind stands only for its subresources.
                    let kind = entry.response_kind.filter(|kind| !kind.kind.is_empty());
                    if let Some(ResponseKind { kind }) = kind.filter(|_| seen.insert(entry.resource.clone()))
                    {
                        catalog.kinds.push(Kind {
                            resource: Resource::new(&group, &version, &entry.resource, &kind),
                            is_namespaced: entry.scope == "Namespaced",
                            verbs: entry.verbs.unwrap_or_default(),
                            other_names: [vec![entry.singular_resource], entry.short_names].concat(),
                        });
                    }
                }
            }
        }
        catalog
    }
}
