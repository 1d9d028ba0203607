//! A child's variables, and their expansion. Nothing here can be printed: values may be secrets.

mod file;
mod node_ip;
mod template;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

pub(crate) use self::node_ip::{NoAddress, NodeIp};
pub(crate) use self::template::Template;
use super::config::{Optional, Variables};
use super::{os, text};

const NODE_IP: &str = "NODE_IP";
/// What systemd tells its own child. A grandchild that used them would speak for us.
const OURS_ALONE: [&str; 7] = [
    "NOTIFY_SOCKET",
    "WATCHDOG_USEC",
    "WATCHDOG_PID",
    "LISTEN_FDS",
    "LISTEN_PID",
    "LISTEN_FDNAMES",
    "JOURNAL_STREAM",
];

#[derive(Clone, Default, PartialEq)]
pub struct Environment(BTreeMap<OsString, OsString>);

#[derive(Debug, thiserror::Error)]
#[error("cannot read the envFile {}: {source}", .path.display())]
pub struct FileError {
    path: PathBuf,
    source: io::Error,
}

pub(crate) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
}

impl Environment {
    /// The supervisor's own.
    pub(super) fn inherited() -> Self {
        Self::default()
            .with(std::env::vars_os().filter(|(name, _)| !OURS_ALONE.iter().any(|ours| name == ours)))
    }

    /// The supervisor's own, then those of the user's account, then `env`, then each `envFile`.
    pub fn load(variables: &Variables<'_>, account: &[(&str, OsString)]) -> Result<Self, FileError> {
        let files = variables.files.iter().map(|file| read(file)).collect::<Result<Vec<_>, _>>()?;
        Ok(Self::inherited().with(account.iter().cloned()).layered(variables, files))
    }

    /// As far as its files can be read now.
    pub(super) fn so_far(variables: &Variables<'_>) -> Self {
        Self::inherited()
            .layered(variables, variables.files.iter().filter_map(|file| read(file).ok()).collect())
    }

    fn layered(self, variables: &Variables<'_>, files: Vec<Vec<(String, String)>>) -> Self {
        let given = variables.given.iter().map(|(name, value)| (&name.0, &value.0));
        let mut all = self.with(given).with(files.into_iter().flatten());
        let prefix = variables.strip_prefix.map(|prefix| os::variable_name(prefix.into()));
        let short = |name: &OsString| {
            let short = name.to_str()?.strip_prefix(prefix.as_ref()?.to_str()?)?;
            Some(OsString::from(short)).filter(|short| !short.is_empty())
        };
        let prefixed: Vec<_> = all.0.extract_if(.., |name, _| short(name).is_some()).collect();
        all.with(prefixed.into_iter().filter_map(|(name, value)| Some((short(&name)?, value))))
    }

    fn with(mut self, more: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>) -> Self {
        self.0.extend(more.into_iter().map(|(name, value)| (os::variable_name(name.into()), value.into())));
        self
    }

    pub(super) fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(&os::variable_name(name.into())).map(OsString::as_os_str)
    }

    pub(super) fn pairs(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter()
    }

    /// What `templates` are expanded from: these variables, and the host's address if one of them asks for it.
    pub(super) fn values_for<'a>(
        &self,
        templates: impl IntoIterator<Item = &'a Template>,
        node_ip: &NodeIp,
    ) -> Result<Self, NoAddress> {
        let is_set = self.get(NODE_IP).is_some_and(|value| !value.is_empty()) && node_ip.address.is_none();
        if is_set || !templates.into_iter().any(|template| template.mentions(NODE_IP)) {
            return Ok(self.clone());
        }
        Ok(self.clone().with([(NODE_IP, node_ip.find()?.to_string())]))
    }
}

fn read(file: &Optional<PathBuf>) -> Result<Vec<(String, String)>, FileError> {
    let parsed = parse(file)?;
    remarks(&file.value, &parsed).into_iter().for_each(warn_once);
    Ok(parsed.assignments)
}

/// Where it does not say what its author must have meant.
pub(crate) fn faults_of(file: &Optional<PathBuf>) -> Vec<String> {
    parse(file).map_or_else(|error| vec![error.to_string()], |parsed| remarks(&file.value, &parsed))
}

fn remarks(path: &Path, parsed: &file::Parsed) -> Vec<String> {
    let remarks = [
        (
            parsed.ignored_lines.first(),
            "ignoring a line that is not NAME=value, as systemd does; remove any `export`, or make it a comment",
        ),
        (
            parsed.unclosed.as_ref(),
            "this quote is never closed, so the rest of the file is in its value; close it",
        ),
    ];
    remarks
        .into_iter()
        .filter_map(|(line, remark)| Some(format!("{}:{}: {remark}", path.display(), line?)))
        .collect()
}

fn parse(file: &Optional<PathBuf>) -> Result<file::Parsed, FileError> {
    let path = &file.value;
    match text::read(path) {
        Ok(text) => {
            let parsed = file::parse(&text);
            if parsed.assignments.iter().any(|(_, value)| value.contains(char::REPLACEMENT_CHARACTER)) {
                return Err(FileError {
                    path: path.clone(),
                    source: io::Error::other("a value is not UTF-8; save it as UTF-8"),
                });
            }
            Ok(parsed)
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => match file.is_optional {
            true => Ok(file::Parsed::default()),
            false => Err(FileError {
                path: path.clone(),
                source: io::Error::other("it is missing; create it, or put - in front of its name"),
            }),
        },
        Err(source) => Err(FileError { path: path.clone(), source }),
    }
}

/// Probes work out their environment anew each time, and would repeat a warning for ever.
fn warn_once(warning: String) {
    static RECENT: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut recent = RECENT.lock();
    if !recent.contains(&warning) {
        tracing::warn!("{warning}");
        recent.insert(0, warning);
        recent.truncate(64);
    }
}
