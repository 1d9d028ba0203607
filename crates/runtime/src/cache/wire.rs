//! Cuts lists and watches into single objects as their bytes arrive, so memory never follows a list's size.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;

use crate::client::{Body, Error, KEPT_BYTES, MAX_OBJECT_BYTES};

pub(crate) const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// The next bytes of a body, or `None` at its end.
pub(crate) async fn next_chunk(body: &mut Body, patience: Duration) -> Result<Option<Bytes>, Error> {
    let silent = |_| Error::Unanswered(format!("silent for {patience:?}"));
    let frame = tokio::time::timeout(patience, body.frame()).await.map_err(silent)?.transpose()?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

/// The start of an object whose end has not arrived.
#[derive(Default)]
struct Partial(Vec<u8>);

impl Partial {
    fn extend(&mut self, bytes: &[u8]) -> Result<(), Error> {
        if self.0.len() + bytes.len() > MAX_OBJECT_BYTES {
            return Err(Error::Unanswered("an object is larger than 64 MiB".into()));
        }
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    /// Hands over the object that `end` completes, without a copy if it lies in one chunk.
    fn finish<T>(&mut self, end: &[u8], take: impl FnOnce(&[u8]) -> T) -> Result<T, Error> {
        if self.0.is_empty() {
            return Ok(take(end));
        }
        self.extend(end)?;
        let taken = take(&self.0);
        self.0.clear();
        self.0.shrink_to(KEPT_BYTES);
        Ok(taken)
    }
}

/// A watch: one event a line.
#[derive(Default)]
pub(crate) struct Lines(Partial);

impl Lines {
    pub(crate) fn feed(
        &mut self,
        mut chunk: &[u8],
        mut line: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        while let Some(end) = memchr::memchr(b'\n', chunk) {
            self.0.finish(&chunk[..end], &mut line)??;
            chunk = &chunk[end + 1..];
        }
        self.0.extend(chunk)
    }
}

/// A list: an object whose one array holds the items.
#[derive(Default)]
pub(super) struct Items {
    /// All but the items.
    envelope: Partial,
    item: Partial,
    depth: usize,
    in_array: bool,
    text: InText,
}

#[derive(Clone, Copy, Default)]
enum InText {
    #[default]
    No,
    Yes,
    AfterBackslash,
}

impl Items {
    pub(super) fn feed(&mut self, chunk: &[u8], mut item: impl FnMut(&[u8])) -> Result<(), Error> {
        // `start` is where the bytes begin that are not yet in the envelope or in an item.
        let (mut start, mut next) = (0, 0);
        while let Some(at) = self.next_bracket(chunk, next) {
            next = at + 1;
            let opens = matches!(chunk[at], b'{' | b'[');
            self.depth = if opens { self.depth + 1 } else { self.depth.saturating_sub(1) };
            match (self.in_array, opens, self.depth) {
                (false, true, 2) if chunk[at] == b'[' => {
                    self.envelope.extend(&chunk[start..next])?;
                    self.in_array = true;
                }
                (true, true, 3) => start = at,
                (true, false, 2) => self.item.finish(&chunk[start..next], &mut item)?,
                (true, false, 1) => (self.in_array, start) = (false, at),
                _ => {}
            }
        }
        match (self.in_array, self.depth) {
            (false, _) => self.envelope.extend(&chunk[start..]),
            (true, 3..) => self.item.extend(&chunk[start..]),
            (true, _) => Ok(()),
        }
    }

    /// The list without its items. It is not valid JSON if the list was cut off.
    pub(super) fn envelope(&self) -> &[u8] {
        &self.envelope.0
    }

    fn next_bracket(&mut self, chunk: &[u8], mut at: usize) -> Option<usize> {
        loop {
            self.text = match (self.text, *chunk.get(at)?) {
                (InText::No, b'{' | b'}' | b'[' | b']') => return Some(at),
                (InText::No, b'"') | (InText::AfterBackslash, _) => InText::Yes,
                (InText::No, _) => InText::No,
                (InText::Yes, _) => {
                    at += memchr::memchr2(b'"', b'\\', &chunk[at..])?;
                    if chunk[at] == b'"' { InText::No } else { InText::AfterBackslash }
                }
            };
            at += 1;
        }
    }
}
