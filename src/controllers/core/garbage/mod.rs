//! Deletes objects whose owners are gone, and carries out foreground and orphaning deletions.
//!
//! The caches only point at candidates. An owner counts as gone when the server has said so, and a dependent
//! is deleted only in the version whose references were examined. So collection goes on while some caches lag
//! or are broken.

mod absence;
mod collect;
mod graph;
mod orphan;
mod plan;
mod tracking;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use absence::Absences;
use graph::{Graph, Node};
use orphan::Orphaner;
use parking_lot::RwLock;
pub(super) use plan::{FOREGROUND, ORPHAN};

use crate::cache::Caches;
use crate::controllers::discovery::Discovery;
use crate::controllers::setup::{Setup, SetupError};
use crate::lifecycle::Moment;
use crate::reconcile::{Action, Context, Failure, Queue, Reconciler, Settings, Subject};

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    if !setup.settings.enable_garbage_collector {
        tracing::info!(controller = named.name, "not started, because of --enable-garbage-collector=false");
        return Ok(());
    }
    let collector = Arc::new(Collector {
        caches: setup.manager.caches().clone(),
        discovery: setup.discovery()?,
        graph: RwLock::default(),
        absences: Absences::new(),
        orphaner: Orphaner::default(),
        term: OnceLock::new(),
    });
    let follower = collector.clone();
    setup.manager.beside_informers(|scope| {
        scope.spawn_until_stopped("the garbage collector's caches", follower.follow_discovery(scope.clone()));
    });
    let settings = Settings {
        queue: "garbage_collector_attempt_to_delete".into(),
        workers: setup.settings.garbage_collector_workers,
        longest_backoff: Duration::from_secs(30),
        rate_factors: (2, 1),
        ..named
    };
    setup.add(settings, collector);
    Ok(())
}

struct Collector {
    caches: Caches,
    discovery: Arc<Discovery>,
    /// Empty until discovery has answered.
    graph: RwLock<Arc<Graph>>,
    absences: Absences,
    orphaner: Orphaner,
    term: OnceLock<Term>,
}

struct Term {
    queue: Queue<Node>,
    /// When the caches began to catch up: with the term, or after a restore.
    began: parking_lot::Mutex<Moment>,
}

impl Collector {
    fn graph(&self) -> Arc<Graph> {
        self.graph.read().clone()
    }

    fn is_filling(&self, graph: &Graph) -> bool {
        self.term.get().is_none_or(|term| graph.still_filling(*term.began.lock()).is_some())
    }
}

impl Reconciler for Collector {
    type Key = Node;

    fn watch(self: &Arc<Self>, queue: &Queue<Node>, term_began: Moment) {
        // The caches that are ours alone need no catching up: no deletion rests on them.
        self.term.get_or_init(|| Term { queue: queue.clone(), began: term_began.into() });
    }

    fn restored(&self) {
        self.absences.clear();
        self.term.get().into_iter().for_each(|term| *term.began.lock() = Moment::now());
    }

    fn backlog(&self) -> Vec<Node> {
        let graph = self.graph();
        let mut nodes = Vec::new();
        for (kind, watch) in graph.watches() {
            let mut candidates = Vec::new();
            watch.cache.each_meta(&mut |meta| {
                if !meta.owners.is_empty() || meta.is_deleting() {
                    candidates.push(meta.clone());
                }
            });
            candidates.retain(|meta| tracking::needs_attention(&graph, meta));
            nodes.extend(candidates.iter().map(|meta| Node::new(&kind.resource, meta)));
        }
        nodes
    }

    fn subject(&self, node: &Node) -> Option<Subject> {
        Some(Subject::unversioned(&node.resource, &node.key, &node.uid))
    }

    fn warmth(&self) -> Result<(), String> {
        let graph = self.graph();
        let is_cold = |watch: &graph::Watch| watch.cache.status().borrow().listed.is_none();
        match graph.still_filling(Moment::default()) {
            _ if graph.0.is_empty() => Err("discovery has not answered".into()),
            Some(resource)
                if graph.watches().any(|(kind, watch)| kind.resource == *resource && is_cold(watch)) =>
            {
                Err(format!("the cache of {resource} is not filled"))
            }
            _ => Ok(()),
        }
    }

    async fn reconcile(&self, node: &Node, context: &Context) -> Result<Action, Failure> {
        let graph = self.graph();
        let Some(object) = graph.get(node) else { return Ok(Action::await_change()) };
        if !object.is_deleting() {
            return Ok(self.collect(&graph, node, &object, context).await?);
        }
        if self.is_filling(&graph) {
            return Ok(collect::CACHES_FILLING);
        }
        if plan::is_orphaning(&object) {
            self.orphaner.orphan(&graph, node, &object, &context.api).await?;
        } else if plan::is_waiting(&object) {
            collect::finish_foreground(&graph, node, &object, &context.api).await?;
        }
        Ok(Action::await_change())
    }
}

#[cfg(test)]
mod tests;
