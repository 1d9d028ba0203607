//! The processes of this machine, as `/proc` shows them.

use procfs::process::{LimitValue, Process, Stat, all_processes};
use rustix::io::Errno;
use rustix::process::{
    Pid, PidfdFlags, Resource, Rlimit, Signal, getpid, getrlimit, kill_process, pidfd_open,
    pidfd_send_signal, setrlimit, test_kill_process,
};
use serde::{Deserialize, Serialize};

/// A random number that a child and all its descendants carry.
///
/// It is their soft `RLIMIT_LOCKS`, which Linux has not enforced since 2.4. Unlike a parent, a session or a
/// variable, a limit is kept through every way of becoming a daemon; unlike a cgroup, it needs no privilege;
/// and unlike a process ID, it is never given to a stranger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct ProcessMark(u64);

impl Default for ProcessMark {
    fn default() -> Self {
        // Not from `fastrand`, whose seed is little more than the time since boot.
        Self(1 << 62 | uuid::Uuid::new_v4().as_u64_pair().1 & ((1 << 62) - 1))
    }
}

impl std::fmt::Display for ProcessMark {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl ProcessMark {
    /// Marks the calling process. Safe between fork and exec.
    pub(super) fn wear(self) {
        let _ = setrlimit(Resource::Locks, Rlimit { current: Some(self.0), ..getrlimit(Resource::Locks) });
    }

    /// False under a hard limit, such as systemd's `LimitLOCKS=`.
    pub fn can_be_worn() -> bool {
        getrlimit(Resource::Locks).maximum.is_none()
    }
}

/// One process, told apart from later ones with the same ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Identity {
    pub(super) id: i32,
    /// In clock ticks since boot.
    pub(super) started: u64,
}

impl Identity {
    pub(super) fn of(stat: &Stat) -> Self {
        Self { id: stat.pid, started: stat.starttime }
    }

    pub(super) fn is_alive(self) -> bool {
        let stat = Process::new(self.id).and_then(|process| process.stat());
        stat.is_ok_and(|stat| Self::of(&stat) == self && is_alive(&stat))
    }

    pub(super) fn wears(self, mark: ProcessMark) -> bool {
        let limits = Process::new(self.id).and_then(|process| process.limits());
        limits.is_ok_and(
            |limits| matches!(limits.max_file_locks.soft_limit, LimitValue::Value(n) if n == mark.0),
        )
    }

    /// One that we may not signal is not ours to wait for.
    pub(super) fn can_be_signalled(self) -> bool {
        Pid::from_raw(self.id).is_some_and(|id| test_kill_process(id) != Err(Errno::PERM))
    }

    pub(super) fn signal(self, signal: Signal) {
        let Some(id) = Pid::from_raw(self.id) else { return };
        // Opened before the check, so the signal goes to the process that passed it. Old kernels have no pidfd.
        let handle = pidfd_open(id, PidfdFlags::empty());
        if self.is_alive() {
            let _ = handle.map_or_else(|_| kill_process(id, signal), |open| pidfd_send_signal(open, signal));
        }
    }
}

/// False if `/proc` is missing or is that of another PID namespace, whose numbers would name strangers.
pub fn can_see_processes() -> bool {
    Process::myself().is_ok_and(|myself| myself.pid == getpid().as_raw_pid())
}

/// Every living process but this one.
pub(super) fn take() -> Vec<Stat> {
    let all = all_processes().into_iter().flatten().flatten().filter_map(|process| process.stat().ok());
    all.filter(|stat| is_alive(stat) && stat.pid != getpid().as_raw_pid()).collect()
}

/// The present, as [`Identity::started`] counts it.
pub(super) fn now() -> u64 {
    let since_boot = regent_base::lifecycle::Moment::now().since(Default::default());
    (since_boot.as_secs_f64() * procfs::ticks_per_second() as f64) as u64
}

/// The first thread turns zombie while the others still hold the process's ports and files.
fn is_alive(stat: &Stat) -> bool {
    !matches!(stat.state, 'Z' | 'X') || stat.num_threads > 1
}
