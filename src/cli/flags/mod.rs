//! One table of flags, from which come the parser, `--help`, the log's notices and `docs/flags.md`.
//!
//! An honoured flag's row holds the code that applies it, so none can be listed and then forgotten.

mod cluster;
mod dormant;
mod gates;
mod given;
mod manager;
mod parse;
mod serving;
#[cfg(test)]
mod tests;

use self::given::{Fix, Given};
pub(super) use self::manager::is_object_name;
pub(super) use self::parse::{Duties, Request, duties, help, parse};
use super::config::Config;

const SECTIONS: [(&str, &[Flag]); 14] = [
    ("API server", manager::CONNECTION),
    ("Leader election", manager::ELECTION),
    ("Controllers", manager::CONTROLLERS),
    ("Endpoints", cluster::ENDPOINTS),
    ("Nodes", cluster::NODES),
    ("Certificates and tokens", cluster::IDENTITY),
    ("Quotas, policies and volumes", cluster::RESOURCES),
    ("Serving", serving::SERVING),
    ("Authentication", serving::AUTHENTICATION),
    ("Authorization", serving::AUTHORIZATION),
    ("Metrics", serving::METRICS),
    ("Logging", manager::LOGGING),
    ("Compatibility", dormant::COMPATIBILITY),
    ("Volume plug-ins", dormant::VOLUME_PLUGINS),
];

#[derive(Debug, thiserror::Error)]
pub(super) enum UsageError {
    #[error("--{flag}: {problem}")]
    Flag { flag: &'static str, problem: String },
    #[error("{0}; `regent --help` lists the flags")]
    Syntax(String),
}

impl UsageError {
    pub(super) fn flag(flag: &'static str, problem: impl ToString) -> Self {
        Self::Flag { flag, problem: problem.to_string() }
    }
}

pub(super) struct Flag {
    pub(super) name: &'static str,
    /// What it does, or why it does nothing, or why it is refused.
    pub(super) about: &'static str,
    kind: Kind,
    default: &'static str,
    effect: Effect,
    apply: Apply,
}

type Apply = fn(&mut Config, Given<'_>) -> Result<(), Fix>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Bool,
    Int,
    Float,
    Duration,
    Text,
    /// Comma-separated, and repeats add up.
    List,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Effect {
    Honoured,
    None,
    /// Harmless when false or empty.
    Refused,
}

const fn honoured(
    name: &'static str,
    kind: Kind,
    default: &'static str,
    about: &'static str,
    apply: Apply,
) -> Flag {
    Flag { name, about, kind, default, effect: Effect::Honoured, apply }
}

const fn harmless(name: &'static str, kind: Kind, about: &'static str) -> Flag {
    checked(name, kind, about, |_, _| Ok(()))
}

/// Harmless with the values that pass `check`.
const fn checked(name: &'static str, kind: Kind, about: &'static str, check: Apply) -> Flag {
    Flag { name, about, kind, default: "", effect: Effect::None, apply: check }
}

const fn refused(name: &'static str, kind: Kind, about: &'static str) -> Flag {
    Flag { effect: Effect::Refused, ..harmless(name, kind, about) }
}

fn all() -> impl Iterator<Item = &'static Flag> {
    SECTIONS.iter().flat_map(|(_, flags)| *flags)
}
