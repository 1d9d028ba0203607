//! Tells the user who is to grow a claim's volume. A CSI driver's resizer does that by itself.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use regent_runtime::{Action, Cache, Context, Controller};

use super::IN_TREE;
use super::volume::{self, Volume};
use crate::Failure;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::claim::{Phase, VolumeClaim};

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("persistentvolume-expander-controller", build)
    .alias("persistentvolume-expander")
    .account("expand-controller");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler {
        claims: setup.cache::<PersistentVolumeClaim, _>(),
        volumes: setup.cache::<PersistentVolume, _>(),
    });
    let controller = Controller::new(SPEC.name, &this.claims, async move |claim, context| {
        this.reconcile(&claim, &context).await
    })
    .only(|claim| this.concerns(claim));
    setup.add(controller.queue_name("volume_expand").event_source("volume_expand"))
}

struct Reconciler {
    claims: Cache<VolumeClaim>,
    volumes: Cache<Volume>,
}

impl Reconciler {
    fn concerns(&self, claim: &VolumeClaim) -> bool {
        let volume = || self.volumes.get(&volume::key(&claim.spec.volume_name));
        claim.status.phase == Phase::Bound
            && (claim.requested().millis.0 > claim.status.capacity.bytes().millis.0
                || volume()
                    .is_some_and(|volume| volume.annotations.contains_key(volume::PRE_RESIZE_CAPACITY)))
    }

    async fn reconcile(&self, claim: &VolumeClaim, context: &Context) -> Result<Action, Failure> {
        match self.volumes.get(&volume::key(&claim.spec.volume_name)).filter(|volume| volume.is_for(claim)) {
            Some(volume) if volume.is_in_tree() => context.warn("VolumeResizeFailed", IN_TREE),
            Some(_) => context.note("ExternalExpanding", "Waiting for the volume's driver to grow it"),
            None => {}
        }
        Ok(Action::await_change())
    }
}
