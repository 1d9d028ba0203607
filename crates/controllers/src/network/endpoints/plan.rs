//! The subsets that a Service's Endpoints should have.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use regent_runtime::view::Text;
use serde::{Deserialize, Serialize};

use crate::network::backend;
use crate::network::view::{Family, Port, Service, Target};
use crate::workload::pod::Pod;

/// The addresses that one object may hold.
const CAPACITY: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::network) struct Subset {
    pub(in crate::network) ports: BTreeSet<Port>,
    pub(in crate::network) addresses: BTreeSet<Address>,
    pub(in crate::network) not_ready_addresses: BTreeSet<Address>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::network) struct Address {
    pub(in crate::network) ip: String,
    pub(in crate::network) hostname: Option<Text>,
    pub(in crate::network) node_name: Option<Text>,
    pub(in crate::network) target_ref: Option<Target>,
}

/// Also says whether addresses were left out. Of those, the ones in `current` are the last to go.
pub(in crate::network) fn subsets(
    service: &Service,
    pods: &[Arc<Pod>],
    current: &BTreeSet<Subset>,
) -> (BTreeSet<Subset>, bool) {
    let (spec, mut by_port) = (&service.spec, BTreeMap::<_, [BTreeSet<Address>; 2]>::new());
    let primary = service.families().first().copied();
    for pod in pods.iter().filter(|pod| spec.publish_not_ready_addresses || !pod.meta.is_deleting()) {
        let family = primary.or(pod.addresses[0].map(Family::of));
        let Some(ip) = family.and_then(|family| backend::address(pod, family)) else {
            continue;
        };
        let (hostname, node_name) = (backend::hostname(service, pod), backend::node_name(pod));
        let address =
            Address { ip: ip.to_string(), hostname, node_name, target_ref: Some(backend::target(pod)) };
        let portless = (spec.ports.is_empty() && service.is_headless()).then_some(None);
        for port in backend::ports(service, pod).into_iter().map(Some).chain(portless) {
            let is_ready = pod.is_ready || spec.publish_not_ready_addresses;
            by_port.entry(port).or_default()[usize::from(!is_ready)].insert(address.clone());
        }
    }
    let mut by_addresses = BTreeMap::<_, BTreeSet<_>>::new();
    by_port.into_iter().for_each(|(port, addresses)| by_addresses.entry(addresses).or_default().extend(port));
    let (mut lists, ports): (Vec<_>, Vec<_>) = by_addresses.into_iter().unzip();

    let listed: BTreeSet<_> =
        current.iter().flat_map(|it| it.addresses.iter().chain(&it.not_ready_addresses)).collect();
    let is_truncated = lists.iter().flatten().map(BTreeSet::len).sum::<usize>() > CAPACITY;
    let mut room = CAPACITY;
    // The ready first. Each subset keeps its share.
    for readiness in (0..2).filter(|_| is_truncated) {
        let mut left: usize = lists.iter().map(|list| list[readiness].len()).sum();
        for list in lists.iter_mut().map(|list| &mut list[readiness]).filter(|list| !list.is_empty()) {
            let (size, (old, new)) = (
                list.len(),
                std::mem::take(list).into_iter().partition::<Vec<_>, _>(|it| listed.contains(it)),
            );
            *list = old.into_iter().chain(new).take((size * room).div_ceil(left)).collect();
            (left, room) = (left - size, room - list.len());
        }
    }
    let subsets = lists.into_iter().zip(ports).filter(|(list, _)| list.iter().any(|it| !it.is_empty()));
    let subset = |([addresses, not_ready_addresses], ports): ([_; 2], _)| Subset {
        ports,
        addresses,
        not_ready_addresses,
    };
    (subsets.map(subset).collect(), is_truncated)
}

/// Adds the addresses that `current` has for the pods with these UIDs.
pub(super) fn carry_over(subsets: &mut BTreeSet<Subset>, current: &BTreeSet<Subset>, pods: &[Text]) {
    let of_pods = |all: &BTreeSet<Address>| {
        Vec::from_iter(
            all.iter().filter(|it| it.target_ref.as_ref().is_some_and(|it| pods.contains(&it.uid))).cloned(),
        )
    };
    for old in current {
        let (ready, unready) = (of_pods(&old.addresses), of_pods(&old.not_ready_addresses));
        if !ready.is_empty() || !unready.is_empty() {
            let twin =
                subsets.iter().find(|it| it.ports == old.ports).cloned().and_then(|it| subsets.take(&it));
            let mut subset = twin.unwrap_or_else(|| Subset { ports: old.ports.clone(), ..Subset::default() });
            subset.addresses.extend(ready);
            subset.not_ready_addresses.extend(unready);
            subsets.insert(subset);
        }
    }
}
