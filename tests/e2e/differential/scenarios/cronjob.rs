//! CronJobs. A slot is made due by planting an old `lastScheduleTime`, so nothing waits for the clock.

use jiff::tz::TimeZoneDatabase;
use jiff::{SignedDuration, Timestamp, Zoned};
use regent::sandbox::PodBehavior::{Failing, Succeeding};
use serde_json::{Value, json};

use crate::differential::manifests::{With, behaving, cron, metadata, spec};
use crate::differential::{Scenario, World};
use crate::harness::unique;

const CRON: &str = "CronJob/web";

fn hours_ago(hours: i64) -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap() - SignedDuration::from_hours(hours)
}

async fn scenario(name: &str) -> Scenario {
    Scenario::new(name).await.comparing("batch/v1", "Job")
}

async fn plant(s: &mut Scenario, name: &str, last: Timestamp, cron_spec: Value) {
    s.create(cron(cron_spec).with(metadata(json!({"name": name})))).await;
    s.patch_status(&format!("CronJob/{name}"), json!({"lastScheduleTime": last})).await;
    s.patch(&format!("CronJob/{name}"), spec(json!({"suspend": false}))).await;
}

async fn reschedule(s: &Scenario, schedule: &str) {
    s.patch(CRON, spec(json!({"schedule": schedule}))).await;
    // On a new schedule alone, stock only sets its timer.
    s.patch(CRON, metadata(json!({"labels": {"poked": unique("poke")}}))).await;
}

fn job_for(name: &str, slot: Timestamp) -> String {
    format!("Job/{name}-{}", slot.as_second() / 60)
}

fn idle_jobs() -> Value {
    json!({"jobTemplate": spec(json!({"suspend": true})).with(metadata(json!({"labels": {"a": "b"}, "annotations": {"c": "d"}})))})
}

fn has_idle_jobs(count: usize) -> impl Fn(&World) -> bool {
    move |w| w.all("Job").filter(|job| job["status"]["conditions"].is_array()).count() == count
}

/// In each, the first gap after the planted time is the longest: stock looks for the latest slot no further back.
#[tokio::test]
async fn after_years_of_missed_slots_only_the_latest_runs_whatever_the_syntax() {
    let schedules = [
        ("@yearly", "UTC"),
        ("@monthly", "UTC"),
        ("@weekly", "UTC"),
        ("@midnight", "Asia/Kolkata"),
        ("@every 1000h30m", "UTC"),
        ("30 4 ? * SUN", "Etc/GMT+8"),
        ("0 0 1 * mon", "UTC"),
        ("7  3/12 * * *", "UTC"),
        ("15 0-23/12 * jan-Dec 0-6", "Asia/Tokyo"),
    ];
    let mut s = scenario("syntax").await;
    let long_ago = "2019-12-15T00:00:01Z".parse().unwrap();
    for (number, (schedule, zone)) in schedules.iter().enumerate() {
        let cron_spec = idle_jobs().with(json!({"schedule": schedule, "timeZone": zone}));
        plant(&mut s, &format!("cron{number}"), long_ago, cron_spec).await;
    }
    plant(&mut s, "never", long_ago, idle_jobs().with(json!({"schedule": "0 0 30 2 *"}))).await;
    let ran = |w: &World| has_idle_jobs(w.count("Job"))(w) && w.count("Job") >= schedules.len();
    s.checkpoint("each ran", |w| {
        ran(w) && w.has_event("InvalidSchedule") && w.has_event("TooManyMissedTimes")
    })
    .await;
    s.has_stocks_metrics("cronjob_controller_").await;
}

