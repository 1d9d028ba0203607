//! Creates and deletes an owner's pods in bulk, and tells its users through events.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1;
use regent_base::lifecycle::Moment;
use regent_runtime::api::{Error, Resource};
use regent_runtime::view::{Meta, Metadata, Owner, from_slice};
use regent_runtime::{Context, ObjectRef};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::bulk::{Tally, all, slow_start, slow_start_distinct};
use super::damper::Damper;
use super::ownership::controller_reference;
use super::pod::Pod;
use super::template::{NAME_ALPHABET, Template};
use super::unconfirmed::Unconfirmed;
use crate::accept::METADATA_LIST;

const SUFFIX: usize = 5;
/// A pod's name becomes its host name.
pub(crate) const LONGEST_PREFIX: usize = 63 - SUFFIX;

pub(crate) struct PodWrites<'a> {
    context: &'a Context,
    owner: &'a Meta,
    reference: Owner,
    subject: ObjectRef,
    pods: Resource,
}

/// What a pod is made from.
pub(crate) struct PodTemplate {
    pub(crate) prefix: String,
    /// The node or index that the pod is for. Pods with the same slot can stand in for each other.
    pub(crate) slot: String,
    metadata: Value,
    spec: Box<RawValue>,
}

impl PodTemplate {
    pub(crate) fn new(owner: &Meta, Template(mut template): Template) -> serde_json::Result<Self> {
        let name = &owner.key.name;
        let prefix = if name.len() < 253 { format!("{name}-") } else { name.to_string() };
        let spec = to_raw_value(&template["spec"])?;
        Ok(Self { prefix, slot: String::new(), metadata: template["metadata"].take(), spec })
    }

    /// The pod to send.
    pub(crate) fn pod<'a>(&'a self, name: &'a str, owner: &'a Owner) -> impl Serialize + Sync + 'a {
        let metadata = NewMeta {
            name,
            generate_name: &self.prefix,
            labels: &self.metadata["labels"],
            annotations: &self.metadata["annotations"],
            finalizers: &self.metadata["finalizers"],
            owner_references: [owner],
        };
        NewPod { metadata, spec: &self.spec }
    }
}

#[derive(Serialize)]
struct NewPod<'a> {
    metadata: NewMeta<'a>,
    spec: &'a RawValue,
}

