//! Carries a Job's plan out.

use k8s_openapi::api::core::v1;
use regent_runtime::api::{Api, Error, Patch, Resource};
use regent_runtime::view::Meta;
use regent_runtime::{Context, ObjectRef};
use serde_json::{Value, json};

use super::metrics::Metrics;
use super::plan::{Plan, SUSPENDED};
use super::verdict::JobOutcome;
use super::view::{Job, Status, TRACKING, is_tracked};
use crate::workload::bulk::all;
use crate::workload::damper::Damper;
use crate::workload::pod::{Index, Pod};
use crate::workload::pod_writes::{LONGEST_PREFIX, PodTemplate, PodWrites};
use crate::workload::template::Template;
use crate::workload::unconfirmed::Unconfirmed;

const INDEX: &str = "batch.kubernetes.io/job-completion-index";
const INDEX_VARIABLE: &str = "JOB_COMPLETION_INDEX";

pub(super) struct Writes<'a> {
    pub(super) context: &'a Context,
    pub(super) jobs: &'a Resource,
    pub(super) job: &'a Job,
    pub(super) unconfirmed: &'a Unconfirmed,
    pub(super) damper: &'a Damper,
    pub(super) metrics: &'a Metrics,
}

impl Writes<'_> {
    /// The status is stored whatever became of the creates, so that a quota cannot stop the counting.
    pub(super) async fn carry_out(&self, plan: &mut Plan) -> Result<(), Error> {
        let Self { context, job, unconfirmed, metrics, .. } = *self;
        let pods = PodWrites::new(context, self.jobs, &job.meta);
        let mut staffed = Ok(());
        if !plan.create.is_empty() {
            let template = Template::of(&job.raw)?;
            let mut kinds = plan.create.clone();
            kinds.dedup();
            let kinds = kinds.into_iter().map(|index| pod_template(job, template.clone(), index));
            let kinds = kinds.collect::<Result<Vec<_>, _>>()?;
            // One template for each index, or one for all.
            let pod_templates = Vec::from_iter(kinds.iter().cycle().take(plan.create.len()));
            let (created, held) = pods.create(&pod_templates, unconfirmed, self.damper).await;
            plan.wake = plan.wake.into_iter().chain(held.map(|delay| jiff::Timestamp::now() + delay)).min();
            metrics.created(job, &plan.status, &created);
            plan.status.active += created.succeeded as i64;
            staffed = created.outcome;
        }
        let dismiss = async |pod: &std::sync::Arc<Pod>| {
            // Only as we saw it: had it just succeeded, that would be lost.
            if is_tracked(pod) {
                untrack(&context.api, &pod.meta, Guard::Unchanged).await?;
            }
            pods.delete(std::slice::from_ref(pod), unconfirmed).await
        };
        staffed = staffed.and(all(plan.dismiss.iter().map(dismiss).collect()).await.outcome);

        job.write_status(&context.api, self.jobs, &plan.status).await?;
        metrics.stored(job, plan);
        self.announce(&plan.status);
        let release = async |pod: &std::sync::Arc<Pod>| {
            untrack(&context.api, &pod.meta, Guard::SamePod).await.inspect(|()| metrics.released(job, pod))
        };
        let released = all(plan.release.iter().map(release).collect()).await.outcome;
        // After a success, one that is deleted while it is tracked would be taken for a failure.
        if released.is_err() && plan.status.holds(JobOutcome::Failure.conditions()[0]).is_none() {
            plan.stop.retain(|pod| !is_tracked(pod));
        }
        pods.delete(&plan.stop, unconfirmed).await.and(released).and(staffed)
    }

    fn announce(&self, status: &Status) {
        let (events, subject) = (&self.context.events, ObjectRef::new(self.jobs, &self.job.meta));
        match [&self.job.status, status].map(|status| status.holds(SUSPENDED).is_some()) {
            [false, true] => events.note(&subject, "Suspended", "Job suspended"),
            [true, false] => events.note(&subject, "Resumed", "Job resumed"),
            _ => {}
        }
        if status.is_complete() {
            if self.job.spec.completions.is_some_and(|completions| status.succeeded > completions.into()) {
                events.warn(&subject, "TooManySucceededPods", "More pods succeeded than the Job asks for");
            }
            events.note(&subject, "Completed", "Job completed");
        } else if let Some(failure) = status.ending() {
            events.warn(&subject, failure.reason.clone(), failure.message.clone());
        }
    }
}

pub(super) enum Guard {
    SamePod,
    Unchanged,
}

pub(super) async fn untrack(api: &Api, pod: &Meta, guard: Guard) -> Result<(), Error> {
    let mut patch = json!({"metadata": {"uid": pod.uid, "$deleteFromPrimitiveList/finalizers": [TRACKING]}});
    if let Guard::Unchanged = guard {
        patch["metadata"]["resourceVersion"] = pod.version.to_string().into();
    }
    match api.patch(pod.key.path(&Resource::of::<v1::Pod>()), Patch::StrategicMerge, &patch).await {
        Err(error) if !error.is_missing_object() => Err(error),
        _ => Ok(()),
    }
}

fn pod_template(
    job: &Job,
    Template(mut pod): Template,
    index: Option<Index>,
) -> serde_json::Result<PodTemplate> {
    push_unless(&mut pod["metadata"]["finalizers"], TRACKING.into(), |finalizer| finalizer == TRACKING);
    let Some(Index { number, failures, ignored_failures }) = index else {
        return PodTemplate::new(&job.meta, Template(pod));
    };
    let (name, metadata) = (&job.meta.key.name, &mut pod["metadata"]);
    metadata["labels"][INDEX] = number.to_string().into();
    metadata["annotations"][INDEX] = number.to_string().into();
    if job.spec.backoff_limit_per_index.is_some() {
        metadata["annotations"]["batch.kubernetes.io/job-index-failure-count"] = failures.to_string().into();
    }
    if ignored_failures > 0 {
        metadata["annotations"]["batch.kubernetes.io/job-index-ignored-failure-count"] =
            ignored_failures.to_string().into();
    }
    pod["spec"]["hostname"] = format!("{name}-{number}").into();
    let variable = json!({"name": INDEX_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": format!("metadata.labels['{INDEX}']")}}});
    for list in ["initContainers", "containers"] {
        for container in pod["spec"].get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            push_unless(&mut container["env"], variable.clone(), |own| own["name"] == INDEX_VARIABLE);
        }
    }
    let mut pod_template = PodTemplate::new(&job.meta, Template(pod))?;
    // The name gives way, so that the index is never what gets cut off.
    pod_template.slot = format!("-{number}-");
    pod_template.prefix = name
        .chars()
        .take(LONGEST_PREFIX - pod_template.slot.len())
        .chain(pod_template.slot.chars())
        .collect();
    Ok(pod_template)
}

fn push_unless(list: &mut Value, item: Value, is_twin: impl Fn(&Value) -> bool) {
    match list.as_array_mut() {
        Some(items) if items.iter().any(is_twin) => {}
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}
