//! Why a Job does not end, or has failed.

use regent_base::duration::brief;

use super::backoff::Streak;
use super::plan::{self, SUSPENDED};
use super::verdict::JobOutcome;
use super::view::{FAILED, end_of, is_terminating};
use super::{Job, SPEC};
use crate::why::creation::Creator;
use crate::why::pod::Pods;
use crate::why::{Explainer, Found, Reader, Reason, Subject, count, viewed};
use crate::workload::pod::Phase;

pub(crate) const EXPLAIN: Explainer = |reader, kind, key| viewed(reader, kind, key, explain);

async fn explain(reader: &Reader, subject: &Subject, job: &Job) -> Found {
    let Job { meta, spec, status: stored, raw, .. } = job;
    if stored.is_complete() {
        return Ok(subject.says("is complete"));
    }
    let mut pods = Pods::of(reader, meta, spec).await?;
    pods.0.sort_by_key(|it| std::cmp::Reverse(end_of(it)));
    let failures =
        async || pods.explain(reader, |it| it.phase == Phase::Failed && !it.meta.is_deleting()).await;
    if let Some(failure) = stored.holds(FAILED) {
        let failed =
            subject.has(Reason::JobFailed, format!("has failed: {}: {}", failure.reason, failure.message));
        return Ok(failed
            .since(failure.since())
            .advice("mend the cause, and create the Job anew")
            .because(failures().await));
    }
    if let Some(manager) = spec.external_manager() {
        return Ok(subject.says(format!("is left to {manager}, by its managedBy")));
    }
    if spec.suspend || spec.parallelism == 0 {
        let (what, patch) = if spec.suspend {
            ("is suspended", r#"{"spec":{"suspend":false}}"#)
        } else {
            ("has a parallelism of 0", r#"{"spec":{"parallelism":1}}"#)
        };
        let since = stored.holds(SUSPENDED).and_then(|it| it.since());
        let advice = format!(
            "unless a queueing controller holds it, run {}",
            subject.kubectl("patch", &["-p", patch])
        );
        return Ok(subject.has(Reason::Suspended, what).since(since).advice(advice));
    }
    let (views, mut streak) = (pods.views(), Streak::default());
    streak.observe(job, &views);
    let plan = plan::plan(job, &views, &streak, reader.features, reader.now);
    let is_decided = [JobOutcome::Success, JobOutcome::Failure]
        .iter()
        .any(|it| plan.status.holds(it.conditions()[0]).is_some());

    let mut causes = Vec::new();
    if !plan.create.is_empty() {
        let creator =
            Creator { subject, meta, raw, controller: &SPEC, failure: None, has_pods: !pods.0.is_empty() };
        causes.push(creator.explain(reader, &count(plan.create.len(), "pod")).await?);
    } else if let Some(until) = plan.backoff {
        let (left, failed) = (brief(until.duration_since(reader.now).unsigned_abs()), plan.status.failures());
        let message = format!(
            "backs off after {}, with a backoffLimit of {}; its next pod is due in {left}",
            count(failed, "failure"),
            spec.backoff_limit
        );
        causes.push(subject.has(Reason::BackOff, message).because(failures().await));
    }
    causes.extend(pods.explain(reader, |it| it.is_active() && !it.is_ready && !is_decided).await);
    causes.extend(
        pods.explain(reader, |it| is_terminating(it) && (is_decided || spec.awaits_termination())).await,
    );
    if causes.is_empty() && is_decided {
        causes.push(reader.overdue(&SPEC, "end it").await);
    }
    let message = format!(
        "has {} active, and {} of {} completions",
        count(plan.status.active, "pod"),
        stored.succeeded,
        spec.completions.unwrap_or(1)
    );
    Ok(subject.says(message).because(causes))
}
