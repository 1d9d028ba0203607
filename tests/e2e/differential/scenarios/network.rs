//! Endpoints, EndpointSlices and ServiceCIDRs.

use serde_json::{Value, json};

use crate::differential::cluster_manifests::{conditions, placed, running_at, service};
use crate::differential::manifests::{With, guest_node, metadata, object, spec};
use crate::differential::{Scenario, World};

fn observing(s: Scenario) -> Scenario {
    s.comparing("v1", "Endpoints").comparing("discovery.k8s.io/v1", "EndpointSlice")
}

fn endpoints<'a>(w: &'a World, service: &str) -> Vec<&'a Value> {
    let slices =
        w.all("EndpointSlice").filter(|it| it["metadata"]["labels"]["kubernetes.io/service-name"] == service);
    slices.filter_map(|slice| slice["endpoints"].as_array()).flatten().collect()
}

fn addresses(w: &World, service: &str, list: &str) -> usize {
    let subsets = w.get(&format!("Endpoints/{service}"))["subsets"].as_array().into_iter().flatten();
    subsets.filter_map(|subset| subset[list].as_array()).map(Vec::len).sum()
}

fn named_ports(ports: impl Iterator<Item = (String, u32)>) -> Value {
    let ports = Value::from_iter(ports.map(|(name, number)| json!({"name": name, "containerPort": number})));
    spec(json!({"containers": [{"name": "app", "image": "v1", "ports": ports}]}))
}

#[tokio::test]
async fn pods_are_published_by_family_port_and_state() {
    let mut s = observing(Scenario::secluded("published").await);
    for (number, (port, is_ready)) in [(81, true), (81, false), (82, true)].into_iter().enumerate() {
        let name = format!("web{number}");
        let named = spec(json!({"hostname": name, "subdomain": "headless"}));
        s.create(placed(&name, "node-0").with(named_ports([("admin".into(), port)].into_iter())).with(named))
            .await;
        s.patch_status(
            &format!("Pod/{name}"),
            running_at(&[&format!("10.1.0.{number}"), &format!("fd01::1:{number}")], is_ready),
        )
        .await;
    }
    s.create(placed("pending", "node-0")).await;
    s.checkpoint("running", |_| true).await;
    let ports = json!([{"name": "http", "port": 80, "appProtocol": "h2c"}, {"name": "admin", "port": 90, "targetPort": "admin"}]);
    s.create(service("dual", json!({"ipFamilyPolicy": "RequireDualStack", "ports": ports}))).await;
    s.create(service(
        "headless",
        json!({"clusterIP": "None", "ports": [], "publishNotReadyAddresses": true, "ipFamilies": ["IPv6"]}),
    ))
    .await;
    s.create(service("empty", json!({"selector": {"app": "none"}}))).await;
    s.create(service("alias", json!({"type": "ExternalName", "externalName": "example.com"}))).await;
    s.checkpoint("published", |w| {
        (
            endpoints(w, "dual").len(),
            addresses(w, "dual", "notReadyAddresses"),
            addresses(w, "headless", "addresses"),
        ) == (6, 2, 3)
            && w.has("Endpoints/empty")
    })
    .await;

    s.kubectl("delete pod web0 --wait=false").await;
    s.checkpoint("terminating", |w| {
        endpoints(w, "dual").iter().any(|it| it["conditions"]["terminating"] == true)
    })
    .await;
    s.patch_status("Pod/web2", json!({"phase": "Failed"}).with(conditions(&[("Ready", "False")]))).await;
    s.checkpoint("ended", |w| endpoints(w, "dual").len() == 4 && addresses(w, "dual", "addresses") == 0)
        .await;
    s.patch(
        "Service/dual",
        metadata(json!({"labels": {"a": "b"}})).with(spec(json!({"ipFamilyPolicy": "SingleStack"}))),
    )
    .await;
    s.checkpoint("one family", |w| endpoints(w, "dual").len() == 2).await;
    s.kubectl("delete service dual headless --wait=false").await;
    s.checkpoint("deleted", |w| (w.count("Endpoints"), w.count("EndpointSlice")) == (1, 1)).await;
}

#[tokio::test]
async fn hints_keep_traffic_close_or_in_proportion() {
    let mut s = observing(Scenario::new("hints").await);
    s.kubectl("label node node-0 node-role.kubernetes.io/control-plane=").await;
    for (number, zone) in ["a", "b"].into_iter().enumerate() {
        let node = format!("Node/guest-{{ns}}-{zone}");
        s.create(guest_node(zone).with(metadata(json!({"labels": {"topology.kubernetes.io/zone": zone}}))))
            .await;
        s.patch(&node, metadata(json!({"labels": {"node-role.kubernetes.io/control-plane": null}}))).await;
        s.patch_status(&node, conditions(&[("Ready", "True")]).with(json!({"allocatable": {"cpu": "4"}})))
            .await;
        s.create(placed(zone, &node[5..])).await;
        s.patch_status(&format!("Pod/{zone}"), running_at(&[&format!("10.1.0.{number}")], true)).await;
    }
    s.checkpoint("running", |_| true).await;
    for (name, distribution) in [("close", "PreferClose"), ("node", "PreferSameNode")] {
        s.create(service(name, json!({"trafficDistribution": distribution}))).await;
    }
    s.create(
        service("auto", json!({}))
            .with(metadata(json!({"annotations": {"service.kubernetes.io/topology-mode": "Auto"}}))),
    )
    .await;
    let hinted = |w: &World| {
        ["close", "node", "auto"]
            .map(|name| endpoints(w, name).iter().filter(|it| it["hints"].is_object()).count())
    };
    s.checkpoint("hinted", |w| hinted(w) == [2, 2, 2]).await;
    s.has_stocks_metrics("endpoint_slice_controller_").await;
    s.patch_status("Pod/b", conditions(&[("Ready", "False")])).await;
    s.checkpoint("too few", |w| hinted(w) == [1, 1, 0] && w.has_event("TopologyAwareHintsDisabled")).await;
}

