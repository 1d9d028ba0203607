//! One look at whether writes may be stamped, and whether a stale stamp is refused.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use k8s_openapi::api::coordination::v1::Lease;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{FenceManifest, FenceState, Fencing, refusal};
use crate::client::{
    ACCOUNT_NAMESPACE, Client, Error, HOLDER_EXTRA, LEASE_EXTRA, Principal, Resource, Stamp, TERM_EXTRA,
    is_impersonation_refusal, request,
};
use crate::election::Election;

/// No replica's identity looks like this.
const NOBODY: &str = "probe";
const AGAIN: Duration = Duration::from_millis(5);

pub(in crate::election) struct Probe {
    pub(in crate::election) client: Client,
    pub(in crate::election) election: Election,

    /// The controllers' accounts, which stamped writes impersonate.
    pub(in crate::election) accounts: Vec<&'static str>,
    /// Whether the writes are another program's, whose accounts are not known.
    pub(in crate::election) relays: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Finding {
    /// We may not impersonate `subject`. A server that is still reading the roles gives every answer but a
    /// plain no to the first question.
    Absent {
        subject: String,
        is_plain_no: bool,
    },
    /// There is no Lease to judge a stamp by.
    Untestable(Arc<Principal>),
    NotEnforced(Arc<Principal>),
    Live(Arc<Principal>),
}

impl Finding {
    fn doubtful_absence(subject: &str) -> Self {
        Self::Absent { subject: subject.into(), is_plain_no: false }
    }

    pub(super) fn state(&self) -> FenceState {
        match self {
            Self::Absent { .. } => FenceState::Absent,
            Self::Untestable(_) | Self::NotEnforced(_) => FenceState::NotEnforced,
            Self::Live(_) => FenceState::Live,
        }
    }

    pub(super) fn principal(&self) -> Option<&Arc<Principal>> {
        match self {
            Self::Absent { .. } => None,
            Self::Untestable(principal) | Self::NotEnforced(principal) | Self::Live(principal) => {
                Some(principal)
            }
        }
    }
}

impl Probe {
    /// `known` is our identity, if there is no reason to ask again what it may do. `version` is the Lease's, if
    /// there is one.
    pub(super) async fn look(
        &self,
        known: Option<Arc<Principal>>,
        version: Option<Arc<str>>,
    ) -> Result<Finding, Error> {
        let principal = match known {
            Some(principal) => principal,
            None => match self.who_may_be_stamped().await {
                Ok(Ok(principal)) => Arc::new(principal),
                Ok(Err(absent)) => return Ok(absent),
                Err(error) if is_verdict(&error) => {
                    return Ok(Finding::doubtful_absence("anything, or even ask"));
                }
                Err(error) => return Err(error),
            },
        };
        let Some(version) = version else {
            // Such a replica does not campaign before the verdict, and there is none without a Lease.
            if self.election.fencing == Fencing::Required {
                match self.client.call(self.creation("")?).await {
                    Err(error) if !error.is_already_exists() => return Err(error),
                    _ => {}
                }
            }
            return Ok(Finding::Untestable(principal));
        };
        self.try_stale_stamp(principal, version).await
    }

    /// Until the server's copy of the Lease is at `version` or later, or the server cannot say.
    pub(in crate::election) async fn until_reached(&self, principal: Arc<Principal>, version: &Arc<str>) {
        while let Ok(Finding::NotEnforced(_)) = self.try_stale_stamp(principal.clone(), version.clone()).await
        {
            tokio::time::sleep(AGAIN).await;
        }
    }

    fn creation(&self, dry_run: &str) -> Result<Request<Bytes>, Error> {
        let lease = &self.election.lease;
        let leases = Resource::of::<Lease>().collection(&lease.namespace).query("dryRun", dry_run);
        request(Method::POST, &leases, json!({"metadata": {"name": lease.name}}).to_string())
    }

