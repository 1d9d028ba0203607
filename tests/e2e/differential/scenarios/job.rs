//! Jobs, and their deletion when their time is up.

use regent::sandbox::PodBehavior::{Failing, Lingering, Succeeding};
use serde_json::{Value, json};

use crate::differential::manifests::{With, behaving, job, metadata, object, pod_spec, spec, template};
use crate::differential::{Scenario, World};

const JOB: &str = "Job/web";
const ANY: &str = "app=web";

async fn scenario(name: &str, job_spec: Value) -> Scenario {
    let mut s = Scenario::new(name).await;
    s.create(job(job_spec)).await;
    s
}

fn at(index: u32) -> String {
    format!("batch.kubernetes.io/job-completion-index={index}")
}

/// Ready, succeeded and failed pods.
fn counts(expected: [u64; 3]) -> impl Fn(&World) -> bool {
    move |w| ["ready", "succeeded", "failed"].map(|field| w.status(JOB, field)) == expected
}

fn ends(condition: &'static str, reason: &'static str) -> impl Fn(&World) -> bool {
    move |w| w.reason(JOB, condition) == reason
}

#[tokio::test]
async fn counts_each_pod_once_until_it_is_complete() {
    let mut s = scenario("count", json!({"completions": 3, "parallelism": 2})).await;
    s.checkpoint("started", counts([2, 0, 0])).await;
    for (code, expected) in [(1, [2, 0, 1]), (0, [2, 1, 1]), (0, [1, 2, 1])] {
        s.end_pods(ANY, 1, code).await;
        s.checkpoint("one more has ended", counts(expected)).await;
    }
    s.kubectl("delete pod --field-selector=status.phase!=Running --wait=false").await;
    s.checkpoint("the counts outlive the pods", |w| w.count("Pod") == 1 && counts([1, 2, 1])(w)).await;
    s.end_pods(ANY, 1, 0).await;
    s.checkpoint("complete", ends("Complete", "CompletionsReached")).await;
    s.has_stocks_metrics("job_controller_job").await;
}

#[tokio::test]
async fn a_work_queue_is_done_when_one_has_succeeded_and_all_have_ended() {
    let mut s = scenario("queue", json!({"parallelism": 3})).await;
    s.checkpoint("started", counts([3, 0, 0])).await;
    s.patch(JOB, spec(json!({"parallelism": 2}))).await;
    s.checkpoint("a dismissed pod is no failure", |w| w.count("Pod") == 2 && counts([2, 0, 0])(w)).await;
    s.end_pods(ANY, 1, 0).await;
    s.checkpoint("none is added", counts([1, 1, 0])).await;
    s.end_pods(ANY, 1, 1).await;
    s.checkpoint("complete", ends("Complete", "CompletionsReached")).await;
}

#[tokio::test]
async fn fails_at_the_backoff_limit_and_stops_its_other_pods() {
    let mut s = scenario("limit", json!({"completions": 2, "parallelism": 2, "backoffLimit": 1})).await;
    s.checkpoint("started", counts([2, 0, 0])).await;
    s.end_pods(ANY, 1, 1).await;
    s.checkpoint("tried again", counts([2, 0, 1])).await;
    s.patch_pods(ANY, 3, behaving(Some(Lingering))).await;
    s.end_pods(ANY, 1, 1).await;
    s.checkpoint("doomed", |w| {
        ends("FailureTarget", "BackoffLimitExceeded")(w) && w.status(JOB, "terminating") == 1
    })
    .await;
    s.kubectl("delete pod --field-selector=status.phase=Running --force --wait=false").await;
    s.checkpoint("failed", |w| ends("Failed", "BackoffLimitExceeded")(w) && counts([0, 0, 3])(w)).await;
}

#[tokio::test]
async fn a_fresh_failure_is_replaced_only_after_ten_seconds() {
    let mut s = scenario("pause", json!({"backoffLimit": 1, "template": behaving(Some(Failing))})).await;
    s.checkpoint("failed twice", ends("Failed", "BackoffLimitExceeded")).await;
    for side in &s.sides {
        let times: Vec<_> = side.cluster.pod_creations(&s.namespace).iter().map(|it| it.received).collect();
        // The time of the failure is stored in whole seconds.
        assert!(times[1].duration_since(times[0]).as_secs() >= 9, "{times:?}");
    }
}

