//! Spells the wanted fields of a message as the server would in JSON.

use std::io::Write;

use super::wire::{Malformed, Value, bytes_of, values_of};

/// The fields of one message that are read. The others are skipped.
pub type Message = &'static [Field];

/// Its number in Kubernetes' `generated.proto`, its name in JSON, and its type.
#[derive(Debug)]
pub struct Field(pub u64, pub &'static str, pub Type);

/// How a field is encoded.
#[derive(Debug)]
#[non_exhaustive]
pub enum Type {
    /// A string.
    Text,
    /// An int32 or int64.
    Integer,
    /// A bool.
    Flag,
    /// A `meta/v1` Time.
    Time,
    /// A resource quantity.
    Quantity,
    /// A message.
    Object(Message),
    /// An object whose fields JSON has in its parent.
    Inline(Message),
    /// A repeated field.
    List(&'static Type),
    /// A map with strings for keys.
    Map(&'static Type),
}

pub(crate) fn transcribe(encoded: &[u8], message: Message, json: &mut Vec<u8>) -> Result<(), Malformed> {
    json.push(b'{');
    fields(encoded, message, json)?;
    close(b'}', json);
    Ok(())
}

/// Each is followed by a comma.
fn fields(encoded: &[u8], message: Message, json: &mut Vec<u8>) -> Result<(), Malformed> {
    for Field(number, name, kind) in message {
        let mut values = values_of(encoded, *number);
        let Some(first) = values.next().transpose()? else { continue };
        match (kind, first) {
            // The server sends these where JSON has nothing.
            (Type::Text | Type::Time, Value::Bytes([])) => continue,
            (Type::Inline(inner), _) => {
                fields(first.bytes()?, inner, json)?;
                continue;
            }
            _ => [b"\"", name.as_bytes(), b"\":"].iter().for_each(|part| json.extend_from_slice(part)),
        }
        let all = [Ok(first)].into_iter().chain(values);
        match kind {
            Type::List(item) => enclosed(*b"[]", all, json, |value, json| single(value, item, json))?,
            Type::Map(item) => enclosed(*b"{}", all, json, |entry, json| {
                text(bytes_of(entry.bytes()?, 1)?, json)?;
                json.push(b':');
                single(Value::Bytes(bytes_of(entry.bytes()?, 2)?), item, json)
            })?,
            _ => single(first, kind, json)?,
        }
        json.push(b',');
    }
    Ok(())
}

fn enclosed<'a>(
    [opening, closing]: [u8; 2],
    values: impl Iterator<Item = Result<Value<'a>, Malformed>>,
    json: &mut Vec<u8>,
    write: impl Fn(Value<'a>, &mut Vec<u8>) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    json.push(opening);
    for value in values {
        write(value?, json)?;
        json.push(b',');
    }
    close(closing, json);
    Ok(())
}

fn close(bracket: u8, json: &mut Vec<u8>) {
    json.pop_if(|last| *last == b',');
    json.push(bracket);
}

fn single(value: Value<'_>, kind: &Type, json: &mut Vec<u8>) -> Result<(), Malformed> {
    match kind {
        Type::Text => text(value.bytes()?, json),
        Type::Quantity => text(bytes_of(value.bytes()?, 1)?, json),
        Type::Integer => serde_json::to_writer(json, &value.integer()?).map_err(|_| Malformed),
        Type::Flag => serde_json::to_writer(json, &(value.integer()? != 0)).map_err(|_| Malformed),
        Type::Time => {
            let seconds = values_of(value.bytes()?, 1).next().map_or(Ok(0), |it| it?.integer())?;
            write!(json, "\"{}\"", crate::json::time_from_seconds(seconds)).map_err(|_| Malformed)
        }
        Type::Object(message) => transcribe(value.bytes()?, message, json),
        Type::Inline(_) | Type::List(_) | Type::Map(_) => Err(Malformed),
    }
}

/// The server stores text that is not UTF-8, and mends it in the same way for JSON.
pub(super) fn text(bytes: &[u8], json: &mut Vec<u8>) -> Result<(), Malformed> {
    serde_json::to_writer(json, &*String::from_utf8_lossy(bytes)).map_err(|_| Malformed)
}
