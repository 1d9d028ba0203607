//! What the controllers, run as a shadow, would do that the present leader does not.

use std::collections::HashSet;
use std::time::Duration;

use regent_runtime::unstable::Inspector;
use regent_runtime::unstable::status::{Severity, Topic};
use tokio::time::{Instant, sleep, timeout};

use super::{Findings, Survey};

const LIMIT: Duration = Duration::from_secs(600);
const LOOK: Duration = Duration::from_millis(250);
/// For reconciles that are under way when their queue is empty, and for caches that discovery is about to start.
const SETTLING: Duration = Duration::from_secs(2);
/// How long a controller may lack a cache, once none is being filled, before it is taken to be held up for good.
const HELD_UP: Duration = Duration::from_secs(10);

/// Which controllers can run is known only then.
pub(super) async fn until_answered(inspector: &Inspector) {
    wait_while(LIMIT, || inspector.is_filling()).await;
}

async fn wait_while(limit: Duration, holds: impl Fn() -> bool) {
    let over = async {
        while holds() {
            sleep(LOOK).await;
        }
    };
    let _ = timeout(limit, over).await;
}

/// Returns whether every controller that can run has been through its objects, and the leader has had its time.
pub(super) async fn wait(inspector: &Inspector, patience: Duration) -> bool {
    let backlogs = async {
        let (mut done, mut filled) = (HashSet::new(), Instant::now());
        loop {
            if inspector.is_filling() {
                filled = Instant::now();
            }
            let controllers = inspector.controllers();
            let drained = controllers
                .iter()
                .filter(|it| it.synced && it.activity.active && it.activity.queue_depth == 0);
            done.extend(drained.map(|it| it.name.clone()));
            if controllers
                .iter()
                .all(|it| done.contains(&it.name) || !it.synced && filled.elapsed() >= HELD_UP)
            {
                return;
            }
            sleep(LOOK).await;
        }
    };
    let has_ended = timeout(LIMIT, backlogs).await.is_ok();
    sleep(SETTLING).await;
    // On a busy cluster something is always pending, so this waits only for what is pending now.
    wait_while(patience.saturating_add(SETTLING), || inspector.shadow().is_some_and(|it| it.pending > 0))
        .await;
    wait_while(HELD_UP, || inspector.shadow().is_some_and(|it| it.overdue > 0)).await;
    has_ended
}

pub(super) fn judge(Survey { inspector, .. }: &Survey, has_ended: bool, findings: &mut Findings) {
    let Some(summary) = inspector.shadow() else { return };
    let (deletes, others): (Vec<_>, Vec<_>) = summary.writes.iter().partition(|write| write.verb == "delete");
    findings.about(
        Severity::Blocker,
        Topic::Deletions,
        "Regent would delete objects that the present leader leaves, and what they own",
        "delete them yourself, or take away the reason, such as an owner reference to an object that has gone",
        deletes.iter().map(|it| format!("{} {}, by {}", it.resource, it.object, it.controller)).collect(),
    );
    findings.about(
        Severity::Warning,
        Topic::Writes,
        "Regent would make writes that the present leader does not",
        "compare the flags; docs/controllers.md lists the differences that are meant",
        others.iter().map(|write| format!("{write}, by {}", write.controller)).collect(),
    );
    findings.about(
        Severity::Blocker,
        Topic::Objects,
        "Regent cannot decode objects, so work that needs their content would wait",
        "correct the field, or use a newer Regent",
        inspector
            .undecodable()
            .iter()
            .map(|(resource, key, why)| format!("{resource} {key}: {why}"))
            .collect(),
    );
    let unread = Vec::from_iter(inspector.failing().iter().map(ToString::to_string).chain(summary.forbidden));
    let controllers = inspector.controllers();
    let is_recent = |time| jiff::Timestamp::now().duration_since(time).unsigned_abs() < LIMIT;
    let failures = controllers.iter().filter_map(|it| match &it.activity.last_error {
        _ if !it.synced => Some(format!("{}: it lacks a cache, or the list of the server's kinds", it.name)),
        Some(error) if is_recent(error.time) => {
            Some(format!("{}: {}: {}", it.name, error.key, error.message))
        }
        _ => None,
    });
    let failures = Vec::from_iter(failures);
    for topic in [Topic::Deletions, Topic::Writes] {
        findings.about(
            Severity::Unchecked,
            topic,
            "some controllers could not decide",
            "take away the cause, and check again",
            failures.clone(),
        );
        if summary.overdue > 0 {
            let summary = "some writes that Regent would make could not be judged in time";
            findings.add(Severity::Unchecked, topic, summary, "check again when the API server is less busy");
        }
    }
    for topic in [Topic::Objects, Topic::Deletions, Topic::Writes] {
        let remedy = "let this identity get, list and watch them, or mend their API, and check again";
        findings.about(
            Severity::Unchecked,
            topic,
            "the controllers cannot read some resources",
            remedy,
            unread.clone(),
        );
        if !has_ended {
            let summary = format!("the controllers did not get through every object within {LIMIT:?}");
            findings.add(
                Severity::Unchecked,
                topic,
                &summary,
                "run a shadow for longer, and ask it with `regent status`",
            );
        }
    }
}
