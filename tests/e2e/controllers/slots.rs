//! A CronJob's slot runs once, whatever happens between its Job and its status.

use k8s_openapi::api::batch::v1::CronJob;
use kube::api::Patch;
use regent::sandbox::PodBehavior::Succeeding;
use regent::sandbox::Signal;
use serde_json::json;

use crate::differential::manifests::{behaving, cron, spec};
use crate::harness::{Cluster, Fault, Match, Verb, eventually, holds};

#[tokio::test]
async fn a_job_that_finished_unrecorded_is_not_run_again_even_without_any_history() {
    let cluster = Cluster::dedicated().await.with_nodes(1).await;
    let (namespace, proxy) = (cluster.inhabitable("slots").await, cluster.proxy());
    let jobs = spec(json!({"template": behaving(Some(Succeeding))}));
    let forgetful = json!({"schedule": "@yearly", "successfulJobsHistoryLimit": 0, "jobTemplate": jobs});
    cluster.create::<CronJob>(&namespace, cron(forgetful)).await;
    let (crons, params) = (cluster.api::<CronJob>(&namespace), Default::default());
    let long_ago = json!({"status": {"lastScheduleTime": "2019-12-15T00:00:00Z"}});
    crons.patch_status("web", &params, &Patch::Merge(long_ago)).await.unwrap();
    crons.patch("web", &params, &Patch::Merge(spec(json!({"suspend": false})))).await.unwrap();

    proxy.inject(Match::write("/cronjobs/"), Fault::Unavailable);
    let leader = cluster.regent().via(&proxy).flag("--leader-elect=false").start().await;
    cluster.reports(&namespace, "Completed").await;
    let tries = proxy.seen(&Match::write("/cronjobs/")).len();
    eventually("it has seen the Job finish", async || {
        holds!(proxy.seen(&Match::write("/cronjobs/")).len() > tries)
    })
    .await;
    leader.signal(Signal::Kill);

    let _successor = cluster.regent().flag("--leader-elect=false").start().await;
    cluster.loses(&namespace, "jobs").await;
    assert!(crons.get("web").await.unwrap().status.unwrap().last_successful_time.is_some());
    let requests = cluster.audit_since(&mut 0, &format!("/namespaces/{namespace}/jobs"));
    assert_eq!(requests.iter().filter(|event| event.verb == Verb::Create && event.succeeded()).count(), 1);
}
