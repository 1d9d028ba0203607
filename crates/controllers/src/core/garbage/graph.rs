//! Owners and dependents of every kind, read from the caches' own indexes. Nothing is stored twice.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use regent_base::lifecycle::Moment;
use regent_runtime::api::{Path, Resource};
use regent_runtime::unstable::LateCache;
use regent_runtime::view::{IndexKey, Meta, Owner, Text};
use regent_runtime::{CacheState, Key};

use crate::discovery::Kind;

/// How long a cache that is still filling holds up decisions that need all of them.
const FILL_PATIENCE: Duration = Duration::from_secs(30);

/// One object, for all time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub(super) resource: Resource,
    pub(super) key: Key,
    pub(super) uid: Text,
}

impl Node {
    pub(super) fn new(resource: &Resource, meta: &Meta) -> Self {
        Self { resource: resource.clone(), key: meta.key.clone(), uid: meta.uid.clone() }
    }

    pub(super) fn path(&self) -> Path {
        self.resource.object(&self.key.namespace, &self.key.name)
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.resource, self.key)
    }
}

#[derive(Clone)]
pub(super) struct Tracked {
    pub(super) kind: Kind,
    /// `None` for a kind that can own objects but is not collected.
    pub(super) watch: Option<Watch>,
}

#[derive(Clone)]
pub(super) struct Watch {
    pub(super) cache: LateCache,
    pub(super) since: Moment,
}

/// Where an owner reference points.
pub(super) enum Target {
    Object(Node),
    UnknownKind,
    /// A cluster-scoped object names a namespaced owner, and so no object at all.
    NoNamespace,
}

/// The kinds by group and name. It is replaced, never changed.
#[derive(Default)]
pub(super) struct Graph(pub(super) HashMap<(Text, Text), Tracked>);

/// The group and kind that a reference names. Its version says nothing about which object it is.
pub(super) fn group_and_kind(owner: &Owner) -> (Text, Text) {
    (owner.api_version.rsplit_once('/').map_or("", |(group, _)| group).into(), owner.kind.clone())
}

impl Graph {
    pub(super) fn watches(&self) -> impl Iterator<Item = (&Kind, &Watch)> {
        self.0.values().filter_map(|tracked| Some((&tracked.kind, tracked.watch.as_ref()?)))
    }

    pub(super) fn get(&self, node: &Node) -> Option<Meta> {
        let tracked = self.0.get(&(node.resource.group.clone(), node.resource.kind.clone()))?;
        tracked.watch.as_ref()?.cache.get(&node.key).filter(|meta| meta.uid == node.uid)
    }

    pub(super) fn target(&self, dependent: &Meta, owner: &Owner) -> Target {
        let name = group_and_kind(owner);
        // Stock also understands a kind that is written all in lower case.
        let in_lower_case =
            || self.0.iter().find(|((group, kind), _)| *group == name.0 && kind.to_lowercase() == *name.1);
        let Some(Tracked { kind, .. }) = self.0.get(&name).or_else(|| Some(in_lower_case()?.1)) else {
            return Target::UnknownKind;
        };
        let key = match kind.is_namespaced {
            true if dependent.key.namespace.is_empty() => return Target::NoNamespace,
            true => dependent.key.sibling(owner.name.clone()),
            false => Key::cluster_scoped(owner.name.clone()),
        };
        Target::Object(Node { resource: kind.resource.clone(), key, uid: owner.uid.clone() })
    }

    pub(super) fn cached_owner(&self, dependent: &Meta, owner: &Owner) -> Option<(Node, Meta)> {
        let Target::Object(node) = self.target(dependent, owner) else { return None };
        self.get(&node).map(|meta| (node, meta))
    }

    pub(super) fn dependents(&self, owner: &Meta) -> Vec<(Node, Meta)> {
        let mut found = self.find(IndexKey::Owner(&owner.uid));
        found.retain(|(_, dependent)| can_own(owner, dependent));
        found
    }

    pub(super) fn find(&self, key: IndexKey<'_>) -> Vec<(Node, Meta)> {
        let in_cache = |(kind, watch): (&Kind, &Watch)| {
            let found = watch.cache.find(key).into_iter();
            found.map(|meta| (Node::new(&kind.resource, &meta), meta)).collect::<Vec<_>>()
        };
        self.watches().flat_map(in_cache).collect()
    }

    /// A resource whose cache is on its way to being current. One that is broken holds nothing up.
    pub(super) fn still_filling(&self, term_began: Moment) -> Option<&Resource> {
        let is_filling = |watch: &Watch| {
            matches!(watch.cache.state(), CacheState::Filling | CacheState::CatchingUp)
                && Moment::now() < watch.since.max(term_began) + FILL_PATIENCE
        };
        self.watches().find(|(_, watch)| is_filling(watch)).map(|(kind, _)| &kind.resource)
    }
}

/// References do not reach across Namespaces.
pub(super) fn can_own(owner: &Meta, dependent: &Meta) -> bool {
    owner.key.namespace.is_empty() || owner.key.namespace == dependent.key.namespace
}
