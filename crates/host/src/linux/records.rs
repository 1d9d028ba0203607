//! What is running, on disk, for whoever has to clear up after a supervisor that was killed.
//!
//! Each supervisor has a folder in `stateDir/running`, with a file for each child. Nothing is signalled on the
//! word of a record alone: the process must carry the record's mark.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use futures::future::join_all;
use regent_process::os::{Family, ProcessMark, can_see_processes};
use regent_process::{Reach, Setup};
use serde::{Deserialize, Serialize};

use crate::config::Name;

const FORMAT: u32 = 1;

/// A record's first line. The child itself adds its process ID as the second.
#[derive(Deserialize, Serialize)]
struct Stored {
    format: u32,
    /// None for the record that all probes and calls of systemctl share.
    name: Option<Name>,
    scope: Reach,
    mark: ProcessMark,
}

pub(crate) struct Records {
    pub(super) own: PathBuf,
    errands: ProcessMark,
    earlier: Vec<PathBuf>,
    leftovers: Vec<(Option<Name>, Family)>,
}

/// Drop it once all that it stands for is gone.
pub(crate) struct Record(PathBuf);

impl Record {
    /// It may block.
    pub(crate) fn remove(self) {
        drop(self);
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Records {
    /// Call it with the directory locked.
    pub(crate) fn open(state_dir: &Path) -> io::Result<Self> {
        if !can_see_processes() || !ProcessMark::can_be_worn() {
            tracing::warn!(
                "descendants that leave their process group cannot be followed, nor found after a kill; \
                 mount this PID namespace's /proc, and set no hard limit on file locks"
            );
        }
        let (all, errands) = (state_dir.join("running"), ProcessMark::default());
        let earlier = list(&all);
        let leftovers = earlier.iter().flat_map(|folder| read(folder)).collect();
        let records = Self { own: all.join(errands.to_string()), errands, earlier, leftovers };
        records.write(None, Reach::Tree, errands);
        Ok(records)
    }

    /// The mark for short commands, which are too many for a record each.
    pub(crate) fn errands(&self) -> ProcessMark {
        self.errands
    }

    /// Records a child that is about to be started with the returned setup.
    pub(crate) fn enter(&self, name: &Name, scope: Reach) -> (Record, Setup) {
        let mark = ProcessMark::default();
        let record = self.write(Some(name.clone()), scope, mark);
        (Record(self.own.join(mark.to_string())), Setup { mark, record, ..Setup::default() })
    }

    /// It is not synced, since no process outlives the page cache. A full disk must not keep a child down.
    fn write(&self, name: Option<Name>, scope: Reach, mark: ProcessMark) -> Option<File> {
        let write = || {
            fs::create_dir_all(&self.own)?;
            let mut file = File::create(self.own.join(mark.to_string()))?;
            let line = serde_json::to_string(&Stored { format: FORMAT, name, scope, mark })? + "\n";
            file.write_all(line.as_bytes()).map(|()| file)
        };
        let warn = |error: &io::Error| {
            let folder = self.own.display();
            tracing::warn!(
                "cannot write in {folder}: {error}; descendants may survive if the supervisor is killed"
            );
        };
        write().inspect_err(warn).ok()
    }

    /// Kills what earlier supervisors left.
    pub(crate) async fn clear_leftovers(&self) {
        for (name, _) in self.leftovers.iter().filter(|(_, family)| !family.is_empty()) {
            tracing::warn!(name = name.as_deref(), "killing what an earlier supervisor left running");
        }
        join_all(self.leftovers.iter().map(|(_, family)| family.exterminate())).await;
        self.earlier.iter().for_each(|folder| drop(fs::remove_dir_all(folder)));
    }

    pub(crate) async fn clear_leftovers_of(&self, name: &Name) {
        for (_, family) in self.leftovers.iter().filter(|(owner, _)| owner.as_ref() == Some(name)) {
            family.exterminate().await;
        }
    }

    /// Kills what probes have left, and takes the folder away.
    pub(crate) async fn close(&self) {
        self.clear_leftovers().await;
        Family::recorded(Reach::Tree, self.errands, None).exterminate().await;
        let _ = fs::remove_dir_all(&self.own);
    }
}

fn list(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// A record that cannot be read was cut short by a crash of the machine, or before its child was started.
pub(super) fn read(folder: &Path) -> Vec<(Option<Name>, Family)> {
    let read_one = |path: &PathBuf| {
        let text = crate::text::read(path).ok()?;
        let (head, id) = text.split_once('\n')?;
        let Stored { name, scope, mark, .. } = serde_json::from_str(head).ok()?;
        Some((name, Family::recorded(scope, mark, id.trim().parse().ok())))
    };
    list(folder).iter().filter_map(read_one).collect()
}
