//! One request of the program, from its arrival to its answer.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{self, HeaderName};
use http::{HeaderMap, Request, StatusCode, Uri, Version};
use http_body_util::{BodyExt, LengthLimitError, Limited, StreamBody};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use regent_base::lifecycle::Scope;
use regent_runtime::api;
use regent_runtime::unstable::relay::{Address, Answer, Relay, Sender, is_upgrade};
use tokio::sync::oneshot;

use crate::access::{Access, Caller};
use crate::lease::PlayedLease;
use crate::refusal::Refusal;
use crate::route::{self, Route};
use crate::setup::Setup;
use crate::watches::Watches;
use crate::writes::Writes;

/// The API server takes 3 MiB for an object. More may be meant for a pod or a Service behind it.
pub(crate) const MAX_BODY_BYTES: usize = 64 << 20;
/// The server sends a bookmark every minute.
const LONGEST_SILENCE: Duration = Duration::from_secs(80);
/// They are about one connection, or about a body that is framed anew.
const HOP_BY_HOP: [HeaderName; 7] = [
    HeaderName::from_static("keep-alive"),
    header::CONTENT_LENGTH,
    header::EXPECT,
    header::PROXY_AUTHORIZATION,
    header::TE,
    header::TRAILER,
    header::TRANSFER_ENCODING,
];

pub(crate) struct Proxy {
    pub(crate) access: Access,
    pub(crate) relay: Relay,
    pub(crate) lease: PlayedLease,
    pub(crate) setup: Setup,
    pub(crate) watches: Arc<Watches>,
    pub(crate) writes: Writes,
}

impl Proxy {
    pub(crate) async fn answer(
        &self,
        caller: Caller,
        request: Request<Incoming>,
        scope: &Scope,
    ) -> Result<Answer, Refusal> {
        let (mut request, upgrade) = receive(request).await?;
        let address = Address::parse(request.uri().path());
        let lease = address.as_ref().and_then(route::lease);
        if caller == Caller::Own && lease.as_ref() == Some(&self.lease.key) {
            return self.lease.answer(&request);
        }
        self.setup.saw_request(lease);
        let sender = match &caller {
            Caller::Own => self.relay.own(),
            Caller::Bearing(authorization) => self.relay.bearing(authorization),
        };
        let mut answer = match Route::of(&request, address.as_ref()) {
            Route::Free => sender.read(request).await?,
            Route::Write => self.write(sender, request, scope).await?,
            Route::Watch { collection, from, has_bookmarks } => {
                let follower = self.watches.follow(&sender, collection, from);
                request.headers_mut().remove(header::ACCEPT_ENCODING);
                let answer = sender.read(request).await.map_err(Refusal::WatchNotOpened)?;
                let answer =
                    ending_cleanly(answer, if has_bookmarks { LONGEST_SILENCE } else { Duration::MAX });
                match follower {
                    Some(follower) => follower.read_along(answer),
                    None => answer,
                }
            }
        };
        let is_switching = answer.status() == StatusCode::SWITCHING_PROTOCOLS;
        strip(answer.headers_mut(), is_switching);
        if let Some(ends) = upgrade.zip(answer.extensions_mut().remove::<OnUpgrade>()) {
            scope.spawn_until_stopped("an upgraded connection", async {
                if let Err(error) = join(ends).await {
                    tracing::debug!(%error, "an upgraded connection failed");
                }
            });
        }
        Ok(answer)
    }

    async fn write(&self, sender: Sender, request: Request<Bytes>, scope: &Scope) -> Result<Answer, Refusal> {
        if self.lease.is_held() {
            // Here, where a write that the program gives up is dropped, and not sent late beside its retries.
            self.relay.until_writes_go().await;
        }
        // Counted before the check, so that the end of the term either waits for it or has refused it.
        let counted = self.writes.begin().await;
        if !self.lease.is_held() {
            self.setup.saw_refused_write(&request, &self.lease);
            return Err(Refusal::NotLeading);
        }
        let (tell, answer) = oneshot::channel();
        // On a task of its own, so that we learn the outcome even if the program has given up or died.
        scope.spawn_until_stopped("a write", async move {
            let _ = tell.send(counted.run(sender.write(request)).await);
        });
        Ok(answer.await.unwrap_or(Err(api::Error::Unanswered("the guard is stopping".into())))?)
    }
}

/// The whole request, as it is to be sent on, and the program's end of an upgrade that it asks for.
async fn receive(request: Request<Incoming>) -> Result<(Request<Bytes>, Option<OnUpgrade>), Refusal> {
    let is_upgrade = is_upgrade(&request);
    let (mut head, body) = request.into_parts();
    if hyper::body::Body::size_hint(&body).lower() > MAX_BODY_BYTES as u64 {
        return Err(Refusal::TooLarge);
    }
    let body = Limited::new(body, MAX_BODY_BYTES).collect().await;
    let body = body
        .map_err(|error| if error.is::<LengthLimitError>() { Refusal::TooLarge } else { Refusal::CutOff })?;
    let upgrade = std::mem::take(&mut head.extensions).remove();
    head.uri = head.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
    head.version = Version::HTTP_11;
    head.headers.remove(header::AUTHORIZATION);
    strip(&mut head.headers, is_upgrade);
    Ok((Request::from_parts(head, body.to_bytes()), upgrade))
}

/// client-go resumes a watch that ends, but lists again after a stream is reset. Nor can it find a frozen connection,
/// since the guard answers its pings.
fn ending_cleanly(watch: Answer, silence: Duration) -> Answer {
    watch.map(|body| {
        let frames = futures::stream::unfold(body, move |mut body| async move {
            let frame = tokio::time::timeout(silence, body.frame()).await.ok()??.ok()?;
            Some((Ok(frame), body))
        });
        StreamBody::new(frames).boxed_unsync()
    })
}

fn strip(headers: &mut HeaderMap, is_upgrade: bool) {
    let of_upgrades = [header::CONNECTION, header::UPGRADE].into_iter().filter(|_| !is_upgrade);
    HOP_BY_HOP.into_iter().chain(of_upgrades).for_each(|name| drop(headers.remove(name)));
}

async fn join(
    (program, server): (OnUpgrade, OnUpgrade),
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let (mut program, mut server) = (TokioIo::new(program.await?), TokioIo::new(server.await?));
    tokio::io::copy_bidirectional(&mut program, &mut server).await?;
    Ok(())
}
