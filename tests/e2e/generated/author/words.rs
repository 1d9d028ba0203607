//! Values for the fields whose schema gives only a type: ordinary ones, extreme ones, and names that dangle.

use fastrand::Rng;
use serde_json::Value;

use super::Pick;

pub const QUANTITIES: &[&str] = &[
    "0",
    "1",
    "2",
    "1n",
    "1m",
    "100m",
    "1500m",
    "0.1Ki",
    "1Mi",
    "1G",
    "1Gi",
    "1.5Gi",
    "3Gi",
    "1e3",
    "12e-3",
    "1Pi",
    "7Ei",
    "1E",
    "9223372036854775807",
    "100E",
    "-1",
];

/// None is near, so that no timer ends while a scenario runs.
pub const TIMES: &[&str] = &[
    "1960-01-01T00:00:00Z",
    "1970-01-01T00:00:00Z",
    "2020-02-29T12:00:00Z",
    "2024-01-01T00:00:00Z",
    "2099-01-01T00:00:00Z",
    "2300-01-01T00:00:00Z",
    "9999-12-31T23:59:59Z",
];

pub const LABELS: &[&str] = &["app", "tier", "example.com/a"];
pub const LABEL_VALUES: &[&str] = &["web", "front", "other", "", "Web"];

const RESOURCES: &[&str] = &[
    "cpu",
    "memory",
    "storage",
    "ephemeral-storage",
    "hugepages-2Mi",
    "example.com/gpu",
    "pods",
    "requests.cpu",
    "limits.cpu",
    "requests.memory",
    "limits.memory",
    "requests.storage",
    "requests.example.com/gpu",
    "services",
    "services.nodeports",
    "services.loadbalancers",
    "count/pods",
    "count/widgets.test.example.com",
    "count/absent.example.com",
    "secrets",
];

const CONDITIONS: &[&str] = &[
    "Ready",
    "Ready",
    "DisruptionTarget",
    "PodScheduled",
    "PodResizePending",
    "MemoryPressure",
    "DiskPressure",
    "PIDPressure",
    "NetworkUnavailable",
    "Available",
    "Progressing",
    "ReplicaFailure",
    "Complete",
    "Failed",
    "Suspended",
    "Resizing",
    "example.com/custom",
];

const TAINTS: &[&str] =
    &["example.com/a", "node.kubernetes.io/not-ready", "node.kubernetes.io/unschedulable"];

pub const SCHEDULES: &[&str] = &[
    "0 0 1 1 *",
    "@yearly",
    "@monthly",
    "0 0 29 2 *",
    "0 0 31 2 *",
    "30 2 1 */3 *",
    "0 0 1 jan,JUL ?",
    "0 0 1-3 6 0",
    "5/20 3 1 1 *",
    "0 0 */40 3 MON",
    "@every 9000h",
    "0 0 1 1 *,1",
];

pub fn key(rng: &mut Rng, value_type: &str) -> &'static str {
    rng.pick(if value_type == "Quantity" { RESOURCES } else { LABELS })
}

pub fn integer(rng: &mut Rng, field: &str, is_wide: bool) -> i64 {
    let most = if is_wide { rng.pick(&[i64::MAX, 10_000_000_000, i32::MAX.into()]) } else { i32::MAX.into() };
    match field {
        // A wait is over at once, or outlasts the run.
        _ if field.ends_with("Seconds") => rng.pick(&[0, 0, 1800, 3_000_000, most, -1]),
        _ if field.to_lowercase().ends_with("port") => rng.pick(&[0, 1, 80, 8080, 65535]),
        _ => rng.pick(&[0, 0, 1, 1, 2, 3, 5, 100, most, most - 1, -1]),
    }
}

pub fn integer_or_string(rng: &mut Rng, field: &str) -> Value {
    match field {
        _ if rng.bool() => integer(rng, field, false).into(),
        "targetPort" | "port" => rng.pick(&["http", "absent"]).into(),
        _ => rng
            .pick(&["0%", "1%", "33%", "50%", "100%", "050%", "200%", "2147483647%", "99999999999%"])
            .into(),
    }
}

