//! Shadow mode's side of the gate: a write is noted, answered as if it had succeeded, and never sent.

use std::cell::RefCell;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::{Address, Client, Error};

const DELETED: &str = r#"{"kind": "Status", "status": "Success"}"#;

tokio::task_local! {
    static DIVERTED: RefCell<Diverted>;
}

/// What a shadow's reconcile could not do.
#[derive(Default)]
pub(crate) struct Diverted {
    pub(crate) writes: Vec<Request<Bytes>>,
    pub(crate) forbidden_reads: Vec<Address>,
}

/// Runs `work`, and returns what was diverted on this task. The writes of other tasks are events.
pub(crate) async fn keep<T>(work: impl Future<Output = T>) -> (T, Diverted) {
    DIVERTED.scope(RefCell::default(), async { (work.await, DIVERTED.with(RefCell::take)) }).await
}

/// The answer is the request's own object, which is what the server would return but for its defaults.
pub(crate) fn divert(request: Request<Bytes>) -> Response<Bytes> {
    let answer = if request.method() == Method::DELETE { DELETED.into() } else { request.body().clone() };
    if !super::journal::is_dry_run(&request) {
        let _ = DIVERTED.try_with(|diverted| diverted.borrow_mut().writes.push(request));
    }
    Response::new(answer)
}

impl Client {
    pub(super) fn diverts(&self) -> bool {
        self.0.leadership.as_ref().is_some_and(|leadership| leadership.gate.diverts())
    }

    /// A shadow cannot act as the controllers' accounts, and kube-controller-manager's own identity may list every
    /// kind but get few. So it asks for the object by a list if it must.
    pub(super) async fn read_as_shadow(&self, request: &Request<Bytes>) -> Result<Response<Bytes>, Error> {
        #[derive(Deserialize)]
        struct List {
            items: Option<Vec<Box<RawValue>>>,
        }
        let answer = self.exchange(request).await?;
        let address =
            Address::parse(request.uri().path()).filter(|_| answer.status() == StatusCode::FORBIDDEN);
        let Some(address) = address else { return Ok(answer) };
        if !address.name.is_empty() && address.subresource.is_empty() {
            let list = super::request(Method::GET, &address.collection().named(&address.name), "")?;
            let listed = self.exchange(&list).await?;
            if listed.status().is_success() {
                let found = serde_json::from_slice::<List>(listed.body())?.items.unwrap_or_default().pop();
                return Ok(
                    found.map_or_else(|| missing(&address), |it| Response::new(it.get().to_owned().into()))
                );
            }
        }
        let _ = DIVERTED.try_with(|diverted| diverted.borrow_mut().forbidden_reads.push(address));
        Ok(answer)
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

/// The server's answer to a GET of an object that does not exist.
pub(crate) fn missing(Address { plural, name, .. }: &Address) -> Response<Bytes> {
    let status = json!({
        "kind": "Status", "status": "Failure", "code": 404, "reason": "NotFound",
        "message": format!("{plural} {name:?} not found"), "details": {"name": name},
    });
    let mut response = Response::new(Bytes::from(status.to_string()));
    *response.status_mut() = StatusCode::NOT_FOUND;
    response
}

/// A POST that stores nothing, and whose answer a decision may rest on.
pub(super) fn is_question(request: &Request<Bytes>) -> bool {
    request.uri().path().starts_with("/apis/authorization.k8s.io/")
}
