//! What uses a claim, a volume or a VolumeAttributesClass that is being deleted.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use regent_runtime::api::Resource;
use regent_runtime::view::Meta;

use super::{
    ATTRIBUTES_SPEC, Attributes, Binding, CLAIMS_SPEC, Members, Pods, Users, VOLUMES_SPEC, holds, is_bound,
};
use crate::storage::attachment;
use crate::storage::volume::Volume;
use crate::why::pod::Described;
use crate::why::{self, Finding, Found, Narrow, Reader, Reason, Subject, deletion, node, sample, some_of};
use crate::workload::claim::VolumeClaim;

/// `None` if `finalizer` is not one of these controllers'.
pub(crate) async fn users(reader: &Reader, subject: &Subject, meta: &Meta, finalizer: &str) -> Option<Found> {
    let (controller, users) = match finalizer {
        <Pods as Users<VolumeClaim>>::FINALIZER => (&CLAIMS_SPEC, of_claim(reader, meta).await),
        <Binding as Users<Volume>>::FINALIZER => (&VOLUMES_SPEC, of_volume(reader, meta).await),
        <Members as Users<Attributes>>::FINALIZER => {
            (&ATTRIBUTES_SPEC, of_class(reader, subject, meta).await)
        }
        _ => return None,
    };
    let held = subject.says(format!("is held by the finalizer {finalizer}")).since(meta.deleted);
    Some(match users {
        Ok(users) if users.is_empty() => Ok(held.because([reader.overdue(controller, "let it go").await])),
        users => users.map(|users| held.because(users)),
    })
}

async fn of_claim(reader: &Reader, meta: &Meta) -> Found<Vec<Finding>> {
    let Some(claim) = reader.get::<PersistentVolumeClaim, VolumeClaim>(&meta.key).await? else {
        return Ok(Vec::new());
    };
    let (namespace, mut pods) = (&meta.key.namespace, Vec::new());
    // The API cannot list pods by claim. Where the volume is attached, few have to be read.
    for name in attachment::explain::nodes_of(reader, &claim.spec.volume_name).await {
        pods.extend(
            node::pods_on(reader, namespace, &name).await?.0.into_iter().filter(|it| holds(it, &claim)),
        );
    }
    if pods.is_empty() {
        let scheduled = Narrow::Fields("spec.nodeName!=".into());
        pods = reader
            .list::<k8s_openapi::api::core::v1::Pod, Described>(namespace, scheduled, |it| holds(it, &claim))
            .await?;
    }
    let one = async |pod: &std::sync::Arc<Described>| match pod.meta.is_deleting() {
        true => pod.explain(reader).await,
        false => {
            let state = if pod.has_ended() { "has ended, but still holds it" } else { "mounts it" };
            let advice = "to keep the data, first set its volume's reclaim policy to Retain; then delete the pod, or scale its workload down, and the claim goes; if you remove the finalizer instead, the data can be erased while it is in use";
            pod.subject().has(Reason::InUse, state).since(meta.deleted).advice(advice)
        }
    };
    Ok(sample(&pods, |it| (it.meta.is_deleting(), it.has_ended()), one).await)
}

async fn of_volume(reader: &Reader, meta: &Meta) -> Found<Vec<Finding>> {
    let volume = reader.get::<PersistentVolume, Volume>(&meta.key).await?.filter(|it| is_bound(it));
    let Some(reference) = volume.as_ref().and_then(|it| it.spec.claim_ref.as_ref()) else {
        return Ok(Vec::new());
    };
    let (claims, key) = (Resource::of::<PersistentVolumeClaim>(), reference.key());
    Ok(vec![match reader.get_of::<VolumeClaim>(&claims, &key).await?.filter(|it| it.meta.uid == reference.uid) {
        Some(claim) if claim.meta.is_deleting() => deletion::explain(reader, &claims, &claim.meta).await,
        Some(_) => Subject::new(&claims, &key).has(Reason::InUse, "is bound to it").since(meta.deleted).advice(
            "delete the claim, but only if its data may go; if you remove the finalizer instead, the claim loses its volume, and its pods their data",
        ),
        None => reader.overdue(&crate::storage::binder::SPEC, "release it").await,
    }])
}

async fn of_class(reader: &Reader, subject: &Subject, meta: &Meta) -> Found<Vec<why::Finding>> {
    let name = &meta.key.name;
    let claims = reader
        .list::<PersistentVolumeClaim, VolumeClaim>("", Narrow::All, |it| {
            it.attribute_classes().contains(&&**name)
        })
        .await?;
    let volumes = reader
        .list::<PersistentVolume, Volume>("", Narrow::All, |it| it.spec.volume_attributes_class_name == *name)
        .await?;
    let users =
        Vec::from_iter(claims.iter().map(|it| &it.meta.key).chain(volumes.iter().map(|it| &it.meta.key)));
    let in_use = || {
        subject
            .has(Reason::InUse, format!("is the class of {}", some_of(&users)))
            .since(meta.deleted)
            .advice("move those to another class")
    };
    Ok(Vec::from_iter((!users.is_empty()).then(in_use)))
}
