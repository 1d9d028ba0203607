//! The small values of the configuration. Each refuses bad input where the parser still knows the line.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use regent_base::duration::parse as to_duration;
use regent_process::{Limit, Resource};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_saphyr::Spanned;

use crate::environment::{Template, is_variable_name};

/// A value and its line. Moving it to another line does not change it.
#[derive(Clone, Debug)]
pub struct At<T> {
    pub value: T,
    pub line: u64,
}

impl<T> At<T> {
    pub(super) fn map<U>(self, change: impl FnOnce(T) -> U) -> At<U> {
        At { value: change(self.value), line: self.line }
    }
}

impl<T: PartialEq> PartialEq for At<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<T> Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for At<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Spanned::deserialize(deserializer).map(|at| Self { value: at.value, line: at.referenced.line() })
    }
}

/// The name of a process or a unit. It is safe in a label, a URL's path and an argument.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct Name(Arc<str>);

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.@:-\\".contains(c));
        (is_plain && name.len() <= 255 && name.starts_with(|c: char| c.is_ascii_alphanumeric()))
            .then(|| Self(name.into()))
            .ok_or("a name starts with a letter or digit, and has up to 255 of those or of _ . @ : -")
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct VariableName(pub String);

impl TryFrom<String> for VariableName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        is_variable_name(&name)
            .then_some(Self(name))
            .ok_or("a variable's name has letters, digits and _, and no digit first; write NAME: value")
    }
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct VariableValue(pub String);

impl TryFrom<String> for VariableValue {
    type Error = &'static str;

    fn try_from(value: String) -> Result<Self, Self::Error> {
        (!value.contains('\0')).then_some(Self(value)).ok_or("a variable cannot hold a NUL character")
    }
}

impl fmt::Debug for VariableValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

/// Something that may be missing or fail if it is written with `-` in front, as in systemd.
#[derive(Clone, Debug, PartialEq)]
pub struct Optional<T> {
    pub value: T,
    pub is_optional: bool,
}

fn optional(text: &str) -> Optional<String> {
    let rest = text.strip_prefix('-');
    Optional { value: rest.unwrap_or(text).into(), is_optional: rest.is_some() }
}

impl<'de> Deserialize<'de> for Optional<PathBuf> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Optional { value, is_optional } = optional(&String::deserialize(deserializer)?);
        if value.contains(['*', '?']) {
            return Err(D::Error::custom("patterns are not expanded; list each file"));
        }
        Ok(Self { value: value.into(), is_optional })
    }
}

impl<'de> Deserialize<'de> for Optional<CommandLine> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let form = "`preStart` is a list of commands, and each a list of words, such as [[mkdir, -p, data]]";
        let mut words = Vec::<String>::deserialize(deserializer).map_err(|_| D::Error::custom(form))?;
        let Optional { value, is_optional } = optional(words.first().map_or("", String::as_str));
        words.splice(..words.len().min(1), [value]);
        Ok(Self { value: words.try_into().map_err(D::Error::custom)?, is_optional })
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct CommandLine {
    pub program: PathBuf,
    pub arguments: Vec<Template>,
}

impl TryFrom<Vec<String>> for CommandLine {
    type Error = &'static str;

    fn try_from(words: Vec<String>) -> Result<Self, Self::Error> {
        let mut words = words.into_iter();
        let program = words.next().filter(|word| !word.is_empty() && !word.contains('\0'));
        let program = program.ok_or("a command starts with a program")?;
        if program.starts_with('$') || program.contains("${") {
            return Err("as in systemd, the program cannot be a variable; write it out, or set PATH");
        }
        let is_path = program.starts_with(['/', '.']) || Path::new(&program).is_absolute();
        if program.contains(" -") || !is_path && program.contains(['=', ' ']) {
            return Err(
                "no shell reads a command; put variables under `env`, and each argument in an item of its own",
            );
        }
        Ok(Self {
            program: program.into(),
            arguments: words.map(Template::try_from).collect::<Result<_, _>>()?,
        })
    }
}

impl CommandLine {
    /// Whether the program is looked for on `PATH`.
    pub fn is_bare(&self) -> bool {
        self.program.parent() == Some(Path::new(""))
    }

