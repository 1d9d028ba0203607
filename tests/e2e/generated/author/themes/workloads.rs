//! What makes pods.

use super::*;
use crate::differential::manifests::pod_spec;
use crate::generated::author::{Pick, words};

const IMAGE: &str = "/spec/template/spec/containers/0/image";

fn rollout_moves(rng: &mut Rng, target: &Target) -> Vec<Action> {
    let mut moves = pod_moves(rng);
    moves.extend(["v1", "v2", "v2", "v3"].map(|image| set(target, IMAGE, image)));
    moves.extend([0, 1, 4].map(|count| set(target, "/spec/replicas", count)));
    moves
}

pub fn replicas(rng: &mut Rng) -> Theme {
    let kind = rng.pick(&[Kind::ReplicaSet, Kind::ReplicationController]);
    let mut opening = vec![create(workload(kind, rng.u32(1..4)))];
    opening.extend(rng.bool().then(|| create(pod_on("a", "node-a"))));
    Theme { opening, moves: rollout_moves(rng, &named(kind, "web")) }
}

pub fn deployment(rng: &mut Rng) -> Theme {
    let web = named(Kind::Deployment, "web");
    let strategy = match rng.u8(..4) {
        0 => json!({"type": "Recreate"}),
        1 => json!({"rollingUpdate": {"maxSurge": rng.u8(..3), "maxUnavailable": "50%"}}),
        _ => json!({}),
    };
    let mut opening = Vec::from_iter(rng.chance(30).then(|| create(workload(Kind::ReplicaSet, 1))));
    opening.push(create(workload(Kind::Deployment, rng.u32(1..4)).with(spec(json!({"strategy": strategy})))));
    let mut moves = rollout_moves(rng, &web);
    moves.extend([true, false].map(|paused| set(&web, "/spec/paused", paused)));
    Theme { opening, moves }
}

pub fn stateful_set(rng: &mut Rng) -> Theme {
    let web = named(Kind::StatefulSet, "web");
    let mut fate = || rng.pick(&["Retain", "Delete"]);
    let claims = json!({
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec()}],
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": fate(), "whenScaled": fate()},
    });
    let policy =
        json!({"serviceName": "web", "podManagementPolicy": rng.pick(&["OrderedReady", "Parallel"])});
    let claims = if rng.bool() { claims } else { json!({}) };
    let mut opening =
        Vec::from_iter(rng.chance(20).then(|| create(pod(rng.pick(&["web-0", "web-1", "web-7"])))));
    opening.push(create(workload(Kind::StatefulSet, rng.u32(1..4)).with(spec(policy.with(claims)))));
    let mut moves = rollout_moves(rng, &web);
    moves.push(set(&web, "/spec/updateStrategy/rollingUpdate/partition", 1));
    moves.push(set(&web, "/spec/ordinals/start", 1));
    Theme { opening, moves }
}

pub fn daemon_set(rng: &mut Rng) -> Theme {
    let (web, first) = (named(Kind::DaemonSet, "web"), named(Kind::Node, "{ns}-a"));
    let surge = rng.u8(..2);
    let strategy = json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": (1 - surge) * 2}});
    let body = json!({"selector": selector(), "template": template(), "updateStrategy": strategy});
    let mut opening = vec![create(node("{ns}-a")), create(Kind::DaemonSet.object("web").with(spec(body)))];
    if rng.chance(20) {
        let old = json!({"metadata": template()["metadata"], "revision": 3, "data": {"spec": {"template": template()}}});
        opening.insert(0, create(Kind::ControllerRevision.object("old").with(old)));
    }
    let mut moves = pod_moves(rng);
    moves.extend(["v1", "v2", "v3"].map(|image| set(&web, IMAGE, image)));
    moves.extend([create(node("{ns}-b")), create(pod_on("a", "{ns}-a"))]);
    let effect = rng.pick(&["NoSchedule", "NoExecute"]);
    moves.push(set(&first, "/spec/taints/9", json!({"key": "example.com/a", "effect": effect})));
    Theme { opening, moves }
}

fn job_spec() -> Value {
    json!({"template": template().with(spec(json!({"restartPolicy": "Never"})))})
}

pub fn job(rng: &mut Rng) -> Theme {
    let web = named(Kind::Job, "web");
    let on_code =
        |action| json!({"rules": [{"action": action, "onExitCodes": {"operator": "In", "values": [42]}}]});
    let flavor = rng.pick(&[
        json!({}),
        json!({"completions": 3, "parallelism": 2, "backoffLimit": 1}),
        json!({"parallelism": 2, "ttlSecondsAfterFinished": 0}),
        json!({"completions": 3, "parallelism": 3, "completionMode": "Indexed"}),
        json!({"completions": 2, "parallelism": 2, "completionMode": "Indexed", "backoffLimitPerIndex": 0, "podFailurePolicy": on_code("FailIndex")}),
        json!({"completions": 3, "parallelism": 2, "completionMode": "Indexed", "successPolicy": {"rules": [{"succeededCount": 1}]}}),
        json!({"completions": 2, "podFailurePolicy": on_code("FailJob")}),
        json!({"podFailurePolicy": {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]}}),
    ]);
    let mut moves = pod_moves(rng);
    moves.extend([0, 0, 1, 42].map(|code| one_pod(rng, Report::Exited(code))));
    moves.extend([
        all_pods(Report::Exited(0)),
        set(&web, "/spec/suspend", true),
        set(&web, "/spec/suspend", false),
    ]);
    moves.push(set(&web, "/spec/parallelism", rng.u8(..4)));
    Theme { opening: vec![create(Kind::Job.object("web").with(spec(job_spec().with(flavor))))], moves }
}

pub fn cron_job(rng: &mut Rng) -> Theme {
    let web = named(Kind::CronJob, "web");
    let body = json!({
        "schedule": rng.pick(words::SCHEDULES), "jobTemplate": spec(job_spec()),
        "concurrencyPolicy": rng.pick(&["Allow", "Forbid", "Replace"]), "successfulJobsHistoryLimit": rng.u8(..2),
    });
    // A slot that was missed is run at once.
    let missed = set(&web, "/status/lastScheduleTime", "2020-01-01T00:00:00Z");
    let mut opening = vec![create(Kind::CronJob.object("web").with(spec(body))), missed];
    let manual = Kind::Job
        .object("manual")
        .with(spec(job_spec()))
        .with(pod_spec(json!({"restartPolicy": "OnFailure"})));
    opening.extend(rng.chance(30).then(|| create(manual.with(controlled_by(Kind::CronJob, "web")))));
    let mut moves = vec![all_pods(Report::Exited(0)), all_pods(Report::Exited(0)), all_pods(Report::Ready)];
    moves.extend([true, false].map(|suspended| set(&web, "/spec/suspend", suspended)));
    moves.extend([
        set(&web, "/spec/schedule", "@monthly"),
        delete(&Target(Kind::Job, Which::Nth(0)), Deletion::Background),
    ]);
    Theme { opening, moves }
}
