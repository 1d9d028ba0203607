//! Devices that stand behind an extended resource are charged under that resource's name too.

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
use crate::workload::ownership::is_controlled_by;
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
    let made_for = |pod: &Pod| {
        let own = claims
            .iter()
            .filter(|it| it.is_for_extended_resources() && is_controlled_by(&it.meta, &pod.meta));
        // The scheduler names the claim in the pod's status only after it has made it.
        let named =
            own.filter(|it| pod.rare().extended_claim.as_ref().is_none_or(|name| *name == it.meta.key.name));
        named.min_by_key(|it| (it.meta.created, &it.meta.key)).map(|it| &it.meta.uid)
    };
    let charge = |claim: &Arc<DeviceClaim>| {
        let devices = classes
            .iter()
            .map(|class| Sum::count(claim.spec.devices.most_of(&class.meta.key.name)))
            .sum::<Sum>();
        let owner = pods
            .iter()
            .find(|pod| is_controlled_by(&claim.meta, &pod.meta) && made_for(pod) == Some(&claim.meta.uid));
        let charged = owner.map(|pod| Measure::Compute(Bound::Request, resource).of_pod(pod, features, now));
        devices.less(charged.unwrap_or_default())
    };
    claims.iter().map(charge).sum()
}
