//! The flags in which two managers would act differently.

use std::fmt;

use super::{Flag, Given, Kind, SECTIONS, Target};
use crate::cli::config::Config;

pub(in crate::cli) struct Difference {
    pub(in crate::cli) flag: &'static str,
    ours: String,
    theirs: String,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "--{}: {} there, {} here", self.flag, self.theirs, self.ours)
    }
}

/// Of the flags that these controllers follow.
pub(in crate::cli) fn differences(ours: &Config, theirs: &Config, controllers: &[&str]) -> Vec<Difference> {
    let sections =
        SECTIONS.iter().filter(|(title, _)| !title.ends_with("-controller") || controllers.contains(title));
    let flags = sections.flat_map(|(_, flags)| flags).filter(|flag| match flag.target {
        // The number of workers changes no outcome.
        Target::Controller(_) => !flag.name.contains("concurrent-"),
        Target::Config(_) => ["emulated-version", "feature-gates"].contains(&flag.name),
    });
    let both = flags.map(|flag| {
        let [ours, theirs] = [ours, theirs].map(|config| flag.meaning(config.value(flag.name)));
        Difference { flag: flag.name, ours, theirs }
    });
    both.filter(|it| it.ours != it.theirs).collect()
}

impl Flag {
    /// Equal for two spellings of one value. A file may be mounted anywhere, so only its presence counts.
    fn meaning(&self, given: Given<'_>) -> String {
        let meaning = match self.kind {
            _ if given.text().is_empty() => Ok("not set".into()),
            Kind::Bool => given.bool().map(|it| it.to_string()),
            Kind::Int => given.int(i64::MIN..=i64::MAX).map(|it| it.to_string()),
            Kind::Float => given.float().map(|it| it.to_string()),
            Kind::Duration => given.duration().map(|it| format!("{it:?}")),
            Kind::Text if self.name.contains("-file") => Ok("set".into()),
            Kind::Text => Ok(given.text().replace(' ', "")),
            Kind::List => given.list().map(|mut items| {
                items.sort_unstable();
                items.join(",")
            }),
        };
        meaning.unwrap_or_else(|_| given.text().into())
    }
}
