//! Turns a list or a watch, in whichever form the server chose, into one JSON text for each object.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Response};
use serde::Deserialize;
use tokio::time::timeout;

use super::Decoder;
use super::wire::{Items, Lines, next_chunk};
use crate::client::protobuf::{self, Frames, ListPart, ListParts, Message, meta::LIST_META, transcribe};
use crate::client::{Body, Client, Error, Path, request};

macro_rules! metadata_as {
    ($kind:literal) => {
        concat!(
            "application/vnd.kubernetes.protobuf;as=",
            $kind,
            ";g=meta.k8s.io;v=v1,",
            "application/json;as=",
            $kind,
            ";g=meta.k8s.io;v=v1,application/json"
        )
    };
}

/// A buffer that one large object has grown is cut back to this.
const KEPT_BYTES: usize = 4 << 10;

#[derive(Clone, Copy)]
pub(super) enum Form {
    Json,
    Protobuf(Message),
}

impl Form {
    /// `message` is what was asked for, if protobuf was.
    pub(super) fn of(answer: &http::HeaderMap, message: Option<Message>) -> Self {
        message.filter(|_| protobuf::is_used(answer)).map_or(Self::Json, Self::Protobuf)
    }
}

/// Begins a list or a watch.
pub(super) async fn open(
    client: &Client,
    path: &Path,
    accept: Option<&'static str>,
    patience: Duration,
) -> Result<Response<Body>, Error> {
    let mut request = request(Method::GET, path, Bytes::new())?;
    accept.into_iter().for_each(|accept| protobuf::ask_for(accept, &mut request));
    let answer = timeout(patience, client.stream(request)).await;
    answer.map_err(|_| Error::Unanswered(format!("silent for {patience:?}")))?
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Position {
    pub(super) resource_version: String,
    pub(super) r#continue: String,
}

/// A list's envelope, a bookmark, or any object.
#[derive(Deserialize)]
pub(super) struct Positioned {
    pub(super) metadata: Position,
}

fn accept(decoder: Decoder, metadata: &'static str) -> Option<&'static str> {
    decoder.protobuf.map(|_| if decoder.is_metadata_only { metadata } else { protobuf::OR_JSON })
}

pub(super) enum Page {
    Json(Items),
    Protobuf { parts: ListParts, message: Message, position: Vec<u8> },
}

impl Page {
    pub(super) fn accept(decoder: Decoder) -> Option<&'static str> {
        accept(decoder, metadata_as!("PartialObjectMetadataList"))
    }

    pub(super) fn new(form: Form) -> Self {
        match form {
            Form::Json => Self::Json(Items::default()),
            Form::Protobuf(message) => {
                Self::Protobuf { parts: ListParts::default(), message, position: Vec::new() }
            }
        }
    }

    pub(super) fn feed(&mut self, chunk: &[u8], item: &mut dyn FnMut(&[u8])) -> Result<(), Error> {
        let mut json = Vec::new();
        match self {
            Self::Json(items) => items.feed(chunk, item),
            Self::Protobuf { parts, message, position } => Ok(parts.feed(chunk, |part| match part {
                ListPart::Metadata(encoded) => transcribe(encoded, LIST_META, position),
                ListPart::Item(encoded) => {
                    json.clear();
                    transcribe(encoded, message, &mut json).map(|()| item(&json))
                }
            })?),
        }
    }

    pub(super) async fn read(
        mut self,
        mut body: Body,
        patience: Duration,
        item: &mut (dyn FnMut(&[u8]) + Send),
    ) -> Result<Position, Error> {
        while let Some(chunk) = next_chunk(&mut body, patience).await? {
            self.feed(&chunk, item)?;
        }
        self.finish()
    }

    /// Fails if the page was cut off.
    pub(super) fn finish(self) -> Result<Position, Error> {
        match self {
            Self::Json(items) => Ok(serde_json::from_slice::<Positioned>(items.envelope())?.metadata),
            Self::Protobuf { parts, position, .. } => {
                parts.finish()?;
                Ok(serde_json::from_slice(&position)?)
            }
        }
    }
}

pub(super) enum Events {
    Json(Lines),
    Protobuf { frames: Frames, message: Message, json: Vec<u8> },
}

impl Events {
    pub(super) fn accept(decoder: Decoder) -> Option<&'static str> {
        accept(decoder, metadata_as!("PartialObjectMetadata"))
    }

    pub(super) fn new(form: Form) -> Self {
        match form {
            Form::Json => Self::Json(Lines::default()),
            Form::Protobuf(message) => {
                Self::Protobuf { frames: Frames::default(), message, json: Vec::new() }
            }
        }
    }

    pub(super) fn feed(
        &mut self,
        chunk: &[u8],
        event: &mut dyn FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        match self {
            Self::Json(lines) => lines.feed(chunk, event),
            Self::Protobuf { frames, message, json } => frames.feed(chunk, |frame| {
                protobuf::transcribe_event(frame, message, json)?;
                let outcome = event(json);
                json.clear();
                json.shrink_to(KEPT_BYTES);
                outcome
            }),
        }
    }
}
