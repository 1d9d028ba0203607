use std::sync::Arc;

use jiff::tz::TimeZoneDatabase;
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::plan::{Notice, Plan, plan};
use super::schedule::{Invalid, Schedule};
use crate::batch::job::Job;
use crate::sample::{decode, with};

fn time(text: &str) -> Timestamp {
    format!("{text}Z").parse().unwrap()
}

#[test]
fn schedules_mean_what_they_mean_to_stock() {
    for (schedule, zone, after, expected) in [
        ("*/20 9-10 * * MON-fri", "UTC", "2026-01-02T10:30", ["2026-01-02T10:40", "2026-01-05T09:00"]),
        ("0 0 13 * 5", "UTC", "2026-01-08T00:00", ["2026-01-09T00:00", "2026-01-13T00:00"]),
        ("0 0 29 feb ?", "UTC", "2096-01-01T00:00", ["2096-02-29T00:00", "2104-02-29T00:00"]),
        ("50/5 0 * * *", "UTC", "2026-01-01T00:00", ["2026-01-01T00:50", "2026-01-01T00:55"]),
        ("@every 1h30m", "UTC", "2026-01-01T00:07", ["2026-01-01T01:37", "2026-01-01T03:07"]),
        ("CRON_TZ=Asia/Kolkata @daily", "UTC", "2026-01-01T00:00", ["2026-01-01T18:30", "2026-01-02T18:30"]),
        ("0 2 * * *", "Europe/Berlin", "2026-03-28T00:00", ["2026-03-28T01:00", "2026-03-30T00:00"]),
        ("0 2 * * *", "Europe/Berlin", "2026-10-24T12:00", ["2026-10-25T00:00", "2026-10-25T01:00"]),
    ] {
        let slots: Vec<_> =
            Schedule::parse(schedule, Some(zone)).unwrap().after(time(after)).take(2).collect();
        assert_eq!(slots, expected.map(time), "{schedule}");
    }
    for malformed in ["* * * *", "60 * * * *", "* * * * 7", "5-1 * * * *", "*/0 * * * *", "@often", "TZ=UTC"]
    {
        assert_eq!(Schedule::parse(malformed, None).unwrap_err(), Invalid::Syntax(malformed.into()));
    }
    assert_eq!(Schedule::parse("@daily", Some("Mars")).unwrap_err(), Invalid::Zone("Mars".into()));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    /// Around a clock change, in zones that have one at night, at midnight and by half an hour.
    #[test]
    fn slots_are_exactly_the_minutes_at_which_the_clock_matches(
        minutes in prop::collection::btree_set(0i8..60, 1..4),
        (first_hour, step) in (0i8..4, 1i8..24),
        zone in prop::sample::select(&["Europe/Berlin", "America/Santiago", "America/Havana", "Australia/Lord_Howe"][..]),
        change in 0usize..8,
    ) {
        let text = format!("{} {first_hour}/{step},23 * * *", Vec::from_iter(minutes.iter().map(i8::to_string)).join(","));
        let (schedule, zone) = (Schedule::parse(&text, Some(zone)).unwrap(), TimeZoneDatabase::bundled().get(zone).unwrap());
        let start = zone.following(time("2020-01-01T00:00")).nth(change).unwrap().timestamp() - SignedDuration::from_hours(24);
        let (all, end) = ((1..=48 * 60).map(|it| start + SignedDuration::from_mins(it)), start + SignedDuration::from_hours(48));
        let expected = Vec::from_iter(all.filter(|instant| {
            let (hour, minute) = (zone.to_datetime(*instant).hour(), zone.to_datetime(*instant).minute());
            minutes.contains(&minute) && (hour == 23 || (hour >= first_hour && (hour - first_hour) % step == 0))
        }));
        prop_assert_eq!(&Vec::from_iter(schedule.after(start).take_while(|slot| *slot <= end)), &expected);
        for pair in expected.windows(2) {
            prop_assert_eq!(schedule.latest(start, pair[1] - SignedDuration::from_secs(1)), Some(pair[0]));
        }
    }

    #[test]
    fn no_text_makes_the_parser_or_the_search_panic(text in "(TZ=|@every )?([-0-9*?/,é]{1,4}|1e9h|9{19}|sun)( [-0-3*?/,]{1,3}){0,4}") {
        if let Ok(schedule) = Schedule::parse(&text, Some("UTC")) {
            for now in [Timestamp::MIN, Timestamp::UNIX_EPOCH, Timestamp::MAX] {
                prop_assert!(schedule.after(now).next().is_none_or(|slot| slot > now));
                prop_assert!(schedule.latest(Timestamp::MIN, now).is_none_or(|slot| slot <= now));
            }
        }
    }
}

/// At half past twelve on the first of June, for an hourly schedule.
fn plan_for(spec: Value, last: &str, jobs: &[Arc<Job>]) -> Plan {
    let active = jobs.iter().filter(|job| *job.meta.uid == *"listed").map(|job| json!({"uid": job.meta.uid}));
    let status = json!({"lastScheduleTime": time(last), "active": Vec::from_iter(active)});
    let spec = with(json!({"schedule": "@hourly", "timeZone": "UTC"}), spec);
    plan(
        &decode(json!({"metadata": {"name": "web"}, "spec": spec, "status": status})),
        jobs,
        time("2026-06-01T12:30"),
    )
}

fn job(slot: &str, uid: &str, status: Value) -> Arc<Job> {
    let (name, slot) = (format!("web-{}", time(slot).as_second() / 60), time(slot));
    let annotations = json!({"batch.kubernetes.io/cronjob-scheduled-timestamp": slot});
    Arc::new(decode(
        json!({"metadata": {"name": name, "uid": uid, "annotations": annotations}, "status": status}),
    ))
}

