//! One request and its reply.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use bytes::{Bytes, BytesMut};
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::connection::Link;
use super::{Fault, Seen, Shared};
use crate::harness::Check;

type Body = UnsyncBoxBody<Bytes, hyper::Error>;
type Events = mpsc::Sender<hyper::Result<Frame<Bytes>>>;

/// An error cuts the client's connection.
pub(super) async fn handle(link: Arc<Link>, request: Request<Incoming>) -> Check<Response<Body>> {
    let (head, body) = request.into_parts();
    let request = Request::from_parts(head, body.collect().await?.to_bytes());
    // A task of its own, as a request that is on its way does not vanish with its sender.
    link.shared.tasks.spawn(relay(link.clone(), request)).await?
}

async fn relay(link: Arc<Link>, mut request: Request<Bytes>) -> Check<Response<Body>> {
    let shared = &link.shared;
    let seen = Seen {
        method: request.method().clone(),
        path: request.uri().path().into(),
        query: request.uri().query().unwrap_or_default().into(),
        at: Instant::now(),
        connection: link.serial,
        serial: shared.next_serial(),
    };
    shared.seen.lock().push(seen.clone());
    let _open = (seen.method != http::Method::GET).then(|| shared.writes.token());
    let mut claim = None;
    shared.faults.send_if_modified(|faults| {
        claim = faults.claim(&seen);
        false
    });
    let released = |rule: usize| shared.until(move |faults| faults.rules[rule].released);

    match claim {
        Some((_, Fault::Swallow)) => std::future::pending().await,
        Some((_, Fault::CutRequest)) => return Err("cut by a rule".into()),
        Some((_, Fault::Unavailable)) => return Ok(Response::builder().status(503).body(whole(""))?),
        Some((_, Fault::Refuse(code, retry_after))) => {
            let mut response = in_json(code, status(code).to_string())?;
            response.headers_mut().extend(retry_after.map(|seconds| (RETRY_AFTER, seconds.into())));
            return Ok(response);
        }
        Some((_, Fault::EmptyWatch)) => return in_json(200, String::new()),
        Some((_, Fault::WatchError(code))) => {
            return in_json(200, format!("{}\n", json!({"type": "ERROR", "object": status(code)})));
        }
        Some((_, Fault::EditObjects(_))) => {
            let accepted = request.headers().get(ACCEPT).map_or("", |accept| accept.to_str().unwrap());
            let accepted: Vec<_> = accepted.split(',').filter(|form| !form.contains("protobuf")).collect();
            let accepted = accepted.join(",").try_into()?;
            request.headers_mut().insert(ACCEPT, accepted);
            request.headers_mut().remove(ACCEPT_ENCODING);
        }
        Some((rule, Fault::DelayRequest)) => released(rule).await,
        Some((_, Fault::Rewrite(edit))) => {
            let mut body = serde_json::from_slice(request.body()).expect("only JSON can be rewritten");
            edit(&mut body);
            *request.body_mut() = body.to_string().into();
            request.headers_mut().remove(CONTENT_LENGTH);
        }
        _ => {}
    }
    if seen.is_watch() {
        request.headers_mut().remove(ACCEPT_ENCODING);
    }
    let response = link.forward(request.map(Full::new)).await?;
    match claim {
        Some((_, Fault::CutReply)) => return Err("cut by a rule".into()),
        Some((rule, Fault::HoldReply)) => released(rule).await,
        _ => {}
    }
    let edit = match claim {
        Some((_, Fault::EditObjects(edit))) if response.status().is_success() => Some(edit),
        _ => None,
    };
    if let Some(edit) = edit.filter(|_| !seen.is_watch()) {
        let (head, body) = response.into_parts();
        let mut answer: Value = serde_json::from_slice(&body.collect().await?.to_bytes())?;
        match answer.get_mut("items").and_then(Value::as_array_mut) {
            Some(items) => items.iter_mut().for_each(edit),
            None => edit(&mut answer),
        }
        return in_json(head.status.as_u16(), answer.to_string());
    }
    if !seen.is_watch() || !response.status().is_success() {
        return Ok(response.map(BodyExt::boxed_unsync));
    }

    let json =
        response.headers().get(CONTENT_TYPE).is_some_and(|t| t.as_bytes().starts_with(b"application/json"));
    Ok(response.map(|upstream| {
        let (events, mut inbox) = mpsc::channel(1);
        shared.open_watches.fetch_add(1, SeqCst);
        shared.tasks.spawn(Watch { shared: shared.clone(), seen, json, edit, events }.run(upstream));
        StreamBody::new(futures::stream::poll_fn(move |context| inbox.poll_recv(context))).boxed_unsync()
    }))
}

