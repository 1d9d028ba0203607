//! One file, from bytes to entries. No error quotes a value, which may be a secret.

use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;
use serde::de::{self, IgnoredAny, MapAccess};
use serde_saphyr::{Error, MessageFormatter, UserMessageFormatter};

use super::values::{At, Listen};
use super::{ConfigError, MonitorSpec, Origin, ProcessSpec};
use crate::environment::NodeIp;
use crate::text;

const KEYS: &[&str] = &["listen", "stateDir", "nodeIP", "processes", "monitors"];

#[derive(Default)]
pub(super) struct Document {
    pub(super) listen: Option<At<Listen>>,
    pub(super) state_dir: Option<At<PathBuf>>,
    pub(super) node_ip: Option<At<NodeIp>>,
    pub(super) processes: Vec<ProcessSpec>,
    pub(super) monitors: Vec<MonitorSpec>,
}

impl Document {
    pub(super) fn read(origin: &Origin) -> Result<Self, ConfigError> {
        parse(origin)
    }

    pub(super) fn state_dir(origin: &Origin) -> Result<Option<PathBuf>, ConfigError> {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Part {
            state_dir: Option<PathBuf>,
        }
        parse(origin).map(|part: Part| part.state_dir)
    }
}

fn parse<T: de::DeserializeOwned + Default>(origin: &Origin) -> Result<T, ConfigError> {
    let text = text::read(&origin.0).map_err(|error| origin.error(0, format!("cannot read it: {error}")))?;
    let uncommented = |line: &str| line.split('#').next().unwrap_or_default().to_owned();
    if let Some(index) = text.lines().position(|line| uncommented(line).contains(char::REPLACEMENT_CHARACTER))
    {
        return Err(origin.error(index as u64 + 1, "this is not UTF-8; save the file as UTF-8"));
    }
    let document: Option<T> = serde_saphyr::from_str(&text).map_err(|error| {
        let error = innermost(&error);
        let line = error.location().map_or(0, |location| location.line());
        let has_odd_space =
            text.lines().nth((line as usize).wrapping_sub(1)).is_some_and(|it| it.contains('\u{a0}'));
        let hint = if has_odd_space {
            "; this line has a no-break space, which YAML does not take for a space"
        } else {
            ""
        };
        origin.error(line, explain(error) + hint)
    })?;
    Ok(document.unwrap_or_default())
}

fn innermost(error: &Error) -> &Error {
    match error {
        Error::WithSnippet { error, .. } | Error::AliasError { error, .. } => innermost(error),
        error => error,
    }
}

fn explain(error: &Error) -> String {
    match error {
        Error::SerdeUnknownField { field, expected, .. } => {
            let key = field.split('=').next().unwrap_or_default();
            format!("unknown key `{key}`; use one of {}", expected.join(", "))
        }
        Error::SerdeMissingField { field, .. } => format!("this entry needs the key `{field}`"),
        Error::SerdeUnknownVariant { expected, .. } => format!("use one of {}", expected.join(", ")),
        Error::SerdeInvalidType { expected, .. } | Error::SerdeInvalidValue { expected, .. } => {
            format!("expected {expected}")
        }
        Error::DuplicateMappingKey { .. } => "this key is given twice; remove one".into(),
        Error::NullIntoString { .. } => {
            "a value is missing; for empty text or the word null, use quotes".into()
        }
        Error::InvalidScalar { ty, .. } if ty.starts_with("bool") => "use true or false".into(),
        Error::InvalidScalar { .. } => "this is not a whole number within the key's range".into(),
        Error::Unexpected { expected, .. } if expected.starts_with("sequence") => {
            "expected a list, such as [a, b]".into()
        }
        Error::Unexpected { expected, .. } if expected.starts_with("mapping") => {
            "expected keys and values, such as {key: value}".into()
        }
        Error::MultipleDocuments { .. } => "a second YAML document begins here; move it to a drop-in".into(),
        Error::ExternalMessage { msg, .. } => format!("this is not valid YAML: {msg}"),
        error => UserMessageFormatter.format_message(error).into_owned(),
    }
}

/// By hand, because keys that start with `x-` are allowed, as a place to define anchors.
impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> de::Visitor<'de> for Document {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("keys such as `processes`")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "listen" => self.listen = map.next_value()?,
                "stateDir" => self.state_dir = map.next_value()?,
                "nodeIP" => self.node_ip = map.next_value()?,
                "processes" => self.processes = map.next_value::<Option<_>>()?.unwrap_or_default(),
                "monitors" => self.monitors = map.next_value::<Option<_>>()?.unwrap_or_default(),
                key if key.starts_with("x-") => drop(map.next_value::<IgnoredAny>()?),
                key => return Err(de::Error::unknown_field(key, KEYS)),
            }
        }
        Ok(self)
    }
}
