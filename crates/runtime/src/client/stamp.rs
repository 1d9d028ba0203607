//! The term, written on each request, so that the API server can refuse it once that term is over.
//!
//! A request has no field for this, but admission sees its user's extras. So a write impersonates the very
//! identity that it would have had anyway, with the term added.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;

use super::Error;

pub(crate) const LEASE_EXTRA: &str = "regent-lease";
pub(crate) const HOLDER_EXTRA: &str = "regent-holder";
pub(crate) const TERM_EXTRA: &str = "regent-term";

const USER: HeaderName = HeaderName::from_static("impersonate-user");
const GROUP: HeaderName = HeaderName::from_static("impersonate-group");

/// How gated writes go out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stamping {
    #[default]
    Plain,
    /// Stamped. The manager's own identity is this one.
    As(Arc<Principal>),
    /// Not at all, for now.
    Held,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Principal {
    pub(crate) username: String,
    /// Impersonating drops one's groups. These are the ones that the server does not add back by itself.
    pub(crate) groups: Vec<String>,
}

impl Principal {
    pub(crate) fn new(username: String, mut groups: Vec<String>) -> Self {
        groups.retain(|group| group != "system:authenticated");
        let mut principal = Self { username, groups };
        let is_implied = |group: &String| group.starts_with("system:serviceaccounts");
        if principal.service_account().is_some() && principal.groups.iter().all(is_implied) {
            principal.groups.clear();
        }
        principal
    }

    pub(crate) fn reviewed(review: SelfSubjectReview) -> Self {
        let user = review.status.and_then(|status| status.user_info).unwrap_or_default();
        Self::new(user.username.unwrap_or_default(), user.groups.unwrap_or_default())
    }

    pub(crate) fn of_service_account(namespace: &str, name: &str) -> Self {
        Self { username: format!("system:serviceaccount:{namespace}:{name}"), groups: Vec::new() }
    }

    /// Its Namespace and name, if it is one.
    pub(crate) fn service_account(&self) -> Option<(&str, &str)> {
        self.username.strip_prefix("system:serviceaccount:")?.split_once(':')
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Stamp {
    /// `namespace/name`.
    pub(crate) lease: String,
    pub(crate) holder: Arc<str>,
    /// The Lease's resourceVersion when the term began.
    pub(crate) term: Arc<str>,
    /// What the server says when the fence refuses a write.
    pub(crate) refusal: String,
}

impl Stamp {
    pub(crate) fn add_to(&self, headers: &mut HeaderMap, principal: &Principal) -> Result<(), http::Error> {
        headers.insert(USER, value(&principal.username)?);
        headers.remove(GROUP);
        for group in &principal.groups {
            headers.append(GROUP, value(group)?);
        }
        self.add_term_to(headers)
    }

    /// For a request that impersonates already.
    pub(super) fn add_term_to(&self, headers: &mut HeaderMap) -> Result<(), http::Error> {
        for (extra, text) in
            [(LEASE_EXTRA, &*self.lease), (HOLDER_EXTRA, &self.holder), (TERM_EXTRA, &self.term)]
        {
            headers.insert(HeaderName::try_from(format!("impersonate-extra-{extra}"))?, value(text)?);
        }
        Ok(())
    }

    /// Compares the whole cause. Other refusals quote users' text, so a search would let anyone who can write
    /// a pod template end the process.
    pub(crate) fn was_refused(&self, error: &Error) -> bool {
        let details = error.status().and_then(|status| status.details.as_ref());
        let is_ours = |causes: &[kube::core::response::StatusCause]| {
            causes.iter().any(|cause| cause.message == self.refusal)
        };
        error.has_code(StatusCode::FORBIDDEN) && details.is_some_and(|details| is_ours(&details.causes))
    }
}

fn value(text: &str) -> Result<HeaderValue, http::Error> {
    Ok(HeaderValue::from_bytes(text.as_bytes())?)
}

pub(super) fn impersonates(headers: &HeaderMap) -> bool {
    headers.keys().any(|name| name.as_str().starts_with("impersonate-"))
}

/// The server does not, or not yet, let us impersonate.
pub(crate) fn is_impersonation_refusal(error: &Error) -> bool {
    let subjects = ["users", "groups", "serviceaccounts", "userextras"];
    error.has_code(StatusCode::FORBIDDEN)
        && error.status().is_some_and(|status| {
            status.details.as_ref().is_some_and(|details| subjects.contains(&details.kind.as_str()))
                && status.message.contains("cannot impersonate resource")
        })
}
