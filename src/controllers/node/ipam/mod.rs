//! Gives each node a range of pod addresses in each family.
//!
//! What is taken is read off the nodes in every pass, and passes do not overlap. Nodes are served oldest first and
//! a conflict ends the pass, so a write of the last leader that commits late is seen before its range is reused.

pub(super) mod pool;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use k8s_openapi::api::core::v1;
use parking_lot::Mutex;
pub(crate) use pool::Pool;
use pool::Taken;
use prometheus::{
    HistogramVec, IntCounterVec, exponential_buckets, register_histogram_vec_with_registry,
    register_int_counter_vec_with_registry,
};
use serde_json::json;

use crate::cache::{AnyCache, Cache, Meta, Text, View};
use crate::client::{Api, Error};
use crate::controllers::census;
use crate::controllers::setup::{Setup, SetupError};
use crate::controllers::undecodable;
use crate::controllers::workload::node::Node;
use crate::lifecycle::Moment;
use crate::reconcile::{Action, Context, Failure, Queue, Reconciler, Settings, Subject};

const SWEEP: &str = "nodes";
const LABEL: &str = "clusterCIDR";

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let (pools, registry) = (setup.settings.pod_pools.clone(), setup.manager.registry());
    if pools.is_empty() {
        tracing::info!(controller = named.name, "not started, because of --allocate-node-cidrs=false");
        return Ok(());
    }
    let controller = Arc::new(Controller {
        nodes: setup.cache::<v1::Node, _>(),
        state: State { cursors: vec![0; pools.len()], promised: HashMap::new() }.into(),
        pools,
        reserved: setup.settings.service_ranges.clone(),
        allocations: register_int_counter_vec_with_registry!(
            "node_ipam_controller_cidrset_cidrs_allocations_total",
            "Ranges given out.",
            &[LABEL],
            registry
        )?,
        releases: register_int_counter_vec_with_registry!(
            "node_ipam_controller_cidrset_cidrs_releases_total",
            "Ranges that came back with a deleted node.",
            &[LABEL],
            registry
        )?,
        tries: register_histogram_vec_with_registry!(
            "node_ipam_controller_cidrset_allocation_tries_per_request",
            "Taken ranges that were passed over on the way to a free one.",
            &[LABEL],
            exponential_buckets(1., 5., 5)?,
            registry
        )?,
    });
    let gauge = |name, amount: fn(Pool, &Taken) -> f64| {
        let this = controller.clone();
        census::register(registry, name, [LABEL], move || {
            let taken = this.taken(&this.nodes.list(), &HashMap::new());
            this.pools
                .iter()
                .zip(&taken)
                .map(|(pool, taken)| ([pool.whole.to_string()], amount(*pool, taken)))
                .collect()
        })
    };
    gauge(
        ("node_ipam_controller_cidrset_usage_cidrs", "The share of the ranges that is taken."),
        |pool, taken| taken.count() as f64 / pool.size() as f64,
    )?;
    // Stock spells it so.
    gauge(("node_ipam_controller_cirdset_max_cidrs", "The number of ranges."), |pool, _| pool.size() as f64)?;
    let settings = Settings {
        queue: "cidrallocator_node".into(),
        component: "cidrAllocator".into(),
        caches: vec![controller.nodes.clone()],
        workers: 1,
        longest_backoff: Duration::from_secs(30),
        ..named
    };
    setup.add(settings, controller);
    Ok(())
}

struct Controller {
    nodes: Arc<Cache<Node>>,
    pools: Vec<Pool>,
    /// The ranges of Services, which may lie within a pool.
    reserved: Vec<IpNet>,
    state: Mutex<State>,
    allocations: IntCounterVec,
    releases: IntCounterVec,
    tries: HistogramVec,
}

struct State {
    cursors: Vec<u128>,
    /// By a node's UID, until the cache shows it with ranges. A write that seemed to fail may still commit.
    promised: HashMap<Text, Vec<IpNet>>,
}

impl Controller {
    fn taken(&self, nodes: &[Arc<Node>], promised: &HashMap<Text, Vec<IpNet>>) -> Vec<Taken> {
        let used = || {
            nodes
                .iter()
                .flat_map(|node| &node.pod_ranges)
                .chain(promised.values().flatten())
                .chain(&self.reserved)
                .copied()
        };
        self.pools.iter().map(|pool| Taken::new(*pool, used())).collect()
    }

