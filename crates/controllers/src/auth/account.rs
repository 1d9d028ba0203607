//! Keeps a ServiceAccount called `default` in every Namespace. No pod can be created without it.

use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use regent_runtime::api::{Api, Error, Path};
use regent_runtime::view::{Meta, Metadata};
use regent_runtime::{Action, Cache, Context, Controller, Key};
use serde_json::{Value, json};

use crate::Failure;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};

const NAME: &str = "default";

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("serviceaccount-controller", build)
    .alias("serviceaccount")
    .account("service-account-controller");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler {
        namespaces: setup.cache::<Namespace, _>(),
        accounts: setup.cache::<ServiceAccount, _>(),
    });
    let controller = Controller::new(SPEC.name, &this.namespaces, async move |namespace, context| {
        this.reconcile(&namespace, &context).await
    })
    .only(|namespace| !namespace.0.is_deleting())
    .watches(&this.accounts.metadata(), |account| namespace_of(account, NAME))
    .queue_name("serviceaccount");
    setup.add(controller)
}

struct Reconciler {
    namespaces: Cache<Metadata>,
    accounts: Cache<Metadata>,
}

impl Reconciler {
    async fn reconcile(
        &self,
        Metadata(Meta { key, .. }): &Metadata,
        context: &Context,
    ) -> Result<Action, Failure> {
        if self.accounts.get(&Key::new(&key.name, NAME)).is_none() {
            let accounts = self.accounts.resource().collection(&key.name);
            create_if_possible(&context.api, accounts, &json!({"metadata": {"name": NAME}})).await?;
        }
        Ok(Action::await_change())
    }
}

/// The key of its Namespace, if the object is called `name`.
pub(super) fn namespace_of(object: &Meta, name: &str) -> Option<Key> {
    (*object.key.name == *name).then(|| Key::cluster_scoped(object.key.namespace.clone()))
}

/// Creates an object, unless it exists or its Namespace is going. Either way a cache will soon say so.
pub(super) async fn create_if_possible(api: &Api, collection: Path, object: &Value) -> Result<(), Error> {
    match api.create(collection, object).await {
        Err(error) if !error.is_already_exists() && !error.is_namespace_terminating() => Err(error),
        _ => Ok(()),
    }
}
