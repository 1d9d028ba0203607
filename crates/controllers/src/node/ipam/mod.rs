//! Gives each node a range of pod addresses in each family.
//!
//! What is taken is read off the nodes in every pass, and passes do not overlap. Nodes are served oldest first and
//! a conflict ends the pass, so a write of the last leader that commits late is seen before its range is reused.

mod flags;
pub(super) mod pool;

pub use flags::would_allocate;
use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use k8s_openapi::api::core::v1;
use parking_lot::Mutex;
use pool::{CidrPool, Taken};
use prometheus::{
    HistogramVec, IntCounterVec, exponential_buckets, register_histogram_vec_with_registry,
    register_int_counter_vec_with_registry,
};
use regent_runtime::api::{Api, Error};
use regent_runtime::view::{Meta, Text, View};
use regent_runtime::{Action, Cache, Change, Context, Controller, ObjectRef, Queue};
use serde_json::json;

use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::node::Node;
use crate::{Failure, scrape_gauge, undecodable};

const SWEEP: &str = "nodes";
const LABEL: &str = "clusterCIDR";

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("node-ipam-controller", build)
    .alias("nodeipam")
    .account("node-controller")
    .flags(flags::FLAGS)
    // Stock, too, minds these flags only if it is to use them.
    .checked_by(|settings, is_selected| if is_selected { flags::pools(settings).map(drop) } else { Ok(()) });

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let (pools, registry) = (flags::pools(setup.settings)?, setup.registry());
    if pools.is_empty() {
        return setup.skip("of --allocate-node-cidrs=false");
    }
    let this = keep(Reconciler {
        nodes: setup.cache::<v1::Node, _>(),
        state: State { cursors: vec![0; pools.len()], promised: HashMap::new() }.into(),
        pools,
        reserved: setup.flag(&flags::SERVICE_RANGES)?,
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
    let gauge = |name, amount: fn(CidrPool, &Taken) -> f64| {
        scrape_gauge::register(registry, name, [LABEL], move || {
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
    let controller =
        Controller::keyed(SPEC.name, || vec![SWEEP], async move |_, context| this.reconcile(&context).await)
            .on(&this.nodes, |change, queue| this.node_changed(change, queue))
            .queue_name("cidrallocator_node")
            .event_source("cidrAllocator")
            .workers(NonZeroUsize::MIN)
            .max_backoff(Duration::from_secs(30));
    setup.add(controller)
}

struct Reconciler {
    nodes: Cache<Node>,
    pools: Vec<CidrPool>,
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

impl Reconciler {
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
        let (undecodable, mut read) = (undecodable::matching(&self.nodes, |_| true), Vec::new());
        for meta in &undecodable {
            let Some(json) = api.get(meta.key.path(self.nodes.resource())).await? else { continue };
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
            let take = |((pool, taken), cursor): ((&CidrPool, &mut Taken), &mut u128)| {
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

    fn node_changed(&self, change: Change<'_, Node>, queue: &Queue<&'static str>) {
        for range in change.gone().iter().flat_map(|node| &node.pod_ranges) {
            let pool = self.pools.iter().find(|pool| pool.whole.contains(range));
            pool.inspect(|pool| self.releases.with_label_values(&[pool.whole.to_string()]).inc());
        }
        queue.add_all(change.new.is_none_or(|node| !node.has_pod_ranges).then_some(SWEEP));
    }

    async fn reconcile(&self, Context { api, events, .. }: &Context) -> Result<Action, Failure> {
        let mut outcome = Ok(Action::await_change());
        let nodes = self.all_nodes(api).await?;
        self.drop_broken_promises(&nodes);
        for (node, ranges) in self.assign(&nodes) {
            let subject = ObjectRef::new(self.nodes.resource(), &node.meta);
            let Some(ranges) = ranges.map(|ranges| Vec::from_iter(ranges.iter().map(IpNet::to_string)))
            else {
                let message = "Every pod range is taken; widen --cluster-cidr, or delete a node";
                outcome = outcome.map(|action| action.waiting(message));
                events.warn(&subject, "CIDRNotAvailable", message);
                continue;
            };
            match super::patch_node(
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
