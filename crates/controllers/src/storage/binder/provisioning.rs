//! Provisions and deletes hostPath volumes, which is of use only on a cluster of one machine.

use std::io;

use regent_runtime::api::Error;
use regent_runtime::{Action, Context, ObjectRef};
use serde_json::json;

use super::Reconciler;
use super::claims::Class;
use super::host_path::Scratch;
use super::migration::{FINALIZER, PROVISIONED_BY};
use super::volumes::{BY_CONTROLLER, Reclamation};
use crate::flags::Flag;
use crate::storage::volume::{self, Volume};
use crate::workload::claim::{VolumeClaim, VolumeMode};

pub(super) const HOST_PATH: &str = "kubernetes.io/host-path";

pub(super) const ENABLED: Flag<bool> = Flag::switch(
    "enable-hostpath-provisioner",
    "false",
    "provision volumes of the class kubernetes.io/host-path in /tmp/hostpath_pv; for tests on one machine",
);

impl Reconciler {
    pub(super) async fn provision(
        &self,
        claim: &VolumeClaim,
        class: &Class,
        Context { api, events, .. }: &Context,
    ) -> Result<Action, Error> {
        let (subject, whole) = (ObjectRef::new(self.claims.resource(), &claim.meta), claim.raw.edit()?);
        // Both follow from the claim, so a second try makes nothing twice.
        let (name, path) =
            (format!("pvc-{}", claim.meta.uid), format!("/tmp/hostpath_pv/{}", claim.meta.uid));
        let fail = |why: &str| {
            self.metrics.note_error("provision", HOST_PATH);
            events.warn(&subject, "ProvisioningFailed", format!("Cannot provision a hostPath volume: {why}"));
            Ok(Action::requeue(self.period).waiting(why))
        };
        let obstacles = [
            (!self.provisions_host_paths, "that is turned off; set --enable-hostpath-provisioner"),
            (whole["spec"]["dataSource"].is_object(), "only a CSI driver can fill one from a dataSource"),
            (!class.body.mount_options.is_empty(), "it can have no mountOptions; remove them from the class"),
            (claim.spec.volume_mode != VolumeMode::Filesystem, "its volumeMode must be Filesystem"),
            (
                self.volumes.get(&volume::key(&name.as_str().into())).is_some(),
                "the one made earlier does not fit",
            ),
        ];
        if let Some((_, why)) = obstacles.into_iter().find(|(applies, _)| *applies) {
            return fail(why);
        }
        if let Err(error) = self.on_disk(&path, Scratch::create).await {
            return fail(&format!("{path}: {error}"));
        }
        let annotations = json!({
            "kubernetes.io/createdby": "hostpath-dynamic-provisioner",
            BY_CONTROLLER: "yes",
            PROVISIONED_BY: HOST_PATH,
        });
        let policy = &class.raw.edit()?["reclaimPolicy"];
        let spec = json!({
            "accessModes": claim.spec.access_modes,
            "capacity": {"storage": whole["spec"]["resources"]["requests"]["storage"]},
            "claimRef": subject,
            "hostPath": {"path": path},
            "persistentVolumeReclaimPolicy": policy,
            "storageClassName": claim.class(),
        });
        let finalizers = Vec::from_iter((policy == "Delete").then_some(FINALIZER));
        let metadata = json!({"name": name, "annotations": annotations, "finalizers": finalizers});
        api.create(self.volumes.resource().collection(""), &json!({"metadata": metadata, "spec": spec}))
            .await?;
        events.note(&subject, "ProvisioningSucceeded", format!("Provisioned volume {name} in {path}"));
        Ok(Action::await_change())
    }

    /// The data goes first, so that a crash leaves a volume to try again with.
    pub(super) async fn delete(
        &self,
        volume: &Volume,
        path: &str,
        context: &Context,
    ) -> Result<Action, Error> {
        let (api, volumes) = (&context.api, self.volumes.resource());
        self.confirm_unchanged(volume, api).await?;
        if let Err(error) = self.on_disk(path, Scratch::remove).await {
            self.metrics.note_error("delete", HOST_PATH);
            let why = format!("Cannot delete {path}: {error}; reclaim it by hand");
            self.fail(volume, Reclamation::Delete, why, context).await?;
            return Ok(Action::requeue(self.period));
        }
        if volume.meta.is_deleting() {
            volume.set_finalizer(api, volumes, FINALIZER, false).await?;
        } else {
            let version = volume.meta.version.to_string();
            api.delete(volume.meta.key.path(volumes), &volume.meta.uid, Some(&version), None).await?;
        }
        Ok(Action::await_change())
    }

    /// No gate covers files. A shadow or a deposed leader skips the work, and its next write is not sent either.
    async fn on_disk(&self, path: &str, work: fn(&Scratch) -> io::Result<()>) -> io::Result<()> {
        let path =
            Scratch::parse(path).ok_or_else(|| io::Error::other("it is not a plain path below /tmp"))?;
        if !self.leadership.confirm().await {
            return Ok(());
        }
        tokio::task::spawn_blocking(move || work(&path)).await?
    }
}
