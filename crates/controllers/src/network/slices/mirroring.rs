//! Copies the Endpoints that a user keeps for a Service without a selector into EndpointSlices.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::time::Duration;

use k8s_openapi::api::core::v1;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use regent_base::flag::Kind;
use regent_runtime::{Action, Cache, Context, Controller, Key, ObjectRef};

use super::metrics::{MIRRORED, Mirrored};
use super::pack::Wanted;
use super::view::{Endpoint, MANAGER_LABEL, SERVICE_LABEL, State};
use super::writes::{Contents, SliceWriter};
use crate::address::parse_ip;
use crate::flags::Flag;
use crate::network::endpoints::Endpoints;
use crate::network::endpoints::plan::{Address, Subset};
use crate::network::view::{Family, LOCK, Port, Service, TRIGGER_TIME, labels_with};
use crate::object::Selects;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::ownership::controller_reference;
use crate::{Failure, confirm};

const MANAGER: &str = "endpointslicemirroring-controller.k8s.io";

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("endpointslice-mirroring-controller", build)
    .alias("endpointslicemirroring")
    .account("endpointslicemirroring-controller")
    .flags(&[&WORKERS, &BATCH_PERIOD, &PER_SUBSET]);
const WORKERS: Flag<NonZeroUsize> =
    Flag::workers("mirroring-concurrent-service-endpoint-syncs", "5", "Endpoints mirrored at once");
const BATCH_PERIOD: Flag<Duration> = Flag::duration(
    "mirroring-endpointslice-updates-batch-period",
    "0s",
    "how long changes of mirrored Endpoints are gathered for one write",
);
const PER_SUBSET: Flag<usize> = Flag::new(
    "mirroring-max-endpoints-per-subset",
    Kind::Int,
    "1000",
    "addresses of one subset that are mirrored",
    |given| given.int(1..=1000),
);

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let (slices, batch_period) = (setup.cache::<EndpointSlice, _>(), setup.flag(&BATCH_PERIOD)?);
    let this = keep(Reconciler {
        services: setup.cache::<v1::Service, _>(),
        endpoints: setup.cache::<v1::Endpoints, _>(),
        writer: SliceWriter::new(slices, (MANAGER, MIRRORED), setup.flag(&PER_SUBSET)?, setup.registry())?,
        metrics: Mirrored::new(setup.registry())?,
    });
    let backlog = || [this.endpoints.keys(), this.writer.owners()].concat();
    let controller =
        Controller::keyed(SPEC.name, backlog, async move |key, context| this.reconcile(&key, &context).await)
            .about(|key| this.endpoints.object_ref(key))
            .on(&this.services.metadata(), |change, queue| queue.add(change.key().clone()))
            .on(&this.writer.slices, move |change, queue| {
                this.writer.wake_owners(change, queue, batch_period)
            })
            .on(&this.endpoints, move |change, queue| queue.add_after(change.key().clone(), batch_period))
            .queue_name("endpoint_slice_mirroring")
            .event_source("endpoint-slice-mirroring-controller")
            .workers(setup.flag(&WORKERS)?);
    setup.add(controller)
}

struct Reconciler {
    services: Cache<Service>,
    endpoints: Cache<Endpoints>,
    writer: SliceWriter,
    metrics: Mirrored,
}

