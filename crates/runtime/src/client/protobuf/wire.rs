//! The fields of an encoded message.

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the API server's protobuf is malformed or cut off")]
#[doc(hidden)]
pub struct Malformed;

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// What comes before a field's bytes.
pub(super) struct Head {
    pub(super) field: u64,
    /// Of a field that is a number and has no bytes.
    pub(super) number: Option<u64>,
    pub(super) length: usize,
}

fn varint(input: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// `None` if `input` is malformed, or ends too soon.
pub(super) fn head(input: &mut &[u8]) -> Option<Head> {
    let tag = varint(input)?;
    let (number, length) = match tag & 7 {
        0 => (Some(varint(input)?), 0),
        1 => (None, 8),
        2 => (None, varint(input)?.try_into().ok()?),
        5 => (None, 4),
        _ => return None,
    };
    Some(Head { field: tag >> 3, number, length })
}

/// Each occurrence of one field.
pub(super) fn values_of(
    mut message: &[u8],
    field: u64,
) -> impl Iterator<Item = Result<Value<'_>, Malformed>> {
    std::iter::from_fn(move || {
        while !message.is_empty() {
            let next = head(&mut message).and_then(|head| Some((message.split_off(..head.length)?, head)));
            match next {
                None => {
                    message = &[];
                    return Some(Err(Malformed));
                }
                Some((bytes, head)) if head.field == field => {
                    return Some(Ok(head.number.map_or(Value::Bytes(bytes), Value::Number)));
                }
                Some(_) => {}
            }
        }
        None
    })
}

/// A field that occurs once at most, and is empty if it does not.
pub(super) fn bytes_of(message: &[u8], field: u64) -> Result<&[u8], Malformed> {
    values_of(message, field).next().map_or(Ok(&[]), |value| value?.bytes())
}

impl<'a> Value<'a> {
    pub(super) fn bytes(self) -> Result<&'a [u8], Malformed> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::Number(_) => Err(Malformed),
        }
    }

    /// Negative numbers of any width are sent as 64 bits.
    pub(super) fn integer(self) -> Result<i64, Malformed> {
        match self {
            Self::Number(number) => Ok(number.cast_signed()),
            Self::Bytes(_) => Err(Malformed),
        }
    }
}
