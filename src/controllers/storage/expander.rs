//! Tells the user who is to grow a claim's volume. A CSI driver's resizer does that by itself.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};

use super::IN_TREE;
use super::volume::{self, Volume};
use crate::cache::Cache;
use crate::controllers::each::Tender;
use crate::controllers::setup::{Setup, SetupError};
use crate::controllers::workload::claim::{Claim, Phase};
use crate::reconcile::{Action, Context, Failure, Settings};

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let (claims, volumes) = (setup.cache::<PersistentVolumeClaim, _>(), setup.cache::<PersistentVolume, _>());
    let settings = Settings {
        queue: "volume_expand".into(),
        component: "volume_expand".into(),
        caches: vec![claims.clone(), volumes.clone()],
        ..named
    };
    setup.add(settings, Arc::new(Controller { claims, volumes }));
    Ok(())
}

struct Controller {
    claims: Arc<Cache<Claim>>,
    volumes: Arc<Cache<Volume>>,
}

impl Tender for Controller {
    type Object = Claim;

    fn objects(&self) -> &Cache<Claim> {
        &self.claims
    }

    fn concerns(&self, claim: &Claim) -> bool {
        let volume = || self.volumes.get(&volume::key(&claim.spec.volume_name));
        claim.status.phase == Phase::Bound
            && (claim.requested().millis.0 > claim.status.capacity.bytes().millis.0
                || volume()
                    .is_some_and(|volume| volume.annotations.contains_key(volume::PRE_RESIZE_CAPACITY)))
    }

    async fn tend(&self, claim: &Claim, Context { events, .. }: &Context) -> Result<Action, Failure> {
        match self.volumes.get(&volume::key(&claim.spec.volume_name)).filter(|volume| volume.is_for(claim)) {
            Some(volume) if volume.is_in_tree() => {
                events.warn(&self.about(claim), "VolumeResizeFailed", IN_TREE.into())
            }
            Some(_) => events.note(
                &self.about(claim),
                "ExternalExpanding",
                "Waiting for the volume's driver to grow it".into(),
            ),
            None => {}
        }
        Ok(Action::await_change())
    }
}
