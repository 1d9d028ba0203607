//! Keeps the EndpointSlices of each Service that has a selector.

pub(super) mod hints;
pub(super) mod metrics;
pub(crate) mod mirroring;
pub(super) mod pack;
pub(super) mod view;
mod writes;

use std::collections::{BTreeSet, HashSet};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use pack::Wanted;
use regent_base::flag::Kind;
use regent_runtime::view::{IndexKey, Text, decodable_only};
use regent_runtime::{Action, Cache, Change, Context, Controller, Key, Queue};
use view::{Endpoint, MANAGER_LABEL, SERVICE_LABEL, Slice, State};
use writes::{Contents, SliceWriter};

use super::backend;
use super::view::Service;
use crate::flags::Flag;
use crate::index::keys;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::node::{self, Node};
use crate::workload::ownership::{controller_reference, selecting};
use crate::workload::pod::Pod;
use crate::{Failure, undecodable};

const MANAGER: &str = "endpointslice-controller.k8s.io";

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("endpointslice-controller", build)
    .alias("endpointslice")
    .account("endpointslice-controller")
    .flags(&[&WORKERS, &BATCH_PERIOD, &PER_SLICE]);
const WORKERS: Flag<NonZeroUsize> = Flag::workers(
    "concurrent-service-endpoint-syncs",
    "5",
    "Services whose EndpointSlices are reconciled at once",
);
const BATCH_PERIOD: Flag<Duration> = Flag::duration(
    "endpointslice-updates-batch-period",
    "0s",
    "how long changes of pods are gathered for one write of EndpointSlices",
);
const PER_SLICE: Flag<usize> =
    Flag::new("max-endpoints-per-slice", Kind::Int, "100", "endpoints in one EndpointSlice", |given| {
        given.int(1..=1000)
    });

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let (services, slices) = (setup.cache::<v1::Service, _>(), setup.cache::<EndpointSlice, _>());
    let (names, batch_period) = ((MANAGER, metrics::SELECTED), setup.flag(&BATCH_PERIOD)?);
    let this = keep(Reconciler {
        pods: setup.cache::<v1::Pod, _>(),
        nodes: setup.cache::<v1::Node, _>(),
        writer: SliceWriter::new(slices, names, setup.flag(&PER_SLICE)?, setup.registry())?,
        metrics: metrics::Selected::new(setup.registry(), services.clone())?,
        services,
    });
    let controller = Controller::new(SPEC.name, &this.services, async move |service, context| {
        this.reconcile(&service, &context).await
    })
    .only(Service::selects_pods)
    .on(&this.pods, move |change, queue| backend::wake_services(&this.services, change, queue, batch_period))
    .on(&this.writer.slices, move |change, queue| this.writer.wake_owners(change, queue, batch_period))
    .on(&this.nodes, |change, queue| this.node_changed(change, queue))
    .queue_name("endpoint_slice")
    .event_source("endpoint-slice-controller")
    .workers(setup.flag(&WORKERS)?)
    .paced();
    setup.add(controller)
}

struct Reconciler {
    services: Cache<Service>,
    pods: Cache<Pod>,
    nodes: Cache<Node>,
    writer: SliceWriter,
    metrics: metrics::Selected,
}

impl Reconciler {
    fn node_changed(&self, change: Change<'_, Node>, queue: &Queue<Key>) {
        if change.differs(Node::zone) {
            let pods = self.pods.find([IndexKey::OnNode(&change.key().name)]);
            queue.add_all(pods.iter().flat_map(|pod| keys(selecting(&pod.meta, &self.services))));
        }
        if change.old.and_then(hints::weight) != change.new.and_then(hints::weight) {
            queue.add_all(keys(
                self.services.list().into_iter().filter(|it| it.wants_proportional_hints()).collect(),
            ));
        }
    }

