//! Why work that is due has not been done: nobody leads, or the leader does not run that controller.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{coordination, core};
use regent_runtime::Key;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Explainer, Finding, Found, Narrow, Reader, Reason, Subject, viewed};
use crate::Selection;
use crate::object::{Indexed, Object};
use crate::registry::ControllerSpec;

const NAMESPACE: &str = "kube-system";
const STOCK: &str = "kube-controller-manager";
/// The server tells its time in whole seconds.
const CLOCK_ERROR: i64 = 2;

pub(super) type Lease = Object<Spec, IgnoredAny, Annotations>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    holder_identity: String,
    lease_duration_seconds: i64,
    renew_time: Option<Timestamp>,
}

impl Indexed for Spec {}

#[derive(Default, Deserialize)]
pub(super) struct Annotations {
    #[serde(rename = "kube-regent/controllers")]
    controllers: Option<String>,
    #[serde(rename = "kube-regent/handover")]
    handover: Option<String>,
}

/// What a Regent leader records. Stock keeps it on the Lease, so it counts only for its `holder`.
#[derive(Deserialize)]
struct ControllerClaim {
    holder: String,
    controllers: Vec<String>,
    #[serde(default)]
    deadline: i64,
}

impl Lease {
    fn subject(&self) -> Subject {
        Subject::of::<coordination::v1::Lease>(&self.meta.key)
    }

    fn claim(&self) -> Option<ControllerClaim> {
        let claim: ControllerClaim = serde_json::from_str(self.annotations.controllers.as_ref()?).ok()?;
        (claim.holder == self.spec.holder_identity).then_some(claim)
    }

    /// `None` while it is held.
    fn vacancy(&self, now: Timestamp) -> Option<Finding> {
        let Spec { holder_identity: holder, lease_duration_seconds, renew_time } = &self.spec;
        let seconds =
            self.claim().map_or(0, |it| it.deadline).max(*lease_duration_seconds).saturating_add(CLOCK_ERROR);
        let message = match renew_time.filter(|_| !holder.is_empty()) {
            Some(renewed) if now.duration_since(renewed) <= SignedDuration::from_secs(seconds) => {
                return None;
            }
            Some(_) => format!("has no leader: {holder} has stopped renewing it"),
            None => "has no leader: it was released, and nobody has taken it".into(),
        };
        let advice =
            "start a replica of the program that holds it; if one runs, its log says why it does not lead";
        Some(self.subject().has(Reason::NoLeader, message).since(*renew_time).advice(advice))
    }
}

pub(crate) const EXPLAIN: Explainer = |reader, kind, key| viewed(reader, kind, key, explain);

async fn explain(reader: &Reader, subject: &Subject, lease: &Lease) -> Found {
    Ok(lease
        .vacancy(reader.now)
        .unwrap_or_else(|| subject.says(format!("is held by {}", lease.spec.holder_identity))))
}

fn stocks_lease() -> Subject {
    Subject::of::<coordination::v1::Lease>(&Key::new(NAMESPACE, STOCK))
}

impl Reader {
    async fn managers(&self) -> Found<Vec<Arc<Lease>>> {
        let is_managers = |Object { meta, annotations, .. }: &Lease| {
            &*meta.key.name == STOCK || annotations.controllers.is_some() || annotations.handover.is_some()
        };
        self.list::<coordination::v1::Lease, _>(NAMESPACE, Narrow::All, is_managers).await
    }

    /// If a manager has led, and none does now.
    pub(super) async fn leaderless(&self) -> Option<Finding> {
        let vacancies =
            self.managers().await.ok()?.iter().map(|it| it.vacancy(self.now)).collect::<Option<Vec<_>>>();
        vacancies?.into_iter().max_by_key(|it| it.since)
    }

