use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use regent::sandbox::PodBehavior;
use serde_json::{Value, json};

use super::desk::{Desk, behaving};
use crate::controllers::objects::workload;

const LONG_AGO: &str = "2020-01-01T00:00:00Z";

fn waiting(reason: &str, message: &str) -> Value {
    let crashed = json!({"terminated": {"exitCode": 3, "reason": "Error"}});
    let state = json!({"waiting": {"reason": reason, "message": message}});
    json!({"containerStatuses": [{"name": "app", "image": "app:1", "imageID": "", "ready": false, "restartCount": 4, "state": state, "lastState": crashed}]})
}

/// The case plays the scheduler and the kubelet.
pub async fn a_pod_says_what_its_scheduler_or_kubelet_stored(desk: Desk<'_>) {
    let (bound, none) = (json!({"nodeName": "node-0"}), json!({}));
    let refused = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "1 Insufficient cpu", "lastTransitionTime": LONG_AGO});
    let absent =
        json!({"nodeName": "node-0", "volumes": [{"name": "settings", "configMap": {"name": "settings"}}]});
    let gated = json!({"nodeName": "node-0", "readinessGates": [{"conditionType": "example.com/balanced"}]});
    let probed = json!({"nodeName": "node-0", "containers": [{"name": "app", "image": "app:1", "readinessProbe": {"tcpSocket": {"port": 80}, "initialDelaySeconds": 600}}]});
    let container = |state| json!({"phase": "Running", "containerStatuses": [{"name": "app", "image": "app:1", "imageID": "", "ready": false, "restartCount": 0, "state": state}]});
    let running = |since: &str| container(json!({"running": {"startedAt": since}}));
    let cases = [
        (
            &none,
            json!({"conditions": [refused]}),
            "Unschedulable",
            "cannot be scheduled: 1 Insufficient cpu (for 2",
        ),
        (
            &json!({"schedulingGates": [{"name": "example.com/queue"}]}),
            json!({}),
            "SchedulingGated",
            "example.com/queue",
        ),
        (
            &bound,
            waiting("ImagePullBackOff", "not found"),
            "ImagePull",
            "cannot pull the image app:1 of container app",
        ),
        (
            &bound,
            waiting("CrashLoopBackOff", ""),
            "CrashLoop",
            "exited with 3 (Error), and has restarted 4 times",
        ),
        (
            &bound,
            waiting("CreateContainerConfigError", "no key \u{1b}[2J\u{9b}x\ny"),
            "ContainerNotCreated",
            r"no key \u001b[2J\u009bx\ny",
        ),
        (
            &probed,
            running(&jiff::Timestamp::now().to_string()),
            "Starting",
            "within the time that its probes allow",
        ),
        (&probed, running(LONG_AGO), "NotReady", "runs container app, which is not ready"),
        (
            &bound,
            container(json!({"terminated": {"exitCode": 0}})),
            "NotReady",
            "though container app has ended",
        ),
        (&absent, json!({}), "ObjectMissing", "configmap/settings does not exist"),
        (&gated, json!({"phase": "Running"}), "NotReady", "readiness gate example.com/balanced"),
    ];
    for (number, (spec, status, reason, words)) in cases.into_iter().enumerate() {
        let name = format!("web-{number}");
        let mut manifest = behaving(workload(&name, 1), Some(PodBehavior::Ignored));
        manifest["spec"]["template"]["spec"]
            .as_object_mut()
            .unwrap()
            .extend(spec.as_object().unwrap().clone());
        desk.put::<Deployment>(&name, manifest).await;
        desk.cluster.has_pods(&desk.namespace, number + 1).await;
        let pod = desk.cluster.pods(&desk.namespace).await.pop().unwrap().name_any();
        desk.patch::<Pod>(&pod, json!({"status": status})).await;
        desk.blames(&format!("deploy/{name}"), reason, &[words, &pod, "(for "]).await;
        let json =
            super::desk::why(&desk.admin, &format!("po/{pod} -n {} -o json", desk.namespace)).await.text;
        assert!(!json.contains(|it: char| it.is_control() && it != '\n'), "{json:?}");
    }
    desk.put::<Deployment>("twin", workload("twin", 1)).await;
    desk.is_healthy("deploy/twin").await;
}

pub async fn a_node_that_still_reports_does_not_hide_its_pods_trouble(desk: Desk<'_>) {
    let node = desk.node("a").await;
    desk.node_reports(&node, "False").await;
    for name in ["plugin", "other"] {
        desk.pod(name, Some(PodBehavior::Ignored), json!({"nodeName": node})).await;
    }
    desk.patch::<Pod>("plugin", json!({"status": waiting("ErrImagePull", "")})).await;
    desk.blames("po/plugin", "ImagePull", &[]).await;
    assert!(
        !desk
            .blames("po/other", "NodeNotReady", &["is not ready: it says so"])
            .await
            .contains("out-of-service")
    );
    desk.node_reports(&node, "Unknown").await;
    desk.blames("po/plugin", "NodeNotReady", &["does not report"]).await;
}

pub async fn an_unknown_cause_is_called_unknown(desk: Desk<'_>) {
    desk.pod("mute", Some(PodBehavior::Ignored), json!({"nodeName": "node-0"})).await;
    desk.blames("po/mute", "Starting", &["has not started on node node-0"]).await;
    let scheduled = json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": LONG_AGO});
    desk.patch::<Pod>("mute", json!({"status": {"conditions": [scheduled]}})).await;
    desk.blames("po/mute", "Unknown", &["the cause is unknown"]).await;
}
