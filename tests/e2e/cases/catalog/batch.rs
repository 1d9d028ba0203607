//! Controllers of pods that run to an end.

use regent::sandbox::PodBehavior::{self, Failing, Succeeding};
use serde_json::{Value, json};

use super::apps::on_one_node;
use crate::cases::Case;
use crate::cases::Step::{Create, Patch, Status, Until};
use crate::differential::World;
use crate::differential::manifests::{With, behaving, cron, job, spec};

const JOB: &str = "Job/web";

fn job_that(behavior: PodBehavior, job_spec: Value) -> Value {
    on_one_node(job(job_spec.with(json!({"template": behaving(Some(behavior))}))))
}

/// A suspended Job that is let run.
fn resumed(job: Value, would: &'static [&'static str], repaired: fn(&World) -> bool) -> Case {
    Case {
        controller: "job-controller",
        kinds: &[("v1", "Pod")],
        setup: vec![
            Create(job.with(spec(json!({"suspend": true})))),
            Until(|w| !w.reason(JOB, "Suspended").is_empty()),
        ],
        drift: vec![Patch(JOB, spec(json!({"suspend": false})))],
        would,
        repaired,
    }
}

fn has_ended(w: &World, condition: &str, succeeded: u64, failed: u64) -> bool {
    !w.reason(JOB, condition).is_empty()
        && (w.status(JOB, "succeeded"), w.status(JOB, "failed")) == (succeeded, failed)
}

pub(super) fn cases() -> Vec<Case> {
    let indexed =
        json!({"completionMode": "Indexed", "completions": 2, "parallelism": 1, "backoffLimitPerIndex": 0});
    let yearly =
        json!({"schedule": "@yearly", "jobTemplate": spec(job_that(Succeeding, json!({}))["spec"].take())});
    vec![
        resumed(
            job_that(Succeeding, json!({"completions": 3, "parallelism": 2})),
            &["create pods web-* x2", "update jobs.batch/status web: status.active: 2"],
            |w| has_ended(w, "Complete", 3, 0),
        ),
        resumed(job_that(Failing, indexed), &["create pods web-0-*", "update jobs.batch/status web"], |w| {
            has_ended(w, "Failed", 0, 2)
        }),
        Case {
            controller: "cronjob-controller",
            kinds: &[("v1", "Pod"), ("batch/v1", "Job")],
            setup: vec![
                Create(cron(yearly)),
                Status("CronJob/web", json!({"lastScheduleTime": "2019-12-15T00:00:00Z"})),
            ],
            drift: vec![Patch("CronJob/web", spec(json!({"suspend": false})))],
            would: &["create jobs.batch web-#", "update cronjobs.batch/status web"],
            repaired: |w| w.get("CronJob/web")["status"]["lastSuccessfulTime"].is_string(),
        },
        Case {
            controller: "ttl-after-finished-controller",
            kinds: &[("v1", "Pod")],
            setup: vec![Create(job_that(Succeeding, json!({}))), Until(|w| has_ended(w, "Complete", 1, 0))],
            drift: vec![Patch(JOB, spec(json!({"ttlSecondsAfterFinished": 0})))],
            would: &["delete jobs.batch web"],
            repaired: |w| w.count("Job") + w.count("Pod") == 0,
        },
    ]
}
