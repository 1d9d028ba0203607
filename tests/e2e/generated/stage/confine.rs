//! Keeps a scenario's objects from touching another's, and from asking for more pods than a batch can afford.

use serde_json::Value;

use super::Slot;
use crate::differential::text;
use crate::generated::kind::{Kind, Scope};
use crate::generated::script::Edit;

const MOST_PODS: i64 = 5;

pub fn is_affordable(object: &Value) -> bool {
    let is_few = |count: &Value| count.as_i64().is_none_or(|it| it <= MOST_PODS);
    let is_small_job = |job: &Value| {
        is_few(&job["parallelism"]) || job["completions"].is_i64() && is_few(&job["completions"])
    };
    match Kind::of(object) {
        Kind::Widget => true,
        // It would double its target for minutes, once in each period.
        Kind::HorizontalPodAutoscaler => is_few(&object["spec"]["maxReplicas"]),
        Kind::Job => is_small_job(&object["spec"]),
        Kind::CronJob => is_small_job(&object["spec"]["jobTemplate"]["spec"]),
        _ => is_few(&object["spec"]["replicas"]),
    }
}

pub fn confine(object: &mut Value, slot: Slot) {
    let (kind, own, spec) = (Kind::of(object), slot.to_string(), &object["spec"]);
    let mark = |pointer: &str| Edit::entry(pointer, Slot::LABEL, &*own);
    let mut edits = Vec::from_iter((kind.scope() == Scope::Cluster).then(|| mark("/metadata/labels")));
    match kind {
        // Its region makes it a zone of its own, and its role keeps it out of topology hints.
        Kind::Node => edits.extend([
            Edit::entry("/metadata/labels", "topology.kubernetes.io/region", &*own),
            Edit::entry("/metadata/labels", "node-role.kubernetes.io/control-plane", ""),
        ]),
        Kind::DaemonSet => edits.push(mark("/spec/template/spec/nodeSelector")),
        Kind::PersistentVolume if !text(&spec["storageClassName"]).contains(&own) => {
            edits.push(Edit::new("/spec/storageClassName", &*own));
        }
        // Stock takes a rule without a selector for every scenario's devices.
        Kind::DeviceTaintRule if !text(&spec["deviceSelector"]["driver"]).contains(&own) => {
            edits.push(Edit::new("/spec/deviceSelector/driver", format!("{own}.example.com")));
        }
        Kind::ClusterRole => {
            let count = object["aggregationRule"]["clusterRoleSelectors"].as_array().map_or(0, Vec::len);
            edits.extend(
                (0..count).map(|at| mark(&format!("/aggregationRule/clusterRoleSelectors/{at}/matchLabels"))),
            );
        }
        // The server would draw the address from any ServiceCIDR, another scenario's included.
        Kind::Service
            if spec["clusterIP"].is_null()
                && spec["type"] != "ExternalName"
                && spec["ipFamilies"][0] != "IPv6" =>
        {
            edits.push(Edit::new("/spec/clusterIP", format!("{}.1", slot.services())));
        }
        _ => {}
    }
    edits.iter().for_each(|edit| edit.apply(object));
}
