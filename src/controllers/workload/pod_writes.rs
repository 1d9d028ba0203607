//! Creates and deletes an owner's pods in bulk, and tells its users through events.

use std::sync::Arc;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::ownership::controller_reference;
use super::pod::Pod;
use super::template::{NAME_ALPHABET, Template};
use super::unconfirmed::Unconfirmed;
use crate::cache::{METADATA_LIST, Meta, Metadata, Owner};
use crate::client::{Error, MAX_IN_FLIGHT, Resource};
use crate::reconcile::{Context, Subject};

const SUFFIX: usize = 5;
/// A pod's name becomes its host name.
const LONGEST_NAME: usize = 63;

pub(crate) struct PodWrites<'a> {
    context: &'a Context,
    owner: &'a Meta,
    reference: Owner,
    subject: Subject,
    pods: Resource,
}

#[derive(Serialize)]
struct NewPod<'a> {
    metadata: NewMeta<'a>,
    spec: &'a RawValue,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
struct NewMeta<'a> {
    name: &'a str,
    generate_name: &'a str,
    labels: &'a Value,
    annotations: &'a Value,
    finalizers: &'a Value,
    owner_references: [&'a Owner; 1],
}

impl<'a> PodWrites<'a> {
    pub(crate) fn new(context: &'a Context, resource: &Resource, owner: &'a Meta) -> Self {
        let (reference, subject) = (controller_reference(resource, owner), Subject::new(resource, owner));
        Self { context, owner, reference, subject, pods: Resource::of::<v1::Pod>() }
    }

    /// Creates in batches that double from one, and stops at the first with a failure: a quota or a bad
    /// template then costs one refused request and not `count` of them.
    pub(crate) async fn create(
        &self,
        template: &Template,
        count: usize,
        unconfirmed: &Unconfirmed,
    ) -> Result<(), Error> {
        let prefix = name_prefix(&self.owner.key.name);
        let spec = to_raw_value(&template.0["spec"])?;
        let metadata = NewMeta {
            name: "",
            generate_name: &prefix,
            labels: &template.0["metadata"]["labels"],
            annotations: &template.0["metadata"]["annotations"],
            finalizers: &template.0["metadata"]["finalizers"],
            owner_references: [&self.reference],
        };
        let (mut left, mut batch) = (count, 1);
        while left > 0 {
            let creates = (0..batch.min(left)).map(|_| self.create_one(metadata, &spec, unconfirmed));
            match all(creates.collect()).await {
                // The owner is about to go too.
                Err(error) if error.is_namespace_terminating() => break,
                other => other?,
            }
            (left, batch) = (left.saturating_sub(batch), batch * 2);
        }
        Ok(())
    }

    async fn create_one(
        &self,
        metadata: NewMeta<'_>,
        spec: &RawValue,
        unconfirmed: &Unconfirmed,
    ) -> Result<(), Error> {
        let Context { api, events, .. } = self.context;
        let mut earlier = unconfirmed.take_name(self.owner);
        loop {
            let name = earlier.clone().unwrap_or_else(|| generate_name(metadata.generate_name));
            let pod = NewPod { metadata: NewMeta { name: &name, ..metadata }, spec };
            let outcome = match api.create(self.pods.collection(&self.owner.key.namespace), &pod).await {
                Ok(_) => Ok(true),
                Err(error) if error.is_already_exists() && earlier.is_some() => {
                    self.await_existing(&name).await
                }
                // Two random names met.
                Err(error) if error.is_already_exists() => Ok(false),
                Err(error) => Err(error),
            };
            match outcome {
                Ok(true) => {
                    events.note(&self.subject, "SuccessfulCreate", format!("Created pod: {name}"));
                    return Ok(());
                }
                Ok(false) => earlier = None,
                Err(error) => {
                    if earlier.is_some() || error.outcome_is_unknown() {
                        unconfirmed.keep_name(self.owner, name);
                    }
                    if !error.is_namespace_terminating() && !matches!(error, Error::Stopping) {
                        events.warn(&self.subject, "FailedCreate", format!("Error creating: {error}"));
                    }
                    return Err(error);
                }
            }
        }
    }

    /// Makes our key wait for a pod that an earlier attempt created. Returns whether it is there and ours.
    async fn await_existing(&self, name: &str) -> Result<bool, Error> {
        #[derive(Deserialize)]
        struct List {
            items: Option<Vec<Metadata>>,
        }
        // Stock's roles may list pods, but not get one.
        let path = self.pods.collection(&self.owner.key.namespace).named(name);
        let list: List =
            serde_json::from_slice(&self.context.api.get_as(path.clone(), METADATA_LIST).await?)?;
        let ours = list.items.into_iter().flatten().find(|pod| pod.0.controller() == Some(&self.reference));
        let version = ours.and_then(|pod| pod.0.version.number());
        version.inspect(|&version| self.context.api.await_version(&path, version));
        Ok(version.is_some())
    }

    pub(crate) async fn delete(&self, pods: &[Arc<Pod>], unconfirmed: &Unconfirmed) -> Result<(), Error> {
        all(pods.iter().map(|pod| self.delete_one(&pod.meta, unconfirmed)).collect()).await
    }

    async fn delete_one(&self, pod: &Meta, unconfirmed: &Unconfirmed) -> Result<(), Error> {
        let Context { api, events, .. } = self.context;
        let outcome =
            api.delete(self.pods.object(&pod.key.namespace, &pod.key.name), &pod.uid, None, None).await;
        match &outcome {
            Ok(true) => {
                events.note(&self.subject, "SuccessfulDelete", format!("Deleted pod: {}", pod.key.name))
            }
            Ok(false) | Err(Error::Stopping) => {}
            Err(error) => events.warn(&self.subject, "FailedDelete", format!("Error deleting: {error}")),
        }
        if outcome.as_ref().is_err_and(Error::outcome_is_unknown) {
            unconfirmed.keep_delete(self.owner, &pod.uid);
        }
        outcome.map(drop)
    }
}

/// Runs every write to its end, since one that is dropped half way has an unknown outcome. Returns the first
/// failure.
async fn all(writes: Vec<impl Future<Output = Result<(), Error>>>) -> Result<(), Error> {
    let outcomes = stream::iter(writes).buffer_unordered(MAX_IN_FLIGHT / 2);
    outcomes.fold(Ok(()), |first, next| std::future::ready(first.and(next))).await
}

fn name_prefix(owner: &str) -> String {
    if owner.len() < 253 { format!("{owner}-") } else { owner.into() }
}

/// A name such as the server would make from `prefix`.
pub(super) fn generate_name(prefix: &str) -> String {
    let suffix = std::iter::repeat_with(|| char::from(NAME_ALPHABET[fastrand::usize(..NAME_ALPHABET.len())]));
    prefix.chars().take(LONGEST_NAME - SUFFIX).chain(suffix.take(SUFFIX)).collect()
}
