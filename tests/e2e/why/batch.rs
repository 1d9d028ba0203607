use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use kube::ResourceExt;
use regent::sandbox::PodBehavior;
use serde_json::{Value, json};

use super::desk::{Desk, as_job, behaving};
use crate::controllers::objects::workload;

fn job(behavior: Option<PodBehavior>) -> Value {
    as_job(behaving(workload("job", 1), behavior))
}

pub async fn a_job_names_its_backoff_its_failure_or_its_suspension(desk: Desk<'_>) {
    let failing = Some(PodBehavior::Failing);
    let cases = [
        (
            "retrying",
            failing,
            json!({}),
            "BackOff PodFailed",
            "with a backoffLimit of 6; its next pod is due in ",
        ),
        ("failed", failing, json!({"backoffLimit": 0}), "JobFailed PodFailed", "BackoffLimitExceeded"),
        ("suspended", None, json!({"suspend": true}), "Suspended", "is suspended"),
        ("running", None, json!({}), "", "Healthy: job/running has 1 pod active"),
        ("done", Some(PodBehavior::Succeeding), json!({}), "", "Healthy: job/done is complete"),
    ];
    for (name, behavior, spec, reasons, words) in cases {
        let mut manifest = job(behavior);
        manifest["spec"].as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        desk.put::<Job>(name, manifest).await;
        desk.blames(&format!("job/{name}"), reasons, &[words]).await;
    }
}

pub async fn a_cronjob_gives_its_next_run_and_why_it_missed_the_last(desk: Desk<'_>) {
    let hours = |count| Timestamp::now() + SignedDuration::from_hours(count);
    let next = hours(12);
    let (schedule, slot) =
        (next.strftime("0 %-H * * *").to_string(), next.strftime("%FT%H:00:00Z").to_string());
    let cron = async |name, mut spec: Value| {
        spec["schedule"] = spec.get("schedule").cloned().unwrap_or(schedule.as_str().into());
        (spec["timeZone"], spec["jobTemplate"]) = ("Etc/UTC".into(), job(None));
        desk.put::<CronJob>(name, json!({"spec": spec})).await
    };
    cron("twin", json!({})).await;
    assert!(desk.is_healthy("cj/twin").await.contains(&format!("runs next at {slot}, in 11h")));
    // The caller's zone is not the leader's.
    desk.put::<CronJob>("local", json!({"spec": {"schedule": schedule, "jobTemplate": job(None)}})).await;
    assert!(desk.is_healthy("cj/local").await.contains(&format!("runs next at {slot}")));
    cron("off", json!({"suspend": true})).await;
    desk.blames("cj/off", "Suspended", &["has no next run"]).await;
    cron("never", json!({"schedule": "0 0 30 2 *"})).await;
    desk.blames("cj/never", "InvalidSchedule", &["names no day that exists"]).await;

    let last = (next - SignedDuration::from_hours(48)).strftime("%FT%H:00:00Z").to_string();
    cron("late", json!({"startingDeadlineSeconds": 60})).await;
    desk.patch::<CronJob>("late", json!({"status": {"lastScheduleTime": last}})).await;
    desk.blames("cj/late", "MissedSchedule", &[&slot, "startingDeadlineSeconds, 60"]).await;

    let (owner, mut long) = (cron("busy", json!({"concurrencyPolicy": "Forbid"})).await, job(None));
    long["metadata"]["ownerReferences"] = json!([{"apiVersion": "batch/v1", "kind": "CronJob", "name": "busy", "uid": owner.uid(), "controller": true}]);
    let active = json!({"name": "long", "namespace": desk.namespace, "uid": desk.put::<Job>("long", long).await.uid()});
    desk.patch::<CronJob>("busy", json!({"status": {"lastScheduleTime": last, "active": [active]}})).await;
    desk.blames("cj/busy", "ConcurrencyForbidden", &[&slot, "└ job/long has 1 pod active"]).await;
}
