//! Keeps the EndpointSlices of each Service that has a selector.

pub(super) mod hints;
pub(super) mod metrics;
pub(in crate::controllers) mod mirroring;
pub(super) mod pack;
pub(super) mod view;
mod writes;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use pack::Wanted;
use view::{Endpoint, MANAGER_LABEL, SERVICE_LABEL, Slice, State};
use writes::{Contents, Shelf};

use super::backend;
use super::view::Service;
use crate::cache::decodable_only;
use crate::cache::{Cache, Key, Term, Text};
use crate::controllers::each::Tender;
use crate::controllers::setup::{Setup, SetupError};
use crate::controllers::undecodable;
use crate::controllers::workload::node::{self, Node};
use crate::controllers::workload::ownership::{controller_reference, selecting};
use crate::controllers::workload::pod::Pod;
use crate::reconcile::{Action, Context, Failure, Queue, Settings};

const MANAGER: &str = "endpointslice-controller.k8s.io";

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let (tuning, slices) = (&setup.settings.network, setup.cache::<EndpointSlice, _>());
    let controller = Controller {
        services: setup.cache::<v1::Service, _>(),
        pods: setup.cache::<v1::Pod, _>(),
        nodes: setup.cache::<v1::Node, _>(),
        shelf: Shelf::new(
            slices.clone(),
            (MANAGER, metrics::SELECTED),
            tuning.endpoints_per_slice,
            setup.manager.registry(),
        )?,
        batch_period: tuning.slices.batch_period,
        metrics: metrics::Selected::new(setup.manager.registry(), setup.cache::<v1::Service, _>())?,
    };
    let settings = Settings {
        queue: "endpoint_slice".into(),
        component: "endpoint-slice-controller".into(),
        caches: vec![controller.services.clone(), controller.pods.clone(), controller.nodes.clone(), slices],
        workers: tuning.slices.workers,
        is_paced: true,
        ..named
    };
    setup.add(settings, Arc::new(controller));
    Ok(())
}

struct Controller {
    services: Arc<Cache<Service>>,
    pods: Arc<Cache<Pod>>,
    nodes: Arc<Cache<Node>>,
    shelf: Shelf,
    batch_period: Duration,
    metrics: metrics::Selected,
}

impl Tender for Controller {
    type Object = Service;

    fn objects(&self) -> &Cache<Service> {
        &self.services
    }

    fn concerns(&self, service: &Service) -> bool {
        service.selects_pods()
    }

    fn follow(self: &Arc<Self>, queue: &Queue<Key>) {
        backend::wake_services(&self.services, &self.pods, queue, self.batch_period);
        self.shelf.wake_owners(queue, self.batch_period);
        let (this, queue) = (self.clone(), queue.clone());
        self.nodes.subscribe(move |change| {
            let mut concerned = Vec::new();
            if change.old.map(Node::zone) != change.new.map(Node::zone) {
                let pods =
                    this.pods.find(change.both().take(1).map(|node| Term::OnNode(&node.meta.key.name)));
                concerned.extend(pods.iter().flat_map(|pod| selecting(&pod.meta, &this.services)));
            }
            if change.old.and_then(hints::weight) != change.new.and_then(hints::weight) {
                concerned.extend(this.services.list().into_iter().filter(|it| it.wants_proportional_hints()));
            }
            concerned.iter().for_each(|service| queue.add(service.meta.key.clone()));
        });
    }

    async fn tend(
        &self,
        service: &Service,
        Context { api, events, .. }: &Context,
    ) -> Result<Action, Failure> {
        let (key, pods) = (&service.meta.key, backend::pods_of(service, &self.pods));
        let mut endpoints = wanted(service, &pods, |name| node::present(&self.nodes, name));
        let slices = self.shelf.of(key);
        let undecodable = backend::undecodable_pods_of(service, &self.pods);
        carry_over(&mut endpoints, &slices, &undecodable);
        let stored = Vec::from_iter(slices.iter().flat_map(|slice| slice.body.endpoints()));
        if service.wants_proportional_hints() {
            let nodes = decodable_only(|| self.nodes.list());
            for family in &service.slice_families() {
                let all =
                    endpoints.iter_mut().filter(|(kind, _)| kind.0 == *family).flat_map(|(_, list)| list);
                match hints::share_out(all.filter(|it| it.is_ready()).collect(), &nodes, &stored) {
                    Err(why) => events.warn(
                        &self.about(service),
                        "TopologyAwareHintsDisabled",
                        format!("No hints for {family:?}: {why}"),
                    ),
                    Ok(()) if stored.iter().any(|it| it.hints.is_some()) => {}
                    Ok(()) => events.note(
                        &self.about(service),
                        "TopologyAwareHintsEnabled",
                        format!("{family:?} has hints"),
                    ),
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
            owner: controller_reference(self.resource(), &service.meta),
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
        let outcome = self.shelf.store(api, key, Some(contents)).await;
        self.metrics.observe(service, outcome.as_ref().ok());
        if let Some(error) = outcome.as_ref().err().filter(|error| error.is_news()) {
            events.warn(&self.about(service), "FailedToUpdateEndpointSlices", error.to_string());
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
