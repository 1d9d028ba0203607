//! One table of flags, from which come the parser, `--help`, the log's notices and `docs/flags.md`.
//!
//! An honoured flag's row holds the code that applies it, so none can be listed and then forgotten. The flags of
//! controllers are declared beside those, and join the table here.

mod compare;
mod dormant;
#[cfg(target_os = "linux")]
pub(super) mod guard;
mod inspect;
mod manager;
mod parse;
mod serving;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use regent_base::flag::{Fix, Given, Kind};
use regent_controllers::{AnyFlag, FlagError};

pub(super) use self::compare::{Difference, differences};
pub(super) use self::inspect::{Arguments, Dialect, Listener};
pub(super) use self::manager::namespaced_name;
pub(super) use self::parse::{Assignment, Request, assignment, help, is_subcommand, parse, read_leniently};
use super::config::Config;

type Section = (&'static str, Vec<Flag>);

static SECTIONS: LazyLock<Vec<Section>> = LazyLock::new(|| {
    let own = |(title, flags): (_, &[Flag])| (title, flags.to_vec());
    let first = [
        ("API server", manager::CONNECTION),
        ("Leader election", manager::ELECTION),
        ("Controllers", manager::CONTROLLERS),
    ];
    let declared = regent_controllers::flags()
        .map(|(title, flags)| (title, flags.iter().copied().map(declared).collect()));
    let last = [
        ("Logging", manager::LOGGING),
        ("Compatibility", dormant::COMPATIBILITY),
        ("Volume plug-ins", dormant::VOLUME_PLUGINS),
    ];
    first
        .into_iter()
        .map(own)
        .chain(declared)
        .chain(serving::SECTIONS.map(own))
        .chain(last.map(own))
        .collect()
});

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

impl From<FlagError> for UsageError {
    fn from(FlagError { flag, problem }: FlagError) -> Self {
        Self::Flag { flag, problem }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Flag {
    pub(super) name: &'static str,
    /// What it does, or why it does nothing.
    pub(super) about: &'static str,
    kind: Kind,
    default: &'static str,
    effect: Effect,
    target: Target,
}

/// Where its value goes.
#[derive(Clone, Copy)]
enum Target {
    Config(Apply),
    Controller(&'static dyn AnyFlag),
}

type Apply = fn(&mut Config, Given<'_>) -> Result<(), Fix>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Effect {
    Honoured,
    None,
}

const fn honoured(
    name: &'static str,
    kind: Kind,
    default: &'static str,
    about: &'static str,
    apply: Apply,
) -> Flag {
    Flag { name, about, kind, default, effect: Effect::Honoured, target: Target::Config(apply) }
}

fn declared(flag: &'static dyn AnyFlag) -> Flag {
    let regent_controllers::FlagInfo { name, kind, default, about, .. } = *flag.info();
    Flag { name, about, kind, default, effect: Effect::Honoured, target: Target::Controller(flag) }
}

const fn harmless(name: &'static str, kind: Kind, about: &'static str) -> Flag {
    checked(name, kind, about, |_, _| Ok(()))
}

/// Harmless with the values that pass `check`.
const fn checked(name: &'static str, kind: Kind, about: &'static str, check: Apply) -> Flag {
    Flag { name, about, kind, default: "", effect: Effect::None, target: Target::Config(check) }
}

fn all() -> impl Iterator<Item = &'static Flag> {
    SECTIONS.iter().flat_map(|(_, flags)| flags)
}
