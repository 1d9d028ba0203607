//! `statefulset_controller_*`, which stock exports with the gate for `maxUnavailable`.

use prometheus::Registry;
use regent_runtime::Cache;

use super::view::StatefulSet;
use crate::features::{FeatureSource, Gate};
use crate::scrape_gauge;

const LABELS: [&str; 3] = ["statefulset_namespace", "statefulset_name", "pod_management_policy"];

pub(super) fn register(
    registry: &Registry,
    sets: &'static Cache<StatefulSet>,
    features: &'static FeatureSource,
) -> prometheus::Result<()> {
    let gauge = |name: &str, help, value: fn(&StatefulSet) -> i64| {
        let series = move |set: &StatefulSet| {
            let (key, policy) = (&set.meta.key, set.spec.pod_management_policy);
            ([key.namespace.to_string(), key.name.to_string(), format!("{policy:?}")], value(set) as f64)
        };
        let name = format!("statefulset_controller_statefulset_{name}");
        scrape_gauge::register(registry, (&name, help), LABELS, move || {
            let sets = features.has(Gate::MaxUnavailable).then(|| sets.list());
            sets.iter().flatten().map(|set| series(set)).collect()
        })
    };
    gauge("max_unavailable", "How many of its pods a rollout may have down.", StatefulSet::max_unavailable)?;
    gauge("unavailable_replicas", "How many of its pods are missing or not available.", |set| {
        (set.spec.replicas - set.status.available_replicas).max(0)
    })
}
