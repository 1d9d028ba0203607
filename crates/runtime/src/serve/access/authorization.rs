//! Whether a user may read a path.

use std::str::FromStr;

use http::Method;
use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::api::{Api, PostParams};

use super::User;
use super::refusal::Refusal;
use super::reviews::Reviews;
use crate::serve::Authorization;

/// Allowed everything without a review, so that an administrator gets in while the API server is down.
const MASTERS: &str = "system:masters";

/// A path that anyone may read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OpenPath {
    Exact(String),
    Prefix(String),
}

impl FromStr for OpenPath {
    type Err = &'static str;

    fn from_str(pattern: &str) -> Result<Self, Self::Err> {
        let path = format!("/{}", pattern.strip_prefix('/').unwrap_or(pattern));
        match path.split_once('*') {
            None => Ok(Self::Exact(path)),
            Some((prefix, "")) => Ok(Self::Prefix(prefix.into())),
            Some(_) => Err("use * only at the end of a path"),
        }
    }
}

#[derive(Clone)]
enum Verdict {
    Allowed,
    Denied(Option<String>),
}

pub(super) struct Authorizer {
    api: Option<Api<SubjectAccessReview>>,
    options: Authorization,
    verdicts: Reviews<Verdict>,
}

impl Authorizer {
    pub(super) fn new(client: Option<kube::Client>, options: Authorization) -> Self {
        Self { api: client.map(Api::all), options, verdicts: Reviews::new() }
    }

    pub(super) fn is_open(&self, path: &str) -> bool {
        self.options.open_paths.iter().any(|open| match open {
            OpenPath::Exact(exact) => path == exact,
            OpenPath::Prefix(prefix) => path.starts_with(prefix),
        })
    }

    pub(super) async fn permit(&self, user: User, method: &Method, path: &str) -> Result<(), Refusal> {
        if user.groups.iter().any(|group| group == MASTERS) {
            return Ok(());
        }
        let verb = method.as_str().to_ascii_lowercase();
        let spec = SubjectAccessReviewSpec {
            user: Some(user.name.clone()),
            uid: user.uid,
            groups: Some(user.groups),
            extra: Some(user.extra),
            non_resource_attributes: Some(NonResourceAttributes {
                path: Some(path.into()),
                verb: Some(verb.clone()),
            }),
            resource_attributes: None,
        };
        match self.review(spec).await? {
            Verdict::Allowed => Ok(()),
            Verdict::Denied(reason) => {
                Err(Refusal::Forbidden { user: user.name, verb, path: path.into(), reason })
            }
        }
    }

    async fn review(&self, spec: SubjectAccessReviewSpec) -> Result<Verdict, Refusal> {
        let Some(api) = &self.api else { return Ok(Verdict::Denied(None)) };
        let question = serde_json::to_vec(&spec).map_err(|_| Refusal::Undecided)?;
        let ask = async {
            let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
            let status = api.create(&PostParams::default(), &review).await?.status.unwrap_or_default();
            Ok(if status.allowed && status.denied != Some(true) {
                (Verdict::Allowed, self.options.allowed_ttl)
            } else {
                (Verdict::Denied(status.reason.filter(|reason| !reason.is_empty())), self.options.denied_ttl)
            })
        };
        self.verdicts.answer(&question, ask).await.map_err(|error| {
            tracing::warn!(%error, "cannot create a SubjectAccessReview; check --authorization-kubeconfig");
            Refusal::Undecided
        })
    }
}
