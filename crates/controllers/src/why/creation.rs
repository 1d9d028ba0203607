//! Why pods that a plan calls for do not exist.
//!
//! What is true now comes first: a stored refusal keeps its first words after its cause has changed.

use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use regent_runtime::view::{Meta, Metadata, View};

use super::{Finding, Found, Reader, Reason, Subject, admission, some_of};
use crate::condition::Condition;
use crate::policy::quota;
use crate::raw::Raw;
use crate::registry::ControllerSpec;
use crate::workload::pod::Pod;
use crate::workload::template::Template;

/// A workload that lacks pods.
pub(crate) struct Creator<'a> {
    pub(crate) subject: &'a Subject,
    pub(crate) meta: &'a Meta,
    pub(crate) raw: &'a Raw,
    pub(crate) controller: &'a ControllerSpec,
    /// Only a ReplicaSet stores its last refusal.
    pub(crate) failure: Option<&'a Condition>,
    pub(crate) has_pods: bool,
}

impl Creator<'_> {
    /// `pods` says which are missing, as in "3 pods".
    pub(crate) async fn explain(&self, reader: &Reader, pods: &str) -> Found {
        let Self { subject, meta, controller, .. } = self;
        let refusal = match self.failure {
            Some(failure) => Some((failure.message.clone(), failure.since())),
            None => reader.warning(meta, &["FailedCreate"]).await.map(|it| (it.message, it.first_timestamp)),
        };
        let from_the_start = (meta.generation == 1 && !self.has_pods).then_some(meta.created);
        let since = self
            .failure
            .and_then(Condition::since)
            .or(from_the_start)
            .or(refusal.as_ref().and_then(|it| it.1));
        // A webhook may fill in what the template leaves out. A pod that was made, or another refusal, suggests so.
        let is_as_written = refusal.as_ref().map_or(!self.has_pods, |it| it.0.contains("must specify"));
        if let Some(obstacle) = self.obstacle(reader, is_as_written).await? {
            return Ok(obstacle.since(since));
        }
        if let Some(absence) = reader.absence_of(controller).await {
            return Ok(absence);
        }
        Ok(match refusal {
            Some((message, _)) => refused(subject, pods, &message, since),
            None => {
                let mut finding = reader.overdue(controller, &format!("create {pods}")).await.since(since);
                let rules = admission::for_pods(reader, &meta.key.namespace).await;
                if finding.reason == Some(Reason::Unknown) && !rules.is_empty() {
                    let (rules, events) = (some_of(rules), subject.kubectl("describe", &[]));
                    finding = finding.advice(format!("no refusal is on record, but pods are subject to {rules}; {events} shows one after the next attempt"));
                }
                finding
            }
        })
    }

    async fn obstacle(&self, reader: &Reader, is_as_written: bool) -> Found<Option<Finding>> {
        let Template(mut template) = Template::of(self.raw)?;
        let name =
            template["spec"]["serviceAccountName"].as_str().filter(|it| !it.is_empty()).unwrap_or("default");
        let key = self.meta.key.sibling(name);
        if let Ok(None) = reader.get::<v1::ServiceAccount, Metadata>(&key).await {
            let missing = Subject::of::<v1::ServiceAccount>(&key)
                .has(Reason::ServiceAccountMissing, "does not exist, and the pods run as it");
            return Ok(Some(match name {
                "default" => {
                    missing.because([reader.overdue(&crate::auth::account::SPEC, "create it").await])
                }
                _ => missing.advice("create it, or correct serviceAccountName in the pod template"),
            }));
        }
        // The server gives a pod, but not a template, its limits as the requests that it lacks.
        for list in ["containers", "initContainers"] {
            let containers = template["spec"].get_mut(list).and_then(|it| it.as_array_mut());
            for resources in containers.into_iter().flatten().map(|it| &mut it["resources"]) {
                for (name, limit) in resources["limits"].as_object().cloned().unwrap_or_default() {
                    if resources["requests"][&name].is_null() {
                        resources["requests"][&name] = limit;
                    }
                }
            }
        }
        let pod = Pod::decode(&serde_json::to_vec(&template)?)?;
        Ok(quota::explain::without_room_for(reader, &self.meta.key.namespace, &pod, is_as_written)
            .await
            .unwrap_or_default())
    }
}

/// Admission gives its reason only in words.
pub(crate) fn refused(subject: &Subject, what: &str, words: &str, since: Option<Timestamp>) -> Finding {
    let (reason, advice) =
        if ["exceeded quota", "failed quota", "for quota"].iter().any(|it| words.contains(it)) {
            (Reason::Quota, "raise that quota, free some of it, or ask for what it requires")
        } else if ["forbidden", "denied", "is invalid", "webhook"].iter().any(|it| words.contains(it)) {
            (
                Reason::AdmissionRefused,
                "change the template, or the policy or webhook that is named; it is tried again by itself",
            )
        } else {
            (Reason::Unknown, "read the API server's log; it is tried again by itself")
        };
    subject
        .has(reason, format!("was refused {what}, when last recorded: {words}"))
        .since(since)
        .advice(advice)
}
