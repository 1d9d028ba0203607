//! Budgets, autoscalers, quotas and admission policies.

use super::*;
use crate::differential::cluster_manifests::admission_policy;
use crate::differential::manifests::external;
use crate::generated::author::Pick;
use crate::harness::USAGE;

pub fn budget(rng: &mut Rng) -> Theme {
    let amount = rng.pick(&[json!(1), json!("50%"), json!(0)]);
    let body = json!({"selector": selector(), rng.pick(&["minAvailable", "maxUnavailable"]): amount});
    let owned = |name| create(pod(name).with(controlled_by(Kind::Widget, "web")));
    let kind = rng.pick(&[
        Kind::Pod,
        Kind::Widget,
        Kind::ReplicaSet,
        Kind::Deployment,
        Kind::StatefulSet,
        Kind::ReplicationController,
    ]);
    let mut opening = match kind {
        Kind::Pod => vec![create(pod("a")), create(pod("b")), all_pods(Report::Ready)],
        Kind::Widget => vec![create(widget(3)), owned("a"), owned("b"), all_pods(Report::Ready)],
        _ => vec![create(workload(kind, 2))],
    };
    opening.push(create(Kind::PodDisruptionBudget.object("web").with(spec(body))));
    let mut moves = pod_moves(rng);
    moves.push(create(pod("c")));
    Theme { opening, moves }
}

/// The target is a Widget, whose pods stay as they are, so that any number of replicas is cheap.
pub fn autoscaler(rng: &mut Rng) -> Theme {
    let usage = |rng: &mut Rng| rng.pick(&["app=0", "app=100m", "app=500m", "app=2", "app=1E"]);
    let [average, share] = [
        json!({"type": "AverageValue", "averageValue": "500m"}),
        json!({"type": "Utilization", "averageUtilization": 50}),
    ];
    let metric = rng.pick(&[
        json!({"type": "Resource", "resource": {"name": "cpu", "target": share}}),
        json!({"type": "Resource", "resource": {"name": "memory", "target": average}}),
        json!({"type": "ContainerResource", "containerResource": {"name": "cpu", "container": "app", "target": share}}),
        json!({"type": "Pods", "pods": {"metric": {"name": "load"}, "target": average}}),
        external(&["3"], json!({"type": "Value", "value": "2"})),
    ]);
    let target = json!({"apiVersion": Kind::Widget.api_version(), "kind": Kind::Widget, "name": "web"});
    let body = json!({"scaleTargetRef": target, "maxReplicas": 4, "metrics": [metric]});
    let mut user =
        |name| create(pod_on(name, "node-a").with(json!({"metadata": {"annotations": {USAGE: usage(rng)}}})));
    let scaler = create(Kind::HorizontalPodAutoscaler.object("web").with(spec(body)));
    let opening = vec![create(widget(2)), user("a"), user("b"), all_pods(Report::Ready), scaler];
    let moves = vec![
        set(&named(Kind::Pod, "a"), "/metadata/annotations", json!({USAGE: usage(rng)})),
        set(&named(Kind::Widget, "web"), "/spec/replicas", rng.pick(&[0, 1, 9])),
        one_pod(rng, Report::Unready),
    ];
    Theme { opening, moves }
}

pub fn quota(rng: &mut Rng) -> Theme {
    let of_pods = json!({"pods": "9", "requests.cpu": "1E", "requests.memory": "7Ei"});
    let body = match rng.u8(..4) {
        0 => {
            json!({"hard": of_pods, "scopes": [rng.pick(&["Terminating", "NotTerminating", "NotBestEffort"])]})
        }
        1 => json!({"hard": {
            "services": "9", "services.nodeports": "9", "services.loadbalancers": "9", "requests.storage": "7Ei",
            "{ns}.storageclass.storage.k8s.io/requests.storage": "7Ei", "count/widgets.test.example.com": "9",
        }}),
        _ => json!({"hard": of_pods}),
    };
    let exposed = service().with(spec(json!({"type": rng.pick(&["ClusterIP", "NodePort", "LoadBalancer"])})));
    let mut opening = vec![create(pod_on("a", "node-a")), create(pod("b"))];
    opening.push(create(rng.pick(&[exposed, claim("data"), widget(1)])));
    let limits = json!({"limits": [{"type": "Container", "max": {"cpu": "4"}}]});
    opening.push(create(Kind::LimitRange.object("web").with(spec(limits))));
    opening.push(create(Kind::ResourceQuota.object("web").with(spec(body))));
    Theme { opening, moves: pod_moves(rng) }
}

pub fn admission(_: &mut Rng) -> Theme {
    let policy = named(Kind::ValidatingAdmissionPolicy, "{ns}");
    Theme {
        opening: vec![create(admission_policy())],
        moves: vec![set(&policy, "/spec/validations/0/expression", "false")],
    }
}
