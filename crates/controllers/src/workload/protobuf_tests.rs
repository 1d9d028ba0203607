//! Holds the views' protobuf fields to a real API server. A field that a view reads must be in a sample here.

use http::{Method, Request};
use regent_runtime::unstable::{OR_JSON, transcribe_object};
use regent_runtime::view::{Metadata, View};
use regent_sandbox::{ControlPlane, User};
use serde_json::{Value, json};

use super::node::Node;
use super::pod::Pod;
use crate::sample::with;

const PODS: &str = "/api/v1/namespaces/default/pods";
const TIME: &str = "2026-01-02T03:04:05Z";

struct Server(kube::Client);

impl Server {
    async fn send(&self, method: Method, path: &str, accept: &str, body: &Value) -> Vec<u8> {
        let kind = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request =
            Request::builder().method(method).uri(path).header("accept", accept).header("content-type", kind);
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let (head, body) = self.0.send(request.body(body.into()).unwrap()).await.unwrap().into_parts();
        let body = body.collect_bytes().await.unwrap();
        assert!(head.status.is_success(), "{path}: {}", String::from_utf8_lossy(&body));
        body.into()
    }

    async fn write(&self, method: Method, path: &str, body: Value) {
        self.send(method, path, "application/json", &body).await;
    }

    async fn reads_alike<V: View + std::fmt::Debug>(&self, path: &str) {
        let json = self.send(Method::GET, path, "application/json", &Value::Null).await;
        let (encoded, mut spelt) = (self.send(Method::GET, path, OR_JSON, &Value::Null).await, Vec::new());
        transcribe_object(&encoded, V::PROTOBUF.unwrap(), &mut spelt).unwrap();
        let [expected, found] = [json, spelt].map(|json| format!("{:?}", V::decode(&json).unwrap()));
        assert_eq!(found, expected, "{path}");
    }
}

fn pod(name: &str, changes: Value) -> Value {
    with(
        json!({"metadata": {"name": name}, "spec": {"containers": [{"name": "app", "image": "v1"}]}}),
        changes,
    )
}

fn full_pod() -> Value {
    let resources = |cpu| json!({"requests": {"cpu": cpu}, "limits": {"memory": "1Gi"}});
    let claim =
        json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": true, "blockOwnerDeletion": false});
    let metadata = json!({
        "labels": {"app": "web", "empty": ""}, "finalizers": ["example.com/hold"], "ownerReferences": [owner],
        "annotations": {"controller.kubernetes.io/pod-deletion-cost": "-5", "batch.kubernetes.io/job-completion-index": "3", "note": "\"é\"\n"},
    });
    let spec = json!({
        "nodeName": "a", "hostname": "host", "subdomain": "domain", "activeDeadlineSeconds": 9,
        "priorityClassName": "system-node-critical", "runtimeClassName": "heavy", "resources": resources("2"),
        "containers": [{"name": "app", "image": "v1", "resources": resources("5m"), "ports": [{"name": "dns", "containerPort": 53, "protocol": "UDP"}]}],
        "initContainers": [{"name": "side", "image": "v1", "restartPolicy": "Always", "resources": {"limits": {"example.com/gpu": "1"}}}],
        "tolerations": [{"key": "a", "operator": "Equal", "value": "b", "effect": "NoExecute", "tolerationSeconds": 0}],
        "volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "data"}}, {"name": "b", "ephemeral": {"volumeClaimTemplate": claim}}],
        "resourceClaims": [{"name": "a", "resourceClaimName": "shared"}, {"name": "b", "resourceClaimTemplateName": "gpu"}],
    });
    pod("full", json!({"metadata": metadata, "spec": spec}))
}

fn status(phase: &str, state: Value) -> Value {
    let condition =
        |kind, reason| json!({"type": kind, "status": "True", "reason": reason, "lastTransitionTime": TIME});
    let container = |name, restarts| json!([{"name": name, "image": "v1", "imageID": "", "ready": false, "restartCount": restarts, "state": state, "allocatedResources": {"cpu": "8m"}, "resources": {"requests": {"cpu": "7m"}}}]);
    json!({"status": {
        "phase": phase, "reason": "Evicted", "startTime": TIME, "podIPs": [{"ip": "10.0.0.1"}, {"ip": "fd00::1"}],
        "conditions": [condition("Ready", ""), condition("DisruptionTarget", "Test"), condition("PodResizePending", "Infeasible")],
        "containerStatuses": container("app", 2), "initContainerStatuses": container("side", 3),
        "resourceClaimStatuses": [{"name": "b", "resourceClaimName": "made"}],
        "extendedResourceClaimStatus": {"resourceClaimName": "extended", "requestMappings": [{"containerName": "side", "resourceName": "example.com/gpu", "requestName": "a"}]},
    }})
}

