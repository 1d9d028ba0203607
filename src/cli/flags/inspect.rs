//! What another process would make of its arguments, for `regent host check`. Nothing here quotes a value.

use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::parse::{normalize, parse};
use super::{Effect, UsageError, all};

/// Those that the parser reads. The child may have another directory than ours.
const READ_AT_ONCE: [&str; 2] = ["allow-metric-labels-manifest", "leader-migration-config"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::cli) enum Dialect {
    Stock,
    Manager,
    Guard,
}

#[derive(Clone, Copy)]
pub(in crate::cli) struct Listener {
    pub(in crate::cli) address: SocketAddr,
    pub(in crate::cli) is_shared: bool,
}

impl Listener {
    pub(in crate::cli) fn clashes_with(self, other: Self) -> bool {
        let (one, another) = (self.address.ip(), other.address.ip());
        let overlaps = one == another || one.is_unspecified() || another.is_unspecified();
        overlaps && self.address.port() == other.address.port() && !(self.is_shared && other.is_shared)
    }
}

pub(in crate::cli) struct Arguments {
    dialect: Dialect,
    given: Vec<OsString>,
    /// Without a guard's program.
    words: Vec<String>,
}

impl Arguments {
    pub(in crate::cli) fn new(dialect: Dialect, arguments: &[String]) -> Option<Self> {
        let given = Vec::from_iter(arguments.iter().map(OsString::from));
        let words = normalize(given.iter().take_while(|it| *it != "--").cloned().collect()).ok()?;
        Some(Self { dialect, given, words })
    }

    /// The last one. A switch that stands alone is followed by another flag, or by nothing.
    fn value(&self, flag: &str) -> Option<&str> {
        self.words.iter().enumerate().rev().find_map(|(at, word)| {
            match word.strip_prefix("--")?.strip_prefix(flag)? {
                "" => Some(
                    self.words
                        .get(at + 1)
                        .map(String::as_str)
                        .filter(|it| !it.starts_with('-'))
                        .unwrap_or("true"),
                ),
                rest => rest.strip_prefix('='),
            }
        })
    }

    /// Why it would exit at once.
    pub(in crate::cli) fn refusal(&self) -> Option<String> {
        let is_flag = |word: &str| {
            word.starts_with("--")
                || ["-v", "-h"].contains(&word.trim_end_matches(|it: char| it == '=' || it.is_ascii_digit()))
        };
        // After a flag that we do not know, a word may be that flag's value.
        let takes_value = |word: &str| word.starts_with('-') && !word.contains('=');
        if let Some([before, _]) =
            self.words.array_windows().find(|[before, word]| !is_flag(word) && !takes_value(before))
        {
            let place =
                name(before).filter(|it| is_known(it)).map(|it| format!(" after --{it}")).unwrap_or_default();
            return Some(format!(
                "a word{place} is no flag; YAML splits [a,b] at the comma, so put a list of values in quotes"
            ));
        }
        let error = match self.dialect {
            Dialect::Manager => parse(self.given.clone()).err()?,
            #[cfg(target_os = "linux")]
            Dialect::Guard => match super::guard::check(&self.given) {
                Ok(true) => return None,
                Ok(false) => {
                    return Some(
                        "it has no program to guard; end its flags with -- and a command line".into(),
                    );
                }
                Err(error) => error,
            },
            _ => return None,
        };
        match error {
            UsageError::Flag { flag, .. } if READ_AT_ONCE.contains(&flag) => None,
            UsageError::Flag { flag, .. } => Some(format!("--{flag} has a value that Regent refuses, or none; run the command to see why")),
            UsageError::Syntax(_) => Some(match self.words.iter().filter_map(|it| name(it)).find(|it| !is_known(it)) {
                Some(name) => format!("Regent has no flag --{name}; `regent --help` lists the flags"),
                None => "a word is no flag of this command, or a flag lacks its value; write each as --flag=value".into(),
            }),
        }
    }

    /// `None` if it serves nothing, or its flags do not say where.
    pub(in crate::cli) fn listener(&self) -> Option<Listener> {
        let usual = if self.dialect == Dialect::Guard { "10269" } else { "10257" };
        let port = self.value("secure-port").unwrap_or(usual).parse().ok().filter(|port| *port != 0)?;
        let address: IpAddr =
            self.value("bind-address").map_or(Ok(Ipv4Addr::UNSPECIFIED.into()), str::parse).ok()?;
        Some(Listener {
            address: (address, port).into(),
            is_shared: self.value("permit-port-sharing") == Some("true"),
        })
    }

    /// Each flag that names a file to read, with the name.
    pub(in crate::cli) fn files(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let is_file =
            |name: &str| name.ends_with("-file") || name.ends_with("kubeconfig") || name == READ_AT_ONCE[0];
        let flags = all().filter(move |flag| flag.effect == Effect::Honoured && is_file(flag.name));
        flags.filter_map(|flag| Some((flag.name, self.value(flag.name).filter(|it| !it.is_empty())?)))
    }

    pub(in crate::cli) fn names_a_server(&self) -> bool {
        self.value("kubeconfig").or(self.value("master")).is_some()
    }
}

fn name(word: &str) -> Option<&str> {
    word.strip_prefix("--")?.split('=').next()
}

fn is_known(name: &str) -> bool {
    #[cfg(target_os = "linux")]
    if super::guard::OWN.iter().any(|flag| flag.name == name) {
        return true;
    }
    all().any(|flag| flag.name == name)
}