#[tokio::test]
async fn restarts_in_place_count_against_the_backoff_limit() {
    let in_place = pod_spec(json!({"restartPolicy": "OnFailure"}))["spec"].clone();
    let mut s = scenario("restarts", in_place.with(json!({"backoffLimit": 2}))).await;
    s.checkpoint("started", counts([1, 0, 0])).await;
    let restarted = json!({"name": "app", "image": "v1", "imageID": "", "ready": true, "restartCount": 2});
    s.patch_running_pods(ANY, 1, json!({"containerStatuses": [restarted]})).await;
    s.checkpoint("failed", |w| ends("Failed", "BackoffLimitExceeded")(w) && w.count("Pod") == 0).await;
}

#[tokio::test]
async fn indexed_pods_run_once_each_and_the_job_can_shrink() {
    let mut s =
        scenario("indexed", json!({"completionMode": "Indexed", "completions": 5, "parallelism": 5})).await;
    s.checkpoint("started", counts([5, 0, 0])).await;
    for (index, code) in [(0, 0), (1, 0), (4, 0), (2, 1)] {
        s.end_pods(&at(index), 1, code).await;
    }
    s.checkpoint("some done", |w| {
        counts([2, 3, 1])(w) && w.get(JOB)["status"]["completedIndexes"] == "0,1,4"
    })
    .await;
    s.patch(JOB, spec(json!({"completions": 3, "parallelism": 3}))).await;
    s.checkpoint("shrunk", counts([1, 2, 1])).await;
    s.end_pods(&at(2), 1, 0).await;
    s.checkpoint("complete", |w| {
        w.get(JOB)["status"]["completedIndexes"] == "0-2" && w.has_event("Completed")
    })
    .await;
}

#[tokio::test]
async fn each_index_has_its_own_limit() {
    let rule =
        |action, code: i32| json!({"action": action, "onExitCodes": {"operator": "In", "values": [code]}});
    let limited = json!({
        "completionMode": "Indexed", "completions": 3, "parallelism": 3, "backoffLimitPerIndex": 1,
        "podFailurePolicy": {"rules": [rule("FailIndex", 42), rule("Ignore", 7)]},
    });
    let lost = |text: &'static str| move |w: &World| w.get(JOB)["status"]["failedIndexes"] == text;
    let mut s = scenario("per-index", limited).await;
    s.checkpoint("started", counts([3, 0, 0])).await;
    for (code, pods, failed) in [(7, 4, 0), (1, 5, 1)] {
        s.end_pods(&at(0), 1, code).await;
        s.checkpoint("tried again", |w| w.count("Pod") == pods && counts([3, 0, failed])(w) && lost("")(w))
            .await;
    }
    s.end_pods(&at(0), 1, 1).await;
    s.end_pods(&at(1), 1, 42).await;
    s.checkpoint("two are lost", |w| counts([1, 0, 3])(w) && lost("0,1")(w)).await;
    s.end_pods(&at(2), 1, 0).await;
    s.checkpoint("failed", ends("Failed", "FailedIndexes")).await;
    s.has_stocks_metrics("job_controller_").await;
}

#[tokio::test]
async fn too_many_failed_indexes_end_the_job_early() {
    let limited = json!({
        "completionMode": "Indexed", "completions": 3, "parallelism": 2, "backoffLimitPerIndex": 0, "maxFailedIndexes": 0,
    });
    let mut s = scenario("max-failed", limited).await;
    s.checkpoint("started", counts([2, 0, 0])).await;
    s.end_pods(&at(1), 1, 1).await;
    s.checkpoint("failed", ends("Failed", "MaxFailedIndexesExceeded")).await;
}

#[tokio::test]
async fn the_failure_policy_ignores_a_disruption_and_fails_the_job_on_an_exit_code() {
    let rules = json!([
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]},
        {"action": "Count", "onExitCodes": {"operator": "In", "values": [1]}},
        {"action": "FailJob", "onExitCodes": {"containerName": "app", "operator": "NotIn", "values": [2]}},
    ]);
    let mut s = scenario("policy", json!({"podFailurePolicy": {"rules": rules}})).await;
    s.checkpoint("started", counts([1, 0, 0])).await;
    let evicted = json!({"conditions": [{"type": "DisruptionTarget", "status": "True"}]});
    s.patch_running_pods(ANY, 1, Scenario::ended(137).with(evicted)).await;
    s.checkpoint("ignored", |w| w.count("Pod") == 2 && counts([1, 0, 0])(w)).await;
    for (code, failed) in [(1, 1), (2, 2)] {
        s.end_pods(ANY, 1, code).await;
        s.checkpoint("counted", counts([1, 0, failed])).await;
    }
    s.end_pods(ANY, 1, 3).await;
    s.checkpoint("failed", ends("Failed", "PodFailurePolicy")).await;
}

