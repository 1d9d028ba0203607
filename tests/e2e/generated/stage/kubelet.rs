//! The scheduler and the kubelet, which act only as steps. So a rollout is also compared half way.

use http::Method;
use serde_json::{Value, json};

use super::actor::path;
use super::{Actor, Mode};
use crate::differential::text;
use crate::generated::script::{Deletion, Report};

/// So that no backoff and no `minReadySeconds` ends during a run.
const LONG_AGO: &str = "2024-06-01T00:00:00Z";

impl Actor<'_> {
    pub(super) async fn report(&self, pod: &Value, report: Report, mode: Mode) -> bool {
        let (spec, is_terminating) = (&pod["spec"], pod["metadata"]["deletionTimestamp"].is_string());
        let has_ended = ["Succeeded", "Failed"].contains(&text(&pod["status"]["phase"]));
        let is_placed = spec["nodeName"].is_string();
        let can_run = is_placed || !is_terminating && spec["schedulingGates"].is_null();
        // Bound and ended at once, it would get its claims reserved or not by chance.
        let would_race = !is_placed
            && spec["resourceClaims"].is_array()
            && !matches!(report, Report::Ready | Report::Unready);
        let can_run = can_run && !would_race;
        let applies =
            if report == Report::Stopped { is_terminating && is_placed } else { can_run && !has_ended };
        if !applies || mode == Mode::DryRun {
            return applies;
        }
        let (server, path) = (&self.stage.server, path(pod));
        self.last_written.set(Some(path.clone()));
        if !is_placed {
            let pinned = "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchFields/0/values/0";
            let node = spec
                .pointer(pinned)
                .map(text)
                .filter(|it| it.starts_with(&self.slot.to_string()))
                .unwrap_or("node-a");
            let binding = json!({"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": node}});
            let _ = server.post(&format!("{path}/binding"), &binding).await;
        }
        let is_reported = has_ended
            || server.send(Method::PATCH, &format!("{path}/status"), &status(pod, report)).await.is_ok();
        is_reported && (report != Report::Stopped || self.delete(pod, Deletion::Forced).await)
    }
}

fn status(pod: &Value, report: Report) -> Value {
    let ended = |code| {
        (
            if code == 0 { "Succeeded" } else { "Failed" },
            json!({"terminated": {"exitCode": code, "finishedAt": LONG_AGO}}),
        )
    };
    let (phase, state) = match report {
        Report::Ready | Report::Unready => ("Running", json!({"running": {"startedAt": LONG_AGO}})),
        Report::Exited(code) => ended(code),
        Report::Evicted | Report::Stopped => ended(137),
    };
    let is_ready = report == Report::Ready;
    let mut conditions = vec![
        json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }, "lastTransitionTime": LONG_AGO}),
    ];
    if report == Report::Evicted {
        conditions.push(json!({"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet", "lastTransitionTime": LONG_AGO}));
    }
    let containers = pod["spec"]["containers"].as_array().unwrap().iter().map(|it| {
        json!({"name": it["name"], "image": it["image"], "imageID": "", "ready": is_ready, "restartCount": 0, "state": state})
    });
    // Pods with generated names are alike, so they share an address.
    let is_generated = pod["metadata"]["generateName"].is_string();
    let host = if is_generated { 1 } else { text(&pod["metadata"]["name"]).bytes().last().unwrap() };
    let addresses = [format!("10.2.0.{host}"), format!("fd02::{host}")];
    json!({"status": {
        "phase": phase, "startTime": LONG_AGO, "conditions": conditions, "containerStatuses": Value::from_iter(containers),
        "podIP": addresses[0], "podIPs": [{"ip": addresses[0]}, {"ip": addresses[1]}],
    }})
}