    async fn try_stale_stamp(&self, principal: Arc<Principal>, term: Arc<str>) -> Result<Finding, Error> {
        // Creating its Lease is the one write that every candidate may make. Admission comes before the clash.
        let (lease, mut dry_run) = (&self.election.lease, self.creation("All")?);
        let stamp = Stamp { lease: lease.to_string(), holder: NOBODY.into(), term, refusal: refusal(lease) };
        stamp.add_to(dry_run.headers_mut(), &principal)?;
        match self.client.call(dry_run).await {
            Err(error) if stamp.was_refused(&error) => Ok(Finding::Live(principal)),
            Err(error) if is_impersonation_refusal(&error) => Ok(Finding::doubtful_absence("ourselves")),
            Err(error) if !is_verdict(&error) => Err(error),
            _ => Ok(Finding::NotEnforced(principal)),
        }
    }

    /// Our own identity, or the first thing that we may not impersonate. It asks instead of trying, because
    /// a refused impersonation every few seconds would look like an attack in the audit log.
    async fn who_may_be_stamped(&self) -> Result<Result<Principal, Finding>, Error> {
        let extra = |name, value: &str| json!({"group": "authentication.k8s.io", "resource": "userextras", "subresource": name, "name": value});
        let account = |namespace: &str, name: &str| json!({"resource": "serviceaccounts", "namespace": namespace, "name": name});
        if !self.may_impersonate(extra(LEASE_EXTRA, &self.election.lease.to_string())).await? {
            return Ok(Err(Finding::Absent {
                subject: format!("the user extra {LEASE_EXTRA}"),
                is_plain_no: true,
            }));
        }
        let principal = self.who_we_are().await?;
        let mut needed = vec![(
            format!("the user {:?}", principal.username),
            match principal.service_account() {
                Some((namespace, name)) => account(namespace, name),
                None => json!({"resource": "users", "name": principal.username}),
            },
        )];
        needed.extend(
            [HOLDER_EXTRA, TERM_EXTRA].map(|name| (format!("the user extra {name}"), extra(name, NOBODY))),
        );
        needed.extend(
            principal
                .groups
                .iter()
                .map(|name| (format!("the group {name:?}"), json!({"resource": "groups", "name": name}))),
        );
        needed.extend(
            self.accounts
                .iter()
                .map(|name| (format!("the ServiceAccount {name}"), account(ACCOUNT_NAMESPACE, name))),
        );
        for (subject, attributes) in needed {
            if !self.may_impersonate(attributes).await? {
                return Ok(Err(Finding::doubtful_absence(&subject)));
            }
        }
        Ok(Ok(principal))
    }

    /// The command that installs the fence for this replica.
    pub(super) async fn remedy(&self) -> String {
        let identity = self.who_we_are().await.unwrap_or_else(|_| Principal::new("USER".into(), Vec::new()));
        let manifest = FenceManifest::new(&self.election, &identity.username).groups(identity.groups);
        let manifest = manifest.service_accounts(self.accounts.clone());
        format!("run `{}`", if self.relays { manifest.command_with("") } else { manifest.command() })
    }

    async fn who_we_are(&self) -> Result<Principal, Error> {
        self.review(Resource::of::<SelfSubjectReview>(), json!({})).await.map(Principal::reviewed)
    }

    async fn may_impersonate(&self, mut attributes: Value) -> Result<bool, Error> {
        attributes["verb"] = "impersonate".into();
        let question = json!({"spec": {"resourceAttributes": attributes}});
        let review: SelfSubjectAccessReview =
            self.review(Resource::of::<SelfSubjectAccessReview>(), question).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }

    async fn review<T: DeserializeOwned>(&self, resource: Resource, question: Value) -> Result<T, Error> {
        let answer =
            self.client.call(request(Method::POST, &resource.collection(""), question.to_string())?).await?;
        Ok(serde_json::from_slice(&answer)?)
    }
}

/// Whether the server considered the request, as opposed to being unable to.
fn is_verdict(error: &Error) -> bool {
    error.status().is_some_and(|status| matches!(status.code, 403 | 404 | 409 | 422))
}
