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

use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use absence::Absences;
use graph::{Graph, Node};
use orphan::Orphaner;
use parking_lot::{Mutex, RwLock};
use regent_base::lifecycle::Moment;
use regent_runtime::unstable::{LateCaches, ready_when};
use regent_runtime::{Action, CacheState, Context, Controller, ObjectRef, Queue};

use crate::Failure;
use crate::discovery::Discovery;
use crate::flags::Flag;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};

pub(crate) use plan::{FOREGROUND, ORPHAN, blocks, is_waiting};

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("garbage-collector-controller", build)
    .alias("garbagecollector")
    .account("generic-garbage-collector")
    .flags(&[&WORKERS, &ENABLED]);
const WORKERS: Flag<NonZeroUsize> =
    Flag::workers("concurrent-gc-syncs", "20", "objects that the garbage collector handles at once")
        .in_configz("GarbageCollectorController", "ConcurrentGCSyncs");
const ENABLED: Flag<bool> =
    Flag::switch("enable-garbage-collector", "true", "delete objects whose owners are gone")
        .in_configz("GarbageCollectorController", "EnableGarbageCollector");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    if !setup.flag(&ENABLED)? {
        return setup.skip("of --enable-garbage-collector=false");
    }
    let this = keep(Collector {
        caches: LateCaches::new(setup.manager),
        discovery: setup.discovery()?,
        graph: RwLock::default(),
        absences: Absences::new(),
        orphaner: Orphaner::default(),
        queue: OnceLock::new(),
        catching_up_since: Mutex::default(),
    });
    setup.manager.beside_caches("the garbage collector's caches", this.follow_discovery());
    let controller = Controller::keyed(
        SPEC.name,
        || this.backlog(),
        async move |node, context| this.reconcile(&node, &context).await,
    )
    .about(|node| Some(ObjectRef::unversioned(&node.resource, &node.key, &node.uid)))
    .on_start(|queue| {
        *this.catching_up_since.lock() = Moment::now();
        this.queue.get_or_init(|| queue.clone());
    })
    .on_restore(|| {
        *this.catching_up_since.lock() = Moment::now();
        this.absences.clear();
    })
    .queue_name("garbage_collector_attempt_to_delete")
    .workers(setup.flag(&WORKERS)?)
    .max_backoff(Duration::from_secs(30))
    .rate_factors(NonZeroU32::MIN.saturating_add(1), NonZeroU32::MIN);
    setup.add(ready_when(controller, || this.caches_ready()))
}

struct Collector {
    caches: LateCaches,
    discovery: Arc<Discovery>,
    /// Empty until discovery has answered.
    graph: RwLock<Arc<Graph>>,
    absences: Absences,
    orphaner: Orphaner,
    /// Set once this replica leads.
    queue: OnceLock<Queue<Node>>,
    /// The start of the term, or the last restore.
    catching_up_since: Mutex<Moment>,
}

impl Collector {
    fn graph(&self) -> Arc<Graph> {
        self.graph.read().clone()
    }

    fn is_filling(&self, graph: &Graph) -> bool {
        graph.still_filling(*self.catching_up_since.lock()).is_some()
    }

    fn backlog(&self) -> Vec<Node> {
        let graph = self.graph();
        let mut nodes = Vec::new();
        for (kind, watch) in graph.watches() {
            let mut candidates = watch.cache.matching(|meta| !meta.owners.is_empty() || meta.is_deleting());
            candidates.retain(|meta| tracking::needs_attention(&graph, meta));
            nodes.extend(candidates.iter().map(|meta| Node::new(&kind.resource, meta)));
        }
        nodes
    }

    fn caches_ready(&self) -> Result<(), String> {
        let graph = self.graph();
        let is_cold = |watch: &graph::Watch| watch.cache.state() == CacheState::Filling;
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
            return Ok(collect::finish_foreground(&graph, node, &object, &context.api).await?);
        }
        Ok(Action::await_change())
    }
}

#[cfg(test)]
mod tests;