#[tokio::test]
async fn a_time_that_a_clock_change_skips_does_not_come_and_one_that_it_repeats_comes_twice() {
    let berlin = TimeZoneDatabase::bundled().get("Europe/Berlin").unwrap();
    let last = |month| {
        berlin
            .preceding(hours_ago(2))
            .map(|it| it.timestamp().to_zoned(berlin.clone()))
            .find(|it| it.month() == month)
    };
    let (spring, autumn) = (last(3).unwrap(), last(10).unwrap());
    let at_two = |day: &Zoned| {
        idle_jobs().with(
            json!({"schedule": format!("0 2 {} {} *", day.day(), day.month()), "timeZone": "Europe/Berlin"}),
        )
    };
    let an_hour_before = |change: &Zoned| change.timestamp() - SignedDuration::from_hours(1);
    let mut s = scenario("clock-change").await;
    plant(&mut s, "spring", an_hour_before(&spring), at_two(&spring)).await;
    // It has run at the first two o'clock.
    plant(&mut s, "autumn", an_hour_before(&autumn), at_two(&autumn)).await;
    // For a few days a year, the same date has come again since.
    let has_recurred = |change: &Zoned| change.timestamp() < hours_ago(364 * 24);
    s.checkpoint("ran", |w| {
        (w.has(&job_for("autumn", autumn.timestamp())) || has_recurred(&autumn))
            && !w.has(&job_for("spring", spring.timestamp()))
    })
    .await;
}

#[tokio::test]
async fn concurrent_runs_are_allowed_forbidden_or_replaced() {
    let (mut s, start) = (scenario("concurrency").await, hours_ago(25));
    let slot = |minutes| job_for("web", start + SignedDuration::from_mins(minutes));
    let active =
        |count| move |w: &World| w.get(CRON)["status"]["active"].as_array().map_or(0, Vec::len) == count;
    plant(&mut s, "web", start, idle_jobs().with(json!({"schedule": "@every 20h"}))).await;
    s.checkpoint("first", |w| w.has(&slot(20 * 60)) && has_idle_jobs(1)(w)).await;
    reschedule(&s, "@every 3h").await;
    s.checkpoint("allowed", |w| active(2)(w) && has_idle_jobs(2)(w)).await;

    s.patch(CRON, spec(json!({"concurrencyPolicy": "Forbid"}))).await;
    reschedule(&s, "@every 50m").await;
    s.checkpoint("forbidden", |w| active(2)(w) && w.has_event("JobAlreadyActive")).await;
    s.kubectl(&format!("delete {} --wait=false", slot(20 * 60))).await;
    s.checkpoint("still forbidden", |w| active(1)(w) && w.has_event("MissingJob")).await;
    s.patch(CRON, spec(json!({"concurrencyPolicy": "Replace"}))).await;
    s.checkpoint("replaced", |w| w.has(&slot(23 * 60 + 100)) && has_idle_jobs(1)(w)).await;
}

#[tokio::test]
async fn a_slot_is_given_up_after_the_starting_deadline() {
    let mut s = scenario("deadline").await;
    let schedule = format!("0 {} * * *", hours_ago(3).strftime("%H"));
    let late = json!({"schedule": schedule, "timeZone": "UTC", "startingDeadlineSeconds": 3600});
    plant(&mut s, "web", hours_ago(100), idle_jobs().with(late)).await;
    s.checkpoint("too late", |w| w.count("Job") == 0).await;
    s.patch(CRON, spec(json!({"startingDeadlineSeconds": 6 * 3600}))).await;
    s.checkpoint("in time", has_idle_jobs(1)).await;
}

#[tokio::test]
async fn keeps_as_much_history_as_it_is_told_to() {
    let jobs = |behavior| json!({"jobTemplate": spec(json!({"backoffLimit": 0, "template": behaving(Some(behavior))}))});
    let limits =
        json!({"schedule": "@every 20h", "successfulJobsHistoryLimit": 1, "failedJobsHistoryLimit": 1});
    let has = |jobs: usize, made: usize| {
        move |w: &World| {
            (w.count("Job"), w.count("Pod"), w.created("jobs")) == (jobs, jobs, made)
                && w.get(CRON)["status"]["active"].is_null()
        }
    };
    let mut s = scenario("history").await;
    plant(&mut s, "web", hours_ago(25), jobs(Succeeding).with(limits)).await;
    s.checkpoint("succeeded", |w| has(1, 1)(w) && w.get(CRON)["status"]["lastSuccessfulTime"].is_string())
        .await;
    reschedule(&s, "@every 3h").await;
    s.checkpoint("the older is deleted", has(1, 2)).await;
    s.patch(CRON, spec(jobs(Failing))).await;
    reschedule(&s, "@every 50m").await;
    s.checkpoint("a failure has a limit of its own", has(2, 3)).await;
    s.patch(CRON, spec(json!({"failedJobsHistoryLimit": 0}))).await;
    s.checkpoint("lowered", has(1, 3)).await;
}
