//! Who is calling, and whether they may. Both questions go to the API server, and no answer means no.

mod authentication;
mod authorization;
mod certificate;
mod front_proxy;
mod lookup;
mod refusal;
mod reviews;
mod trust;

use std::collections::BTreeMap;
use std::sync::Arc;

use http::request::Parts;

use self::authentication::Authenticator;
use self::authorization::Authorizer;
pub(crate) use self::authorization::OpenPath;
use self::refusal::Refusal;
pub(super) use self::trust::Trust;
use super::Options;
use regent_base::lifecycle::Scope;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct User {
    name: String,
    uid: Option<String>,
    groups: Vec<String>,
    extra: BTreeMap<String, Vec<String>>,
}

pub(super) struct Guard {
    authenticator: Authenticator,
    authorizer: Authorizer,
}

impl Guard {
    pub(super) fn start(
        scope: &Scope,
        options: &Options,
        trust: Trust,
        authentication: Option<kube::Client>,
        authorization: Option<kube::Client>,
    ) -> Self {
        let trust = Arc::new(trust);
        lookup::start(scope, &options.authentication, &trust, authentication.clone());
        if authorization.is_none() {
            tracing::warn!("without --authorization-kubeconfig, only system:masters can read /metrics");
        }
        Self {
            authenticator: Authenticator::new(trust, authentication, options.authentication.token_ttl),
            authorizer: Authorizer::new(authorization, options.authorization.clone()),
        }
    }

    pub(super) async fn admit(&self, request: &Parts) -> Result<(), Refusal> {
        // Before authentication, so that a probe that carries a token does not depend on the API server.
        if self.authorizer.is_open(request.uri.path()) {
            return Ok(());
        }
        let user = self.authenticator.identify(request).await?;
        self.authorizer.permit(user, &request.method, request.uri.path()).await
    }
}
