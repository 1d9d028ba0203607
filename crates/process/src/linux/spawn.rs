//! What happens between fork and exec.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use nix::libc;
use nix::unistd::{getegid, geteuid, setgid, setgroups, setuid};
use rustix::fs::{Mode, OFlags, open};
use rustix::process::{
    self as system, Pid, Rlimit, Signal, getpid, getppid, set_parent_process_death_signal, setrlimit, setsid,
};

use super::{Account, Family};
use crate::{Limit, Reach, Resource, Setup};

/// Only an error number gets back from the child, so the step that failed travels in its upper bits.
const STEP_SHIFT: u32 = 16;
const OOM_STEP: i32 = 1;
const USER_STEP: i32 = 2;
const FIRST_LIMIT_STEP: i32 = 3;

/// Call it on a thread that lives as long as the child.
#[allow(unsafe_code)]
pub fn spawn(mut command: Command, reach: Reach, mut setup: Setup) -> io::Result<(Child, Family)> {
    for (_, limit) in setup.limits.iter_mut().filter(|(resource, _)| *resource == Resource::Nofile) {
        // Linux has no unlimited number of files.
        let most = std::fs::read_to_string("/proc/sys/fs/nr_open").ok().and_then(|n| n.trim().parse().ok());
        *limit = Limit { soft: limit.soft.or(most), hard: limit.hard.or(most) };
    }
    if let Some(output) = setup.output.take() {
        command.stdout(output.try_clone()?).stderr(output);
    }
    let (mark, limits, parent) = (setup.mark, setup.limits.clone(), getpid());
    let prepare = move || {
        // An ignored signal stays ignored through exec, and a shell's `&` ignores two.
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
            // SAFETY: no handler is installed.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        setup.apply(parent)
    };
    // SAFETY: `prepare` only makes system calls and formats numbers on the stack. It neither allocates nor locks.
    unsafe { command.pre_exec(prepare) };
    let child = command.spawn().map_err(|error| explain(error, &limits))?;
    let family = Family::of(&child, reach, mark);
    Ok((child, family))
}

impl Setup {
    fn apply(&self, parent: Pid) -> io::Result<()> {
        let failed = |step: i32, number: i32| io::Error::from_raw_os_error(step << STEP_SHIFT | number);
        // A terminal's Ctrl-C then reaches only the owner, which decides the order of the stop.
        setsid()?;
        self.mark.wear();
        if let Some(record) = &self.record {
            // A full disk must not keep down the program that would free it.
            let _ = write_number(record, getpid().as_raw_pid());
        }
        if let Some(score) = self.oom_score_adjust {
            let file = open(c"/proc/self/oom_score_adj", OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty());
            let written = file.and_then(|file| write_number(file, score.into()));
            written.map_err(|error| failed(OOM_STEP, error.raw_os_error()))?;
        }
        for (step, (resource, limit)) in (FIRST_LIMIT_STEP..).zip(&self.limits) {
            setrlimit(system_resource(*resource), Rlimit { current: limit.soft, maximum: limit.hard })
                .map_err(|error| failed(step, error.raw_os_error()))?;
        }
        if let Some(account) = &self.account {
            assume(account).map_err(|error| failed(USER_STEP, error as i32))?;
        }
        if self.outlives_us {
            return Ok(());
        }
        // Last, because a change of user clears it.
        set_parent_process_death_signal(Some(Signal::KILL))?;
        // A parent that died before the line above sends nothing.
        if getppid() == Some(parent) { Ok(()) } else { Err(rustix::io::Errno::SRCH.into()) }
    }
}

fn assume(account: &Account) -> nix::Result<()> {
    // Setting groups takes privilege even when nothing changes.
    if (geteuid(), getegid()) == (account.user, account.group) && !account.user.is_root() {
        return Ok(());
    }
    setgroups(&account.groups)?;
    setgid(account.group)?;
    setuid(account.user)
}

fn write_number(file: impl std::os::fd::AsFd, number: i32) -> rustix::io::Result<usize> {
    let mut line = io::Cursor::new([0; 12]);
    let _ = writeln!(line, "{number}");
    rustix::io::write(file, &line.get_ref()[..line.position() as usize])
}

fn explain(error: io::Error, limits: &[(Resource, Limit)]) -> io::Error {
    let code = error.raw_os_error().unwrap_or_default();
    let cause = io::Error::from_raw_os_error(code & ((1 << STEP_SHIFT) - 1));
    let limit = |step: i32| limits.get(usize::try_from(step - FIRST_LIMIT_STEP).ok()?);
    io::Error::other(match code >> STEP_SHIFT {
        OOM_STEP => format!("cannot set the OOM score: {cause}; lowering it takes CAP_SYS_RESOURCE"),
        USER_STEP => format!("cannot change the user: {cause}; that takes root"),
        step if let Some((resource, _)) = limit(step) => {
            let name = format!("{resource:?}").to_lowercase();
            format!("cannot set the limit {name}: {cause}; raising a hard limit takes CAP_SYS_RESOURCE")
        }
        _ => return error,
    })
}

fn system_resource(resource: Resource) -> system::Resource {
    match resource {
        Resource::As => system::Resource::As,
        Resource::Core => system::Resource::Core,
        Resource::Cpu => system::Resource::Cpu,
        Resource::Data => system::Resource::Data,
        Resource::Fsize => system::Resource::Fsize,
        Resource::Memlock => system::Resource::Memlock,
        Resource::Msgqueue => system::Resource::Msgqueue,
        Resource::Nice => system::Resource::Nice,
        Resource::Nofile => system::Resource::Nofile,
        Resource::Nproc => system::Resource::Nproc,
        Resource::Rtprio => system::Resource::Rtprio,
        Resource::Rttime => system::Resource::Rttime,
        Resource::Sigpending => system::Resource::Sigpending,
        Resource::Stack => system::Resource::Stack,
    }
}