    /// Of one that cannot be decoded, the ranges alone are read from the server. It gets none, and keeps those that it has.
    async fn all_nodes(&self, api: &Api) -> Result<Vec<Arc<Node>>, Error> {
        let (undecodable, mut read) = (undecodable::matching(&*self.nodes, |_| true), Vec::new());
        for meta in &undecodable {
            let Some(json) = api.get(meta.key.path(&self.nodes.source().resource)).await? else { continue };
            let ranges = serde_json::from_slice::<serde_json::Value>(&json)?["spec"]["podCIDRs"].take();
            let mut node = Node::decode(json!({"spec": {"podCIDRs": ranges}}).to_string().as_bytes())?;
            (node.meta, node.has_pod_ranges) = (meta.clone(), true);
            read.push(Arc::new(node));
        }
        let is_unread = |node: &Meta| undecodable.iter().all(|it| it.uid != node.uid);
        Ok([undecodable::read_needing(&self.nodes, is_unread, || self.nodes.list()), read].concat())
    }

    /// The ranges for each node that lacks some, oldest first. `None` where a pool is exhausted.
    fn assign(&self, nodes: &[Arc<Node>]) -> Vec<(Arc<Node>, Option<Vec<IpNet>>)> {
        let State { cursors, promised } = &mut *self.state.lock();
        let mut waiting = Vec::from_iter(nodes.iter().filter(|node| !node.has_pod_ranges).cloned());
        waiting.sort_unstable_by_key(|node| (node.meta.created, node.meta.key.clone()));
        promised.retain(|uid, _| waiting.iter().any(|node| node.meta.uid == *uid));
        let mut taken = self.taken(nodes, promised);
        let serve = |node: Arc<Node>| {
            let take = |((pool, taken), cursor): ((&Pool, &mut Taken), &mut u128)| {
                let (from, range) = (*cursor, taken.take(cursor)?);
                let passed = (*cursor - 1 + pool.size() - from) % pool.size();
                self.tries.with_label_values(&[pool.whole.to_string()]).observe(passed as f64);
                Some(range)
            };
            let fresh = || self.pools.iter().zip(&mut taken).zip(&mut *cursors).map(take).collect();
            let ranges: Option<Vec<_>> = promised.get(&node.meta.uid).cloned().or_else(fresh);
            promised.extend(ranges.clone().map(|ranges| (node.meta.uid.clone(), ranges)));
            (node, ranges)
        };
        waiting.into_iter().filter(|node| !node.meta.is_deleting()).map(serve).collect()
    }

    /// Forgets a promise of a range that someone else has given away since.
    fn drop_broken_promises(&self, nodes: &[Arc<Node>]) {
        let held = Vec::from_iter(nodes.iter().flat_map(|node| node.pod_ranges.clone()));
        let is_held = |range: &IpNet| held.iter().any(|it| it.contains(range) || range.contains(it));
        self.state.lock().promised.retain(|_, ranges| !ranges.iter().any(is_held));
    }
}

impl Reconciler for Controller {
    type Key = &'static str;

    fn watch(self: &Arc<Self>, queue: &Queue<Self::Key>, _: Moment) {
        let (this, queue) = (self.clone(), queue.clone());
        self.nodes.subscribe(move |change| {
            for range in change.old.iter().filter(|_| change.new.is_none()).flat_map(|node| &node.pod_ranges)
            {
                let pool = this.pools.iter().find(|pool| pool.whole.contains(range));
                pool.inspect(|pool| this.releases.with_label_values(&[pool.whole.to_string()]).inc());
            }
            if change.new.is_none_or(|node| !node.has_pod_ranges) {
                queue.add(SWEEP);
            }
        });
    }

    fn backlog(&self) -> Vec<Self::Key> {
        vec![SWEEP]
    }

    fn subject(&self, _: &Self::Key) -> Option<Subject> {
        None
    }

    async fn reconcile(
        &self,
        _: &Self::Key,
        Context { api, events, .. }: &Context,
    ) -> Result<Action, Failure> {
        let mut outcome = Ok(Action::await_change());
        let nodes = self.all_nodes(api).await?;
        self.drop_broken_promises(&nodes);
        for (node, ranges) in self.assign(&nodes) {
            let subject = Subject::new(&self.nodes.source().resource, &node.meta);
            let Some(ranges) = ranges.map(|ranges| Vec::from_iter(ranges.iter().map(IpNet::to_string)))
            else {
                events.warn(
                    &subject,
                    "CIDRNotAvailable",
                    "Every pod range is taken; widen --cluster-cidr, or delete a node".into(),
                );
                continue;
            };
            match super::amend(
                api,
                &node,
                None,
                json!({"spec": {"podCIDR": ranges.first(), "podCIDRs": ranges}}),
            )
            .await
            {
                Ok(()) => self
                    .pools
                    .iter()
                    .for_each(|pool| self.allocations.with_label_values(&[pool.whole.to_string()]).inc()),
                Err(error) if !error.is_news() => return Err(error.into()),
                Err(error) => {
                    events.warn(&subject, "CIDRAssignmentFailed", error.to_string());
                    outcome = Err(error.into());
                }
            }
        }
        outcome
    }
}
