//! Copies the Endpoints that a user keeps for a Service without a selector into EndpointSlices.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1;
use k8s_openapi::api::discovery::v1::EndpointSlice;

use super::metrics::{MIRRORED, Mirrored};
use super::pack::Wanted;
use super::view::{Endpoint, MANAGER_LABEL, SERVICE_LABEL, State};
use super::writes::{Contents, Shelf};
use crate::cache::{AnyCache, Cache, Key};
use crate::controllers::address::parse_ip;
use crate::controllers::confirm;
use crate::controllers::network::endpoints::Endpoints;
use crate::controllers::network::endpoints::plan::{Address, Subset};
use crate::controllers::network::view::{Family, LOCK, Port, Service, TRIGGER_TIME, labels_with};
use crate::controllers::object::Selects;
use crate::controllers::setup::{Setup, SetupError};
use crate::controllers::workload::ownership::{controller_reference, wake_on_change};
use crate::lifecycle::Moment;
use crate::reconcile::{Action, Context, Failure, Queue, Reconciler, Settings, Subject, backlog_of};

const MANAGER: &str = "endpointslicemirroring-controller.k8s.io";

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let (tuning, slices) = (&setup.settings.network, setup.cache::<EndpointSlice, _>());
    let names = (MANAGER, MIRRORED);
    let controller = Controller {
        services: setup.cache::<v1::Service, _>(),
        endpoints: setup.cache::<v1::Endpoints, _>(),
        shelf: Shelf::new(slices.clone(), names, tuning.mirrored_per_subset, setup.manager.registry())?,
        batch_period: tuning.mirroring.batch_period,
        metrics: Mirrored::new(setup.manager.registry())?,
    };
    let settings = Settings {
        queue: "endpoint_slice_mirroring".into(),
        component: "endpoint-slice-mirroring-controller".into(),
        caches: vec![controller.services.clone(), controller.endpoints.clone(), slices],
        workers: tuning.mirroring.workers,
        ..named
    };
    setup.add(settings, Arc::new(controller));
    Ok(())
}

struct Controller {
    services: Arc<Cache<Service>>,
    endpoints: Arc<Cache<Endpoints>>,
    shelf: Shelf,
    batch_period: Duration,
    metrics: Mirrored,
}

impl Reconciler for Controller {
    type Key = Key;

    fn watch(self: &Arc<Self>, queue: &Queue<Key>, _: Moment) {
        wake_on_change(&*self.services, queue);
        self.shelf.wake_owners(queue, self.batch_period);
        let (queue, delay) = (queue.clone(), self.batch_period);
        self.endpoints.subscribe(move |change| {
            change.both().take(1).for_each(|it| queue.add_after(it.meta.key.clone(), delay))
        });
    }

    fn backlog(&self) -> Vec<Key> {
        [backlog_of(&*self.endpoints), self.shelf.owners()].concat()
    }

    fn subject(&self, key: &Key) -> Option<Subject> {
        Subject::cached(&*self.endpoints, key)
    }

    async fn reconcile(&self, key: &Key, Context { api, events, .. }: &Context) -> Result<Action, Failure> {
        let _timer = self.metrics.duration.start_timer();
        let (service, resource) = (self.services.get(key), &self.endpoints.source().resource);
        let source = self.endpoints.get(key).filter(|it| is_mirrored(service.as_deref(), it));
        // Either cache may lag behind that of slices.
        if source.is_none() && !self.shelf.of(key).is_empty() {
            let service = confirm::live(api, &self.services.source().resource, key).await?;
            let live = confirm::live(api, resource, key).await?;
            confirm::require(!live.is_some_and(|it| is_mirrored(service.as_ref(), &it)), resource, key)?;
        }
        let contents = source.map(|source| {
            let (endpoints, skipped) = mirror(&source, self.shelf.per_slice);
            self.metrics.skipped.observe(skipped as f64);
            if skipped > 0 {
                let message = format!(
                    "{skipped} addresses are malformed, or beyond {} in their subset",
                    self.shelf.per_slice
                );
                events.warn(&Subject::new(resource, &source.meta), "TooManyAddressesToMirror", message);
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
        let churn = self.shelf.store(api, key, contents).await?;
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
pub(in crate::controllers::network) fn mirror(source: &Endpoints, per_subset: usize) -> (Wanted, usize) {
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
