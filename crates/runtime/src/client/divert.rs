//! Shadow mode's side of the gate: a write is noted, answered as if it had succeeded, and never sent.

use std::cell::RefCell;

use bytes::Bytes;
use http::{Method, Request, Response};

use super::{Address, Client, Error};

const DELETED: &str = r#"{"kind": "Status", "status": "Success"}"#;

tokio::task_local! {
    static DIVERTED: RefCell<Vec<Request<Bytes>>>;
}

/// Runs `work`, and returns the writes that were diverted on this task. Those of other tasks are events.
pub(crate) async fn keep<T>(work: impl Future<Output = T>) -> (T, Vec<Request<Bytes>>) {
    DIVERTED.scope(RefCell::default(), async { (work.await, DIVERTED.with(RefCell::take)) }).await
}

/// The answer is the request's own object, which is what the server would return but for its defaults.
pub(crate) fn divert(request: Request<Bytes>) -> Response<Bytes> {
    let answer = if request.method() == Method::DELETE { DELETED.into() } else { request.body().clone() };
    if !super::journal::is_dry_run(&request) {
        let _ = DIVERTED.try_with(|diverted| diverted.borrow_mut().push(request));
    }
    Response::new(answer)
}

impl Client {
    pub(super) fn diverts(&self) -> bool {
        self.0.leadership.as_ref().is_some_and(|leadership| leadership.gate.diverts())
    }

    /// kube decodes the answer as an object, which a patch is not. So it gets the object as the server has it.
    pub(super) async fn divert_patch(&self, patch: Request<Bytes>) -> Result<Response<Bytes>, Error> {
        let address = Address::parse(patch.uri().path());
        let echo = self.fetch(patch).await?;
        let Some(address) = address else { return Ok(echo) };
        let object = address.collection().join(&address.name);
        let path = if address.subresource == "scale" { object.join("scale") } else { object };
        Ok(self.call(super::request(Method::GET, &path, "")?).await.map_or(echo, Response::new))
    }
}

/// A POST that stores nothing, and whose answer a decision may rest on.
pub(super) fn is_question(request: &Request<Bytes>) -> bool {
    request.uri().path().starts_with("/apis/authorization.k8s.io/")
}
