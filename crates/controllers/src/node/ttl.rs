//! Tells kubelets how long they may cache Secrets and ConfigMaps. The larger the cluster, the longer.

use std::num::NonZeroUsize;
use std::sync::Arc;

use k8s_openapi::api::core::v1;
use regent_runtime::api::Patch;
use regent_runtime::view::decodable_only;
use regent_runtime::{Action, Cache, Context, Controller};
use serde_json::json;

use crate::Failure;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::bulk::all;
use crate::workload::node::Node;

const SWEEP: &str = "nodes";
/// Seconds, and the numbers of nodes that they suit. The ranges overlap, so that a size at an edge does not flap.
const STEPS: [(u32, usize, usize); 5] =
    [(0, 0, 100), (15, 90, 500), (30, 450, 1000), (60, 900, 2000), (300, 1800, usize::MAX)];

pub(crate) const SPEC: ControllerSpec =
    ControllerSpec::new("ttl-controller", build).alias("ttl").account("ttl-controller");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler { nodes: setup.cache::<v1::Node, _>() });
    let controller =
        Controller::keyed(SPEC.name, || vec![SWEEP], async move |_, context| this.reconcile(&context).await)
            .on(&this.nodes, |change, queue| {
                queue.add_all(change.differs(|node| node.cache_ttl).then_some(SWEEP))
            });
    setup.add(controller.queue_name("ttlcontroller").workers(NonZeroUsize::MIN))
}

struct Reconciler {
    nodes: Cache<Node>,
}

pub(super) fn seconds(nodes: usize, so_far: Option<u32>) -> u32 {
    let fitting =
        STEPS.iter().filter(|(_, least, most)| (*least..=*most).contains(&nodes)).map(|step| step.0);
    fitting.min_by_key(|seconds| seconds.abs_diff(so_far.unwrap_or(0))).unwrap_or(0)
}

impl Reconciler {
    async fn reconcile(&self, Context { api, .. }: &Context) -> Result<Action, Failure> {
        let nodes = decodable_only(|| self.nodes.list());
        let oldest = nodes
            .iter()
            .filter(|node| node.cache_ttl.is_some())
            .min_by_key(|node| (node.meta.created, &node.meta.key));
        let wanted =
            seconds(nodes.len() + self.nodes.undecodable().len(), oldest.and_then(|node| node.cache_ttl));
        let patch =
            json!({"metadata": {"annotations": {"node.alpha.kubernetes.io/ttl": wanted.to_string()}}});
        let tell = async |node: &Arc<Node>| match api
            .patch(node.meta.key.path(self.nodes.resource()), Patch::Merge, &patch)
            .await
        {
            Err(error) if !error.is_missing_object() => Err(error),
            _ => Ok(()),
        };
        all(nodes.iter().filter(|node| node.cache_ttl != Some(wanted)).map(tell).collect()).await.outcome?;
        Ok(Action::await_change())
    }
}
