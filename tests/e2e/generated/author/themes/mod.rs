//! Skeletons: a few objects that belong together, and what is commonly done to them. The author varies them.

mod cluster;
mod network;
mod policy;
mod storage;
mod workloads;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::differential::manifests::{With, spec};
use crate::generated::kind::Kind;
use crate::generated::script::{Action, Deletion, Edit, Part, Report, Target, Which};

pub struct Theme {
    /// The managers start near its end, unless it says where.
    pub opening: Vec<Action>,
    pub moves: Vec<Action>,
}

/// Seeds take them in turn. One that has more to find is here twice.
const THEMES: &[fn(&mut Rng) -> Theme] = &[
    workloads::replicas,
    workloads::deployment,
    workloads::stateful_set,
    workloads::daemon_set,
    workloads::job,
    workloads::cron_job,
    network::service,
    network::mirrored,
    network::service_range,
    policy::budget,
    policy::autoscaler,
    policy::quota,
    policy::admission,
    storage::binding,
    storage::attachment,
    storage::protection,
    storage::devices,
    cluster::owners,
    cluster::namespace,
    cluster::node,
    cluster::account,
    cluster::bootstrap_token,
    cluster::signing,
    cluster::roles,
    workloads::deployment,
    workloads::job,
    network::service,
    storage::binding,
    workloads::stateful_set,
];

pub const THEME_COUNT: u64 = THEMES.len() as u64;

pub fn theme(seed: u64, rng: &mut Rng) -> Theme {
    match crate::generated::stage::gates() {
        Some(_) if seed.is_multiple_of(5) => storage::tainted_devices(rng),
        _ => THEMES[(seed % THEME_COUNT) as usize](rng),
    }
}

fn create(object: Value) -> Action {
    Action::Create { object, edits: Vec::new() }
}

fn named(kind: Kind, name: &str) -> Target {
    Target(kind, Which::Named(name.into()))
}

/// Through the subresource that has the field.
fn set(target: &Target, pointer: &str, value: impl Into<Value>) -> Action {
    let part = if pointer.starts_with("/status") { Part::Status } else { Part::Object };
    Action::Update { target: target.clone(), part, edits: vec![Edit::new(pointer, value)] }
}

fn delete(target: &Target, how: Deletion) -> Action {
    Action::Delete { target: target.clone(), how }
}

fn all_pods(report: Report) -> Action {
    Action::Kubelet { pod: None, report }
}

fn one_pod(rng: &mut Rng, report: Report) -> Action {
    Action::Kubelet { pod: Some(Target(Kind::Pod, Which::Nth(rng.usize(..3)))), report }
}

/// What happens to any pod.
fn pod_moves(rng: &mut Rng) -> Vec<Action> {
    let mut moves = vec![all_pods(Report::Ready), all_pods(Report::Ready), all_pods(Report::Stopped)];
    moves.extend(
        [Report::Ready, Report::Unready, Report::Exited(0), Report::Evicted].map(|it| one_pod(rng, it)),
    );
    moves.push(delete(&Target(Kind::Pod, Which::Nth(rng.usize(..3))), Deletion::Background));
    moves
}

fn template() -> Value {
    let ports = json!([{"name": "http", "containerPort": 8080}]);
    let container =
        json!({"name": "app", "image": "v1", "ports": ports, "resources": {"requests": {"cpu": "1"}}});
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}})
}

fn pod(name: &str) -> Value {
    Kind::Pod.object(name).with(template())
}

fn pod_on(name: &str, node: &str) -> Value {
    pod(name).with(spec(json!({"nodeName": node})))
}

fn selector() -> Value {
    json!({"matchLabels": {"app": "web"}})
}

fn workload(kind: Kind, replicas: u32) -> Value {
    let selector = if kind == Kind::ReplicationController { json!({"app": "web"}) } else { selector() };
    kind.object("web").with(spec(json!({"replicas": replicas, "selector": selector, "template": template()})))
}

fn widget(replicas: u32) -> Value {
    let status = json!({"replicas": replicas, "selector": "app=web"});
    Kind::Widget.object("web").with(json!({"spec": {"replicas": replicas}, "status": status}))
}

fn controlled_by(kind: Kind, name: &str) -> Value {
    json!({"metadata": {"ownerReferences": [kind.reference(name).with(json!({"controller": true, "blockOwnerDeletion": true}))]}})
}

fn ready(status: &str) -> Value {
    json!([{"type": "Ready", "status": status}])
}

fn node(name: &str) -> Value {
    let attaching = json!({"volumes.kubernetes.io/controller-managed-attach-detach": "true"});
    Kind::Node
        .object(name)
        .with(json!({"metadata": {"annotations": attaching}, "status": {"conditions": ready("True")}}))
}

fn claim_spec() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "storageClassName": "{ns}"})
}

fn claim(name: &str) -> Value {
    Kind::PersistentVolumeClaim.object(name).with(spec(claim_spec()))
}

fn service() -> Value {
    let ports = json!([{"name": "http", "port": 80, "targetPort": "http"}]);
    Kind::Service.object("web").with(spec(json!({"ports": ports})))
}
