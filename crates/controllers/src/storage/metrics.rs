//! Stock's metrics of volumes and claims, and the timing of what drivers do to them.

use std::collections::HashMap;
use std::time::Instant;

use parking_lot::Mutex;
use prometheus::Registry;
use regent_runtime::Cache;
use regent_runtime::view::{Text, View};

use super::disk::csi_plugin_name;
use super::volume::{self, Volume};
use crate::scrape_gauge;
use crate::workload::claim::{self, VolumeClaim};

/// Stock's buckets for an operation on a volume.
pub(super) const SECONDS: [f64; 13] = [0.1, 0.25, 0.5, 1., 2.5, 5., 10., 15., 25., 50., 120., 300., 600.];

pub(super) fn count(
    registry: &Registry,
    volumes: &Cache<Volume>,
    claims: &Cache<VolumeClaim>,
) -> prometheus::Result<()> {
    for (word, is_bound) in [("bound", true), ("unbound", false)] {
        let (name, all) = (format!("pv_collector_{word}_pv_count"), volumes.clone());
        scrape_gauge::register(registry, (&name, "PersistentVolumes."), ["storage_class"], move || {
            let all = all.list().into_iter();
            let counted = all.filter(|it| (it.status.phase == volume::Phase::Bound) == is_bound);
            counted.map(|it| ([it.class().into()], 1.)).collect()
        })?;
        let (name, all) = (format!("pv_collector_{word}_pvc_count"), claims.clone());
        let labels = ["namespace", "storage_class", "volume_attributes_class"];
        scrape_gauge::register(registry, (&name, "PersistentVolumeClaims."), labels, move || {
            let values = |it: &VolumeClaim| {
                [&*it.meta.key.namespace, it.class(), &it.spec.volume_attributes_class_name].map(String::from)
            };
            let all = all.list().into_iter();
            let counted = all.filter(|it| (it.status.phase == claim::Phase::Bound) == is_bound);
            counted.map(|it| (values(&it), 1.)).collect()
        })?;
    }
    let (about, all) = (("pv_collector_total_pv_count", "PersistentVolumes."), volumes.clone());
    scrape_gauge::register(registry, about, ["plugin_name", "volume_mode"], move || {
        let values = |it: &Volume| {
            let plugin = it.spec.csi.as_ref().map_or("N/A".into(), |csi| csi_plugin_name(&csi.driver));
            [plugin, format!("{:?}", it.spec.volume_mode)]
        };
        all.list().iter().map(|it| (values(it), 1.)).collect()
    })
}

/// Times what a driver is asked to do to objects of one kind, from when this replica sees the request.
///
/// `driver_of` names the driver while an object waits for it. `is_done` is asked once it no longer does, with the
/// object unless that has gone.
pub(super) fn time<V: View, D: Send + 'static>(
    cache: &Cache<V>,
    driver_of: impl Fn(&V) -> Option<D> + Send + Sync + 'static,
    is_done: fn(Option<&V>) -> bool,
    observe: impl Fn(&D, f64) + Send + Sync + 'static,
) {
    let waiting = Mutex::new(HashMap::<Text, (D, Instant)>::new());
    cache.subscribe(move |change| {
        let Some(uid) = change.both().next().map(|it| &it.meta().uid) else { return };
        let mut waiting = waiting.lock();
        if let Some(driver) = change.new.and_then(&driver_of) {
            waiting.entry(uid.clone()).or_insert_with(|| (driver, Instant::now()));
        } else if let Some((driver, since)) = waiting.remove(uid).filter(|_| is_done(change.new)) {
            observe(&driver, since.elapsed().as_secs_f64());
        }
    });
}
