//! Which objects a cache is to hold.

use std::collections::BTreeSet;
use std::fmt;
use std::marker::PhantomData;

use kube::core::{ApiResource, DynamicObject, Expression, Selector};

use crate::cache::Source;
use crate::client::Resource;

/// The objects of kind `K` that [`Manager::cache`](crate::Manager::cache) is to hold.
///
/// One that is namespaced needs `list` and `watch` in that Namespace only.
///
/// ```
/// # use k8s_openapi::api::core::v1::Pod;
/// let pods = regent_runtime::Watch::<Pod>::namespaced("shop").label("app", "web").field("spec.nodeName", "node-1");
/// ```
#[must_use]
pub struct Watch<K> {
    source: Source,
    /// `None` for all of them.
    namespaces: Option<BTreeSet<String>>,
    kind: PhantomData<fn() -> K>,
}

impl<K: kube::Resource<DynamicType = ()>> Watch<K> {
    /// All of them, in every Namespace.
    pub fn all() -> Self {
        Self::of(Resource::of::<K>())
    }

    /// Those in one Namespace.
    pub fn namespaced(namespace: &str) -> Self
    where
        K: kube::Resource<Scope = kube::core::NamespaceResourceScope>,
    {
        Self::all().in_namespaces([namespace])
    }
}

impl Watch<DynamicObject> {
    /// All objects of a kind that is known only at run time.
    pub fn dynamic(resource: &ApiResource) -> Self {
        Self::of(Resource::new(&resource.group, &resource.version, &resource.plural, &resource.kind))
    }
}

impl<K> Watch<K> {
    fn of(resource: Resource) -> Self {
        Self { source: resource.into(), namespaces: None, kind: PhantomData }
    }

    pub(crate) fn resource(&self) -> &Resource {
        &self.source.resource
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = Source> {
        let namespaces = match &self.namespaces {
            None => vec![None],
            // The manager refuses an empty name, and so does not start with a cache that watches nothing.
            Some(names) if names.is_empty() => vec![Some(String::new())],
            Some(names) => names.iter().cloned().map(Some).collect(),
        };
        namespaces.into_iter().map(|namespace| Source { namespace, ..self.source.clone() })
    }

    /// Only those in these Namespaces. Each gets a watch of its own, so a Role in each is enough.
    pub fn in_namespaces(self, namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { namespaces: Some(namespaces.into_iter().map(Into::into).collect()), ..self }
    }

    /// Only those with this label.
    pub fn label(self, key: &str, value: &str) -> Self {
        self.labels(Expression::Equal(key.into(), value.into()))
    }

    /// Only those whose labels match.
    pub fn labels(mut self, selector: impl Into<Selector>) -> Self {
        self.source.labels.extend(selector.into());
        self
    }

    /// Only those in which a field has this value. The API server selects by a few fields of each kind.
    pub fn field(self, path: &str, value: &str) -> Self {
        Self { source: self.source.with_field(path, value), ..self }
    }
}

impl<K> fmt::Debug for Watch<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Watch({})", Vec::from_iter(self.sources().map(|source| source.to_string())).join(", "))
    }
}
