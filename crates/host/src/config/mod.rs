//! The configuration: one file and its drop-ins, read whole and checked before anything acts on it.

mod document;
mod entry;
mod graph;
mod machine;
mod platform;
mod probe;
mod slips;
#[cfg(test)]
mod tests;
mod values;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use self::document::Document;
pub use self::entry::ProcessSpec;
pub(crate) use self::entry::{DumpSignal, LogFile, MonitorSpec, Repair, Variables};
pub(crate) use self::graph::Needs;
pub(crate) use self::platform::Setting;
pub(crate) use self::probe::{ProbeSpec, Target, Tls};
pub use self::slips::{Checked, Slip};
pub(crate) use self::values::At;
pub use self::values::Name;
pub(crate) use self::values::{CommandLine, Optional};
use super::environment::NodeIp;
use super::os;

const DEFAULT_ADDRESS: ([u8; 4], u16) = ([127, 0, 0, 1], 10270);
/// Each process costs three threads.
const MAX_ENTRIES: usize = 256;

#[derive(Debug, PartialEq)]
pub struct Config {
    pub listen: Option<SocketAddr>,
    pub state_dir: PathBuf,
    pub node_ip: Arc<NodeIp>,
    pub processes: Vec<Arc<ProcessSpec>>,
    pub monitors: Vec<Arc<MonitorSpec>>,
    pub needs: Needs,
}

#[derive(Debug, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct ConfigError {
    place: String,
    problem: String,
}

/// The file that an entry is in. Moving an entry to another file does not change it.
#[derive(Clone, Debug, Default)]
pub struct Origin(PathBuf);

impl PartialEq for Origin {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Origin {
    fn place(&self, line: u64) -> String {
        if line == 0 { self.0.display().to_string() } else { format!("{}:{line}", self.0.display()) }
    }

    /// Line 0 stands for the whole file.
    pub fn error(&self, line: u64, problem: impl ToString) -> ConfigError {
        ConfigError { place: self.place(line), problem: problem.to_string() }
    }

    /// A file that had entries and now has no bytes is more likely half written than meant.
    pub fn check_not_truncated(&self) -> Result<(), ConfigError> {
        match fs::metadata(&self.0) {
            Ok(file) if file.is_file() && file.len() == 0 => {
                Err(self.error(0, "it is empty; to remove its entries, leave a comment in it"))
            }
            _ => Ok(()),
        }
    }

    /// What relative paths start from.
    fn directory(&self) -> PathBuf {
        let file = std::path::absolute(&self.0).unwrap_or_else(|_| self.0.clone());
        file.parent().map(Path::to_owned).unwrap_or_default()
    }
}

impl Config {
    /// Reads `path` and the files in `path.d`. It looks at nothing else on this machine.
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let (mut listen, mut state_dir, mut node_ip) = (None, None, None);
        let (mut processes, mut monitors) = (Vec::new(), Vec::new());
        for origin in files(path)? {
            let document = Document::read(&origin)?;
            let directory = document.state_dir.map(|at| at.map(|path| origin.directory().join(path)));
            set_once(&mut listen, "listen", document.listen, &origin)?;
            set_once(&mut state_dir, "stateDir", directory, &origin)?;
            set_once(&mut node_ip, "nodeIP", document.node_ip, &origin)?;
            processes.extend(document.processes.into_iter().map(|spec| Arc::new(spec.anchored(&origin))));
            monitors.extend(document.monitors.into_iter().map(|spec| Arc::new(spec.anchored(&origin))));
            if processes.len() + monitors.len() > MAX_ENTRIES {
                let problem =
                    format!("there are over {MAX_ENTRIES} processes and monitors; run a second supervisor");
                return Err(origin.error(0, problem));
            }
        }

        if processes.is_empty() && monitors.is_empty() {
            return Err(Origin(path.into()).error(0, "there is nothing to do; add `processes` or `monitors`"));
        }
        let needs = graph::needs(&processes, &monitors)?;
        let state_dir = state_dir.map_or_else(os::default_state_dir, |(directory, _)| directory);
        platform::adapt(&mut processes, &monitors, &state_dir)?;
        distinct_logs(&processes)?;
        Ok(Self {
            listen: listen.map_or(Some(DEFAULT_ADDRESS.into()), |(listen, _)| listen.0),
            state_dir,
            node_ip: Arc::new(node_ip.map(|(node_ip, _)| node_ip).unwrap_or_default()),
            processes,
            monitors,
            needs,
        })
    }

    /// Finds `stateDir` even if the rest is wrong.
    pub fn state_dir_of(path: &Path) -> Result<PathBuf, ConfigError> {
        for origin in files(path)? {
            if let Some(directory) = Document::state_dir(&origin)? {
                return Ok(origin.directory().join(directory));
            }
        }
        Ok(os::default_state_dir())
    }
}

fn files(path: &Path) -> Result<impl Iterator<Item = Origin>, ConfigError> {
    Ok([path.to_owned()].into_iter().chain(drop_ins(path)?).map(Origin))
}

fn drop_ins(path: &Path) -> Result<Vec<PathBuf>, ConfigError> {
    let folder = path.with_added_extension("d");
    let listing = fs::read_dir(&folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = match listing {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Vec::new()
        }
        listing => {
            listing.map_err(|error| Origin(folder).error(0, format!("cannot list the drop-ins: {error}")))?
        }
    };
    // Editors and package managers leave hidden files and backups.
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.starts_with('.') && [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending))
    });
    files.sort();
    for file in &files {
        os::check_drop_in(file).map_err(|error| Origin(file.clone()).error(0, error))?;
    }
    Ok(files)
}

/// Keeps the value with the place that set it.
fn set_once<T>(
    slot: &mut Option<(T, String)>,
    key: &str,
    given: Option<At<T>>,
    origin: &Origin,
) -> Result<(), ConfigError> {
    let Some(At { value, line }) = given else { return Ok(()) };
    match slot.replace((value, origin.place(line))) {
        Some((_, first)) => Err(origin.error(line, format!("`{key}` is already set at {first}; remove one"))),
        None => Ok(()),
    }
}

fn distinct_logs(processes: &[Arc<ProcessSpec>]) -> Result<(), ConfigError> {
    let mut owners = std::collections::HashMap::new();
    for (spec, log) in processes.iter().filter_map(|spec| Some((spec, spec.log.as_ref()?))) {
        if let Some(other) = owners.insert(&*log.file, &*spec.name).filter(|_| !log.file.starts_with("/dev"))
        {
            let problem =
                format!("{other} logs to this file too, and both would rotate it; give each its own");
            return Err(spec.origin.error(log.file.line, problem));
        }
    }
    Ok(())
}
