//! Reads the API server's JSON as Go does: `null` is an empty value, and every time is a time.

mod lenient;
mod path;

use std::{fmt, io};

use jiff::Timestamp;
use lenient::Lenient;
use serde::Deserialize;

const LONGEST_FIELD: usize = 200;

/// Why some JSON does not fit a type. It never quotes a value, which may be a Secret's.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("its field {field} {problem}")]
    Field { field: String, problem: Problem },
    #[error("it is not JSON of the expected form, at line {line}, column {column}")]
    Position { line: usize, column: usize },
    #[error("its decoder panicked")]
    Panic,
}

#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    Missing,
    Expected(String),
    Invalid,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => f.write_str("is missing"),
            Self::Expected(what) => write!(f, "should be {what}"),
            Self::Invalid => f.write_str("has a value that cannot be read"),
        }
    }
}

/// [`from_slice`] sends its verdict through code that only knows serde_json's error.
impl From<serde_json::Error> for DecodeError {
    fn from(error: serde_json::Error) -> Self {
        let position = Self::Position { line: error.line(), column: error.column() };
        io::Error::from(error).downcast().unwrap_or(position)
    }
}

pub(crate) fn from_str<'a, T: Deserialize<'a>>(json: &'a str) -> serde_json::Result<T> {
    from_slice(json.as_bytes())
}

/// Decodes an object as Go does: `null` is an empty value, and a time out of range is the nearest that can be held.
///
/// An error names the field, and never quotes its value.
pub fn from_slice<'a, T: Deserialize<'a>>(json: &'a [u8]) -> serde_json::Result<T> {
    let mut reader = serde_json::Deserializer::from_slice(json);
    path::forget();
    match T::deserialize(Lenient(&mut reader)) {
        Ok(value) => reader.end().map(|()| value),
        Err(error) => Err(explain(error, json)),
    }
}

fn explain(error: serde_json::Error, json: &[u8]) -> serde_json::Error {
    if error.is_syntax() || error.is_eof() {
        return error;
    }
    let (mut field, text) = (path::of_failure(json), error.to_string());
    let text = text.rsplit_once(" at line ").map_or(&*text, |(text, _)| text);
    // serde's own messages end in words of the type's. The rest of them, and all of any other, may be the value.
    let is_serdes =
        ["invalid type: ", "invalid value: ", "unknown variant "].iter().any(|it| text.starts_with(it));
    let problem = match (text.strip_prefix("missing field `"), text.rsplit_once(", expected ")) {
        (Some(name), _) => {
            field = format!("{field}.{}", name.trim_end_matches('`')).trim_start_matches('.').into();
            Problem::Missing
        }
        (_, Some((_, expected))) if is_serdes => Problem::Expected(expected.into()),
        _ => Problem::Invalid,
    };
    let field = field[..field.floor_char_boundary(LONGEST_FIELD)].escape_debug().to_string();
    serde_json::Error::io(io::Error::other(DecodeError::Field { field, problem }))
}

/// The instant that `seconds` since 1970 name, or the nearest that can be held.
pub(crate) fn time_from_seconds(seconds: i64) -> Timestamp {
    let held = seconds.clamp(Timestamp::MIN.as_second(), Timestamp::MAX.as_second());
    Timestamp::from_second(held).unwrap_or_default()
}

/// An RFC 3339 time. Kubernetes' go on after 9999-12-30, where jiff's end: those read as the nearest that can be held.
pub fn parse_time(text: &str) -> Option<Timestamp> {
    text.parse().ok().or_else(|| {
        let (year, rest) = text.split_at(text.get(1..)?.find('-')? + 1);
        let year: i64 = year.parse().ok()?;
        // In a leap year, so that the rest is still checked.
        format!("2000{rest}").parse::<Timestamp>().ok()?;
        match year {
            9999.. => Some(time_from_seconds(i64::MAX)),
            ..0 => Some(time_from_seconds(i64::MIN)),
            _ => None,
        }
    })
}

#[cfg(test)]
mod tests;
