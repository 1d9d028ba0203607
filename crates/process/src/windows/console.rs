//! Asks one process to stop, with Ctrl-C.
//!
//! `GenerateConsoleCtrlEvent` reaches every process of a console, and containerd's shims share containerd's. So
//! this does for one process what the console does for each: it starts a thread there, at the system's own
//! dispatcher of such events. System libraries have one address in all processes of one bitness.

use std::ffi::c_void;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::{null, null_mut, without_provenance};

use windows_sys::Win32::System::Console::CTRL_C_EVENT;
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::Win32::System::Threading::{CreateRemoteThread, IsWow64Process, QueryFullProcessImageNameW};

use super::{check, own, wide};

type ThreadStart = unsafe extern "system" fn(*mut c_void) -> u32;

pub(super) fn interrupt(process: &OwnedHandle) -> io::Result<()> {
    let (process, mut is_32_bit) = (process.as_raw_handle(), 0);
    // SAFETY: the handle is open, both names end in a zero, and `CtrlRoutine` is a thread's start routine that
    // takes the event as its argument.
    unsafe {
        check(IsWow64Process(process, &mut is_32_bit))?;
        if is_32_bit != 0 {
            return Err(io::Error::other("it is a 32-bit program"));
        }
        let library = GetModuleHandleW(wide("kernelbase.dll").as_ptr());
        let routine =
            GetProcAddress(library, c"CtrlRoutine".as_ptr().cast()).ok_or_else(io::Error::last_os_error)?;
        let start = std::mem::transmute::<unsafe extern "system" fn() -> isize, ThreadStart>(routine);
        let event = without_provenance(CTRL_C_EVENT as usize);
        own(CreateRemoteThread(process, null(), 0, Some(start), event, 0, null_mut())).map(drop)
    }
}

/// The console's own process joins a child's Job, but is no descendant of the program.
pub(super) fn is_host(process: &OwnedHandle) -> bool {
    let (mut path, mut length) = ([0; 1024], 1024);
    // SAFETY: the handle is open, and `length` is the room in `path`.
    let is_known =
        unsafe { QueryFullProcessImageNameW(process.as_raw_handle(), 0, path.as_mut_ptr(), &mut length) }
            != 0;
    is_known
        && String::from_utf16_lossy(&path[..length as usize])
            .to_lowercase()
            .ends_with(r"\system32\conhost.exe")
}
