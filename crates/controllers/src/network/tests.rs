use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::endpoints::plan::subsets;
use super::service_cidr::is_needed;
use super::slices::hints::{Unhinted, share_out};
use super::slices::metrics::Churn;
use super::slices::mirroring::mirror;
use super::slices::pack::{Wanted, pack};
use super::slices::view::{Endpoint, Slice};
use super::slices::wanted;
use super::view::Service;
use crate::sample::{NOW, decode, running, unready, with};
use crate::workload::pod::Pod;

fn service(spec: Value) -> Service {
    let ports = json!([{"name": "http", "port": 80, "targetPort": "http", "protocol": "TCP"}]);
    decode(
        json!({"metadata": {"name": "web"}, "spec": with(json!({"ipFamilies": ["IPv4"], "ports": ports}), spec)}),
    )
}

fn pod(number: u32, changes: Value) -> Arc<Pod> {
    let addresses = json!([{"ip": format!("10.0.{}.{}", number / 256, number % 256)}, {"ip": format!("fd00::{number:x}")}]);
    let containers = json!([{"ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}]}]);
    running(
        &format!("{number:04}"),
        with(json!({"spec": {"containers": containers}, "status": {"podIPs": addresses}}), changes),
    )
}

#[test]
fn a_pods_state_decides_how_it_is_published() {
    let (leaving, eager) =
        (|| json!({"metadata": {"deletionTimestamp": NOW}}), || json!({"publishNotReadyAddresses": true}));
    // Ready and other addresses in the Endpoints; then ready, serving and terminating in a slice.
    for (spec, changes, in_endpoints, in_slice) in [
        (json!({}), json!({}), (1, 0), json!([[true, true, false]])),
        (json!({}), unready(), (0, 1), json!([[false, false, false]])),
        (eager(), unready(), (1, 0), json!([[true, false, false]])),
        (json!({}), leaving(), (0, 0), json!([[false, true, true]])),
        (eager(), leaving(), (1, 0), json!([[true, true, true]])),
        (eager(), json!({"status": {"phase": "Failed"}}), (0, 0), json!([])),
        (
            json!({"ipFamilies": ["IPv6"]}),
            json!({"status": {"podIPs": [{"ip": "10.0.0.1"}]}}),
            (0, 0),
            json!([]),
        ),
        (json!({}), json!({"spec": {"containers": []}}), (0, 0), json!([[true, true, false]])),
        (json!({"ports": [], "clusterIP": "None"}), json!({}), (1, 0), json!([[true, true, false]])),
    ] {
        let (service, pods) = (service(spec.clone()), [pod(1, changes.clone())]);
        let subset = subsets(&service, &pods, &BTreeSet::new()).0.pop_first().unwrap_or_default();
        assert_eq!(
            (subset.addresses.len(), subset.not_ready_addresses.len()),
            in_endpoints,
            "{spec} {changes}"
        );
        let endpoints =
            wanted(&service, &pods, |_| Some(Arc::new(decode(json!({}))))).into_values().flatten();
        let states = endpoints.map(|it| {
            json!(["ready", "serving", "terminating"].map(|name| json!(it.conditions)[name].take()))
        });
        assert_eq!(Value::from_iter(states), in_slice, "{spec} {changes}");
    }
}

#[test]
fn beyond_a_thousand_addresses_the_ready_and_those_already_listed_stay() {
    let pods =
        Vec::from_iter((0..1010).map(|number| pod(number, if number < 5 { unready() } else { json!({}) })));
    let (before, is_truncated) = subsets(&service(json!({})), &pods[10..], &BTreeSet::new());
    assert!(!is_truncated);
    assert_eq!(subsets(&service(json!({})), &pods, &before), (before, true));
}

fn endpoint(number: usize) -> Value {
    json!({"addresses": [format!("10.0.0.{number}")]})
}

#[test]
fn packing_writes_as_few_slices_as_it_can() {
    // With three in a slice at most. A write is its slice's place, if it has one, and its size.
    for (slices, numbers, writes, deletes) in [
        (vec![], vec![], vec![(None, 0)], 0),
        (vec![vec![]], vec![], vec![], 0),
        (vec![vec![]], vec![1], vec![(Some(0), 1)], 0),
        (vec![], vec![1, 2, 3, 4], vec![(None, 3), (None, 1)], 0),
        (vec![vec![1], vec![2]], vec![1, 2], vec![], 0),
        (vec![vec![1], vec![2, 3]], vec![1, 2, 3, 4], vec![(Some(1), 3)], 0),
        (vec![vec![1, 2], vec![3, 4]], vec![1, 2, 3, 4, 5, 6], vec![(None, 2)], 0),
        (vec![vec![1, 2], vec![3, 4]], vec![1, 2, 3, 5, 6], vec![(Some(1), 3)], 0),
        (vec![vec![1], vec![1]], vec![1], vec![], 1),
        (vec![vec![1], vec![2]], vec![], vec![(Some(0), 0)], 1),
    ] {
        let slice = |(name, numbers): (usize, &Vec<usize>)| {
            Arc::new(decode::<Slice>(
                json!({"metadata": {"name": name.to_string()}, "endpoints": Value::from_iter(numbers.iter().copied().map(endpoint))}),
            ))
        };
        let endpoints = numbers.iter().map(|it| serde_json::from_value(endpoint(*it)).unwrap()).collect();
        let plan = pack(
            Wanted::from([(Default::default(), endpoints)]),
            &Vec::from_iter(slices.iter().enumerate().map(slice)),
            3,
            |_| true,
        );
        let (stored, churn) = (slices.concat(), Churn::of(&plan));
        let added = numbers.iter().filter(|it| !stored.contains(it)).count();
        assert_eq!((churn.added, stored.len() + churn.added - churn.removed), (added, numbers.len()));
        let written = plan.write.iter().map(|it| {
            (it.slice.as_ref().map(|slice| slice.meta.key.name.parse().unwrap()), it.endpoints.len())
        });
        assert_eq!(
            (Vec::<(Option<usize>, _)>::from_iter(written), plan.delete.len()),
            (writes, deletes),
            "{slices:?} {numbers:?}"
        );
    }
}

#[test]
fn hints_follow_each_zones_share_of_cpu() {
    for (nodes, zones, expected) in [
        ("ab", "ab", Ok("ab")),
        ("ab", "aaaa", Ok("aabb")),
        ("aab", "abbbbb", Ok("abbaaa")),
        ("ab", "aab", Err(Unhinted::TooFew)),
        ("aa", "aa", Err(Unhinted::OneZone)),
        ("ab ", "ab", Err(Unhinted::NodeUnknown)),
    ] {
        let status =
            json!({"conditions": [{"type": "Ready", "status": "True"}], "allocatable": {"cpu": "4"}});
        let node = |zone: char| {
            Arc::new(decode(
                json!({"metadata": {"labels": {"topology.kubernetes.io/zone": zone.to_string().trim()}}, "status": status}),
            ))
        };
        let mut endpoints = Vec::from_iter(
            zones.chars().map(|zone| Endpoint { zone: Some(zone.to_string().into()), ..Endpoint::default() }),
        );
        let outcome =
            share_out(endpoints.iter_mut().collect(), &Vec::from_iter(nodes.chars().map(node)), &[]);
        let hinted = || {
            String::from_iter(
                endpoints
                    .iter()
                    .map(|it| json!(it.hints)["forZones"][0]["name"].as_str().unwrap().to_owned()),
            )
        };
        assert_eq!(outcome.map(|()| hinted()), expected.map(String::from), "{nodes} {zones}");
    }
}

#[test]
fn mirroring_splits_families_and_keeps_the_ready_within_its_limit() {
    let subset = json!({"addresses": [{"ip": "10.0.0.1"}, {"ip": "FD00::0:1"}, {"ip": "x"}], "notReadyAddresses": [{"ip": "10.0.0.2"}]});
    let (wanted, skipped) = mirror(&decode(json!({"subsets": [subset]})), 2);
    let addresses = Vec::from_iter(
        wanted.values().map(|list| list.iter().flat_map(|it| it.addresses.clone()).collect::<String>()),
    );
    assert_eq!((addresses, skipped), (vec!["10.0.0.1".into(), "fd00::1".into()], 2));
}

#[test]
fn mirroring_joins_the_ports_of_the_same_addresses_unless_they_share_a_name() {
    let subset =
        |name, port| json!({"addresses": [{"ip": "10.0.0.1"}], "ports": [{"name": name, "port": port}]});
    let ports = |second| {
        let (wanted, _) = mirror(&decode(json!({"subsets": [subset("a", 80), subset(second, 81)]})), 9);
        Vec::from_iter(wanted.keys().map(|(_, ports)| Vec::from_iter(ports.iter().map(|it| it.port))))
    };
    assert_eq!(ports("b"), [[80, 81]]);
    assert_eq!(ports("a"), [[80], [81]]);
}

#[test]
fn a_range_is_needed_while_it_alone_covers_an_address() {
    let range = |cidr: &str, deleted| {
        Arc::new(decode(json!({"metadata": {"deletionTimestamp": deleted}, "spec": {"cidrs": [cidr]}})))
    };
    for (other, deleted, address, expected) in [
        ("10.9.0.0/24", None, "10.0.0.127", true),
        ("10.9.0.0/24", None, "10.9.0.1", false),
        ("10.0.0.0/16", None, "10.0.0.127", false),
        ("10.0.0.0/16", Some(NOW), "10.0.0.127", true),
        ("10.0.0.0/25", None, "10.0.0.127", true),
    ] {
        let labels = json!({"ipaddress.kubernetes.io/managed-by": "ipallocator.k8s.io"});
        let addresses = [Arc::new(decode(json!({"metadata": {"name": address, "labels": labels}})))];
        assert_eq!(
            is_needed(&range("10.0.0.0/24", Some(NOW)), &[range(other, deleted)], &addresses),
            expected,
            "{other} {address}"
        );
    }
}

#[test]
fn a_service_without_stored_families_keeps_its_endpoints() {
    use super::view::Family::{IPv4, IPv6};
    let pods = [running("a", json!({"status": {"podIPs": [{"ip": "fd00::1"}]}}))];
    for (spec, expected) in [
        (json!({"clusterIP": "fd01::1"}), vec![(IPv6, 1)]),
        (json!({"clusterIP": "fd01::1", "ipFamilies": ["IPv8"], "type": "Mesh"}), vec![(IPv6, 1)]),
        (json!({"clusterIP": "None"}), vec![(IPv4, 0), (IPv6, 1)]),
    ] {
        let spec =
            with(json!({"publishNotReadyAddresses": true, "ports": [{"port": 80, "targetPort": 80}]}), spec);
        let service = decode(json!({"spec": spec}));
        let slices = super::slices::wanted(&service, &pods, |_| None);
        assert_eq!(
            Vec::from_iter(slices.iter().map(|(kind, list)| (kind.0, list.len()))),
            expected,
            "{spec}"
        );
        assert_eq!(
            super::endpoints::plan::subsets(&service, &pods, &Default::default()).0.len(),
            1,
            "{spec}"
        );
    }
}