#[test]
fn only_the_latest_slot_runs_and_nothing_spins() {
    let (noon, one) = (Some(time("2026-06-01T12:00")), Some(time("2026-06-01T13:00")));
    let (running, earlier) = ([job("2026-06-01T09:00", "listed", json!({}))], "2026-06-01T09:00");
    for (spec, last, jobs, start, notice, wake) in [
        (json!({}), "2026-06-01T12:00", &[][..], None, None, one),
        (json!({}), earlier, &running[..], noon, None, one),
        (json!({}), "2025-06-01T12:00", &[], noon, Some(Notice::TooManyMissed), one),
        (json!({"startingDeadlineSeconds": 1799}), earlier, &[], None, None, one),
        (json!({"startingDeadlineSeconds": 1801}), "2025-06-01T12:00", &[], noon, None, one),
        (json!({"concurrencyPolicy": "Forbid"}), earlier, &running, None, Some(Notice::Forbidden), one),
        (json!({"schedule": "0 0 30 2 *"}), earlier, &[], None, Some(Notice::NeverDue), None),
        (json!({"suspend": true}), earlier, &[], None, None, None),
    ] {
        let mut plan = plan_for(spec.clone(), last, jobs);
        assert_eq!(
            (plan.start.map(|slot| slot.timestamp()), plan.notices.pop(), plan.wake),
            (start, notice, wake),
            "{spec} {last}"
        );
    }
    assert_eq!(plan_for(json!({"concurrencyPolicy": "Replace"}), earlier, &running).replace.len(), 1);
}

#[test]
fn a_job_that_a_dead_leader_made_is_adopted_with_its_exact_slot() {
    let jobs = [job("2026-06-01T12:29:50", "unlisted", json!({}))];
    let plan = plan_for(json!({"schedule": "@every 1m"}), "2026-06-01T12:28:50", &jobs);
    assert_eq!(
        (plan.start, plan.status.active.len(), plan.wake),
        (None, 1, Some(time("2026-06-01T12:30:50")))
    );
}

#[test]
fn successes_and_failures_each_keep_their_latest() {
    let ended = |hour, kind| {
        let slot = format!("2026-06-01T0{hour}:00");
        job(
            &slot,
            &format!("{hour}"),
            json!({"startTime": time(&slot), "conditions": [{"type": kind, "status": "True"}]}),
        )
    };
    let jobs = [ended(3, "Complete"), ended(1, "Complete"), ended(2, "Failed"), ended(4, "Suspended")];
    let plan = plan_for(
        json!({"successfulJobsHistoryLimit": 1, "failedJobsHistoryLimit": 0}),
        "2026-06-01T12:00",
        &jobs,
    );
    assert_eq!(Vec::from_iter(plan.prune.iter().map(|job| &*job.meta.uid)), ["1", "2"]);
}

#[test]
fn a_slot_before_an_edit_of_the_schedule_does_not_run_if_the_stored_state_shows_the_edit() {
    let (alone, with_more) = (json!({"f:schedule": {}}), json!({"f:schedule": {}, "f:suspend": {}}));
    for (case, fields, edited, last, runs) in [
        ("only the schedule was written", &alone, "12:00", "03:00", false),
        ("the last run was by another schedule", &with_more, "12:00", "03:00", false),
        ("it may only have been resumed", &with_more, "12:00", "09:00", true),
        ("the slot came after the edit", &alone, "08:00", "03:00", true),
    ] {
        let managed = json!([
            {"manager": "user", "time": time(&format!("2026-06-01T{edited}")), "fieldsV1": {"f:spec": fields}},
            {"manager": "kube-controller-manager", "fieldsV1": {"f:status": {"f:lastScheduleTime": {}}}},
        ]);
        let cron = decode(json!({
            "metadata": {"name": "web", "managedFields": managed},
            "spec": {"schedule": "0 9 * * *", "timeZone": "UTC"},
            "status": {"lastScheduleTime": time(&format!("2026-05-31T{last}"))},
        }));
        let plan = plan(&cron, &[], time("2026-06-01T12:30"));
        assert_eq!((plan.start.is_some(), plan.wake), (runs, Some(time("2026-06-02T09:00"))), "{case}");
    }
}

#[test]
fn an_unknown_concurrency_policy_neither_replaces_a_job_nor_adds_one() {
    let running = [job("2026-06-01T11:00", "listed", json!({}))];
    let plan = plan_for(json!({"concurrencyPolicy": "Queue"}), "2026-06-01T11:00", &running);
    assert!(plan.start.is_none() && plan.replace.is_empty());
}

#[test]
fn fuzz_schedules() {
    let samples = [
        "*/15 1-3,22 ? jan-JUN mon",
        "0 0 31 2 *",
        "CRON_TZ=Australia/Lord_Howe 30 2 * * 0",
        "TZ=Pacific/Apia @daily",
        "@every 1h30m10.5s",
    ];
    regent_fuzz::text(&samples, |text| {
        let Ok(schedule) = Schedule::parse(text, Some("Europe/Berlin")) else { return false };
        let times =
            [Timestamp::MIN, Timestamp::UNIX_EPOCH, Timestamp::constant(1_800_000_000, 0), Timestamp::MAX];
        let time = times[text.len() % times.len()];
        assert!(schedule.after(time).take(2).all(|slot| slot > time));
        assert!(schedule.latest(times[0], time).is_none_or(|slot| slot <= time));
        true
    });
}
