//! Carries out the next step for a PersistentVolume.

use std::sync::Arc;

use regent_runtime::api::{Api, Error};
use regent_runtime::{Action, Context, Key, ObjectRef};
use serde_json::{Value, json};

use super::volumes::{self, BY_CONTROLLER, Reclamation, Step};
use super::{Reconciler, metrics, migration};
use crate::storage::volume::{Phase, Reclaim, Volume};
use crate::workload::claim::VolumeClaim;
use crate::{confirm, index};

impl Reconciler {
    pub(super) async fn tend_volume(&self, key: &Key, context: &Context) -> Result<Action, Error> {
        let (api, resource) = (&context.api, self.volumes.resource());
        let Some(volume) = self.volumes.get(key) else {
            return Ok(self.stop_recycling(key, api).await?.unwrap_or(Action::await_change()));
        };
        let step = self.confirmed_step(&volume, api).await?;
        let was_released = matches!(volume.status.phase, Phase::Released | Phase::Failed);
        if was_released && volume.spec.reclaim == Reclaim::Recycle && step == Step::SetPhase(Phase::Available)
        {
            self.find_recycler(&volume, api).await?;
        }
        if step != Step::Recycle
            && let Some(again) = self.stop_recycling(key, api).await?
        {
            return Ok(again);
        }
        match step {
            Step::Rest if volume.status.phase == Phase::Failed => {
                return Ok(Action::await_change().waiting(&volume.status.message));
            }
            Step::Rest => {}
            Step::SetPhase(phase) => self.set_phase(&volume, phase, String::new(), api).await?,
            Step::SetMigratedTo(driver) => {
                let set = |object: &mut Value| migration::set_migrated_to(object, driver);
                volume.raw.change(api, key.path(resource), set).await?
            }
            Step::SetFinalizers(finalizers) => {
                let set = |object: &mut Value| object["metadata"]["finalizers"] = json!(finalizers);
                volume.raw.change(api, key.path(resource), set).await?
            }
            Step::Unbind => self.unbind(&volume, api).await?,
            Step::Delete(path) => return self.delete(&volume, &path, context).await,
            Step::Recycle => return self.recycle(&volume, context).await,
            Step::Fail(what) => {
                (what == Reclamation::Delete).then(|| self.metrics.note_error("delete", metrics::NO_PLUGIN));
                let why = "No plug-in can apply its reclaim policy; reclaim it by hand";
                self.fail(&volume, what, why.into(), context).await?
            }
        }
        Ok(Action::await_change())
    }

    async fn confirmed_step(&self, volume: &Volume, api: &Api) -> Result<Step, Error> {
        let Some(reference) = volume.spec.claim_ref.as_ref().filter(|it| !it.uid.is_empty()) else {
            return Ok(volumes::plan(volume, None));
        };
        // Nobody can be asked whether such a claim exists.
        if !reference.is_addressable() {
            return Ok(Step::Rest);
        }
        // Its claim lives under another name than the reference has, and will correct that.
        let users = self.claims.find([index::referring("", &volume.meta.key.name)]);
        let is_misnamed =
            |it: &Arc<VolumeClaim>| it.meta.uid == reference.uid && it.meta.key != reference.key();
        if users.iter().any(is_misnamed) {
            return Ok(Step::Rest);
        }
        let plan = |claim: Option<&VolumeClaim>| {
            volumes::plan(volume, claim.filter(|it| it.meta.uid == reference.uid))
        };
        let step = plan(self.claims.get(&reference.key()).as_deref());
        if !step.gives_up_claim() {
            return Ok(step);
        }
        Ok(plan(confirm::live::<VolumeClaim>(api, self.claims.resource(), &reference.key()).await?.as_ref()))
    }

    /// For work on its data, which no precondition covers.
    pub(super) async fn confirm_unchanged(&self, volume: &Volume, api: &Api) -> Result<(), Error> {
        let (resource, key) = (self.volumes.resource(), &volume.meta.key);
        // With the policy and the claim, since a restore of etcd gives each version out a second time.
        let state = |it: &Volume| {
            let claim = it.spec.claim_ref.as_ref().map(|it| it.uid.clone());
            (it.meta.uid.clone(), it.meta.version.to_string(), it.spec.reclaim, claim)
        };
        let live = confirm::live::<Volume>(api, resource, key).await?;
        confirm::require(live.as_ref().map(state) == Some(state(volume)), resource, key)
    }

    /// A reservation that a user made stays.
    pub(super) async fn unbind(&self, volume: &Volume, api: &Api) -> Result<(), Error> {
        let unbind = |object: &mut Value| {
            let mark =
                object["metadata"]["annotations"].as_object_mut().and_then(|it| it.remove(BY_CONTROLLER));
            let reference = &mut object["spec"]["claimRef"];
            *(if mark.is_none() { &mut reference["uid"] } else { reference }) = Value::Null;
        };
        volume.raw.change(api, volume.meta.key.path(self.volumes.resource()), unbind).await
    }

    pub(super) async fn fail(
        &self,
        volume: &Volume,
        what: Reclamation,
        why: String,
        Context { api, events, .. }: &Context,
    ) -> Result<(), Error> {
        let reason = match what {
            Reclamation::Delete => "VolumeFailedDelete",
            Reclamation::Recycle => "VolumeFailedRecycle",
        };
        events.warn(&ObjectRef::new(self.volumes.resource(), &volume.meta), reason, why.clone());
        // A new message would wake the key, and it would try again without a pause.
        if volume.status.phase == Phase::Failed {
            return Ok(());
        }
        self.set_phase(volume, Phase::Failed, why, api).await
    }

    async fn set_phase(
        &self,
        volume: &Volume,
        phase: Phase,
        message: String,
        api: &Api,
    ) -> Result<(), Error> {
        let mut status = volume.status.clone();
        (status.phase, status.message) = (phase, message);
        volume.write_status(api, self.volumes.resource(), &status).await
    }
}
