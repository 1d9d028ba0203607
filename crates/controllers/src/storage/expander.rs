//! Says who is to grow a claim's volume. A CSI driver's resizer does that by itself.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use regent_runtime::{Action, Cache, Context, Controller};
use serde_json::Value;

use super::in_tree::{Source, Unattachable};
use super::volume::{self, Volume};
use crate::Failure;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::claim::{Phase, VolumeClaim};

/// A resizer takes on an in-tree volume only if its claim names the driver here.
const RESIZER: &str = "volume.kubernetes.io/storage-resizer";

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
        let volume = self.volumes.get(&volume::key(&claim.spec.volume_name));
        let Some(volume) = volume.filter(|volume| volume.is_for(claim)) else {
            return Ok(Action::await_change());
        };
        let resizer = volume.plugin().map(|plugin| plugin.driver());
        match resizer.filter(|driver| claim.annotations.get(RESIZER).is_none_or(|it| it != driver)) {
            Some(driver) => {
                // Stock's role may write only the status, which takes annotations too.
                let path = claim.meta.key.path(self.claims.resource()).join("status");
                let name = |object: &mut Value| object["metadata"]["annotations"][RESIZER] = driver.into();
                claim.raw.change(&context.api, path, name).await?;
            }
            None if volume.in_tree() == Some(&Source::FlexVolume) => {
                context.warn("VolumeResizeFailed", Unattachable::FlexVolume.to_string())
            }
            None => context.note("ExternalExpanding", "Waiting for the volume's driver to grow it"),
        }
        Ok(Action::await_change())
    }
}
