//! A token that a guarded program has brought, and whose it is.

use std::sync::Once;
use std::time::Duration;

use futures::future::BoxFuture;
use http::{HeaderValue, Method};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use regent_base::lifecycle::Moment;
use tokio::sync::Mutex;

use super::send::collect;
use super::{Client, Error, Principal, Resource, request};

/// A stamped write does not show the token, so it must be asked about again. The server keeps its own verdict as long.
const REVIEW_LIFE: Duration = Duration::from_secs(10);
/// A server that has just started refuses every impersonation for less than this.
const LASTING: Duration = Duration::from_secs(3);
/// How long the writes of an account that the fence does not cover go unstamped, before a stamp is tried again.
const UNCOVERED_FOR: Duration = Duration::from_secs(10);

pub(super) struct Bearer {
    pub(super) header: HeaderValue,
    reviewed: Mutex<Option<(Principal, Moment)>>,
    /// When the server last would not let us act as its account, once that had lasted.
    uncovered: parking_lot::Mutex<Option<Moment>>,
    needs_stamp: bool,
    warning: Once,
}

impl Bearer {
    pub(super) fn new(mut header: HeaderValue, needs_stamp: bool) -> Self {
        header.set_sensitive(true);
        Self { header, reviewed: Mutex::default(), uncovered: None.into(), needs_stamp, warning: Once::new() }
    }

    /// Whom a stamp must impersonate, or `None` if the write is to go without one.
    pub(super) async fn stamp_as(
        &self,
        client: &Client,
        impersonates: bool,
    ) -> Result<Option<Principal>, Error> {
        let principal = self.principal(client).await?;
        let is_uncovered = self.uncovered.lock().is_some_and(|at| Moment::now() < at + UNCOVERED_FOR);
        let reason = match principal.service_account() {
            None => "the fence covers only the tokens of ServiceAccounts".into(),
            Some(_) if impersonates => "it impersonates another".into(),
            Some((namespace, name)) if is_uncovered => {
                format!(
                    "the fence does not cover it; apply `regent fence manifest` again with --service-account={namespace}/{name}"
                )
            }
            Some(_) => return Ok(Some(principal)),
        };
        let problem = format!("a write with the token of {:?} cannot be stamped", principal.username);
        if self.needs_stamp {
            return Err(Error::NotSent(format!("the fence is required, and {problem}: {reason}")));
        }
        self.warning.call_once(|| tracing::warn!("{problem}, so only the local gate protects it: {reason}"));
        Ok(None)
    }

    /// Takes in that a stamp has been refused ever `since`, and returns whether that is believed.
    pub(super) fn is_uncovered(&self, since: Moment) -> bool {
        let (mut uncovered, now) = (self.uncovered.lock(), Moment::now());
        let is_believed = now >= since + LASTING || uncovered.is_some_and(|at| now < at + 2 * UNCOVERED_FOR);
        if is_believed {
            *uncovered = Some(now);
        }
        is_believed
    }

    /// Asks by `client`, which must bear this token. Boxed because the question is itself a request.
    fn principal<'a>(&'a self, client: &'a Client) -> BoxFuture<'a, Result<Principal, Error>> {
        Box::pin(async {
            let (mut reviewed, asked) = (self.reviewed.lock().await, Moment::now());
            if let Some((principal, _)) = reviewed.as_ref().filter(|(_, at)| asked < *at + REVIEW_LIFE) {
                return Ok(principal.clone());
            }
            // The write that waits for this has not left, whatever becomes of the question.
            let principal = self.review(client).await.map_err(|error| match error {
                Error::Refused(_) if !error.outcome_is_unknown() => error,
                other => Error::NotSent(format!("cannot learn whose token this is: {other}")),
            })?;
            Ok(reviewed.insert((principal, asked)).0.clone())
        })
    }

    async fn review(&self, client: &Client) -> Result<Principal, Error> {
        let question = request(Method::POST, &Resource::of::<SelfSubjectReview>().collection(""), "{}")?;
        let (route, mut question) = (&client.0.route, client.addressed(&question)?);
        route.authenticate(question.headers_mut()).await?;
        let (head, body) =
            route.pool.send_in_time(route.pool.connection().await?, question).await?.into_parts();
        let answer = http::Response::from_parts(head, collect(body).await?);
        if !answer.status().is_success() {
            return Err(Error::refused(&answer));
        }
        Ok(Principal::reviewed(serde_json::from_slice(answer.body())?))
    }
}
