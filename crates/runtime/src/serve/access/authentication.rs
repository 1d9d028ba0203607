//! Who is calling: the first of a front proxy, a client certificate and a bearer token that names a user.

use std::sync::Arc;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::request::Parts;
use k8s_openapi::api::authentication::v1::TokenReview;
use kube::api::{Api, PostParams};
use regent_base::serve::PeerChain;
use serde_json::json;

use super::refusal::Refusal;
use super::reviews::Reviews;
use super::{Trust, User};

const ANONYMOUS: &str = "system:anonymous";
const AUTHENTICATED: &str = "system:authenticated";
const UNAUTHENTICATED: &str = "system:unauthenticated";

/// What one kind of credential says about a request.
enum Finding {
    Names(User),
    Invalid,
    Absent,
}

pub(super) struct Authenticator {
    trust: Arc<Trust>,
    api: Option<Api<TokenReview>>,
    tokens: Reviews<Option<User>>,
    ttl: Duration,
}

impl Authenticator {
    pub(super) fn new(trust: Arc<Trust>, client: Option<kube::Client>, ttl: Duration) -> Self {
        Self { trust, api: client.map(Api::all), tokens: Reviews::new(), ttl }
    }

    /// A caller without credentials is anonymous. One with only bad credentials is refused.
    pub(super) async fn identify(&self, request: &Parts) -> Result<User, Refusal> {
        let certificate = match self.by_certificate(request).await {
            Finding::Names(user) => return Ok(authenticated(user)),
            other => other,
        };
        match (certificate, self.by_token(request).await) {
            (_, Finding::Names(user)) => Ok(authenticated(user)),
            (Finding::Absent, Finding::Absent) => {
                Ok(User { name: ANONYMOUS.into(), groups: vec![UNAUTHENTICATED.into()], ..User::default() })
            }
            _ => Err(Refusal::Unauthorized),
        }
    }

    async fn by_certificate(&self, request: &Parts) -> Finding {
        let chain = request.extensions.get::<PeerChain>().and_then(|chain| chain.0.split_first());
        let Some((leaf, intermediates)) = chain else { return Finding::Absent };
        let trusted = self.trust.current().await;
        let mut finding = Finding::Absent;
        if let Some(proxy) = trusted.proxy {
            if !proxy.authority.verify(leaf, intermediates).is_ok_and(|peer| proxy.headers.allows(&peer.name))
            {
                finding = Finding::Invalid;
            } else if let Some(user) = proxy.headers.user(&request.headers) {
                return Finding::Names(user);
            }
        }
        match trusted.clients.map(|authority| authority.verify(leaf, intermediates)) {
            Some(Ok(user)) if !user.name.is_empty() => Finding::Names(user),
            Some(Err(error)) => {
                tracing::debug!(%error, "a client certificate is not trusted");
                Finding::Invalid
            }
            _ => finding,
        }
    }

    async fn by_token(&self, request: &Parts) -> Finding {
        let (Some(api), Some(token)) = (&self.api, bearer_token(request)) else { return Finding::Absent };
        let review = async { Ok((review(api, token).await?, self.ttl)) };
        match self.tokens.answer(token.as_bytes(), review).await {
            Ok(user) => user.map_or(Finding::Invalid, Finding::Names),
            Err(error) => {
                tracing::warn!(%error, "cannot create a TokenReview; check --authentication-kubeconfig");
                Finding::Invalid
            }
        }
    }
}

async fn review(api: &Api<TokenReview>, token: &str) -> kube::Result<Option<User>> {
    // Built from JSON because whether `token` is optional depends on k8s-openapi's version feature.
    let question = serde_json::from_value(json!({"metadata": {}, "spec": {"token": token}}));
    let answer = api.create(&PostParams::default(), &question.map_err(kube::Error::SerdeError)?).await?;
    let user =
        answer.status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user);
    Ok(user.map(|user| User {
        name: user.username.unwrap_or_default(),
        uid: user.uid,
        groups: user.groups.unwrap_or_default(),
        extra: user.extra.unwrap_or_default(),
    }))
}

fn bearer_token(request: &Parts) -> Option<&str> {
    let mut words = request.headers.get(AUTHORIZATION)?.to_str().ok()?.trim().split(' ');
    let (scheme, token) = (words.next()?, words.next()?);
    (scheme.eq_ignore_ascii_case("bearer") && !token.is_empty()).then_some(token)
}

fn authenticated(mut user: User) -> User {
    let settled = user.groups.iter().any(|group| group == AUTHENTICATED || group == UNAUTHENTICATED);
    if !settled && user.name != ANONYMOUS {
        user.groups.push(AUTHENTICATED.into());
    }
    user
}
