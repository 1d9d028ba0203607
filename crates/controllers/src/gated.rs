//! Caches of kinds that belong to a feature gate. They send no request while the gate is off.

use regent_runtime::api::Resource;
use regent_runtime::view::View;
use regent_runtime::{Cache, Watch};

use crate::features::{Features, Gate};
use crate::setup::Setup;

pub(crate) struct GatedKind {
    pub(crate) group: &'static str,
    pub(crate) plural: &'static str,
    pub(crate) kind: &'static str,
    pub(crate) gates: &'static [Gate],
    /// Each API version that stock has used, after the first release that did, from the oldest.
    pub(crate) versions: &'static [(u32, &'static str)],
}

impl GatedKind {
    fn version(&self, features: Features) -> Option<&'static str> {
        let latest = self.versions.iter().rfind(|(minor, _)| features.is_since(*minor));
        latest.map(|(_, version)| *version).filter(|_| self.gates.iter().all(|gate| features.has(*gate)))
    }

    /// `None` while it is turned off.
    pub(crate) fn resource(&self, features: Features) -> Option<Resource> {
        Some(Resource::new(self.group, self.version(features)?, self.plural, self.kind))
    }

    pub(crate) fn watch(&self) -> Watch<kube::core::DynamicObject> {
        let newest = self.versions.last().map_or("v1", |(_, version)| version);
        let kind = kube::core::GroupVersionKind::gvk(self.group, newest, self.kind);
        Watch::dynamic(&kube::core::ApiResource::from_gvk_with_plural(&kind, self.plural))
    }
}

impl Setup<'_> {
    /// Like [`Self::watch`]. The controller is idle while the kind is turned off.
    pub(crate) fn gated<V: View>(&self, kind: &'static GatedKind, watch: Watch<impl Sized>) -> Cache<V> {
        self.follow_gates(kind, self.watch(watch))
    }

    /// Like [`Self::optional`]. The cache is empty while the kind is turned off.
    pub(crate) fn gated_optional<V: View>(&self, kind: &'static GatedKind) -> Cache<V> {
        self.follow_gates(kind, self.manager.view(kind.watch()).optional())
    }

    fn follow_gates<V: View>(&self, kind: &'static GatedKind, cache: Cache<V>) -> Cache<V> {
        let switch = cache.metadata();
        self.features()
            .on_change(move |features| switch.set_version(features.and_then(|it| kind.version(it))));
        cache
    }
}

#[test]
fn a_kind_is_watched_at_the_version_of_the_release_and_only_with_its_gates() {
    let versions = [33, 35, 36, 37].map(|minor| crate::devices::taints::RULES.version(Features::of(minor)));
    assert_eq!(versions, [None, None, None, Some("v1")]);
    let with_gates = |minor| Features::of(minor).with(Gate::DeviceTaints).with(Gate::DeviceTaintRules);
    let versions = [35, 36].map(|minor| crate::devices::taints::RULES.version(with_gates(minor)));
    assert_eq!(versions, [Some("v1alpha3"), Some("v1beta2")]);
}
