//! Which objects a cache is to hold.

use std::fmt;
use std::marker::PhantomData;

use kube::core::{Expression, Selector};

use crate::cache::Source;
use crate::client::Resource;

/// The objects of kind `K` that [`Manager::cache`](crate::Manager::cache) is to hold.
///
/// One that is namespaced needs `list` and `watch` in that Namespace only.
///
/// ```
/// # use k8s_openapi::api::core::v1::Pod;
/// let pods = regent::Watch::<Pod>::namespaced("shop").label("app", "web").field("spec.nodeName", "node-1");
/// ```
#[must_use]
pub struct Watch<K>(pub(super) Source, PhantomData<fn() -> K>);

impl<K: kube::Resource<DynamicType = ()>> Watch<K> {
    /// All of them, in every Namespace.
    pub fn all() -> Self {
        Self(Resource::of::<K>().into(), PhantomData)
    }

    /// Those in one Namespace.
    pub fn namespaced(namespace: &str) -> Self
    where
        K: kube::Resource<Scope = kube::core::NamespaceResourceScope>,
    {
        Self(Source { namespace: Some(namespace.into()), ..Self::all().0 }, PhantomData)
    }

    /// Only those with this label.
    pub fn label(self, key: &str, value: &str) -> Self {
        self.labels(Expression::Equal(key.into(), value.into()))
    }

    /// Only those whose labels match.
    pub fn labels(mut self, selector: impl Into<Selector>) -> Self {
        self.0.labels.extend(selector.into());
        self
    }

    /// Only those in which a field has this value. The API server selects by a few fields of each kind.
    pub fn field(self, path: &str, value: &str) -> Self {
        Self(self.0.with_field(path, value), PhantomData)
    }
}

impl<K> fmt::Debug for Watch<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Watch({})", self.0)
    }
}
