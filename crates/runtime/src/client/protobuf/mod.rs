//! Kubernetes' protobuf encoding, which costs the API server far less to send than JSON does.
//!
//! Nothing is decoded from it directly. A [`Message`] names the few fields that someone reads, and only those are
//! spelt out again as JSON. So there is one decoder for each view, whichever form the server answers in, and no
//! generated code for the thousands of fields that nobody reads. It is never used for an object that is written back whole.

pub(crate) mod meta;
mod stream;
#[cfg(test)]
mod tests;
mod transcribe;
mod wire;

use std::borrow::Cow;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Request};
pub(crate) use stream::{Frames, ListPart, ListParts};
pub(crate) use transcribe::transcribe;
pub use transcribe::{Field, Message, Type};
pub(crate) use wire::Malformed;
use wire::bytes_of;

/// A server answers in JSON for kinds that have no protobuf form.
pub const OR_JSON: &str = "application/vnd.kubernetes.protobuf,application/json";
const MAGIC: &[u8] = b"k8s\0";

/// Marks a request of our own, whose answer is ours to transcribe.
#[derive(Clone)]
pub(super) struct Asked;

pub(crate) fn ask_for<B>(accept: &'static str, request: &mut Request<B>) {
    request.headers_mut().insert(ACCEPT, HeaderValue::from_static(accept));
    request.extensions_mut().insert(Asked);
}

pub(crate) fn is_used(headers: &HeaderMap) -> bool {
    headers
        .get(CONTENT_TYPE)
        .is_some_and(|it| it.as_bytes().starts_with(b"application/vnd.kubernetes.protobuf"))
}

/// Appends an object in its envelope to `json`. It is read as `message`, unless the server sent a Status instead.
pub fn transcribe_object(sent: &[u8], message: Message, json: &mut Vec<u8>) -> Result<(), Malformed> {
    let envelope = sent.strip_prefix(MAGIC).ok_or(Malformed)?;
    let is_status = bytes_of(bytes_of(envelope, 1)?, 2)? == b"Status";
    transcribe(bytes_of(envelope, 2)?, if is_status { meta::STATUS } else { message }, json)
}

/// A body that may be in either form. One that is not an object in protobuf is left as it is.
pub fn to_json(sent: &[u8], message: Message) -> Cow<'_, [u8]> {
    let mut json = Vec::new();
    transcribe_object(sent, message, &mut json).map_or(sent.into(), |()| json.into())
}

/// Appends a watch's event to `json`, as a JSON watch would have it.
pub(crate) fn transcribe_event(frame: &[u8], message: Message, json: &mut Vec<u8>) -> Result<(), Malformed> {
    json.extend_from_slice(br#"{"type":"#);
    transcribe::text(bytes_of(frame, 1)?, json)?;
    json.extend_from_slice(br#","object":"#);
    transcribe_object(bytes_of(bytes_of(frame, 2)?, 1)?, message, json)?;
    json.push(b'}');
    Ok(())
}
