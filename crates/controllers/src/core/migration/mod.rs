//! Has the API server store each object of a resource again, in today's version and under today's key.

mod plan;
#[cfg(test)]
mod tests;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use plan::{Definition, Migration, Progress, Step, Target};
use regent_runtime::api::{Api, Error, Patch, Path, Resource};
use regent_runtime::view::from_slice;
use regent_runtime::{Action, Cache, Controller};
use serde_json::{Value, json};

use super::live::{self, Pages};
use crate::discovery::{Discovery, Verb};
use crate::features::{Features, Gate};
use crate::gated::GatedKind;
use crate::index::keys;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::{Failure, FeatureSource};

/// A CRD and its migration may be applied together.
const DISCOVERY_PATIENCE: SignedDuration = SignedDuration::from_mins(1);
const DISCOVERY_PERIOD: Duration = Duration::from_secs(5);
const MIGRATIONS: GatedKind = GatedKind {
    group: "storagemigration.k8s.io",
    plural: "storageversionmigrations",
    kind: "StorageVersionMigration",
    gates: &[Gate::StorageMigrations],
    versions: &[(33, "v1alpha1"), (35, "v1beta1"), (37, "v1")],
};

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("storage-version-migrator-controller", build)
    .alias("svm")
    .gated()
    .account("storage-version-migrator-controller");

struct Migrator {
    migrations: Cache<Migration>,
    discovery: Arc<Discovery>,
    features: FeatureSource,
}

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Migrator {
        migrations: setup.gated(&MIGRATIONS, MIGRATIONS.watch()),
        discovery: setup.discovery()?,
        features: setup.features(),
    });
    let controller = Controller::new(SPEC.name, &this.migrations, async move |migration, context| {
        this.reconcile(&migration, &context.api).await
    })
    .watches(&this.migrations, |changed| {
        keys(this.migrations.list().into_iter().filter(|it| it.has_target_of(changed)).collect())
    })
    .rate_factors(NonZeroU32::MIN.saturating_add(19), NonZeroU32::MIN.saturating_add(99));
    setup.add(controller)
}

enum Lookup {
    Found(Resource),
    NotYet,
    Unusable(String),
}

impl Migrator {
    async fn reconcile(&self, migration: &Migration, api: &Api) -> Result<Action, Failure> {
        let features = self.features.get(api).await?;
        let Some(migrations) = MIGRATIONS.resource(features) else { return Ok(Action::await_change()) };
        let write = async |field: &str, value: Value| {
            let mut object = migration.raw.edit()?;
            (object["apiVersion"], object["status"][field]) = (json!(migrations.api_version()), value);
            api.update(migration.meta.key.path(&migrations).join("status"), &object).await?;
            Ok::<_, Failure>(Action::await_change())
        };
        let progress = match migration.step(&self.migrations.list(), features) {
            Step::Rest => return Ok(Action::await_change()),
            Step::Begin => tell_definition(migration, features, api).await.map(|()| Progress::Begun)?,
            Step::Close => tell_definition(migration, features, api).await.map(|()| Progress::Closed)?,
            step @ (Step::FixVersion | Step::Rewrite) => match self.look_up(migration, api).await? {
                Lookup::NotYet => return Ok(Action::requeue(DISCOVERY_PERIOD)),
                Lookup::Unusable(why) => Progress::Failed(why),
                Lookup::Found(resource) if step == Step::FixVersion => {
                    return write(
                        "resourceVersion",
                        json!(live::version(api, resource.collection("")).await?),
                    )
                    .await;
                }
                Lookup::Found(resource) => {
                    rewrite(&resource, migration.status.resource_version.parse().ok(), api).await?
                }
            },
        };
        write("conditions", json!(migration.conditions_after(progress, features, Timestamp::now()))).await
    }

    async fn look_up(&self, migration: &Migration, api: &Api) -> Result<Lookup, Error> {
        let Target { group, version, resource } = &migration.spec.resource;
        let catalog = api.unless_stopping(self.discovery.recent(DISCOVERY_PERIOD)).await?;
        let kind =
            catalog.kinds.iter().find(|it| (&it.resource.group, &it.resource.plural) == (group, resource));
        let name = Resource::new(group, version, resource, "");
        Ok(match kind {
            Some(kind) if kind.allows(&[Verb::List, Verb::Patch]) => Lookup::Found(kind.resource.clone()),
            Some(_) => Lookup::Unusable(format!("the API server cannot list and patch {name}")),
            None if catalog.unavailable.iter().any(|(it, _)| **it == **group) => Lookup::NotYet,
            None if Timestamp::now().duration_since(migration.meta.created) < DISCOVERY_PATIENCE => {
                Lookup::NotYet
            }
            None => Lookup::Unusable(format!(
                "the API server has no resource {name}; correct it in a new migration"
            )),
        })
    }
}

/// A patch that changes nothing is stored only if the stored bytes are of another version or key.
async fn rewrite(resource: &Resource, up_to: Option<u64>, api: &Api) -> Result<Progress, Error> {
    // All of them first, since a list cannot be continued after some minutes.
    let (mut pages, mut objects) =
        (Pages::new(api, resource.collection("")).of_served_resource(), Vec::new());
    while let Some(page) = pages.next().await? {
        let due = page.into_iter().filter(|it| up_to.is_none() || it.version.number() <= up_to);
        objects.extend(due.map(|it| (it.key, it.version)));
    }
    for (key, version) in objects {
        let patch = json!({"metadata": {"resourceVersion": version.to_string()}});
        match api.patch(key.path(resource), Patch::Merge, &patch).await {
            // Someone else has written it, or it has gone.
            Err(error) if error.is_conflict() || error.is_missing_object() && is_about(&error, resource) => {}
            // Such as for a Namespace that has gone and left the object behind.
            Err(error) if is_final(&error) || error.is_missing_object() => {
                return Ok(Progress::Failed(format!("cannot store {key}: {error}")));
            }
            other => drop(other?),
        }
    }
    Ok(Progress::Succeeded)
}

fn is_about(error: &Error, resource: &Resource) -> bool {
    error.status().and_then(|it| it.details.as_ref()).is_some_and(|details| details.kind == *resource.plural)
}

fn is_final(error: &Error) -> bool {
    let codes = [StatusCode::BAD_REQUEST, StatusCode::FORBIDDEN, StatusCode::UNPROCESSABLE_ENTITY];
    codes.into_iter().any(|code| error.has_code(code))
}

async fn tell_definition(migration: &Migration, features: Features, api: &Api) -> Result<(), Error> {
    let name = format!("{}.{}", migration.spec.resource.resource, migration.spec.resource.group);
    if !features.is_since(36) || !Path::is_segment(&name) {
        return Ok(());
    }
    let path = Resource::of::<CustomResourceDefinition>().object("", &name);
    let Some(json) = api.get(path.clone()).await? else { return Ok(()) };
    match from_slice::<Definition>(&json)?.patch(migration, Timestamp::now()) {
        Some(patch) => api.patch(path.join("status"), Patch::Merge, &patch).await.map(drop),
        None => Ok(()),
    }
}