/// Which addresses are left out, and which share a slice, is down to chance in stock.
#[tokio::test]
async fn endpoints_are_cut_at_a_thousand_and_slices_at_a_hundred() {
    let mut s = observing(Scenario::new("capacity").await);
    // Each port is on another set of pods, and so has a subset of its own.
    for number in 0..101 {
        let own = (1..=11).filter(|port| *port != number).map(|port| (format!("p{port}"), port));
        s.create(placed(&format!("web{number}"), "node-0").with(named_ports(own))).await;
        s.patch_status(&format!("Pod/web{number}"), running_at(&[&format!("10.1.0.{number}")], true)).await;
    }
    s.checkpoint("running", |_| true).await;
    let port = |port| json!({"name": format!("p{port}"), "port": port, "targetPort": format!("p{port}")});
    let ports = Value::from_iter((1..=11).map(port));
    s.create(service("wide", json!({"ports": ports}))).await;
    s.create(service("long", json!({}))).await;
    s.pass("cut", |w| {
        let sizes = w.all("EndpointSlice").filter(|it| it["metadata"]["labels"]["kubernetes.io/service-name"] == "long").filter_map(|it| it["endpoints"].as_array());
        let is_marked = w.get("Endpoints/wide")["metadata"]["annotations"]["endpoints.kubernetes.io/over-capacity"] == "truncated";
        is_marked && addresses(w, "wide", "addresses") == 1000 && std::collections::BTreeSet::from_iter(sizes.map(Vec::len)) == [1, 100].into()
    })
    .await;
    s.kubectl("delete service --all --wait=false").await;
}

#[tokio::test]
async fn a_users_endpoints_are_mirrored_until_they_say_not_to() {
    let mut s = observing(Scenario::new("mirrored").await);
    let subset = |addresses| json!({"subsets": [{"addresses": addresses, "notReadyAddresses": [{"ip": "10.1.0.9"}], "ports": [{"port": 80}]}]});
    s.create(service("manual", json!({"selector": null}))).await;
    let marks = metadata(json!({"labels": {"a": "b"}, "annotations": {"c": "d"}}));
    s.create(
        object("Endpoints", "manual")
            .with(marks)
            .with(subset(json!([{"ip": "10.1.0.1", "hostname": "one"}, {"ip": "fd01::1"}]))),
    )
    .await;
    s.checkpoint("mirrored", |w| endpoints(w, "manual").len() == 3).await;
    s.patch("Endpoints/manual", subset(json!([{"ip": "10.1.0.2"}]))).await;
    s.checkpoint("changed", |w| endpoints(w, "manual").len() == 2).await;
    s.has_stocks_metrics("endpoint_slice_mirroring_controller_").await;
    s.patch(
        "Endpoints/manual",
        metadata(json!({"labels": {"endpointslice.kubernetes.io/skip-mirror": "true"}})),
    )
    .await;
    s.checkpoint("skipped", |w| w.count("EndpointSlice") == 0).await;
}

#[tokio::test]
async fn subsets_that_share_a_port_are_mirrored_up_to_the_limit_together() {
    let mut s = observing(Scenario::new("crowded").await);
    let subset = |net: u8, list: &str, count: u16| {
        let addresses = (0..count).map(|it| json!({"ip": format!("10.{net}.{}.{}", it / 200, 1 + it % 200)}));
        json!({list: Vec::from_iter(addresses), "ports": [{"port": 80}]})
    };
    s.create(service("manual", json!({"selector": null}))).await;
    let subsets =
        [subset(1, "addresses", 600), subset(2, "notReadyAddresses", 50), subset(3, "addresses", 400)];
    s.create(object("Endpoints", "manual").with(json!({"subsets": subsets}))).await;
    s.checkpoint("the ready are mirrored", |w| endpoints(w, "manual").len() == 1000).await;
}

#[tokio::test]
async fn a_service_range_outlives_its_last_address() {
    const RANGE: &str = "ServiceCIDR/{ns}";
    // The cluster is on IPv4, so no other scenario's Service gets an address from this range.
    let mut s = Scenario::new("ranges").await;
    let key = RANGE.replace("{ns}", &s.namespace);
    s.create(object("ServiceCIDR", "{ns}").with(spec(json!({"cidrs": ["fd97::/120"]})))).await;
    let parent =
        json!({"parentRef": {"group": "", "resource": "services", "namespace": "{ns}", "name": "web"}});
    let labels = metadata(
        json!({"labels": {"ipaddress.kubernetes.io/managed-by": "ipallocator.k8s.io", "ipaddress.kubernetes.io/ip-family": "IPv6"}}),
    );
    s.checkpoint("ready", |w| w.get(&key)["status"]["conditions"][0]["status"] == "True").await;
    s.create(object("IPAddress", "fd97::1").with(labels).with(spec(parent))).await;
    s.checkpoint("in use", |_| true).await;
    s.delete(RANGE).await;
    s.checkpoint("held", |w| w.reason(&key, "Ready") == "Terminating").await;
    s.delete("IPAddress/fd97::1").await;
    s.checkpoint("gone", |w| !w.has(&key)).await;
}
