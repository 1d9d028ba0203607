//! Services and their addresses.

use super::*;
use crate::generated::author::Pick;

pub fn service(rng: &mut Rng) -> Theme {
    let web = named(Kind::Service, "web");
    let flavor = rng.pick(&[
        json!({}),
        json!({}),
        json!({"clusterIP": "None"}),
        json!({"clusterIP": "None", "ports": []}),
        json!({"ipFamilyPolicy": "RequireDualStack"}),
        json!({"ipFamilies": ["IPv6"]}),
        json!({"trafficDistribution": "PreferClose"}),
    ]);
    let host = spec(json!({"hostname": "a", "subdomain": "web"}));
    let opening = vec![
        create(pod_on("a", "node-a").with(host)),
        create(pod_on("b", "node-b")),
        all_pods(Report::Ready),
        create(super::service().with(spec(json!({"selector": {"app": "web"}}).with(flavor)))),
    ];
    let mut moves = pod_moves(rng);
    moves.extend([
        set(&web, "/spec/selector", Value::Null),
        set(&web, "/spec/publishNotReadyAddresses", true),
    ]);
    moves.push(set(&web, "/spec/ports/9", json!({"name": "dns", "port": 53, "protocol": "UDP"})));
    Theme { opening, moves }
}

pub fn mirrored(rng: &mut Rng) -> Theme {
    let subset = |ip, port| json!({"addresses": [{"ip": ip}], "notReadyAddresses": [{"ip": "10.1.0.9"}], "ports": [{"name": "http", "port": port}]});
    let endpoints = Kind::Endpoints.object("web").with(json!({"subsets": [subset("10.1.0.1", 80)]}));
    let slice = json!({
        "metadata": {"labels": {"kubernetes.io/service-name": "web"}},
        "addressType": "IPv4", "endpoints": [{"addresses": ["10.1.0.7"]}],
    });
    let moves = vec![
        set(
            &named(Kind::Endpoints, "web"),
            "/subsets/9",
            subset(rng.pick(&["10.1.0.2", "fd00::1"]), rng.pick(&[80, 81])),
        ),
        set(&named(Kind::Service, "web"), "/spec/selector", json!({"app": "web"})),
        create(Kind::EndpointSlice.object("own").with(slice)),
        create(super::service()),
        create(endpoints.clone()),
    ];
    Theme { opening: vec![create(super::service()), create(endpoints)], moves }
}

pub fn service_range(_: &mut Rng) -> Theme {
    let range = |name, size| {
        Kind::ServiceCIDR.object(name).with(spec(json!({"cidrs": [format!("{{range}}.0/{size}")]})))
    };
    let parent = json!({"parentRef": {"resource": "pods", "namespace": "{ns}", "name": "a"}});
    let address = Kind::IPAddress.object("{range}.6").with(spec(parent));
    // The server makes the IPAddress of this one, once the range is ready.
    let user = super::service().with(spec(json!({"clusterIP": "{range}.5"})));
    let moves = vec![
        delete(&named(Kind::ServiceCIDR, "{ns}-a"), Deletion::Background),
        create(range("{ns}-b", 24)),
        create(range("{ns}-c", 30)),
    ];
    Theme { opening: vec![create(range("{ns}-a", 28)), create(address), Action::Start, create(user)], moves }
}
