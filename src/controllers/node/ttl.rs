//! Tells kubelets how long they may cache Secrets and ConfigMaps. The larger the cluster, the longer.

use std::sync::Arc;

use k8s_openapi::api::core::v1;
use serde_json::json;

use crate::cache::decodable_only;
use crate::cache::{AnyCache, Cache};
use crate::client::Patch;
use crate::controllers::setup::{Setup, SetupError};
use crate::controllers::workload::bulk::all;
use crate::controllers::workload::node::Node;
use crate::lifecycle::Moment;
use crate::reconcile::{Action, Context, Failure, Queue, Reconciler, Settings, Subject};

const SWEEP: &str = "nodes";
/// Seconds, and the numbers of nodes that they suit. The ranges overlap, so that a size at an edge does not flap.
const STEPS: [(u32, usize, usize); 5] =
    [(0, 0, 100), (15, 90, 500), (30, 450, 1000), (60, 900, 2000), (300, 1800, usize::MAX)];

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let nodes = setup.cache::<v1::Node, _>();
    let settings =
        Settings { queue: "ttlcontroller".into(), caches: vec![nodes.clone()], workers: 1, ..named };
    setup.add(settings, Arc::new(Controller(nodes)));
    Ok(())
}

struct Controller(Arc<Cache<Node>>);

pub(super) fn seconds(nodes: usize, so_far: Option<u32>) -> u32 {
    let fitting =
        STEPS.iter().filter(|(_, least, most)| (*least..=*most).contains(&nodes)).map(|step| step.0);
    fitting.min_by_key(|seconds| seconds.abs_diff(so_far.unwrap_or(0))).unwrap_or(0)
}

impl Reconciler for Controller {
    type Key = &'static str;

    fn watch(self: &Arc<Self>, queue: &Queue<Self::Key>, _: Moment) {
        let queue = queue.clone();
        self.0.subscribe(move |change| {
            if change.old.map(|node| node.cache_ttl) != change.new.map(|node| node.cache_ttl) {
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

    async fn reconcile(&self, _: &Self::Key, Context { api, .. }: &Context) -> Result<Action, Failure> {
        let nodes = decodable_only(|| self.0.list());
        let oldest = nodes
            .iter()
            .filter(|node| node.cache_ttl.is_some())
            .min_by_key(|node| (node.meta.created, &node.meta.key));
        let wanted =
            seconds(nodes.len() + self.0.undecodable().len(), oldest.and_then(|node| node.cache_ttl));
        let patch =
            json!({"metadata": {"annotations": {"node.alpha.kubernetes.io/ttl": wanted.to_string()}}});
        let tell = async |node: &Arc<Node>| match api
            .patch(node.meta.key.path(&self.0.source().resource), Patch::Merge, &patch)
            .await
        {
            Err(error) if !error.is_missing_object() => Err(error),
            _ => Ok(()),
        };
        all(nodes.iter().filter(|node| node.cache_ttl != Some(wanted)).map(tell).collect()).await.outcome?;
        Ok(Action::await_change())
    }
}