#[derive(Serialize)]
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
        let (reference, subject) = (controller_reference(resource, owner), ObjectRef::new(resource, owner));
        Self { context, owner, reference, subject, pods: Resource::of::<v1::Pod>() }
    }

    /// Also returns when to come back for the pods that `damper` has held back.
    pub(crate) async fn create(
        &self,
        pod_templates: &[&PodTemplate],
        unconfirmed: &Unconfirmed,
        damper: &Damper,
    ) -> (Tally, Option<Duration>) {
        let Some(first) = pod_templates.first() else { return (Tally::NOTHING, None) };
        damper.begin(self.owner, pod_templates.iter().map(|pod_template| &*pod_template.slot), Moment::now());
        let creates = pod_templates
            .iter()
            .map(|pod_template| self.create_one(pod_template, unconfirmed, damper))
            .collect();
        let mut tally = if first.slot.is_empty() {
            slow_start(creates).await
        } else {
            slow_start_distinct(creates).await
        };
        // The owner is about to go too.
        if tally.outcome.as_ref().is_err_and(Error::is_namespace_terminating) {
            tally.outcome = Ok(());
        }
        let (held, wake) = damper.end(self.owner, &self.subject, self.context).unzip();
        tally.succeeded -= held.unwrap_or(0);
        (tally, wake)
    }

    async fn create_one(
        &self,
        pod_template: &PodTemplate,
        unconfirmed: &Unconfirmed,
        damper: &Damper,
    ) -> Result<(), Error> {
        let (api, events) = (self.context.api.brief(), &self.context.events);
        let mut earlier = unconfirmed.take_name(self.owner, &pod_template.slot);
        loop {
            let name = earlier.clone().unwrap_or_else(|| generate_name(&pod_template.prefix));
            if !damper.admit(self.owner, &pod_template.slot, &name, Moment::now()) {
                earlier
                    .into_iter()
                    .for_each(|name| unconfirmed.keep_name(self.owner, &pod_template.slot, name));
                return Ok(());
            }
            let created = api
                .create(
                    self.pods.collection(&self.owner.key.namespace),
                    &pod_template.pod(&name, &self.reference),
                )
                .await;
            let outcome = match created {
                Ok(_) => Ok(true),
                Err(error) if error.is_already_exists() && earlier.is_some() => {
                    self.await_existing(&name).await
                }
                // Two random names met.
                Err(error) if error.is_already_exists() => Ok(false),
                Err(error) => Err(error),
            };
            if !matches!(outcome, Ok(true)) {
                damper.retract(self.owner, &name);
            }
            match outcome {
                Ok(true) => {
                    events.note(&self.subject, "SuccessfulCreate", format!("Created pod: {name}"));
                    return Ok(());
                }
                Ok(false) => earlier = None,
                Err(error) => {
                    if earlier.is_some() || error.outcome_is_unknown() {
                        unconfirmed.keep_name(self.owner, &pod_template.slot, name);
                    }
                    if error.is_news() {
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
        let path = self.pods.collection(&self.owner.key.namespace).with_field("metadata.name", name);
        let list: List = from_slice(&self.context.api.get_as(path.clone(), METADATA_LIST).await?)?;
        let ours = list.items.into_iter().flatten().find(|pod| pod.0.controller() == Some(&self.reference));
        let version = ours.and_then(|pod| pod.0.version.number());
        version.inspect(|&version| self.context.api.await_version(&path, version));
        Ok(version.is_some())
    }

    pub(crate) async fn delete(&self, pods: &[Arc<Pod>], unconfirmed: &Unconfirmed) -> Result<(), Error> {
        all(pods.iter().map(|pod| self.delete_one(&pod.meta, unconfirmed)).collect()).await.outcome
    }

    async fn delete_one(&self, pod: &Meta, unconfirmed: &Unconfirmed) -> Result<(), Error> {
        let Context { api, events, .. } = self.context;
        let outcome =
            api.delete(self.pods.object(&pod.key.namespace, &pod.key.name), &pod.uid, None, None).await;
        match &outcome {
            Ok(true) => {
                events.note(&self.subject, "SuccessfulDelete", format!("Deleted pod: {}", pod.key.name))
            }
            Err(error) if error.is_news() => {
                events.warn(&self.subject, "FailedDelete", format!("Error deleting: {error}"))
            }
            _ => {}
        }
        if outcome.as_ref().is_err_and(Error::outcome_is_unknown) {
            unconfirmed.keep_delete(self.owner, &pod.uid);
        }
        outcome.map(drop)
    }
}

/// A name such as the server would make from `prefix`.
pub(super) fn generate_name(prefix: &str) -> String {
    let suffix = std::iter::repeat_with(|| char::from(NAME_ALPHABET[fastrand::usize(..NAME_ALPHABET.len())]));
    prefix.chars().take(LONGEST_PREFIX).chain(suffix.take(SUFFIX)).collect()
}

/// Like a generated name, but always the same for one `seed`.
pub(crate) fn derived_name(prefix: &str, seed: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, seed.as_bytes());
    let suffix = digest
        .as_ref()
        .iter()
        .map(|byte| char::from(NAME_ALPHABET[usize::from(*byte) % NAME_ALPHABET.len()]));
    // Many seeds may share a prefix that was cut, and there is no second try after a collision.
    let more = if prefix.len() > LONGEST_PREFIX { 10 } else { 0 };
    prefix.chars().take(LONGEST_PREFIX - more).chain(suffix.take(SUFFIX + more)).collect()
}
