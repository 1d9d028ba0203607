//! A [`Client`] as an ordinary `kube::Client`.

use http::{Method, Request, Response};
use http_body_util::{Either, Full};
use tower::BoxError;

use super::send::MAX_THROTTLED_RETRIES;
use super::{Client, is_upgrade};

impl Client {
    /// kube's own stack is left out: it retries beneath any layer that we could add.
    ///
    /// Must be called inside a tokio runtime, on which kube starts the task that hands requests over.
    pub(crate) fn to_kube(&self, default_namespace: &str) -> kube::Client {
        let client = self.clone();
        // kube polls this future on the caller's task, so writes land in the caller's journal.
        let service = tower::service_fn(move |request: Request<kube::client::Body>| {
            let client = client.clone();
            async move {
                let (head, body) = request.into_parts();
                let request = Request::from_parts(head, body.collect_bytes().await?);
                let whole = match request.method() {
                    _ if client.0.stand_in.is_some() => client.fetch(request).await?,
                    _ if is_upgrade(&request) => client.upgrade(&request).await?,
                    method if method.is_safe() => {
                        return Ok(client.send(&request, MAX_THROTTLED_RETRIES).await?.map(Either::Left));
                    }
                    &Method::PATCH if client.diverts() => client.divert_patch(request).await?,
                    _ => client.fetch(request).await?,
                };
                Ok::<Response<_>, BoxError>(whole.map(|body| Either::Right(Full::new(body))))
            }
        });
        kube::Client::new(service, default_namespace)
    }
}
