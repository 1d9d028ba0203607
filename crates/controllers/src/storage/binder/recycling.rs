//! Empties a released volume with a pod, and then offers it again.
//!
//! The pod is read from the server, so that binding does not have to wait for the cache of all pods.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use regent_runtime::api::{Api, Error, Resource};
use regent_runtime::view::View;
use regent_runtime::{Action, Context, Key, ObjectRef};
use serde_json::{Value, json};

use super::Reconciler;
use super::recycler::Recycler;
use super::volumes::Reclamation;
use crate::confirm;
use crate::storage::volume::Volume;
use crate::workload::claim::VolumeClaim;
use crate::workload::pod::{Phase, Pod};

const POLL: Duration = Duration::from_secs(1);

fn pods() -> Resource {
    Resource::of::<v1::Pod>()
}

/// The server adds defaults to a source, so only the fields of ours are compared.
fn mounts(pod: &Value, source: &Value) -> bool {
    let pointers = ["/hostPath/path", "/nfs/server", "/nfs/path"];
    let mut volumes = pod["spec"]["volumes"].as_array().into_iter().flatten();
    volumes.any(|volume| pointers.iter().all(|it| volume.pointer(it) == source.pointer(it)))
}

impl Reconciler {
    fn recycler_for(&self, volume: &Volume) -> Option<(&Recycler, Value)> {
        let host_path = volume.spec.host_path.as_ref().map(|it| json!({"hostPath": {"path": it.path}}));
        let nfs = volume.spec.nfs.as_ref().map(|it| json!({"nfs": {"server": it.server, "path": it.path}}));
        host_path.map(|it| (&self.host_path_recycler, it)).or(nfs.map(|it| (&self.nfs_recycler, it)))
    }

    pub(super) async fn recycle(&self, volume: &Volume, context: &Context) -> Result<Action, Error> {
        let Context { api, events, .. } = context;
        let fail = async |why: String| {
            self.fail(volume, Reclamation::Recycle, why, context).await.map(|()| Action::requeue(self.period))
        };
        let Some((recycler, source)) = self.recycler_for(volume) else { return Ok(Action::await_change()) };
        let (key, subject) = (recycler.key(volume), ObjectRef::new(self.volumes.resource(), &volume.meta));
        let Some(json) = api.get(key.path(&pods())).await? else {
            if self.is_still_mounted(volume, api).await? {
                events.note(&subject, "VolumeFailedRecycle", "Waiting for the pods of its last claim to end");
                return Ok(Action::requeue(self.period));
            }
            self.confirm_unchanged(volume, api).await?;
            let created = api.create(pods().collection(&key.namespace), &recycler.pod(volume, source)).await;
            if created.as_ref().err().is_none_or(Error::outcome_is_unknown) {
                self.recycling.lock().insert(volume.meta.key.clone(), key.clone());
            }
            return match created {
                Ok(_) => Ok(Action::requeue(POLL)),
                Err(error) if error.is_news() && !error.outcome_is_unknown() => {
                    fail(format!("Cannot create the pod {key}: {error}")).await
                }
                Err(error) => Err(error),
            };
        };
        let (pod, whole) = (Pod::decode(&json)?, serde_json::from_slice::<Value>(&json)?);
        if !mounts(&whole, &source) {
            return fail(format!("The pod {key} is in the way, and does not mount the volume; delete it"))
                .await;
        }
        self.recycling.lock().insert(volume.meta.key.clone(), key.clone());
        // One from before the release says nothing about the data that is there now.
        let released = volume.status.last_transition().filter(|time| *time <= Timestamp::now());
        let is_stale = released.is_some_and(|time| pod.meta.created < time);
        if !is_stale && !pod.has_ended() {
            return Ok(Action::requeue(POLL));
        }
        // Before the volume is offered, so that no later release finds a pod that has succeeded.
        api.delete(key.path(&pods()), &pod.meta.uid, None, None).await?;
        self.recycling.lock().remove(&volume.meta.key);
        if is_stale {
            return Ok(Action::requeue(POLL));
        }
        if pod.phase == Phase::Failed {
            let message = whole["status"]["message"].as_str().unwrap_or("it gave no reason");
            return fail(format!("The pod {key} failed: {message}")).await;
        }
        self.unbind(volume, api).await?;
        events.note(&subject, "VolumeRecycled", "Volume recycled");
        Ok(Action::await_change())
    }

    /// Looks for an earlier leader's pod, so that [`Self::stop_recycling`] knows of it.
    pub(super) async fn find_recycler(&self, volume: &Volume, api: &Api) -> Result<(), Error> {
        let Some((recycler, source)) = self.recycler_for(volume) else { return Ok(()) };
        let key = recycler.key(volume);
        let pod = api.get(key.path(&pods())).await?.map(|json| serde_json::from_slice(&json)).transpose()?;
        if pod.is_some_and(|pod| mounts(&pod, &source)) {
            self.recycling.lock().insert(volume.meta.key.clone(), key);
        }
        Ok(())
    }

    /// Deletes the pod of a volume that is no longer to be emptied, and that a claim may get with its data.
    /// Returns when to look again, for as long as that pod may still run.
    pub(super) async fn stop_recycling(&self, volume: &Key, api: &Api) -> Result<Option<Action>, Error> {
        let Some(key) = self.recycling.lock().get(volume).cloned() else { return Ok(None) };
        let pod = confirm::live::<Pod>(api, &pods(), &key).await?;
        if let Some(pod) = pod.as_ref().filter(|pod| !pod.meta.is_deleting()) {
            api.delete(key.path(&pods()), &pod.meta.uid, None, None).await?;
        }
        if pod.is_some_and(|pod| !pod.has_ended()) {
            return Ok(Some(Action::requeue(POLL)));
        }
        self.recycling.lock().remove(volume);
        Ok(None)
    }

    /// A claim can be removed by force under its pods. If a new claim has its name, the pods are that one's.
    async fn is_still_mounted(&self, volume: &Volume, api: &Api) -> Result<bool, Error> {
        let Some(claim) = volume.spec.claim_ref.as_ref().map(|it| it.key()) else { return Ok(false) };
        if confirm::live::<VolumeClaim>(api, self.claims.resource(), &claim).await?.is_some() {
            return Ok(false);
        }
        api.any(pods().collection(&claim.namespace), |json| {
            let pod = Pod::decode(json.as_bytes())?;
            Ok(!pod.has_ended() && pod.rare().mounts.iter().any(|it| it.claim == claim.name))
        })
        .await
    }
}
