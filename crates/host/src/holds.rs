//! The entries that an administrator has told us to leave alone. A hold outlasts the supervisor, so that its
//! restart cannot start a service in the middle of maintenance.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::config::Name;

const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hold {
    /// Neither started nor stopped.
    AsItIs,
    Stopped,
}

pub(super) type Holds = BTreeMap<Name, Hold>;

#[derive(Deserialize, Serialize)]
struct Stored {
    format: u32,
    holds: Holds,
}

pub(super) fn path(state_dir: &Path) -> PathBuf {
    state_dir.join("holds.json")
}

pub(super) fn load(state_dir: &Path) -> io::Result<Holds> {
    let stored: Stored = match fs::read(path(state_dir)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Holds::new()),
        bytes => serde_json::from_slice(&bytes?)?,
    };
    (stored.format == FORMAT)
        .then_some(stored.holds)
        .ok_or_else(|| io::Error::other("a later release wrote it"))
}

pub(super) fn save(state_dir: &Path, holds: Holds) -> io::Result<()> {
    let draft = path(state_dir).with_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(&serde_json::to_vec(&Stored { format: FORMAT, holds })?)?;
    file.sync_all()?;
    fs::rename(draft, path(state_dir))
}
