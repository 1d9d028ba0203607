//! The annotation and the finalizers that say whether we or a CSI driver's provisioner reclaim a volume.

use std::collections::BTreeMap;

use regent_runtime::view::Text;
use serde_json::Value;

use crate::storage::in_tree::{self, Plugin};
use crate::storage::volume::{Reclaim, Volume};

pub(super) const MIGRATED_TO: &str = "pv.kubernetes.io/migrated-to";
pub(super) const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
/// Keeps a volume until an in-tree plug-in has deleted its data.
pub(super) const FINALIZER: &str = "kubernetes.io/pv-controller";
const EXTERNAL_FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";

/// What [`MIGRATED_TO`] should be, if it is not. The first of `sources` that is set names the provisioner.
pub(super) fn correction(
    annotations: &BTreeMap<String, String>,
    sources: &[&str],
) -> Option<Option<&'static str>> {
    let driver = Plugin::named(sources.iter().find_map(|it| annotations.get(*it))?).map(Plugin::driver);
    (annotations.get(MIGRATED_TO).map_or("", |it| it) != driver.unwrap_or_default()).then_some(driver)
}

pub(super) fn set_migrated_to(object: &mut Value, driver: Option<&str>) {
    let annotations = &mut object["metadata"]["annotations"];
    match driver {
        Some(driver) => annotations[MIGRATED_TO] = driver.into(),
        None => drop(annotations.as_object_mut().map(|it| it.remove(MIGRATED_TO))),
    }
}

/// The finalizers that a volume of an in-tree provisioner should have, if it has others.
pub(super) fn finalizers(volume: &Volume) -> Option<Vec<Text>> {
    let provisioner = volume.annotations.get(PROVISIONED_BY).filter(|it| it.starts_with(in_tree::PREFIX))?;
    let is_migrated = Plugin::named(provisioner).is_some();
    let is_ours = !is_migrated && volume.spec.reclaim == Reclaim::Delete;
    let mut wanted = volume.meta.finalizers.to_vec();
    wanted.retain(|it| match &**it {
        FINALIZER => is_ours,
        EXTERNAL_FINALIZER => is_migrated,
        _ => true,
    });
    // The server adds none to an object that is being deleted.
    if is_ours && !volume.meta.has_finalizer(FINALIZER) && !volume.meta.is_deleting() {
        wanted.push(FINALIZER.into());
    }
    (*wanted != *volume.meta.finalizers).then_some(wanted)
}