pub fn string(rng: &mut Rng, field: &str) -> &'static str {
    let choices: &[&str] = match field {
        "kind" => &[
            "Deployment",
            "deployment",
            "ReplicaSet",
            "StatefulSet",
            "Widget",
            "widget",
            "Pod",
            "Node",
            "Absent",
        ],
        "apiVersion" => &[
            "v1",
            "apps/v1",
            "apps/v1beta1",
            "extensions/v1beta1",
            "test.example.com/v1",
            "absent.example.com/v1",
            "",
        ],
        "apiGroup" | "apiGroups" | "group" => &["", "apps", "*", "example.com"],
        "resource" | "resources" => &["pods", "services", "*", "limits.cpu"],
        "verbs" => &["get", "list", "*"],
        "nonResourceURLs" | "path" | "mountPath" => &["/a", "/b"],
        "namespace" | "namespaces" => &["{ns}", "{ns}", "absent"],
        "uid" => &["uid:Pod/a", "uid:PersistentVolumeClaim/data", "uid:Job/web", "uid:Pod/absent"],
        "key" | "topologyKey" => {
            if rng.bool() {
                LABELS
            } else {
                TAINTS
            }
        }
        "value" | "values" | "matchLabels" | "selector" | "nodeSelector" => LABEL_VALUES,
        "operator" => &["In", "NotIn", "Exists", "DoesNotExist"],
        "type" | "conditionType" => {
            if rng.chance(75) {
                CONDITIONS
            } else {
                &["Pods", "Percent", "Value", "AverageValue", "Utilization"]
            }
        }
        "status" => &["True", "False", "Unknown"],
        "reason" => &["Evicted", "Infeasible", "Deferred", "NodeLost", "Other"],
        "selectPolicy" => &["Max", "Min", "Disabled"],
        "restartPolicy" => &["Always"],
        "ip" | "podIP" | "hostIP" | "addresses" | "externalIPs" => {
            &["10.1.0.1", "10.1.0.2", "fd00::1", "FD00:0::2", "010.1.0.3", "::ffff:10.1.0.4"]
        }
        "clusterIP" | "clusterIPs" => &["None"],
        "trafficDistribution" => &["PreferClose", "PreferSameZone", "PreferSameNode"],
        "appProtocol" => &["http", "kubernetes.io/h2c"],
        "nodeName" | "nominatedNodeName" => &["node-a", "node-b"],
        "image" => &["v1", "v2", "v3"],
        "schedule" => SCHEDULES,
        "timeZone" => {
            &["UTC", "Etc/GMT+12", "Asia/Kathmandu", "Australia/Lord_Howe", "EST5EDT", "Europe/Berlin"]
        }
        "managedBy" => &["kubernetes.io/job-controller", "example.com/other"],
        "succeededIndexes" | "completedIndexes" | "failedIndexes" => &["0", "1", "0-1", "0,2", ""],
        "claimName" => &["data", "absent"],
        "volumeName" => &["{ns}-a", "{ns}-b", "{ns}-absent"],
        "storageClassName" | "volumeAttributesClassName" | "driver" | "attacher" => {
            &["{ns}", "{ns}-absent", ""]
        }
        "provisioner" => &["example.com/csi", "kubernetes.io/no-provisioner"],
        "priorityClassName" => &["system-node-critical", "absent"],
        "resourceClaimName" | "resourceClaimTemplateName" => &["gpu", "absent"],
        "signerName" => {
            &["kubernetes.io/kube-apiserver-client", "kubernetes.io/kubelet-serving", "example.com/other"]
        }
        "container" | "containerName" => &["app", "absent"],
        _ => &["a", "b", "web", "app", "data", "http", "absent", "a.b", "", "Zoë <&>"],
    };
    rng.pick(choices)
}
