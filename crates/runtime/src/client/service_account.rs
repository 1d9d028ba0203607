//! Short-lived tokens of a controller's own ServiceAccount, so that its stock role bounds what it can do.

use std::time::Duration;

use futures::future::BoxFuture;
use http::{HeaderValue, Method};
use k8s_openapi::api::core::v1;
use regent_base::lifecycle::Moment;
use serde_json::json;
use tokio::sync::Mutex;

use super::credentials::bearer;
use super::{Client, Error, Principal, Resource, journal, precondition, request};

pub(crate) const ACCOUNT_NAMESPACE: &str = "kube-system";
const ASKED_LIFE: Duration = Duration::from_secs(3600);

pub(super) struct ServiceAccount {
    name: String,
    /// The manager's own identity, which may create the account and its tokens.
    issuer: Client,
    token: Mutex<Option<Token>>,
}

struct Token {
    header: HeaderValue,
    renew_at: Moment,
}

impl ServiceAccount {
    pub(super) fn new(name: &str, issuer: Client) -> Self {
        Self { name: name.into(), issuer, token: Mutex::default() }
    }

    pub(super) fn principal(&self) -> Principal {
        Principal::of_service_account(ACCOUNT_NAMESPACE, &self.name)
    }

    /// Boxed because a request for a token is itself a request.
    pub(super) fn bearer(&self) -> BoxFuture<'_, Result<HeaderValue, Error>> {
        Box::pin(async {
            let mut token = self.token.lock().await;
            if let Some(token) = token.as_ref().filter(|token| Moment::now() < token.renew_at) {
                return Ok(token.header.clone());
            }
            // These are not the writes of the reconcile that happens to need them.
            let issued =
                journal::keep(precondition::with(None, self.issue())).await.0.map_err(
                    |error| match error {
                        Error::GateClosed | Error::Stopping => error,
                        // Not passed on as it is, or a 404 here would read as "the object is gone".
                        other => Error::NotSent(format!(
                            "cannot get a token for {ACCOUNT_NAMESPACE}/{}: {other}",
                            self.name
                        )),
                    },
                )?;
            Ok(token.insert(issued).header.clone())
        })
    }

    pub(super) async fn forget_token(&self) {
        *self.token.lock().await = None;
    }

    async fn issue(&self) -> Result<Token, Error> {
        let accounts = Resource::of::<v1::ServiceAccount>();
        let path = accounts.object(ACCOUNT_NAMESPACE, &self.name).join("token");
        let asked = json!({"spec": {"expirationSeconds": ASKED_LIFE.as_secs()}});
        let ask = request(Method::POST, &path, asked.to_string())?;
        let answer = match self.issuer.call(ask.clone()).await {
            Err(error) if error.is_not_found() => {
                let account = json!({"metadata": {"name": self.name}}).to_string();
                let create = request(Method::POST, &accounts.collection(ACCOUNT_NAMESPACE), account)?;
                match self.issuer.call(create).await {
                    Err(error) if !error.is_already_exists() => return Err(error),
                    _ => self.issuer.call(ask).await?,
                }
            }
            other => other?,
        };
        let answer: Issued = serde_json::from_slice(&answer)?;
        let life = answer.spec.expiration_seconds.map_or(ASKED_LIFE, Duration::from_secs);
        let header = bearer(answer.status.token.as_bytes()).map_err(Error::NotSent)?;
        Ok(Token { header, renew_at: Moment::now() + life.mul_f32(0.8) })
    }
}

/// A TokenRequest as answered. The server may grant a shorter life than was asked for.
#[derive(serde::Deserialize)]
struct Issued {
    spec: Granted,
    status: Grant,
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
struct Granted {
    expiration_seconds: Option<u64>,
}

#[derive(serde::Deserialize)]
struct Grant {
    token: String,
}