fn whole(body: impl Into<Bytes>) -> Body {
    Full::new(body.into()).map_err(|never| match never {}).boxed_unsync()
}

fn in_json(code: u16, body: String) -> Check<Response<Body>> {
    Ok(Response::builder().status(code).header(CONTENT_TYPE, "application/json").body(whole(body))?)
}

fn status(code: u16) -> Value {
    let message = format!("refused by a rule with {code}");
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "message": message, "code": code})
}

fn edit_events(lines: &[u8], edit: fn(&mut Value)) -> Bytes {
    let events = serde_json::Deserializer::from_slice(lines).into_iter::<Value>().map(|event| {
        let mut event = event.unwrap();
        if event["type"] != "BOOKMARK" && event["type"] != "ERROR" {
            edit(&mut event["object"]);
        }
        format!("{event}\n")
    });
    events.collect::<String>().into()
}

struct Watch {
    shared: Arc<Shared>,
    seen: Seen,
    json: bool,
    edit: Option<fn(&mut Value)>,
    events: Events,
}

impl Watch {
    async fn run(self, upstream: Incoming) {
        tokio::select! {
            biased;
            () = self.shared.until(|faults| faults.has_expired(&self.seen)) => self.gone().await,
            () = self.events.closed() => {}
            () = self.pass(upstream) => {}
        }
        self.shared.open_watches.fetch_sub(1, SeqCst);
    }

    /// The length of the events in `pending` that have all arrived.
    fn whole(&self, pending: &[u8]) -> usize {
        if self.json {
            return pending.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        }
        let next =
            |end: &usize| Some(end + 4 + u32::from_be_bytes(*pending.get(*end..)?.first_chunk()?) as usize);
        std::iter::successors(Some(0), next).take_while(|end| *end <= pending.len()).last().unwrap()
    }

    /// Passes on whole events only, so that the 410 never lands inside one.
    async fn pass(&self, mut upstream: Incoming) {
        let mut pending = BytesMut::new();
        while let Some(frame) = upstream.frame().await {
            let frame = frame.map(|frame| {
                pending.extend_from_slice(&frame.into_data().unwrap_or_default());
                let whole = self.whole(&pending);
                let events = pending.split_to(whole).freeze();
                Frame::data(self.edit.map_or(events.clone(), |edit| edit_events(&events, edit)))
            });
            self.unheld().await;
            let _ = self.events.send(frame).await;
        }
        // Or a watch that the server ends while it is held could be resumed, and never see its 410.
        self.unheld().await;
    }

    async fn unheld(&self) {
        self.shared.faults.send_if_modified(|faults| {
            faults.holding(&self.seen).map(|rule| faults.rules[rule].hit());
            false
        });
        self.shared
            .until(|faults| faults.holding(&self.seen).is_none() && !faults.has_expired(&self.seen))
            .await;
    }

    async fn gone(&self) {
        let status = json!({"kind": "Status", "status": "Failure", "reason": "Expired", "code": 410});
        let event = match self.json {
            true => format!("{}\n", json!({"type": "ERROR", "object": status})).into_bytes(),
            false => gone_in_protobuf(),
        };
        let _ = self.events.send(Ok(Frame::data(event.into()))).await;
    }
}

fn gone_in_protobuf() -> Vec<u8> {
    let field = |number: u8, content: &[u8]| [&[number << 3 | 2, content.len() as u8], content].concat();
    let code = [6 << 3, 0x9a, 0x03];
    let status = [field(2, b"Failure"), field(4, b"Expired"), code.into()].concat();
    let kind = [field(1, b"v1"), field(2, b"Status")].concat();
    let object = [b"k8s\0".into(), field(1, &kind), field(2, &status)].concat();
    let event = [field(1, b"ERROR"), field(2, &field(1, &object))].concat();
    [(event.len() as u32).to_be_bytes().into(), event].concat()
}
