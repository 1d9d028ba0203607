//! One Windows service, for a monitor.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

pub(super) use windows_service::Error as Refusal;
use windows_service::service::{Service, ServiceAccess, ServiceExitCode, ServiceState, ServiceType};
use windows_service::service_manager::{self, ServiceManagerAccess};
use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_DEPENDENT_SERVICES_RUNNING, ERROR_INVALID_SERVICE_CONTROL,
    ERROR_SERVICE_ALREADY_RUNNING, ERROR_SERVICE_DOES_NOT_EXIST, ERROR_SERVICE_NEVER_STARTED, FILETIME,
};
use windows_sys::Win32::System::Threading::{
    GetProcessTimes, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_TERMINATE, TerminateProcess,
};

use crate::config::{DumpSignal, Name};
use crate::launch::aside;
use crate::monitor::Unit;
use regent_process::os::{ProcessMark, check, own};

/// How long a service may take to stop before its process is ended, and again after that.
const STOP_LIMIT: Duration = Duration::from_secs(20);
const ANSWER_LIMIT: Duration = Duration::from_secs(2);
const START_ATTEMPTS: u32 = 10;
const POLL: Duration = Duration::from_millis(100);
/// From 1601, where Windows counts from, to 1970.
const EPOCH_GAP: Duration = Duration::from_secs(11_644_473_600);

#[derive(Debug, thiserror::Error)]
pub(crate) enum UnitError {
    #[error("the service manager refuses: {0}")]
    Refused(#[from] io::Error),
    #[error("it does not stop, and its process is shared or cannot be ended")]
    Stuck,
    #[error("Windows has no signals")]
    NoSignals,
}

impl From<Refusal> for UnitError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(cause(refusal))
    }
}

pub(super) fn cause(refusal: Refusal) -> io::Error {
    match refusal {
        Refusal::Winapi(error) => error,
        other => io::Error::other(other),
    }
}

pub(crate) struct ServiceManager(Name);

impl ServiceManager {
    pub(crate) fn new(service: Name, _: ProcessMark) -> Self {
        Self(service)
    }

    pub(crate) async fn observe(&self) -> Result<Unit, UnitError> {
        let name = self.0.clone();
        aside(move || observe(&name)).await
    }

    pub(crate) async fn signal(&self, _: DumpSignal) -> Result<(), UnitError> {
        Err(UnitError::NoSignals)
    }

    pub(crate) async fn restart(&self) -> Result<(), UnitError> {
        let name = self.0.clone();
        aside(move || restart(name)).await
    }
}

fn open(name: &str, access: ServiceAccess) -> io::Result<Service> {
    let manager =
        service_manager::ServiceManager::local_computer(None::<&str>, ServiceManagerAccess::CONNECT);
    manager.and_then(|manager| manager.open_service(name, access)).map_err(cause)
}

fn observe(name: &str) -> Result<Unit, UnitError> {
    let status = match open(name, ServiceAccess::QUERY_STATUS) {
        Err(error) if error.raw_os_error() == Some(ERROR_SERVICE_DOES_NOT_EXIST as i32) => {
            return Ok(Unit::Missing);
        }
        service => service?.query_status()?,
    };
    Ok(match (status.current_state, status.exit_code) {
        (ServiceState::StartPending | ServiceState::ContinuePending, _) => Unit::Starting,
        (ServiceState::StopPending | ServiceState::PausePending, _) => Unit::Stopping,
        (ServiceState::Paused, _) | (ServiceState::Stopped, ServiceExitCode::Win32(0)) => Unit::Stopped,
        (ServiceState::Stopped, ServiceExitCode::Win32(ERROR_SERVICE_NEVER_STARTED)) => Unit::Idle,
        (ServiceState::Stopped, _) => Unit::Down,
        (ServiceState::Running, _) => {
            let id = status.process_id.unwrap_or_default();
            let created =
                process(id, PROCESS_QUERY_LIMITED_INFORMATION).and_then(|it| creation_time(&it)).ok();
            // If its age is unknown, it gets its whole warm-up.
            let age = created.and_then(|time| time.elapsed().ok()).unwrap_or_default();
            Unit::Running { life: format!("{id} {created:?}"), age }
        }
    })
}

fn restart(name: Name) -> Result<(), UnitError> {
    let service = open(&name, ServiceAccess::QUERY_STATUS | ServiceAccess::START)?;
    let status = service.query_status()?;
    if status.current_state != ServiceState::Stopped {
        // Opened while it is known to be the service's, so that no later owner of the ID is ended.
        let id = status.process_id.filter(|_| !status.service_type.contains(ServiceType::SHARE_PROCESS));
        let own_process = id.and_then(|id| process(id, PROCESS_TERMINATE).ok());
        // A service that hangs does not even acknowledge the request, so that waits on a thread of its own.
        let name = name.clone();
        let ask = move || open(&name, ServiceAccess::STOP).and_then(|service| service.stop().map_err(cause));
        let (report, answer) = mpsc::channel();
        thread::Builder::new().name("regent-stop".into()).spawn(move || report.send(ask()))?;
        // One that others depend on, or that takes no Stop, must not be ended instead.
        if let Ok(Err(error)) = answer.recv_timeout(ANSWER_LIMIT)
            && is_a_veto(&error)
        {
            return Err(error.into());
        }
        if !stops(&service) {
            // SAFETY: the handle is open.
            check(unsafe {
                TerminateProcess(own_process.as_ref().ok_or(UnitError::Stuck)?.as_raw_handle(), 1)
            })?;
            stops(&service).then_some(()).ok_or(UnitError::Stuck)?;
        }
    }
    // Left stopped, it would pass for a service that an administrator had stopped, so one refusal is not final.
    let start = || match open(&name, ServiceAccess::START)?.start::<&str>(&[]).map_err(cause) {
        // Its own recovery action was quicker.
        Err(error) if error.raw_os_error() == Some(ERROR_SERVICE_ALREADY_RUNNING as i32) => Ok(()),
        outcome => outcome,
    };
    let again = |outcome: io::Result<()>, _| {
        outcome.or_else(|_| {
            thread::sleep(POLL);
            start()
        })
    };
    Ok((1..START_ATTEMPTS).fold(start(), again)?)
}

fn is_a_veto(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error().map(|code| code as u32),
        Some(ERROR_ACCESS_DENIED | ERROR_DEPENDENT_SERVICES_RUNNING | ERROR_INVALID_SERVICE_CONTROL)
    )
}

fn stops(service: &Service) -> bool {
    let deadline = Instant::now() + STOP_LIMIT;
    while !service.query_status().is_ok_and(|status| status.current_state == ServiceState::Stopped) {
        if Instant::now() >= deadline {
            return false;
        }
        thread::sleep(POLL);
    }
    true
}

fn process(id: u32, access: u32) -> io::Result<OwnedHandle> {
    // SAFETY: the handle is new.
    unsafe { own(OpenProcess(access, 0, id)) }
}

fn creation_time(process: &OwnedHandle) -> io::Result<SystemTime> {
    let [mut created, mut exited, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: the handle is open, and the four are valid places for the results.
    check(unsafe {
        GetProcessTimes(process.as_raw_handle(), &mut created, &mut exited, &mut kernel, &mut user)
    })?;
    let tenths_of_microseconds = u64::from(created.dwHighDateTime) << 32 | u64::from(created.dwLowDateTime);
    Ok(SystemTime::UNIX_EPOCH + Duration::from_micros(tenths_of_microseconds / 10).saturating_sub(EPOCH_GAP))
}