/// Each has one thing that would hide another in the same pod.
fn specs() -> Vec<Value> {
    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
    const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
    let pinned = json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}]);
    let affinities = [
        json!({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": pinned}}}),
        json!({"podAffinity": {REQUIRED: [{"topologyKey": "a"}]}}),
        json!({"podAffinity": {REQUIRED: [{"topologyKey": "a", "namespaces": ["other"]}]}}),
        json!({"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": {"topologyKey": "a", "namespaceSelector": {}}}]}}),
    ];
    let volumes = [
        json!({"emptyDir": {}}),
        json!({"awsElasticBlockStore": {"volumeID": "a", "fsType": "b", "partition": 1, "readOnly": true}}),
        json!({"azureDisk": {"diskName": "a", "diskURI": "https://example.com/a", "fsType": "b", "readOnly": true}}),
        json!({"azureFile": {"secretName": "a", "shareName": "b", "readOnly": true}}),
        json!({"cinder": {"volumeID": "a", "fsType": "b", "readOnly": true}}),
        json!({"fc": {"wwids": ["a", "b"]}}),
        json!({"fc": {"targetWWNs": ["a", "b"], "lun": 0}}),
        json!({"flexVolume": {"driver": "a"}}),
        json!({"gcePersistentDisk": {"pdName": "a", "fsType": "b", "partition": 1, "readOnly": true}}),
        json!({"iscsi": {"targetPortal": "a", "iqn": "iqn.2001-04.com.example:a", "lun": 1}}),
        json!({"portworxVolume": {"volumeID": "a", "fsType": "b", "readOnly": true}}),
        json!({"vsphereVolume": {"volumePath": "a", "fsType": "b", "storagePolicyName": "c"}}),
    ];
    let volumes = volumes.map(|source| json!({"volumes": [with(source, json!({"name": "v"}))]}));
    affinities.map(|it| json!({"affinity": it})).into_iter().chain(volumes).collect()
}

#[tokio::test]
async fn pods_and_nodes_read_the_same_from_protobuf_as_from_json() {
    let builder = ControlPlane::builder()
        .api_server_flag("--disable-admission-plugins=ServiceAccount")
        .api_server_flag("--feature-gates=DRAExtendedResource=true");
    let plane = builder.start().await.unwrap();
    let server = Server(plane.client(&User::admin()).unwrap());
    for (number, spec) in specs().into_iter().enumerate() {
        server.write(Method::POST, PODS, pod(&format!("p{number}"), json!({"spec": spec}))).await;
        server.reads_alike::<Pod>(&format!("{PODS}/p{number}")).await;
    }

    let class =
        json!({"metadata": {"name": "heavy"}, "handler": "heavy", "overhead": {"podFixed": {"cpu": "1m"}}});
    server.write(Method::POST, "/apis/node.k8s.io/v1/runtimeclasses", class).await;
    server.write(Method::POST, PODS, full_pod()).await;
    let (full, its_status) = (format!("{PODS}/full"), format!("{PODS}/full/status"));
    for (method, path, body) in [
        (Method::PATCH, &its_status, status("Running", json!({"running": {}}))),
        (Method::DELETE, &full, Value::Null),
        (Method::PATCH, &its_status, status("Running", json!({"waiting": {}}))),
        (
            Method::PATCH,
            &its_status,
            status("Failed", json!({"terminated": {"exitCode": -1, "finishedAt": TIME}})),
        ),
    ] {
        server.write(method, path, body).await;
        server.reads_alike::<Pod>(&full).await;
        server.reads_alike::<Metadata>(&full).await;
    }

    let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": TIME, "lastTransitionTime": "2020-01-01T00:00:00Z"});
    let node = json!({
        "metadata": {"name": "a", "annotations": {"node.alpha.kubernetes.io/ttl": "15", "volumes.kubernetes.io/controller-managed-attach-detach": "true"}},
        "spec": {"unschedulable": true, "podCIDRs": ["10.0.0.0/24", "fd00::/64"], "taints": [{"key": "a", "value": "b", "effect": "NoExecute", "timeAdded": TIME}]},
        "status": {"conditions": [ready], "allocatable": {"cpu": "1500m"}, "volumesInUse": ["a"], "volumesAttached": [{"name": "b", "devicePath": "/dev/b"}]},
    });
    server.write(Method::POST, "/api/v1/nodes", node).await;
    server.reads_alike::<Node>("/api/v1/nodes/a").await;
}
