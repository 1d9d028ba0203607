//! Keeps a claim, a volume or a VolumeAttributesClass that is being deleted, for as long as it is in use.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{self, PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::VolumeAttributesClass;
use serde::Deserialize;

use super::volume::{self, Phase, Volume};
use crate::cache::{AnyCache, Cache, Key, Term, View};
use crate::client::{Api, Error};
use crate::controllers::each::{Tender, wake};
use crate::controllers::object::{Indexed, Object, Part};
use crate::controllers::setup::{Setup, SetupError};
use crate::controllers::workload::claim::Claim;
use crate::controllers::workload::pod::Pod;
use crate::reconcile::{Action, Context, Failure, Queue, Settings};

/// What uses the objects of one kind.
trait Users<O>: Send + Sync + 'static {
    const FINALIZER: &'static str;

    fn follow(&self, _queue: &Queue<Key>) {}

    fn any(&self, object: &O, api: &Api) -> impl Future<Output = Result<bool, Error>> + Send;
}

struct Protector<O, U>(Arc<Cache<O>>, U);

impl<S: Indexed, T: Part, A: Part, U: Users<Object<S, T, A>>> Tender for Protector<Object<S, T, A>, U> {
    type Object = Object<S, T, A>;

    fn objects(&self) -> &Cache<Self::Object> {
        &self.0
    }

    fn concerns(&self, object: &Self::Object) -> bool {
        object.meta.is_deleting() == object.meta.has_finalizer(U::FINALIZER)
    }

    fn follow(self: &Arc<Self>, queue: &Queue<Key>) {
        self.1.follow(queue);
    }

    async fn tend(&self, object: &Self::Object, Context { api, .. }: &Context) -> Result<Action, Failure> {
        let holds = !object.meta.is_deleting() || self.1.any(object, api).await?;
        object.hold(api, self.resource(), U::FINALIZER, holds).await?;
        Ok(Action::await_change())
    }
}

struct Pods(Arc<Cache<Pod>>);

/// A pod that has ended still counts. One that was never scheduled can no longer start with the claim.
pub(super) fn holds(pod: &Pod, claim: &Claim) -> bool {
    // An ephemeral claim may be what its forcibly deleted pod is waiting for.
    let is_let_go = pod.is_forced()
        && pod.rare().mounts.iter().all(|it| it.claim != claim.meta.key.name || it.is_ephemeral);
    !pod.node.is_empty() && claim.is_mounted_by(pod) && !is_let_go
}

impl Users<Claim> for Pods {
    const FINALIZER: &'static str = "kubernetes.io/pvc-protection";

    fn follow(&self, queue: &Queue<Key>) {
        wake(&self.0, queue, |pod| {
            Vec::from_iter(pod.rare().mounts.iter().map(|it| pod.meta.key.sibling(it.claim.clone())))
        });
    }

    async fn any(&self, claim: &Claim, api: &Api) -> Result<bool, Error> {
        let Key { namespace, name } = &claim.meta.key;
        if self.0.find([Term::Referring { namespace, name }]).iter().any(|pod| holds(pod, claim)) {
            return Ok(true);
        }
        // A pod that our cache lacks would lose its data.
        api.any(self.0.source().resource.collection(namespace), |json| {
            Ok(holds(&Pod::decode(json.as_bytes())?, claim))
        })
        .await
    }
}

struct Binding;

impl Users<Volume> for Binding {
    const FINALIZER: &'static str = "kubernetes.io/pv-protection";

    async fn any(&self, volume: &Volume, _: &Api) -> Result<bool, Error> {
        Ok(matches!(volume.status.phase, Phase::Bound | Phase::Other(_)))
    }
}

type Attributes = Object<NoSpec, serde::de::IgnoredAny>;

#[derive(Default, Deserialize)]
struct NoSpec {}

impl Indexed for NoSpec {}

struct Members(Arc<Cache<Claim>>, Arc<Cache<Volume>>);

impl Users<Attributes> for Members {
    const FINALIZER: &'static str = "kubernetes.io/vac-protection";

    fn follow(&self, queue: &Queue<Key>) {
        wake(&self.0, queue, |claim| {
            Vec::from_iter(claim.attribute_classes().into_iter().map(|name| Key::new("", name)))
        });
        wake(&self.1, queue, |it| {
            Some(&it.spec.volume_attributes_class_name).filter(|name| !name.is_empty()).map(volume::key)
        });
    }

    async fn any(&self, class: &Attributes, api: &Api) -> Result<bool, Error> {
        let name = &class.meta.key.name;
        let by_claim = |claim: &Claim| claim.attribute_classes().contains(&&**name);
        let by_volume = |volume: &Volume| volume.spec.volume_attributes_class_name == *name;
        let [claims, volumes] = [self.0.source(), self.1.source()].map(|it| it.resource.collection(""));
        // The caches may lack a user that has just been made.
        Ok(self.0.list().iter().any(|it| by_claim(it))
            || self.1.list().iter().any(|it| by_volume(it))
            || api.any(claims, |json| Ok(by_claim(&Claim::decode(json.as_bytes())?))).await?
            || api.any(volumes, |json| Ok(by_volume(&Volume::decode(json.as_bytes())?))).await?)
    }
}

pub(in crate::controllers) fn install_for_claims(
    setup: &mut Setup<'_>,
    named: Settings,
) -> Result<(), SetupError> {
    let (claims, pods) = (setup.cache::<PersistentVolumeClaim, Claim>(), setup.cache::<v1::Pod, _>());
    let settings =
        Settings { queue: "pvcprotection".into(), caches: vec![claims.clone(), pods.clone()], ..named };
    setup.add(settings, Arc::new(Protector(claims, Pods(pods))));
    Ok(())
}

pub(in crate::controllers) fn install_for_volumes(
    setup: &mut Setup<'_>,
    named: Settings,
) -> Result<(), SetupError> {
    let volumes = setup.cache::<PersistentVolume, Volume>();
    let settings = Settings { queue: "pvprotection".into(), caches: vec![volumes.clone()], ..named };
    setup.add(settings, Arc::new(Protector(volumes, Binding)));
    Ok(())
}

pub(in crate::controllers) fn install_for_attributes(
    setup: &mut Setup<'_>,
    named: Settings,
) -> Result<(), SetupError> {
    let classes = setup.cache::<VolumeAttributesClass, Attributes>();
    let members = Members(setup.cache::<PersistentVolumeClaim, _>(), setup.cache::<PersistentVolume, _>());
    let settings = Settings {
        queue: "vacprotection".into(),
        caches: vec![classes.clone(), members.0.clone(), members.1.clone()],
        ..named
    };
    setup.add(settings, Arc::new(Protector(classes, members)));
    Ok(())
}
