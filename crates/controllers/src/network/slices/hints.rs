//! Which zone or node each endpoint is meant to serve.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use regent_runtime::view::Text;

use super::view::{Endpoint, Hints, Place};
use crate::workload::node::Node;

/// How much more than its share an endpoint may have to carry.
const OVERLOAD: f64 = 1.2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(in crate::network) enum Unhinted {
    #[error("a ready node has no zone label or no allocatable CPU")]
    NodeUnknown,
    #[error("nodes are ready in fewer than two zones")]
    OneZone,
    #[error("an endpoint is on a node without a zone")]
    EndpointUnknown,
    #[error("there are too few ready endpoints to give each zone its share")]
    TooFew,
}

/// For `trafficDistribution`.
pub(super) fn keep_close(endpoints: &mut [Endpoint], distribution: &str) {
    let by_node = distribution == "PreferSameNode";
    let place = |name: &Option<Text>| Vec::from_iter(name.clone().map(|name| Place { name }));
    for endpoint in
        endpoints.iter_mut().filter(|_| by_node || matches!(distribution, "PreferClose" | "PreferSameZone"))
    {
        let for_nodes = if by_node { place(&endpoint.node_name) } else { Vec::new() };
        let hints = Hints { for_zones: place(&endpoint.zone), for_nodes };
        endpoint.hints = (endpoint.is_ready() && hints != Hints::default()).then_some(hints);
    }
}

/// What a node adds to its zone's share, if it counts.
pub(super) fn weight(node: &Node) -> Option<(Option<&str>, i128)> {
    let is_control_plane = ["control-plane", "master"]
        .iter()
        .any(|role| node.meta.labels.get(&format!("node-role.kubernetes.io/{role}")).is_some());
    (node.is_ready() && !is_control_plane).then(|| (node.zone(), node.cpu.0))
}

/// Shares the ready endpoints out by each zone's CPU. The `stored` hints stay for as long as they overload no zone.
pub(in crate::network) fn share_out(
    mut ready: Vec<&mut Endpoint>,
    nodes: &[Arc<Node>],
    stored: &[&Endpoint],
) -> Result<(), Unhinted> {
    let mut cpu = BTreeMap::<Text, f64>::new();
    for (zone, millis) in nodes.iter().filter_map(|node| weight(node)) {
        *cpu.entry(zone.filter(|_| millis > 0).ok_or(Unhinted::NodeUnknown)?.into()).or_default() +=
            millis as f64;
    }
    let total: f64 = cpu.values().sum();
    let shares = cpu.into_iter().map(|(zone, cpu)| (zone, cpu / total * ready.len() as f64));
    let needs: BTreeMap<_, _> =
        shares.map(|(zone, share)| (zone, (share, (share / OVERLOAD).ceil()))).collect();
    if needs.len() < 2 {
        return Err(Unhinted::OneZone);
    }
    if ready.len() < needs.len() || needs.values().map(|(_, least)| least).sum::<f64>() > ready.len() as f64 {
        return Err(Unhinted::TooFew);
    }
    let mut zones = ready
        .iter()
        .map(|it| it.zone.clone())
        .collect::<Option<Vec<_>>>()
        .ok_or(Unhinted::EndpointUnknown)?;
    let count = |zones: &[Text], zone: &Text| zones.iter().filter(|it| *it == zone).count() as f64;
    let before: HashMap<_, _> = stored
        .iter()
        .filter_map(|it| Some((it.identity(), it.hints.as_ref()?.for_zones.first()?.name.clone())))
        .collect();
    match ready.iter().map(|it| before.get(&it.identity()).cloned()).collect::<Option<Vec<_>>>() {
        Some(kept) if needs.iter().all(|(zone, (_, least))| count(&kept, zone) >= *least) => zones = kept,
        _ => {
            let mut surplus: BTreeMap<_, _> =
                needs.iter().map(|(zone, (share, least))| (zone.clone(), -share.max(*least))).collect();
            zones.iter().for_each(|zone| *surplus.entry(zone.clone()).or_default() += 1.);
            while let Some((from, to)) = next_move(&mut surplus) {
                zones
                    .iter_mut()
                    .rev()
                    .filter(|zone| **zone == from)
                    .take(1)
                    .for_each(|zone| *zone = to.clone());
            }
        }
    }
    for (endpoint, name) in ready.iter_mut().zip(zones) {
        endpoint.hints = Some(Hints { for_zones: vec![Place { name }], for_nodes: Vec::new() });
    }
    Ok(())
}

/// From the zone with the most to spare to the one that lacks most, while that brings both nearer to their shares.
fn next_move(surplus: &mut BTreeMap<Text, f64>) -> Option<(Text, Text)> {
    let (from, spare) =
        surplus.iter().max_by(|a, b| a.1.total_cmp(b.1)).map(|(zone, it)| (zone.clone(), *it))?;
    let (to, lack) =
        surplus.iter().min_by(|a, b| a.1.total_cmp(b.1)).map(|(zone, it)| (zone.clone(), -it))?;
    (spare.min(lack) >= 0.5 && spare.max(lack) >= 1.).then(|| {
        surplus.extend([(from.clone(), spare - 1.), (to.clone(), 1. - lack)]);
        (from, to)
    })
}