    pub(super) fn anchor(&mut self, directory: &Path) {
        if !self.is_bare() {
            self.program = directory.join(&self.program);
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Listen(pub(super) Option<SocketAddr>);

impl TryFrom<String> for Listen {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let address = (text != "off").then(|| text.parse()).transpose();
        address.map(Self).map_err(|_| "use an address and port such as 127.0.0.1:10270, or off")
    }
}

fn parsed<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    parse: impl FnOnce(&str) -> Option<T>,
    remedy: &str,
) -> Result<T, D::Error> {
    parse(&String::deserialize(deserializer)?).ok_or_else(|| D::Error::custom(remedy))
}

pub(super) fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    parsed(deserializer, to_duration, "use a duration with units, such as 500ms, 10s or 1h30m")
}

/// For what would spin or always fail at zero.
pub(super) fn interval<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let parse = |text: &str| to_duration(text).filter(|time| *time >= Duration::from_millis(10));
    parsed(deserializer, parse, "use a duration of 10ms or more, with units, such as 10s")
}

pub(super) fn grace<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let parse = |text: &str| if text == "forever" { Some(Duration::MAX) } else { to_duration(text) };
    parsed(deserializer, parse, "use a duration with units, such as 10s, or forever")
}

fn to_size(text: &str) -> Option<u64> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let scale = match unit.strip_suffix('B').unwrap_or(unit).trim_start() {
        "" => 1,
        "k" | "K" => 1_000,
        "M" => 1_000_000,
        "G" => 1_000_000_000,
        "Ki" => 1 << 10,
        "Mi" => 1 << 20,
        "Gi" => 1 << 30,
        _ => return None,
    };
    digits.parse::<u64>().ok()?.checked_mul(scale)
}

pub(super) fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let parse = |text: &str| to_size(text).filter(|size| *size >= 1_000);
    parsed(deserializer, parse, "use a whole size of 1k or more, such as 500Ki, 50Mi or 1Gi")
}

/// The parser's own error would name neither the key nor its range.
fn whole<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
    remedy: &str,
) -> Result<T, D::Error> {
    T::deserialize(deserializer).map_err(|_| D::Error::custom(remedy))
}

pub(super) fn failures<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u16>, D::Error> {
    let number: Option<NonZeroU16> = whole(deserializer, "`failures` is a whole number from 1 to 65535")?;
    Ok(number.map(NonZeroU16::get))
}

pub(super) fn keep<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u8, D::Error> {
    whole(deserializer, "`keep` is a whole number from 0 to 255")
}

pub(super) fn budget<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u8, D::Error> {
    whole(deserializer, "`budget` is a whole number from 0 to 255")
}

pub(super) fn oom_score<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<i16>, D::Error> {
    let parse = |text: &str| text.parse().ok().filter(|score| (-1000..=1000).contains(score));
    parsed(deserializer, parse, "`oomScoreAdjust` is a whole number from -1000 to 1000").map(Some)
}

pub(super) fn limits<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<Resource, Limit>, D::Error> {
    let written = BTreeMap::<Resource, WrittenLimit>::deserialize(deserializer)?;
    Ok(written.into_iter().map(|(resource, WrittenLimit(limit))| (resource, limit)).collect())
}

struct WrittenLimit(Limit);

impl<'de> Deserialize<'de> for WrittenLimit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bound = |text: &str| match text {
            "infinity" | "unlimited" => Some(None),
            // To systemd these are powers of 1,024, and to Kubernetes of 1,000.
            _ if text.contains(['k', 'K', 'M', 'G']) && !text.contains('i') => None,
            _ => to_size(text).map(Some),
        };
        let parse = |text: &str| {
            let (soft, hard) = text.split_once(':').unwrap_or((text, text));
            let (soft, hard) = (bound(soft)?, bound(hard)?);
            (soft.unwrap_or(u64::MAX) <= hard.unwrap_or(u64::MAX)).then_some(Self(Limit { soft, hard }))
        };
        parsed(
            deserializer,
            parse,
            "use a number, perhaps with Ki, Mi or Gi; infinity; or SOFT:HARD with SOFT no higher than HARD",
        )
    }
}
