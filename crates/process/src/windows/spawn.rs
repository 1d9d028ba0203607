//! Creates a process that is in its Job Object from its first moment.
//!
//! The standard library, and the crates on top of it, can only create it suspended and assign it afterwards. A
//! supervisor that was killed in between would leave it for ever.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::process::Command;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{HANDLE, HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Threading::{
    CREATE_NO_WINDOW, CREATE_UNICODE_ENVIRONMENT, CreateProcessW, DeleteProcThreadAttributeList,
    EXTENDED_STARTUPINFO_PRESENT, InitializeProcThreadAttributeList, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
    PROC_THREAD_ATTRIBUTE_JOB_LIST, PROCESS_INFORMATION, STARTF_USESTDHANDLES, STARTUPINFOEXW,
    UpdateProcThreadAttribute,
};

use super::{Family, check, own, wide};
use crate::{Reach, Setup};

pub struct Founder {
    pub(super) handle: OwnedHandle,
    id: u32,
}

impl Founder {
    pub fn id(&self) -> u32 {
        self.id
    }
}

/// Of `command`, the program, the arguments, the directory and the variables that it sets are used.
pub fn spawn(command: Command, reach: Reach, setup: Setup) -> io::Result<(Founder, Family)> {
    let family = Family::new(reach)?;
    let nothing = || File::options().read(true).write(true).open(r"\\.\NUL").map(OwnedHandle::from);
    let (input, output) = (nothing()?, setup.output.map_or_else(nothing, |pipe| Ok(pipe.into()))?);
    let (inherited, jobs) = ([input.as_raw_handle(), output.as_raw_handle()], [family.job()]);
    let (program, mut line, environment) =
        (wide(command.get_program()), command_line(&command), environment(&command));
    let directory = command.get_current_dir().map(wide);

    let mut startup = STARTUPINFOEXW::default();
    startup.StartupInfo.cb = size_of_val(&startup) as u32;
    startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
    startup.StartupInfo.hStdInput = inherited[0];
    (startup.StartupInfo.hStdOutput, startup.StartupInfo.hStdError) = (inherited[1], inherited[1]);
    // With the list of handles, a child that is started at the same time cannot inherit this one's pipe.
    let mut attributes = Attributes::new([
        (PROC_THREAD_ATTRIBUTE_HANDLE_LIST, &inherited),
        (PROC_THREAD_ATTRIBUTE_JOB_LIST, &jobs),
    ])?;
    startup.lpAttributeList = attributes.list.as_mut_ptr().cast();
    let mut created = PROCESS_INFORMATION::default();
    // SAFETY: every string ends in a zero, every pointer is to a local that outlives the call, and the two
    // handles that come back are ours to close.
    unsafe {
        for handle in inherited {
            check(SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT))?;
        }
        check(CreateProcessW(
            program.as_ptr(),
            line.as_mut_ptr(),
            null(),
            null(),
            1,
            CREATE_NO_WINDOW | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT,
            environment.as_ptr().cast(),
            directory.as_ref().map_or(null(), Vec::as_ptr),
            (&raw const startup).cast(),
            &mut created,
        ))?;
        drop(own(created.hThread));
        Ok((Founder { handle: own(created.hProcess)?, id: created.dwProcessId }, family))
    }
}

struct Attributes<'a> {
    list: Vec<usize>,
    /// The list points into these.
    _values: [(u32, &'a [HANDLE]); 2],
}

impl<'a> Attributes<'a> {
    fn new(values: [(u32, &'a [HANDLE]); 2]) -> io::Result<Self> {
        let (count, mut size) = (values.len() as u32, 0);
        // SAFETY: the first call only asks for the size, and the buffer is at least that large.
        unsafe {
            InitializeProcThreadAttributeList(null_mut(), count, 0, &mut size);
            let mut list = vec![0_usize; size.div_ceil(size_of::<usize>())];
            check(InitializeProcThreadAttributeList(list.as_mut_ptr().cast(), count, 0, &mut size))?;
            let mut attributes = Self { list, _values: values };
            for (key, handles) in values {
                let (list, value) = (attributes.list.as_mut_ptr().cast(), handles.as_ptr().cast());
                check(UpdateProcThreadAttribute(
                    list,
                    0,
                    key as usize,
                    value,
                    size_of_val(handles),
                    null_mut(),
                    null(),
                ))?;
            }
            Ok(attributes)
        }
    }
}

impl Drop for Attributes<'_> {
    fn drop(&mut self) {
        // SAFETY: the list was initialised in `new`.
        unsafe { DeleteProcThreadAttributeList(self.list.as_mut_ptr().cast()) };
    }
}

/// Quoted so that the C runtime and Go split it back into the same arguments.
fn command_line(command: &Command) -> Vec<u16> {
    let [quote, backslash, space, tab] = [b'"', b'\\', b' ', b'\t'].map(u16::from);
    let mut line: Vec<_> =
        [quote].into_iter().chain(command.get_program().encode_wide()).chain([quote]).collect();
    for argument in command.get_args() {
        let is_quoted =
            argument.is_empty() || argument.encode_wide().any(|unit| unit == space || unit == tab);
        line.push(space);
        line.extend(is_quoted.then_some(quote));
        // Backslashes are special only before a quote.
        let mut backslashes = 0;
        for unit in argument.encode_wide() {
            line.extend(std::iter::repeat_n(backslash, if unit == quote { backslashes + 1 } else { 0 }));
            line.push(unit);
            backslashes = if unit == backslash { backslashes + 1 } else { 0 };
        }
        if is_quoted {
            line.extend(std::iter::repeat_n(backslash, backslashes).chain([quote]));
        }
    }
    line.push(0);
    line
}

/// `Command` has them in the order that Windows wants.
fn environment(command: &Command) -> Vec<u16> {
    let entry = |(name, value): (&OsStr, Option<&OsStr>)| {
        Some(wide(OsString::from_iter([name, "=".as_ref(), value?])))
    };
    command.get_envs().filter_map(entry).flatten().chain([0, 0]).collect()
}
