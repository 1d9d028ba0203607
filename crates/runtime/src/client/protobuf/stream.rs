//! Cuts lists and watches into single objects as their bytes arrive, so memory never follows a list's size.

use super::wire::head;
use super::{MAGIC, Malformed};
use crate::client::{KEPT_BYTES, MAX_OBJECT_BYTES};

/// A tag and a length.
const MAX_HEAD_BYTES: usize = 20;

/// The start of a part whose end has not arrived.
#[derive(Default)]
struct Rest(Vec<u8>);

impl Rest {
    /// `take` uses the next part and returns its length, or `None` if that has not all arrived.
    fn feed<E: From<Malformed>>(
        &mut self,
        chunk: &[u8],
        mut take: impl FnMut(&[u8]) -> Result<Option<usize>, E>,
    ) -> Result<(), E> {
        let is_continued = !self.0.is_empty();
        if is_continued {
            self.0.extend_from_slice(chunk);
        }
        let (all, mut used) = (if is_continued { &self.0[..] } else { chunk }, 0);
        while let Some(length) = take(&all[used..])? {
            used += length;
        }
        if !is_continued {
            self.0.extend_from_slice(&chunk[used..]);
        } else if used > 0 {
            self.0.drain(..used);
            self.0.shrink_to(KEPT_BYTES);
        }
        if self.0.len() > MAX_OBJECT_BYTES { Err(Malformed.into()) } else { Ok(()) }
    }
}

/// A watch: each event follows its length.
#[derive(Default)]
pub(crate) struct Frames(Rest);

impl Frames {
    pub(crate) fn feed<E: From<Malformed>>(
        &mut self,
        chunk: &[u8],
        mut event: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.0.feed(chunk, |input| {
            let frame = input
                .split_first_chunk()
                .and_then(|(size, rest)| rest.get(..u32::from_be_bytes(*size) as usize));
            frame.map(|frame| event(frame).map(|()| size_of::<u32>() + frame.len())).transpose()
        })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum ListPart<'a> {
    Metadata(&'a [u8]),
    Item(&'a [u8]),
}

/// A list in its envelope.
#[derive(Default)]
pub(crate) struct ListParts {
    rest: Rest,
    place: Place,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Place {
    #[default]
    Start,
    Envelope,
    /// With the number of its bytes that are still to come.
    List(usize),
}

impl ListParts {
    pub(crate) fn feed<E: From<Malformed>>(
        &mut self,
        chunk: &[u8],
        mut part: impl FnMut(ListPart<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let place = &mut self.place;
        self.rest.feed(chunk, |input| {
            let mut body = input;
            let head = match (*place, head(&mut body)) {
                (Place::Start, _) if input.starts_with(MAGIC) => {
                    *place = Place::Envelope;
                    return Ok(Some(MAGIC.len()));
                }
                // Nothing that we read follows the list.
                (Place::List(0), _) => return Ok(Some(input.len()).filter(|length| *length > 0)),
                (Place::Start, _) | (_, None) if input.len() < MAX_HEAD_BYTES => return Ok(None),
                (Place::Start, _) | (_, None) => return Err(Malformed.into()),
                (_, Some(head)) => head,
            };
            let head_length = input.len() - body.len();
            if (*place, head.field) == (Place::Envelope, 2) {
                *place = Place::List(head.length);
                return Ok(Some(head_length));
            }
            let Some(bytes) = body.get(..head.length) else { return Ok(None) };
            if let Place::List(left) = place {
                *left = left.checked_sub(head_length + bytes.len()).ok_or(Malformed)?;
                match head.field {
                    1 => part(ListPart::Metadata(bytes))?,
                    2 => part(ListPart::Item(bytes))?,
                    _ => {}
                }
            }
            Ok(Some(head_length + bytes.len()))
        })
    }

    /// A list that was cut off would read as deletions.
    pub(crate) fn finish(self) -> Result<(), Malformed> {
        if self.place == Place::List(0) { Ok(()) } else { Err(Malformed) }
    }
}
