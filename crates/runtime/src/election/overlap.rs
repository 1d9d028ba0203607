//! Which controllers a leader runs, as recorded on its Lease, so that leaders of other Leases can keep off them.
//!
//! Each leader looks after it has won. Of two that overlap, the later one therefore always sees the earlier, and
//! gives way. It is a guard against misconfiguration, and no lock: stock records nothing.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::List;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use regent_base::lifecycle::Moment;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::machine::Request;
use super::options::Timing;
use crate::cache::Key;
use crate::client::{Client, Error, Resource, request};

const ANNOTATION: &str = "kube-regent/controllers";
const FORMAT: u32 = 1;
/// A Lease that looks this stale even by another host's clock is not waited out at every takeover.
const LONG_DEAD: SignedDuration = SignedDuration::from_mins(10);

#[derive(Deserialize, Serialize)]
struct ControllerClaim {
    format: u32,
    /// Stock keeps annotations, so a claim counts only while its author holds the Lease.
    holder: String,
    /// The resourceVersion at which it won. Until its first renewal, that is the Lease's own.
    term: Option<u64>,
    controllers: Vec<String>,
    /// With a quick takeover, for how many seconds after a renewal the leader may go on, although its Lease has lapsed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    deadline: Option<u64>,
}

impl ControllerClaim {
    fn read(annotation: Option<&str>, holder: &str) -> Option<Self> {
        serde_json::from_str(annotation?).ok().filter(|claim: &Self| claim.holder == holder)
    }
}

/// Brings the annotation in line with what is `asked`.
pub(super) fn write(
    lease: &mut Value,
    asked: &Request,
    holder: &str,
    controllers: &[String],
    timing: Timing,
) {
    if controllers.is_empty() || matches!(asked, Request::Release(_)) {
        if let Some(Value::Object(annotations)) = lease.pointer_mut("/metadata/annotations") {
            annotations.remove(ANNOTATION);
        }
        return;
    }
    let recorded = ControllerClaim::read(lease["metadata"]["annotations"][ANNOTATION].as_str(), holder);
    let term = match asked {
        Request::Renew(base, _) => recorded.and_then(|claim| claim.term).or(base.version.parse().ok()),
        _ => None,
    };
    let deadline = timing.takeover().map(|_| timing.renew_deadline.as_secs_f64().ceil() as u64);
    let claim = ControllerClaim {
        format: FORMAT,
        holder: holder.into(),
        term,
        controllers: controllers.into(),
        deadline,
    };
    lease["metadata"]["annotations"][ANNOTATION] = serde_json::json!(claim).to_string().into();
}

/// The leader that was there first.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{holder} already runs it under the Lease {lease}")]
pub(crate) struct Rival {
    lease: Key,
    holder: String,
}

/// Looks at the other Leases of our Namespace.
pub(crate) struct OverlapCheck {
    pub(super) client: Client,
    pub(super) lease: Key,
    pub(super) term: Arc<str>,
    /// Each one's last renewal, and when we first saw that.
    pub(super) renewals: HashMap<String, (MicroTime, Moment)>,
}

impl OverlapCheck {
    /// The controllers that living leaders claimed before our term began.
    pub(crate) async fn taken(&mut self) -> Result<BTreeMap<String, Rival>, Error> {
        let path = Resource::of::<Lease>().collection(&self.lease.namespace);
        let leases: List<Lease> =
            serde_json::from_slice(&self.client.call(request(Method::GET, &path, "")?).await?)?;
        let before = std::mem::take(&mut self.renewals);
        let claims = leases.items.into_iter().filter_map(|lease| self.live_claim(lease, &before));
        Ok(claims
            .flat_map(|(rival, names)| names.into_iter().map(move |name| (name, rival.clone())))
            .collect())
    }

    fn live_claim(
        &mut self,
        Lease { metadata, spec }: Lease,
        before: &HashMap<String, (MicroTime, Moment)>,
    ) -> Option<(Rival, Vec<String>)> {
        let (name, spec) = (metadata.name.filter(|name| **name != *self.lease.name)?, spec?);
        let claim = ControllerClaim::read(
            metadata.annotations?.get(ANNOTATION).map(String::as_str),
            &spec.holder_identity?,
        )?;
        let term = claim.term.or(metadata.resource_version?.parse().ok())?;
        let (renewed, now) = (spec.renew_time?, Moment::now());
        let seen = before.get(&name).filter(|(known, _)| *known == renewed).map_or(now, |(_, seen)| *seen);
        let duration = Duration::from_secs(spec.lease_duration_seconds?.try_into().ok()?);
        let duration = duration.max(Duration::from_secs(claim.deadline.unwrap_or(0).min(i32::MAX as u64)));
        let is_long_dead =
            Timestamp::now().duration_since(renewed.0) > LONG_DEAD + duration.try_into().ok()?;
        self.renewals.insert(name.clone(), (renewed, seen));
        let rival = Rival { lease: self.lease.sibling(name), holder: claim.holder };
        (term < self.term.parse().ok()? && now.since(seen) < duration && !is_long_dead)
            .then_some((rival, claim.controllers))
    }
}
