//! The supervisor's own log, while it is a service.

use std::io::{self, Write};
use std::ptr::{null, null_mut};

use regent_base::lifecycle::os::service_name;
use regent_process::os::{check, wide};
use windows_sys::Win32::System::EventLog::{
    DeregisterEventSource, EVENTLOG_ERROR_TYPE, EVENTLOG_INFORMATION_TYPE, EVENTLOG_WARNING_TYPE,
    RegisterEventSourceW, ReportEventW,
};
use windows_sys::Win32::System::Registry::{
    HKEY_LOCAL_MACHINE, REG_EXPAND_SZ, RegDeleteKeyW, RegSetKeyValueW,
};

const SOURCES: &str = r"SYSTEM\CurrentControlSet\Services\EventLog\Application";
/// Part of Windows. Its messages 1 to 1000 each show their one argument and nothing else.
const MESSAGES: &str = r"%SystemRoot%\System32\EventCreate.exe";
const EVENT_ID: u32 = 1;
/// Windows refuses an event of over 31,839 UTF-16 units.
const MAX_CHARACTERS: usize = 15_000;

pub fn log_output() -> Box<dyn Write + Send> {
    match service_name() {
        Some(name) => Box::new(EventLog(wide(name))),
        None => Box::new(io::stderr()),
    }
}

struct EventLog(Vec<u16>);

/// Each write is one line of the text format: the time, the level, and the rest.
impl Write for EventLog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(line);
        let (level, message) =
            text.split_once(' ').and_then(|(_, rest)| rest.trim().split_once(' ')).unwrap_or(("", &text));
        let kind = match level {
            "ERROR" => EVENTLOG_ERROR_TYPE,
            "WARN" => EVENTLOG_WARNING_TYPE,
            _ => EVENTLOG_INFORMATION_TYPE,
        };
        let message = wide(message.chars().take(MAX_CHARACTERS).collect::<String>());
        // SAFETY: both strings end in a zero, and the source is open between its two calls. It is opened each
        // time because a handle does not survive a restart of the Event Log service.
        unsafe {
            let source = RegisterEventSourceW(null(), self.0.as_ptr());
            check((!source.is_null()).into())?;
            let outcome =
                check(ReportEventW(source, kind, 0, EVENT_ID, null_mut(), 1, 0, &message.as_ptr(), null()));
            DeregisterEventSource(source);
            outcome.map(|()| line.len())
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn register_source(name: &str) -> io::Result<()> {
    let (key, value, data) = (wide(format!(r"{SOURCES}\{name}")), wide("EventMessageFile"), wide(MESSAGES));
    let size = size_of_val(data.as_slice()) as u32;
    // SAFETY: the strings end in a zero, and `size` is that of `data`.
    match unsafe {
        RegSetKeyValueW(
            HKEY_LOCAL_MACHINE,
            key.as_ptr(),
            value.as_ptr(),
            REG_EXPAND_SZ,
            data.as_ptr().cast(),
            size,
        )
    } {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code as i32)),
    }
}

pub(super) fn remove_source(name: &str) {
    // SAFETY: the string ends in a zero.
    unsafe { RegDeleteKeyW(HKEY_LOCAL_MACHINE, wide(format!(r"{SOURCES}\{name}")).as_ptr()) };
}
