//! Devices that stand behind an extended resource are charged under that resource's name too.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use regent_runtime::view::Text;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::usage::Measure;
use crate::devices::DeviceClaim;
use crate::features::{Features, Gate};
use crate::gated::GatedKind;
use crate::object::{Indexed, Object};
use crate::workload::pod::{Bound, Pod};
use crate::workload::quantity::Sum;

/// With a class's name after it, this is an extended resource that every class has.
pub(super) const IMPLICIT: &str = "deviceclass.resource.kubernetes.io/";
pub(super) const CLASSES: GatedKind = GatedKind {
    group: "resource.k8s.io",
    plural: "deviceclasses",
    kind: "DeviceClass",
    gates: &[Gate::ExtendedResources],
    versions: &[(35, "v1")],
};

pub(super) type DeviceClass = Object<Spec, IgnoredAny>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    extended_resource_name: Option<Text>,
}

impl Indexed for Spec {}

impl DeviceClass {
    pub(super) fn backs(&self, resource: &str) -> bool {
        self.spec.extended_resource_name.as_deref() == Some(resource)
            || resource.strip_prefix(IMPLICIT) == Some(&self.meta.key.name)
    }
}

/// What the `claims` of one Namespace add to `resource`, beyond what its `pods` are charged. `classes` back it.
pub(super) fn of_claims(
    resource: &str,
    classes: &[Arc<DeviceClass>],
    claims: &[Arc<DeviceClaim>],
    pods: &[Arc<Pod>],
    (features, now): (Features, Timestamp),
) -> Sum {
    // By the UID of each pod, the one claim that the scheduler made for it.
    let (pods, mut made) =
        (HashMap::<_, _>::from_iter(pods.iter().map(|pod| (&pod.meta.uid, pod))), HashMap::new());
    let mut schedulers = Vec::from_iter(claims.iter().filter(|claim| claim.is_for_extended_resources()));
    schedulers.sort_unstable_by_key(|claim| (claim.meta.created, &claim.meta.key));
    let owner = |claim: &DeviceClaim| pods.get(&claim.meta.controller()?.uid).copied();
    for (claim, pod) in schedulers.into_iter().filter_map(|claim| Some((claim, owner(claim)?))) {
        // The scheduler names the claim in the pod's status only after it has made it.
        if pod.rare().extended_claim.as_ref().is_none_or(|name| *name == claim.meta.key.name) {
            made.entry(&pod.meta.uid).or_insert(&claim.meta.uid);
        }
    }
    let charge = |claim: &Arc<DeviceClaim>| {
        let devices = classes
            .iter()
            .map(|class| Sum::count(claim.spec.devices.most_of(&class.meta.key.name)))
            .sum::<Sum>();
        let pod = owner(claim).filter(|pod| made.get(&pod.meta.uid) == Some(&&claim.meta.uid));
        let charged = pod.map(|pod| Measure::Compute(Bound::Request, resource).of_pod(pod, features, now));
        devices.less(charged.unwrap_or_default())
    };
    claims.iter().map(charge).sum()
}
