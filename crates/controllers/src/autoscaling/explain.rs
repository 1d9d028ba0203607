//! Why an autoscaler holds its size.
//!
//! Its windows are in the leader's memory, so this goes by the conditions that each round stores, under any manager.

use super::SPEC;
use super::report::{ABLE, ACTIVE, LIMITED, TOO_MANY, is_below_minimum};
use super::view::{Autoscaler, Metric};
use crate::condition::{Condition, ConditionStatus};
use crate::core::namespace::explain::unavailable;
use crate::why::{Explainer, Finding, Found, Reader, Reason, Subject, count, viewed};

pub(crate) const EXPLAIN: Explainer = |reader, kind, key| viewed(reader, kind, key, explain);

async fn explain(reader: &Reader, subject: &Subject, autoscaler: &Autoscaler) -> Found {
    let Autoscaler { spec, status, .. } = autoscaler;
    let target = format!("{}/{}", spec.scale_target_ref.kind.to_lowercase(), spec.scale_target_ref.name);
    let holds = format!("holds {target} at {}", count(status.current_replicas, "replica"));
    let [able, active, limited] = [ABLE, ACTIVE, LIMITED].map(|kind| status.conditions.get(kind));
    let Some(able) = able else {
        return Ok(subject
            .says(format!("has not looked at {target}"))
            .because([reader.overdue(&SPEC, "do so").await]));
    };
    if let Some(absence) = reader.absence_of(&SPEC).await {
        return Ok(subject.says(holds).because([absence]));
    }
    let by = |reason, condition: &Condition, why: &str| {
        subject.has(reason, format!("{holds}: {why}")).since(condition.since())
    };
    let limited = limited.filter(|it| it.status == ConditionStatus::True);
    Ok(match (active.filter(|it| it.status == ConditionStatus::False), limited) {
        _ if able.status == ConditionStatus::False => subject
            .has(Reason::CannotScale, format!("cannot scale {target}: {}", able.message))
            .since(able.since())
            .advice("correct its scaleTargetRef, or what refuses the change"),
        (Some(it), _) if it.reason == "ScalingDisabled" => {
            by(Reason::Paused, it, "that turns autoscaling off").advice("give the target one replica")
        }
        (Some(it), _) if it.reason.ends_with("Selector") => by(Reason::CannotScale, it, &it.message)
            .advice("give its pods one autoscaler, and a selector of their own"),
        (Some(it), _) => by(Reason::NoMetrics, it, &it.message)
            .advice("check the metrics server; a target in percent also needs a request in every container")
            .because(silent_source(reader, autoscaler).await),
        (None, Some(it)) if it.reason == TOO_MANY => {
            by(Reason::AtMaxReplicas, it, "its metrics ask for more than maxReplicas")
                .advice("raise maxReplicas")
        }
        (None, _)
            if status.current_replicas <= spec.min_replicas
                && (able.reason == "ScaleDownStabilized" || is_below_minimum(status)) =>
        {
            subject.has(
                Reason::AtMinReplicas,
                format!("{holds}: that is minReplicas, though its metrics ask for fewer"),
            )
        }
        (None, _) if able.reason.ends_with("Stabilized") => subject.has(
            Reason::Stabilizing,
            format!("{holds}: earlier readings in its stabilization window hold a change back"),
        ),
        (None, Some(it)) => by(Reason::Stabilizing, it, "its behavior allows no faster change"),
        (None, None) if status.desired_replicas != status.current_replicas => {
            subject.says(format!("is scaling {target} to {}", status.desired_replicas))
        }
        (None, None) => subject.says(format!("{holds}, which its metrics ask for, within the tolerance")),
    })
}

/// The API of one of its metrics, if that does not answer.
async fn silent_source(reader: &Reader, autoscaler: &Autoscaler) -> Option<Finding> {
    let group_of = |metric: &Metric<_>| match metric {
        Metric::Resource { .. } | Metric::ContainerResource { .. } => "metrics.k8s.io",
        Metric::External { .. } => "external.metrics.k8s.io",
        _ => "custom.metrics.k8s.io",
    };
    let mut silent = reader.catalog.unavailable.iter();
    let (group, version) =
        silent.find(|(group, _)| autoscaler.spec.metrics.iter().any(|it| group_of(it) == group))?;
    Some(unavailable(reader, group, version).await)
}
