//! A program and the descendants in its reach: a Job Object. Only we hold it, so they all end when we do.

use std::collections::HashMap;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::os::windows::process::ExitStatusExt;
use std::process::ExitStatus;
use std::ptr::{null, null_mut};

use parking_lot::{Mutex, MutexGuard};
use windows_sys::Win32::Foundation::{HANDLE, WAIT_OBJECT_0};
use windows_sys::Win32::System::JobObjects::{
    CreateJobObjectW, IsProcessInJob, JOB_OBJECT_LIMIT_BREAKAWAY_OK, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicProcessIdList,
    JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject,
    TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    GetExitCodeProcess, INFINITE, OpenProcess, PROCESS_ALL_ACCESS, WaitForSingleObject,
};

use super::spawn::Founder;
use super::{check, console, own};
use crate::Reach;

/// What a shell reports for SIGKILL, so that one alert fits both systems.
const KILLED: u32 = 137;

/// `JOBOBJECT_BASIC_PROCESS_ID_LIST`, with room for the first 1,024.
#[repr(C)]
struct Members {
    assigned: u32,
    listed: u32,
    ids: [usize; 1024],
}

#[derive(Debug)]
pub struct Family {
    job: OwnedHandle,
    /// The members that have been seen and have not ended. A process leaves the Job's list before it has let go of
    /// its ports, and only its handle tells when it has.
    known: Mutex<HashMap<u32, OwnedHandle>>,
}

impl Family {
    pub(super) fn new(reach: Reach) -> io::Result<Self> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
            | match reach {
                Reach::Process => JOB_OBJECT_LIMIT_BREAKAWAY_OK | JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK,
                Reach::Group => JOB_OBJECT_LIMIT_BREAKAWAY_OK,
                Reach::Tree => 0,
            };
        // SAFETY: the job is new and unnamed, and `limits` is of the class and size that are given.
        unsafe {
            let job = own(CreateJobObjectW(null(), null()))?;
            let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
            check(SetInformationJobObject(job.as_raw_handle(), class, (&raw const limits).cast(), size))?;
            Ok(Self { job, known: Mutex::default() })
        }
    }

    pub(super) fn job(&self) -> HANDLE {
        self.job.as_raw_handle()
    }

    /// Blocks until the program has ended.
    pub fn reap(&self, founder: Founder) -> ExitStatus {
        let mut code = KILLED;
        // SAFETY: the handle is open, and `code` is a valid place for the result.
        unsafe {
            WaitForSingleObject(founder.handle.as_raw_handle(), INFINITE);
            GetExitCodeProcess(founder.handle.as_raw_handle(), &mut code);
        }
        ExitStatus::from_raw(code)
    }

    pub(crate) fn ask_to_stop(&self) {
        for (id, member) in self.members().iter() {
            if let Err(error) = console::interrupt(member)
                && !has_ended(member)
            {
                tracing::warn!(
                    pid = id,
                    "cannot ask it to stop, so it will be ended after its grace: {error}"
                );
            }
        }
    }

    pub fn kill(&self) {
        drop(self.members());
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.job(), KILLED) };
    }

    pub fn is_empty(&self) -> bool {
        self.members().is_empty()
    }

    fn members(&self) -> MutexGuard<'_, HashMap<u32, OwnedHandle>> {
        let mut list = Members { assigned: 0, listed: 0, ids: [0; _] };
        let (class, size) = (JobObjectBasicProcessIdList, size_of_val(&list) as u32);
        // SAFETY: `list` has the class's layout and the given size. If there are more, the call fails, but fills in
        // those that fit.
        unsafe { QueryInformationJobObject(self.job(), class, (&raw mut list).cast(), size, null_mut()) };
        let mut known = self.known.lock();
        for id in list.ids.iter().take(list.listed as usize).map(|id| *id as u32) {
            let new = (!known.contains_key(&id)).then(|| self.pin(id)).flatten();
            known.extend(new.filter(|member| !console::is_host(member)).map(|member| (id, member)));
        }
        known.retain(|_, member| !has_ended(member));
        known
    }

    /// While a handle to a process is open, its ID is not given to another.
    fn pin(&self, id: u32) -> Option<OwnedHandle> {
        let mut is_member = 0;
        // SAFETY: the handle is new, and `is_member` is a valid place for the result.
        unsafe {
            let process = own(OpenProcess(PROCESS_ALL_ACCESS, 0, id)).ok()?;
            IsProcessInJob(process.as_raw_handle(), self.job(), &mut is_member);
            (is_member != 0).then_some(process)
        }
    }
}

fn has_ended(process: &OwnedHandle) -> bool {
    // SAFETY: the handle is open.
    unsafe { WaitForSingleObject(process.as_raw_handle(), 0) == WAIT_OBJECT_0 }
}
