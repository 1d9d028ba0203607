//! When a CronJob runs next, and why it missed its last run.

use jiff::tz::TimeZone;
use k8s_openapi::api::batch;
use regent_base::duration::brief;
use regent_runtime::api::Resource;

use super::SPEC;
use super::plan::{self, Miss, Notice};
use super::schedule::Schedule;
use super::view::{Concurrency, CronJob};
use crate::batch::job::Job;
use crate::why::{self, Explainer, Found, Narrow, Reader, Reason, Subject, creation, viewed};
use crate::workload::ownership::is_controlled_by;

pub(crate) const EXPLAIN: Explainer = |reader, kind, key| viewed(reader, kind, key, explain);

async fn explain(reader: &Reader, subject: &Subject, cron: &CronJob) -> Found {
    let (meta, spec) = (&cron.meta, &cron.spec);
    let is_its_own = |job: &Job| is_controlled_by(&job.meta, meta) || cron.status.is_active(&job.meta);
    let jobs = reader.list::<batch::v1::Job, _>(&meta.key.namespace, Narrow::All, is_its_own).await?;
    // Without a zone it runs by the leader's, which is nowhere stored. That of a container is UTC.
    let mut has_zone = true;
    let schedule = Schedule::parse_in(&spec.schedule, spec.time_zone.as_deref(), || {
        has_zone = false;
        TimeZone::UTC
    });
    let last = cron.status.last_schedule_time.as_ref().map(|time| time.0);
    let foreign = last.filter(|last| !has_zone && schedule.as_ref().is_ok_and(|it| !it.may_have(*last)));
    let plan = plan::by_schedule(cron, schedule, &jobs, reader.now);
    if spec.suspend {
        let advice = format!("run {}", subject.kubectl("patch", &["-p", r#"{"spec":{"suspend":false}}"#]));
        let last = last.map(|time| format!("; it last ran at {time:.0}"));
        return Ok(subject
            .has(Reason::Suspended, format!("is suspended, and has no next run{}", last.unwrap_or_default()))
            .advice(advice));
    }
    for notice in &plan.notices {
        let problem = match notice {
            Notice::Invalid(invalid) => invalid.to_string(),
            Notice::NeverDue => format!("{:?} names no day that exists", spec.schedule),
            _ => continue,
        };
        return Ok(subject
            .has(Reason::InvalidSchedule, format!("never runs: {problem}"))
            .advice("correct its schedule and timeZone"));
    }
    let next = plan.wake.map(|time| {
        format!("runs next at {time:.0}, in {}", brief(time.duration_since(reader.now).unsigned_abs()))
    });
    let next = next.unwrap_or_default() + if has_zone { "" } else { " if the leader is in UTC" };
    let missed = |reason, slot, why: &str| {
        subject.has(reason, format!("{next}, and missed {slot:.0}: {why}")).since(slot)
    };

    // An older Job that has failed is past, once a later one has started.
    let latest = jobs.iter().max_by_key(|job| job.meta.created);
    let (kind, mut own) = (Resource::of::<batch::v1::Job>(), Vec::new());
    for job in jobs
        .iter()
        .rev()
        .filter(|job| {
            plan.status.is_active(&job.meta) || latest.is_some_and(|it| it.meta.uid == job.meta.uid)
        })
        .take(3)
    {
        own.push(why::explain(reader, &kind, &job.meta).await);
    }
    let is_forbidding = spec.concurrency_policy == Concurrency::Forbid && !plan.status.active.is_empty();
    own.retain(|it| !it.is_healthy() || is_forbidding && plan.missed.is_some());
    let refusal = async || reader.warning(meta, &["FailedCreate"]).await;
    let finding = match (plan.missed, &plan.start) {
        _ if let Some(last) = foreign => subject.says(format!(
            "last ran at {last:.0}, which is no slot in UTC; with no timeZone, its next run cannot be told"
        )),
        (Some((slot, Miss::Forbidden | Miss::TooLate)), _) if is_forbidding => missed(
            Reason::ConcurrencyForbidden,
            slot,
            "its policy Forbid waits for the Job that is still active",
        )
        .advice("let that Job end or delete it; activeDeadlineSeconds bounds the next"),
        (Some((slot, Miss::TooLate)), _) => {
            let why = format!(
                "no Job was started within its startingDeadlineSeconds, {}",
                spec.starting_deadline_seconds.unwrap_or(0)
            );
            let refusal = refusal()
                .await
                .map(|it| creation::refused(subject, "a Job", &it.message, it.first_timestamp));
            missed(Reason::MissedSchedule, slot, &why)
                .advice("lengthen that deadline, so that a late run still starts")
                .because(reader.absence_of(&SPEC).await.or(refusal))
        }
        (Some((slot, _)), _) => {
            subject.says(format!("{next}; {slot:.0} was before its schedule was changed"))
        }
        (None, Some(slot)) => {
            let cause = match (reader.absence_of(&SPEC).await, refusal().await) {
                (Some(absence), _) => absence,
                (None, Some(it)) => creation::refused(subject, "its Job", &it.message, it.first_timestamp),
                (None, None) => reader.overdue(&SPEC, "start its Job").await,
            };
            subject
                .says(format!("{next}, and has not started the run of {:.0}", slot.timestamp()))
                .since(slot.timestamp())
                .because([cause])
        }
        (None, None) => subject.says(next),
    };
    Ok(finding.because(own))
}
