//! Keeps a claim, a volume or a VolumeAttributesClass that is being deleted, for as long as it is in use.

pub(crate) mod explain;

use std::sync::Arc;

use k8s_openapi::api::core::v1::{self, PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::VolumeAttributesClass;
use regent_runtime::api::{Api, Error, Resource};
use regent_runtime::view::View;
use regent_runtime::{Action, Cache, Context, Controller, Key};
use serde::Deserialize;

use super::unused;
use super::volume::{self, Phase, Volume};
use crate::features::Gate;
use crate::index;
use crate::object::{Indexed, Object, Part};
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::claim::VolumeClaim;
use crate::workload::pod::Pod;

pub(crate) const CLAIMS_SPEC: ControllerSpec =
    ControllerSpec::new("persistentvolumeclaim-protection-controller", build_for_claims)
        .alias("pvc-protection")
        .account("pvc-protection-controller");

pub(crate) const VOLUMES_SPEC: ControllerSpec =
    ControllerSpec::new("persistentvolume-protection-controller", build_for_volumes)
        .alias("pv-protection")
        .account("pv-protection-controller");

pub(crate) const ATTRIBUTES_SPEC: ControllerSpec =
    ControllerSpec::new("volumeattributesclass-protection-controller", build_for_attributes)
        .account("volumeattributesclass-protection-controller");

fn build_for_claims(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let (claims, pods, features) = (
        keep(setup.cache::<PersistentVolumeClaim, VolumeClaim>()),
        keep(Pods(setup.cache::<v1::Pod, _>())),
        keep(setup.features()),
    );
    let reconcile = async move |claim: Arc<VolumeClaim>, Context { api, .. }| match pods.is_due(&claim) {
        true => protect(&api, (claims.resource(), &claim), pods).await,
        false => {
            unused::record(&api, (claims.resource(), &claim), &pods.0).await.map(|()| Action::await_change())
        }
    };
    let controller = Controller::new(CLAIMS_SPEC.name, claims, reconcile)
        .only(|claim| pods.is_due(claim) || features.has(Gate::UnusedSince) && unused::concerns(claim))
        .alongside(|queue| features.wake(queue, || claims.keys()))
        .watches(&pods.0, |pod| {
            Vec::from_iter(pod.rare().mounts.iter().map(|it| pod.meta.key.sibling(it.claim.clone())))
        });
    setup.add(controller.queue_name("pvcprotection"))
}

fn build_for_volumes(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    setup.add(
        protector(&VOLUMES_SPEC, setup.cache::<PersistentVolume, Volume>(), &Binding)
            .queue_name("pvprotection"),
    )
}

fn build_for_attributes(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let classes = setup.cache::<VolumeAttributesClass, Attributes>();
    let members =
        keep(Members(setup.cache::<PersistentVolumeClaim, _>(), setup.cache::<PersistentVolume, _>()));
    let controller = protector(&ATTRIBUTES_SPEC, classes, members)
        .watches(&members.0, |claim| {
            Vec::from_iter(claim.attribute_classes().into_iter().map(Key::cluster_scoped))
        })
        .watches(&members.1, |it| {
            Some(&it.spec.volume_attributes_class_name).filter(|name| !name.is_empty()).map(volume::key)
        });
    setup.add(controller.queue_name("vacprotection"))
}

/// What uses the objects of one kind.
trait Users<O: View>: Send + Sync + 'static {
    const FINALIZER: &'static str;

    fn any(&self, object: &O, api: &Api) -> impl Future<Output = Result<bool, Error>> + Send;

    /// Whether the finalizer is to be added, or may have to be removed.
    fn is_due(&self, object: &O) -> bool {
        object.meta().is_deleting() == object.meta().has_finalizer(Self::FINALIZER)
    }
}

fn protector<S: Indexed, T: Part, A: Part>(
    spec: &ControllerSpec,
    objects: Cache<Object<S, T, A>>,
    users: &'static impl Users<Object<S, T, A>>,
) -> Controller<Object<S, T, A>> {
    let objects = keep(objects);
    let reconcile = async move |object: Arc<Object<S, T, A>>, Context { api, .. }| {
        protect(&api, (objects.resource(), &object), users).await
    };
    Controller::new(spec.name, objects, reconcile).only(|object| users.is_due(object))
}

async fn protect<S: Indexed, T: Part, A: Part, U: Users<Object<S, T, A>>>(
    api: &Api,
    (resource, object): (&Resource, &Object<S, T, A>),
    users: &U,
) -> Result<Action, Error> {
    let holds = !object.meta.is_deleting() || users.any(object, api).await?;
    object.set_finalizer(api, resource, U::FINALIZER, holds).await?;
    let done = Action::await_change();
    Ok(if holds && object.meta.is_deleting() {
        done.waiting("it is being deleted, and is still in use")
    } else {
        done
    })
}

struct Pods(Cache<Pod>);

/// A pod that has ended still counts. One that was never scheduled can no longer start with the claim.
pub(super) fn holds(pod: &Pod, claim: &VolumeClaim) -> bool {
    // An ephemeral claim may be what its forcibly deleted pod is waiting for.
    let is_let_go = pod.is_forced()
        && pod.rare().mounts.iter().all(|it| it.claim != claim.meta.key.name || it.is_ephemeral);
    !pod.node.is_empty() && claim.is_mounted_by(pod) && !is_let_go
}

impl Users<VolumeClaim> for Pods {
    const FINALIZER: &'static str = "kubernetes.io/pvc-protection";

    async fn any(&self, claim: &VolumeClaim, api: &Api) -> Result<bool, Error> {
        let Key { namespace, name } = &claim.meta.key;
        if self.0.find([index::referring(namespace, name)]).iter().any(|pod| holds(pod, claim)) {
            return Ok(true);
        }
        // A pod that our cache lacks would lose its data.
        api.any(self.0.resource().collection(namespace), |json| {
            Ok(holds(&Pod::decode(json.as_bytes())?, claim))
        })
        .await
    }
}

struct Binding;

fn is_bound(volume: &Volume) -> bool {
    matches!(volume.status.phase, Phase::Bound | Phase::Other(_))
}

impl Users<Volume> for Binding {
    const FINALIZER: &'static str = "kubernetes.io/pv-protection";

    async fn any(&self, volume: &Volume, _: &Api) -> Result<bool, Error> {
        Ok(is_bound(volume))
    }
}

type Attributes = Object<NoSpec, serde::de::IgnoredAny>;

#[derive(Default, Deserialize)]
struct NoSpec {}

impl Indexed for NoSpec {}

struct Members(Cache<VolumeClaim>, Cache<Volume>);

impl Users<Attributes> for Members {
    const FINALIZER: &'static str = "kubernetes.io/vac-protection";

    async fn any(&self, class: &Attributes, api: &Api) -> Result<bool, Error> {
        let name = &class.meta.key.name;
        let by_claim = |claim: &VolumeClaim| claim.attribute_classes().contains(&&**name);
        let by_volume = |volume: &Volume| volume.spec.volume_attributes_class_name == *name;
        let [claims, volumes] = [self.0.resource(), self.1.resource()].map(|it| it.collection(""));
        // The caches may lack a user that has just been made.
        Ok(self.0.list().iter().any(|it| by_claim(it))
            || self.1.list().iter().any(|it| by_volume(it))
            || api.any(claims, |json| Ok(by_claim(&VolumeClaim::decode(json.as_bytes())?))).await?
            || api.any(volumes, |json| Ok(by_volume(&Volume::decode(json.as_bytes())?))).await?)
    }
}