    /// Another component's, such as the scheduler's.
    pub(super) async fn vacancy_of(&self, name: &str) -> Found<Option<Finding>> {
        let lease = self.get::<coordination::v1::Lease, Lease>(&Key::new(NAMESPACE, name)).await?;
        Ok(lease.and_then(|lease| lease.vacancy(self.now)))
    }

    /// Only if it is certain that nobody runs `controller`.
    pub(crate) async fn absence_of(&self, controller: &ControllerSpec) -> Option<Finding> {
        let leases = self.managers().await.ok().filter(|leases| !leases.is_empty())?;
        Some(self.standing(&leases, controller.name, "").await)
            .filter(|it| it.reason != Some(Reason::Unknown))
    }

    /// The cause of `controller`'s not having done what its plan calls for. `work` follows the word "to".
    pub(crate) async fn overdue(&self, controller: &ControllerSpec, work: &str) -> Finding {
        let found = async { Ok(self.standing(&self.managers().await?, controller.name, work).await) };
        let mut finding = stocks_lease().or_unread(found.await);
        if finding.reason != Some(Reason::Unknown) {
            finding.message += &format!("; {} has yet to {work}", controller.name);
        }
        finding
    }

    async fn standing(&self, leases: &[Arc<Lease>], controller: &str, work: &str) -> Finding {
        let (mut vacancy, mut off) = (None, None);
        for lease in leases {
            let holder = &lease.spec.holder_identity;
            let recorded = lease.claim().map(|it| it.controllers.iter().any(|name| name == controller));
            if let Some(finding) = lease.vacancy(self.now) {
                let is_its_own = recorded.unwrap_or(&*lease.meta.key.name == STOCK || leases.len() == 1);
                vacancy = vacancy.or(is_its_own.then_some(finding));
                continue;
            }
            let advice = match recorded {
                Some(_) => "ask again; if it lasts, `regent status` on the leader gives the key's error",
                None => "ask again; if it lasts, read the leader's log, and check its --controllers",
            };
            if recorded.is_none() && !self.is_off_by_flags(holder, controller).await || recorded == Some(true)
            {
                let message =
                    format!("is held by {holder}, and {controller} has yet to {work}; the cause is unknown");
                return lease.subject().has(Reason::Unknown, message).advice(advice);
            }
            let finding = lease.subject().has(
                Reason::ControllerOff,
                format!("is held by {holder}, which does not run that controller"),
            );
            off = Some(finding.advice(format!("add {controller} to the leader's --controllers")));
        }
        vacancy.or(off).unwrap_or_else(|| {
            stocks_lease()
                .has(
                    Reason::NoLeader,
                    "is not held, so no manager leads, unless one runs with --leader-elect=false",
                )
                .advice("start a controller manager; if one runs, read its log")
        })
    }

    /// Stock records nothing on its Lease, but its static pod shows its flags.
    async fn is_off_by_flags(&self, holder: &str, controller: &str) -> bool {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            node_name: String,
            containers: Vec<Container>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Container {
            command: Vec<String>,
            args: Vec<String>,
        }
        impl Indexed for Spec {}
        let host = holder.rsplit_once('_').map_or(holder, |(host, _)| host);
        let is_holder = |pod: &Object<Spec, IgnoredAny>| {
            pod.meta.labels.get("component") == Some(STOCK)
                && [&*pod.spec.node_name, &pod.meta.key.name].contains(&host)
        };
        let pods = self
            .list::<core::v1::Pod, _>(NAMESPACE, Narrow::Labels(format!("component={STOCK}")), is_holder)
            .await;
        let Ok([pod]) = pods.as_deref() else { return false };
        let words = pod.spec.containers.iter().flat_map(|it| it.command.iter().chain(&it.args));
        let entries =
            words.filter_map(|word| word.strip_prefix("--controllers=")).flat_map(|list| list.split(','));
        let entries = Vec::from_iter(entries.map(String::from));
        !entries.is_empty() && Selection::resolve(&entries).is_ok_and(|it| !it.all().contains(&controller))
    }
}
