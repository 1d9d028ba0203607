//! The view of a kind that we update whole: the parts that decisions read, beside its JSON.

use regent_runtime::api::{Api, Error, Resource};
use regent_runtime::view::{IndexKey, Meta, View, WireMeta, from_slice};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::raw::{self, Raw};
use super::workload::ownership::{self, Selecting};
use super::workload::selector::Selector;

/// `S` is its spec, `T` its status, and `A` picks the annotations that are read.
#[derive(Debug)]
pub(super) struct Object<S, T, A = IgnoredAny> {
    pub(super) meta: Meta,
    pub(super) annotations: A,
    pub(super) spec: S,
    pub(super) status: T,
    pub(super) raw: Raw,
}

pub(super) trait Part: DeserializeOwned + Default + Send + Sync + 'static {}

impl<P: DeserializeOwned + Default + Send + Sync + 'static> Part for P {}

/// The API's default for a field that is missing. Zero would ask for everything to be deleted.
pub(super) fn or<const DEFAULT: i64>() -> i64 {
    DEFAULT
}

/// A spec, which says how its object is indexed.
pub(super) trait Indexed: Part {
    fn index_keys<'a>(&'a self, _meta: &'a Meta, _emit: &mut dyn FnMut(IndexKey<'a>)) {}
}

/// The spec of a workload. Its object can be found by the labels that it selects, and can itself be adopted.
pub(super) trait Selects: Part {
    fn selector(&self) -> &Selector;
}

impl<S: Selects> Indexed for S {
    fn index_keys<'a>(&'a self, meta: &'a Meta, emit: &mut dyn FnMut(IndexKey<'a>)) {
        emit(ownership::selecting_key(meta, self.selector()));
        ownership::orphan_keys(meta, emit);
    }
}

impl<S: Selects, T: Part, A: Part> Selecting for Object<S, T, A> {
    fn selector(&self) -> &Selector {
        self.spec.selector()
    }
}

impl<S: Indexed, T: Part, A: Part> View for Object<S, T, A> {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Wire<S: Default, T: Default, A: Default> {
            metadata: WireMeta<A>,
            spec: S,
            status: T,
        }
        let Wire::<S, T, A> { metadata, spec, status } = from_slice(json)?;
        let (meta, annotations) = metadata.split();
        Ok(Self { meta, annotations, spec, status, raw: Raw::new(json)? })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn index_keys<'a>(&'a self, emit: &mut dyn FnMut(IndexKey<'a>)) {
        self.spec.index_keys(&self.meta, emit);
    }
}

impl<S, T: PartialEq + Serialize, A> Object<S, T, A> {
    /// Stores `status` if it is news. The whole object goes back: a status update takes its metadata from the
    /// request too, and stock's roles may not patch.
    pub(super) async fn write_status(&self, api: &Api, resource: &Resource, status: &T) -> Result<(), Error> {
        if *status == self.status {
            return Ok(());
        }
        let status = serde_json::to_value(status)?;
        self.raw
            .change(&api.brief(), self.meta.key.path(resource).join("status"), |object| {
                raw::set_status(object, status)
            })
            .await
    }
}

impl<S, T, A> Object<S, T, A> {
    /// Adds or removes a finalizer, if need be.
    pub(super) async fn set_finalizer(
        &self,
        api: &Api,
        resource: &Resource,
        finalizer: &str,
        holds: bool,
    ) -> Result<(), Error> {
        if self.meta.has_finalizer(finalizer) == holds {
            return Ok(());
        }
        let others = self.meta.finalizers.iter().map(|it| &**it).filter(|it| *it != finalizer);
        let all = others.chain(holds.then_some(finalizer)).collect();
        match self
            .raw
            .change(api, self.meta.key.path(resource), |object| object["metadata"]["finalizers"] = all)
            .await
        {
            Err(error) if error.is_missing_object() => Ok(()),
            other => other,
        }
    }
}

/// Like [`Object`], for a kind that has its fields `B` at the top.
#[derive(Debug)]
pub(super) struct Flat<B, A = IgnoredAny> {
    pub(super) meta: Meta,
    pub(super) annotations: A,
    pub(super) body: B,
    pub(super) raw: Raw,
}

impl<B: Indexed, A: Part> View for Flat<B, A> {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Wire<A: Default> {
            metadata: WireMeta<A>,
        }
        let (meta, annotations) = from_slice::<Wire<A>>(json)?.metadata.split();
        Ok(Self { meta, annotations, body: from_slice(json)?, raw: Raw::new(json)? })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn index_keys<'a>(&'a self, emit: &mut dyn FnMut(IndexKey<'a>)) {
        self.body.index_keys(&self.meta, emit);
    }
}
