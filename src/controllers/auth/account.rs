//! Keeps a ServiceAccount called `default` in every Namespace. No pod can be created without it.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use serde_json::{Value, json};

use crate::cache::{AnyCache, Cache, Key, Metadata};
use crate::client::{Api, Error, Path};
use crate::controllers::setup::{Setup, SetupError};
use crate::lifecycle::Moment;
use crate::reconcile::{Action, Context, Failure, Queue, Reconciler, Settings, Subject, backlog_of};

const NAME: &str = "default";

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let controller = Controller {
        namespaces: setup.cache::<Namespace, _>(),
        accounts: setup.cache::<ServiceAccount, _>(),
    };
    let settings = Settings {
        queue: "serviceaccount".into(),
        caches: vec![controller.namespaces.clone(), controller.accounts.clone()],
        ..named
    };
    setup.add(settings, Arc::new(controller));
    Ok(())
}

struct Controller {
    namespaces: Arc<Cache<Metadata>>,
    accounts: Arc<Cache<Metadata>>,
}

impl Reconciler for Controller {
    type Key = Key;

    fn watch(self: &Arc<Self>, queue: &Queue<Key>, _: Moment) {
        wake_namespaces(&*self.namespaces, &*self.accounts, NAME, queue);
    }

    fn backlog(&self) -> Vec<Key> {
        backlog_of(&*self.namespaces)
    }

    fn subject(&self, key: &Key) -> Option<Subject> {
        Subject::cached(&*self.namespaces, key)
    }

    async fn reconcile(&self, key: &Key, context: &Context) -> Result<Action, Failure> {
        if is_open(&self.namespaces, key) && self.accounts.get(&Key::new(key.name.clone(), NAME)).is_none() {
            let accounts = self.accounts.source().resource.collection(&key.name);
            create_if_possible(&context.api, accounts, &json!({"metadata": {"name": NAME}})).await?;
        }
        Ok(Action::await_change())
    }
}

/// Wakes a Namespace when it changes, or the object called `name` in it does.
pub(super) fn wake_namespaces(
    namespaces: &dyn AnyCache,
    objects: &dyn AnyCache,
    name: &'static str,
    queue: &Queue<Key>,
) {
    let (for_namespaces, for_objects) = (queue.clone(), queue.clone());
    namespaces.subscribe_meta(Box::new(move |change| {
        change.new.into_iter().for_each(|new| for_namespaces.add(new.key.clone()))
    }));
    objects.subscribe_meta(Box::new(move |change| {
        if let Some(object) = change.both().find(|object| &*object.key.name == name) {
            for_objects.add(Key::new("", object.key.namespace.clone()));
        }
    }));
}

/// Whether the Namespace still takes new objects.
pub(super) fn is_open(namespaces: &Cache<Metadata>, key: &Key) -> bool {
    namespaces.get(key).is_some_and(|namespace| !namespace.0.is_deleting())
}

/// Creates an object, unless it exists or its Namespace is going. Either way a cache will soon say so.
pub(super) async fn create_if_possible(api: &Api, collection: Path, object: &Value) -> Result<(), Error> {
    match api.create(collection, object).await {
        Err(error) if !error.is_already_exists() && !error.is_namespace_terminating() => Err(error),
        _ => Ok(()),
    }
}
