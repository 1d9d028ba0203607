//! Follows discovery with one cache for each kind, and wakes the objects that a change concerns.

use std::collections::HashMap;
use std::sync::Arc;

use regent_base::lifecycle::Moment;
use regent_runtime::Change;
use regent_runtime::api::Resource;
use regent_runtime::view::{IndexKey, Meta};

use super::Collector;
use super::graph::{Graph, Node, Target, Tracked, Watch};
use super::plan::{is_orphaning, is_waiting};
use crate::discovery::{Catalog, Kind, Verb};

fn is_collected(kind: &Kind) -> bool {
    // Events are many, and expire by themselves.
    let is_event =
        &*kind.resource.plural == "events" && matches!(&*kind.resource.group, "" | "events.k8s.io");
    kind.allows(&[Verb::List, Verb::Watch, Verb::Delete]) && !is_event
}

impl Collector {
    pub(super) async fn follow_discovery(&'static self) {
        let mut catalogs = self.discovery.subscribe();
        loop {
            let catalog = catalogs.borrow_and_update().clone();
            if let Some(catalog) = catalog {
                self.track(&catalog);
            }
            if catalogs.changed().await.is_err() {
                return;
            }
        }
    }

    fn track(&'static self, catalog: &Catalog) {
        let before = self.graph();
        // A group that is down is still there, and caches that other controllers share run on regardless.
        let stays = |tracked: &Tracked| {
            catalog.unavailable.iter().any(|(group, _)| **group == *tracked.kind.resource.group)
                || tracked.watch.as_ref().is_some_and(|watch| watch.cache.is_shared())
        };
        let mut kinds: HashMap<_, _> =
            before.0.clone().into_iter().filter(|(_, tracked)| stays(tracked)).collect();
        for kind in &catalog.kinds {
            let name = (kind.resource.group.clone(), kind.resource.kind.clone());
            // Not by its verbs: a CRD loses some as its deletion begins, and the watch must see its objects go.
            let is_same = |old: &&Tracked| {
                (&old.kind.resource, old.kind.is_namespaced, old.watch.is_some())
                    == (&kind.resource, kind.is_namespaced, is_collected(kind))
            };
            let unchanged = before.0.get(&name).filter(is_same).cloned();
            let start = || Tracked {
                kind: kind.clone(),
                watch: is_collected(kind).then(|| self.watch_kind(kind)).flatten(),
            };
            kinds.insert(name, unchanged.unwrap_or_else(start));
        }
        let after = Arc::new(Graph(kinds));
        *self.graph.write() = after.clone();
        for (_, old) in before.watches() {
            if !after.watches().any(|(_, new)| new.cache.is(&old.cache)) {
                old.cache.stop();
            }
        }
        // A new kind may be the one that some reference has been waiting for.
        if let Some(queue) = self.queue.get() {
            queue.add_backlog(self.backlog());
        }
    }

    fn watch_kind(&'static self, kind: &Kind) -> Option<Watch> {
        let resource = kind.resource.clone();
        let cache = self.caches.watch(&kind.resource, move |change| self.wake(&resource, &change))?;
        Some(Watch { cache, since: Moment::now() })
    }

    fn wake(&self, resource: &Resource, change: &Change<'_, Meta>) {
        let Some(queue) = self.queue.get() else { return };
        let graph = self.graph();
        let has_new_owners = change.old.zip(change.new).is_none_or(|(old, new)| old.owners != new.owners);
        // A restore of etcd can take a deletion back, and the list that shows so may come after the backlog.
        let is_or_was_deleting = change.both().any(Meta::is_deleting);
        if let Some(new) = change.new.filter(|_| has_new_owners || is_or_was_deleting)
            && needs_attention(&graph, new)
        {
            queue.add(Node::new(resource, new));
        }
        // The status lists such a key as waiting, until it has been looked at again.
        let has_lost_owner =
            |old: &Meta| old.owners.iter().any(|it| !matches!(graph.target(old, it), Target::Object(_)));
        if let Some(old) = change.old.filter(|old| is_waiting(old) || has_new_owners && has_lost_owner(old)) {
            queue.add(Node::new(resource, old));
        }
        if let Some(old) = change.old.filter(|_| has_new_owners) {
            let owners = old.owners.iter().filter_map(|owner| graph.cached_owner(old, owner));
            owners.filter(|(_, owner)| is_waiting(owner)).for_each(|(node, _)| queue.add(node));
        }
        let owner = match (change.old, change.new) {
            (Some(gone), None) => gone,
            (old, Some(new)) if is_waiting(new) && !old.is_some_and(is_waiting) => new,
            _ => return,
        };
        let dependents = graph.find(IndexKey::Owner(&owner.uid));
        if change.new.is_none() && !dependents.is_empty() {
            self.absences.forget_unneeded(|uid| !graph.find(IndexKey::Owner(uid)).is_empty());
            // If its CRD is being deleted too, there will soon be no way to ask.
            self.absences.record(&Node::new(resource, owner));
        }
        dependents.into_iter().for_each(|(node, _)| queue.add(node));
    }
}

/// False for nearly every object, which therefore never enters the queue.
pub(super) fn needs_attention(graph: &Graph, object: &Meta) -> bool {
    if object.is_deleting() {
        return is_waiting(object) || is_orphaning(object);
    }
    object
        .owners
        .iter()
        .any(|owner| graph.cached_owner(object, owner).is_none_or(|(_, owner)| is_waiting(&owner)))
}