#[tokio::test]
async fn the_success_policy_ends_the_job_and_its_remaining_pods() {
    let policy =
        json!({"rules": [{"succeededIndexes": "3"}, {"succeededIndexes": "0-2", "succeededCount": 2}]});
    let indexed =
        json!({"completionMode": "Indexed", "completions": 4, "parallelism": 4, "successPolicy": policy});
    let mut s = scenario("success", indexed).await;
    s.checkpoint("started", counts([4, 0, 0])).await;
    s.end_pods(&at(0), 1, 0).await;
    s.checkpoint("not yet", counts([3, 1, 0])).await;
    s.end_pods(&at(2), 1, 0).await;
    s.checkpoint("complete", |w| ends("Complete", "SuccessPolicy")(w) && counts([0, 2, 0])(w)).await;
}

#[tokio::test]
async fn a_terminating_pod_is_replaced_at_once_or_when_it_has_failed() {
    for (policy, meanwhile) in [("TerminatingOrFailed", [1, 0, 1]), ("Failed", [0, 0, 0])] {
        let lingering = json!({"podReplacementPolicy": policy, "template": behaving(Some(Lingering))});
        let mut s = scenario("replacement", lingering).await;
        s.checkpoint("started", counts([1, 0, 0])).await;
        s.kubectl("delete pod --all --wait=false").await;
        s.checkpoint("terminating", |w| w.status(JOB, "terminating") == 1 && counts(meanwhile)(w)).await;
        if policy == "Failed" {
            s.end_pods(ANY, 1, 143).await;
            s.checkpoint("replaced", counts([1, 0, 1])).await;
        }
    }
}

#[tokio::test]
async fn is_suspended_and_resumed_and_fails_at_its_deadline() {
    let mut s = scenario("suspend", json!({"suspend": true, "activeDeadlineSeconds": 3600})).await;
    let suspended = |w: &World| ends("Suspended", "JobSuspended")(w) && w.count("Pod") == 0;
    s.checkpoint("born suspended", suspended).await;
    for _ in 0..2 {
        s.patch(JOB, spec(json!({"suspend": false}))).await;
        s.checkpoint("resumed", |w| ends("Suspended", "JobResumed")(w) && counts([1, 0, 0])(w)).await;
        s.patch(JOB, spec(json!({"suspend": true}))).await;
        s.checkpoint("suspended", suspended).await;
    }
    s.patch(JOB, spec(json!({"suspend": false, "activeDeadlineSeconds": 3600}))).await;
    s.checkpoint("resumed", counts([1, 0, 0])).await;
    s.patch(JOB, spec(json!({"activeDeadlineSeconds": 5}))).await;
    s.checkpoint("late", |w| ends("Failed", "DeadlineExceeded")(w) && w.count("Pod") == 0).await;
}

#[tokio::test]
async fn another_managers_job_is_left_alone_and_a_deleted_jobs_pods_are_let_go() {
    let mut s = scenario("managed-by", json!({"managedBy": "example.com/queue"})).await;
    s.create(job(json!({})).with(metadata(json!({"name": "own"})))).await;
    let tracked = |name, owners| {
        let tracking = json!({"finalizers": ["batch.kubernetes.io/job-tracking"], "ownerReferences": owners});
        object("Pod", name).with(template("v1")).with(metadata(tracking))
    };
    let external = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "web", "controller": true}]);
    s.create(tracked("theirs", external)).await;
    s.create(tracked("nobodys", json!([]))).await;
    let tracked = |w: &World| w.all("Pod").filter(|pod| pod["metadata"]["finalizers"].is_array()).count();
    s.checkpoint("created", |w| {
        tracked(w) == 2 && w.get(JOB)["status"] == json!({}) && w.status("Job/own", "ready") == 1
    })
    .await;
    s.kubectl("delete job --all --wait=false").await;
    s.checkpoint("deleted", |w| w.count("Pod") == 1).await;
    s.has_stocks_metrics("job_controller_jobs_by_external").await;
}

#[tokio::test]
async fn a_finished_job_is_deleted_with_its_pods_when_its_time_is_up() {
    let kept = json!({"ttlSecondsAfterFinished": 3600, "template": behaving(Some(Succeeding))});
    let mut s = scenario("ttl", kept).await;
    s.create(job(json!({"ttlSecondsAfterFinished": 0})).with(metadata(json!({"name": "running"})))).await;
    s.checkpoint("kept", |w| {
        ends("Complete", "CompletionsReached")(w) && w.status("Job/running", "ready") == 1
    })
    .await;
    s.patch(JOB, spec(json!({"ttlSecondsAfterFinished": 4}))).await;
    s.checkpoint("deleted", |w| w.count("Job") == 1 && w.count("Pod") == 1).await;
    s.has_stocks_metrics("ttl_after_finished_controller_").await;
}