    async fn reconcile(
        &self,
        service: &Service,
        context @ Context { api, .. }: &Context,
    ) -> Result<Action, Failure> {
        let (key, pods) = (&service.meta.key, backend::pods_of(service, &self.pods));
        let mut endpoints = wanted(service, &pods, |name| node::present(&self.nodes, name));
        let slices = self.writer.of(key);
        let undecodable = backend::undecodable_pods_of(service, &self.pods);
        carry_over(&mut endpoints, &slices, &undecodable);
        let stored = Vec::from_iter(slices.iter().flat_map(|slice| slice.body.endpoints()));
        if service.wants_proportional_hints() {
            let nodes = decodable_only(|| self.nodes.list());
            for family in &service.slice_families() {
                let all =
                    endpoints.iter_mut().filter(|(kind, _)| kind.0 == *family).flat_map(|(_, list)| list);
                match hints::share_out(all.filter(|it| it.is_ready()).collect(), &nodes, &stored) {
                    Err(why) => {
                        context.warn("TopologyAwareHintsDisabled", format!("No hints for {family:?}: {why}"))
                    }
                    Ok(()) if stored.iter().any(|it| it.hints.is_some()) => {}
                    Ok(()) => context.note("TopologyAwareHintsEnabled", format!("{family:?} has hints")),
                }
            }
        } else {
            endpoints
                .values_mut()
                .for_each(|list| hints::keep_close(list, &service.spec.traffic_distribution));
        }
        let serving = stored.iter().filter(|it| it.conditions.serving == Some(true));
        let serving: HashSet<_> = serving.filter_map(|it| Some(&it.target_ref.as_ref()?.uid)).collect();
        let contents = Contents {
            owner: controller_reference(self.services.resource(), &service.meta),
            is_owner_deleting: service.meta.is_deleting(),
            labels: service.labels_with(&[(SERVICE_LABEL, &key.name), (MANAGER_LABEL, MANAGER)]),
            annotations: None,
            trigger: if slices.is_empty() {
                Some(service.meta.created)
            } else {
                backend::trigger_time(&pods, |uid| serving.contains(uid))
            },
            endpoints,
        };
        let outcome = self.writer.store(api, key, Some(contents)).await;
        self.metrics.observe(service, outcome.as_ref().ok());
        if let Some(error) = outcome.as_ref().err().filter(|error| error.is_news()) {
            context.warn("FailedToUpdateEndpointSlices", error.to_string());
        }
        outcome?;
        Ok(Action::requeue_if(undecodable.first().map(|_| undecodable::POLL)))
    }
}

/// Adds the endpoints that `slices` have for the pods with these UIDs.
fn carry_over(wanted: &mut Wanted, slices: &[Arc<Slice>], pods: &[Text]) {
    for slice in slices.iter().filter(|_| !pods.is_empty()) {
        for endpoint in slice
            .body
            .endpoints()
            .iter()
            .filter(|it| it.target_ref.as_ref().is_some_and(|it| pods.contains(&it.uid)))
        {
            wanted.retain(|(family, _), list| !list.is_empty() || *family != slice.body.address_type);
            wanted.entry(slice.body.kind()).or_default().push(Endpoint { hints: None, ..endpoint.clone() });
        }
    }
}

/// Without hints.
pub(super) fn wanted(
    service: &Service,
    pods: &[Arc<Pod>],
    node: impl Fn(&Text) -> Option<Arc<Node>>,
) -> Wanted {
    let (spec, mut wanted) = (&service.spec, Wanted::new());
    for family in service.slice_families() {
        for pod in pods {
            let (node, is_terminating) = (node(&pod.node.0), pod.meta.is_deleting());
            // A pod whose node has gone is not running, whatever its status still says.
            let is_housed = node.is_some() || spec.publish_not_ready_addresses;
            let Some(address) = backend::address(pod, family).filter(|_| is_housed) else { continue };
            let is_ready = spec.publish_not_ready_addresses || (pod.is_ready && !is_terminating);
            wanted.entry((family, backend::ports(service, pod).into_iter().collect())).or_default().push(
                Endpoint {
                    addresses: vec![address.to_string()],
                    conditions: State {
                        ready: Some(is_ready),
                        serving: Some(pod.is_ready),
                        terminating: Some(is_terminating),
                    },
                    hostname: backend::hostname(service, pod),
                    node_name: backend::node_name(pod),
                    zone: node.and_then(|node| node.zone().map(Text::from)),
                    target_ref: Some(backend::target(pod)),
                    hints: None,
                },
            );
        }
        // An empty slice tells a proxy that there are none, as against not knowing yet.
        if wanted.keys().all(|(other, _)| *other != family) {
            wanted.insert((family, BTreeSet::new()), Vec::new());
        }
    }
    wanted
}
