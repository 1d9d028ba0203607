//! Follows discovery with one cache for each kind, and wakes the objects that a change concerns.

use std::collections::HashMap;
use std::sync::Arc;

use super::Collector;
use super::graph::{Graph, Node, Tracked, Watch};
use super::plan::{is_orphaning, is_waiting};
use crate::cache::{AnyCache, Cache, Change, Meta, Metadata, Term};
use crate::client::Resource;
use crate::controllers::discovery::{Catalog, Kind, Verb};
use crate::lifecycle::{Moment, Scope};
use crate::reconcile::Reconciler;

fn is_collected(kind: &Kind) -> bool {
    // Events are many, and expire by themselves.
    let is_event =
        &*kind.resource.plural == "events" && matches!(&*kind.resource.group, "" | "events.k8s.io");
    kind.allows(&[Verb::List, Verb::Watch, Verb::Delete]) && !is_event
}

impl Collector {
    pub(super) async fn follow_discovery(self: Arc<Self>, scope: Scope) {
        let mut catalogs = self.discovery.subscribe();
        loop {
            let catalog = catalogs.borrow_and_update().clone();
            if let Some(catalog) = catalog {
                self.track(&catalog, &scope);
            }
            if catalogs.changed().await.is_err() {
                return;
            }
        }
    }

    fn track(self: &Arc<Self>, catalog: &Catalog, scope: &Scope) {
        let before = self.graph();
        // A group that is down is still there, and caches that other controllers share run on regardless.
        let stays = |tracked: &Tracked| {
            catalog.unavailable.iter().any(|(group, _)| **group == *tracked.kind.resource.group)
                || tracked.watch.as_ref().is_some_and(|watch| watch.stop.is_none())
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
                watch: is_collected(kind).then(|| self.watch_kind(kind, scope)),
            };
            kinds.insert(name, unchanged.unwrap_or_else(start));
        }
        let after = Arc::new(Graph(kinds));
        *self.graph.write() = after.clone();
        for (_, old) in before.watches() {
            if !after.watches().any(|(_, new)| Arc::ptr_eq(&new.cache, &old.cache)) {
                old.stop.iter().for_each(|stop| stop.cancel());
            }
        }
        // A new kind may be the one that some reference has been waiting for.
        if let Some(term) = self.term.get() {
            term.queue.add_backlog(self.backlog());
        }
    }

    fn watch_kind(self: &Arc<Self>, kind: &Kind, scope: &Scope) -> Watch {
        let shared = self.caches.covering(&kind.resource);
        let is_own = shared.is_none();
        let cache: Arc<dyn AnyCache> =
            shared.unwrap_or_else(|| Cache::<Metadata>::new(kind.resource.clone().into()));
        let (collector, resource) = (Arc::downgrade(self), kind.resource.clone());
        cache.subscribe_meta(Box::new(move |change| {
            if let Some(collector) = collector.upgrade() {
                collector.wake(&resource, &change);
            }
        }));
        let stop = is_own.then(|| self.caches.inform(cache.clone(), scope));
        Watch { cache, since: Moment::now(), stop }
    }

    fn wake(&self, resource: &Resource, change: &Change<'_, Meta>) {
        let Some(queue) = self.term.get().map(|term| &term.queue) else { return };
        let graph = self.graph();
        let has_new_owners = change.old.zip(change.new).is_none_or(|(old, new)| old.owners != new.owners);
        // A restore of etcd can take a deletion back, and the list that shows so may come after the backlog.
        let is_or_was_deleting = change.both().any(Meta::is_deleting);
        if let Some(new) = change.new.filter(|_| has_new_owners || is_or_was_deleting)
            && needs_attention(&graph, new)
        {
            queue.add(Node::new(resource, new));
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
        let dependents = graph.find(Term::Owner(&owner.uid));
        if change.new.is_none() && !dependents.is_empty() {
            self.absences.forget_unneeded(|uid| !graph.find(Term::Owner(uid)).is_empty());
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