impl Reconciler {
    async fn reconcile(&self, key: &Key, Context { api, events, .. }: &Context) -> Result<Action, Failure> {
        let _timer = self.metrics.duration.start_timer();
        let (service, resource) = (self.services.get(key), self.endpoints.resource());
        let source = self.endpoints.get(key).filter(|it| is_mirrored(service.as_deref(), it));
        // Either cache may lag behind that of slices.
        if source.is_none() && !self.writer.of(key).is_empty() {
            let service = confirm::live(api, self.services.resource(), key).await?;
            let live = confirm::live(api, resource, key).await?;
            confirm::require(!live.is_some_and(|it| is_mirrored(service.as_ref(), &it)), resource, key)?;
        }
        let contents = source.map(|source| {
            let (endpoints, skipped) = mirror(&source, self.writer.per_slice);
            self.metrics.skipped.observe(skipped as f64);
            if skipped > 0 {
                let message = format!(
                    "{skipped} addresses are malformed, or beyond {} in their subset",
                    self.writer.per_slice
                );
                events.warn(&ObjectRef::new(resource, &source.meta), "TooManyAddressesToMirror", message);
            }
            let mut annotations = source.annotations.clone();
            annotations.retain(|name, _| {
                ![TRIGGER_TIME, "kubectl.kubernetes.io/last-applied-configuration"].contains(&&**name)
            });
            Contents {
                owner: controller_reference(resource, &source.meta),
                is_owner_deleting: source.meta.is_deleting(),
                labels: labels_with(
                    &source.meta.labels,
                    &[(SERVICE_LABEL, &key.name), (MANAGER_LABEL, MANAGER)],
                ),
                annotations: Some(annotations),
                trigger: None,
                endpoints,
            }
        });
        let has_source = contents.is_some();
        let churn = self.writer.store(api, key, contents).await?;
        if has_source {
            self.metrics.updated.observe(churn.updated as f64);
        }
        Ok(Action::await_change())
    }
}

fn is_mirrored(service: Option<&Service>, endpoints: &Endpoints) -> bool {
    service.is_some_and(|service| service.spec.selector().is_empty())
        && endpoints.meta.labels.get("endpointslice.kubernetes.io/skip-mirror") != Some("true")
        && !endpoints.annotations.contains_key(LOCK)
}

/// Addresses with their readiness, by IP and the UID of their target.
type Members<'a> = BTreeMap<(&'a str, &'a str), (&'a Address, bool)>;

/// Ports that have the same addresses go together, as in stock's slices, so that a swap rewrites none.
fn regroup(subsets: &BTreeSet<Subset>) -> Vec<(BTreeSet<Port>, Members<'_>)> {
    let mut by_port = BTreeMap::<Option<&Port>, Members<'_>>::new();
    for subset in subsets {
        for port in subset.ports.iter().map(Some).chain(subset.ports.is_empty().then_some(None)) {
            let members = by_port.entry(port).or_default();
            for (addresses, is_ready) in [(&subset.addresses, true), (&subset.not_ready_addresses, false)] {
                for address in addresses {
                    let uid = address.target_ref.as_ref().map_or("", |target| &target.uid);
                    members.entry((&address.ip, uid)).or_insert((address, true)).1 &= is_ready;
                }
            }
        }
    }
    let mut groups = Vec::<(BTreeSet<Port>, Members<'_>)>::new();
    for (port, members) in by_port {
        // The server refuses a slice in which two ports have one name.
        let has_room =
            |ports: &BTreeSet<Port>| ports.iter().all(|it| port.is_none_or(|port| it.name != port.name));
        match groups.iter_mut().find(|(ports, others)| *others == members && has_room(ports)) {
            Some((ports, _)) => ports.extend(port.cloned()),
            None => groups.push((port.into_iter().cloned().collect(), members)),
        }
    }
    groups
}

/// Also returns how many addresses were left out.
pub(in crate::network) fn mirror(source: &Endpoints, per_subset: usize) -> (Wanted, usize) {
    let (mut wanted, mut skipped) = (Wanted::new(), 0);
    for (ports, members) in regroup(&source.body.subsets) {
        let all = [true, false]
            .into_iter()
            .flat_map(|is_ready| members.values().copied().filter(move |member| member.1 == is_ready));
        skipped += all.clone().count();
        let valid = all.filter_map(|(it, is_ready)| Some((parse_ip(&it.ip)?, it.clone(), is_ready)));
        for (ip, Address { hostname, node_name, target_ref, .. }, is_ready) in valid.take(per_subset) {
            let conditions = State { ready: Some(is_ready), ..State::default() };
            let endpoint = Endpoint {
                addresses: vec![ip.to_string()],
                conditions,
                hostname,
                node_name,
                target_ref,
                ..Endpoint::default()
            };
            wanted.entry((Family::of(ip), ports.clone())).or_default().push(endpoint);
            skipped -= 1;
        }
    }
    (wanted, skipped)
}
