//! Registers the supervisor with the service manager.

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use windows_service::service::{
    Service, ServiceAccess, ServiceAction, ServiceActionType, ServiceErrorControl, ServiceFailureActions,
    ServiceFailureResetPeriod, ServiceInfo, ServiceStartType, ServiceState, ServiceType,
};
use windows_service::service_manager::{ServiceManager, ServiceManagerAccess};
use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_INVALID_LEVEL, ERROR_SERVICE_DOES_NOT_EXIST, ERROR_SERVICE_EXISTS,
    ERROR_SERVICE_MARKED_FOR_DELETE,
};

use super::event_log;
use super::services::{Refusal, cause};

/// The last one repeats.
const RESTART_DELAYS: [u64; 3] = [5, 10, 60];
/// The time that a shutdown of Windows gives the whole stop. Its own default is 10 s.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(180);
const POLL: Duration = Duration::from_millis(100);

/// The service runs this program with `arguments`. Returns a caveat, if there is one.
pub fn install_service(name: &str, arguments: Vec<OsString>) -> io::Result<Option<&'static str>> {
    let info = ServiceInfo {
        name: name.into(),
        display_name: name.into(),
        service_type: ServiceType::OWN_PROCESS,
        start_type: ServiceStartType::AutoStart,
        error_control: ServiceErrorControl::Normal,
        executable_path: std::env::current_exe()?,
        launch_arguments: arguments,
        dependencies: Vec::new(),
        account_name: None,
        account_password: None,
    };
    let access = ServiceAccess::CHANGE_CONFIG | ServiceAccess::START | ServiceAccess::DELETE;
    let manager = ServiceManager::local_computer(None::<&str>, ServiceManagerAccess::CREATE_SERVICE);
    let service = manager.and_then(|manager| manager.create_service(&info, access)).map_err(explain)?;
    let outcome = configure(&service)
        .map_err(explain)
        .and_then(|caveat| event_log::register_source(name).map(|()| caveat));
    outcome.inspect_err(|_| drop(service.delete()))
}

fn configure(service: &Service) -> Result<Option<&'static str>, Refusal> {
    let restart = |seconds| ServiceAction {
        action_type: ServiceActionType::Restart,
        delay: Duration::from_secs(seconds),
    };
    service.set_description("Starts, watches and stops this host's daemons.")?;
    service.set_preshutdown_timeout(SHUTDOWN_LIMIT)?;
    service.update_failure_actions(ServiceFailureActions {
        reset_period: ServiceFailureResetPeriod::After(Duration::from_secs(3600)),
        reboot_msg: None,
        command: None,
        actions: Some(RESTART_DELAYS.map(restart).into()),
    })?;
    // Otherwise only a crash counts as a failure, and an exit code does not.
    match service.set_failure_actions_on_non_crash_failures(true) {
        Err(Refusal::Winapi(error)) if error.raw_os_error() == Some(ERROR_INVALID_LEVEL as i32) => {
            Ok(Some("this system restarts a service after a crash only, and not after an exit code"))
        }
        outcome => outcome.map(|()| None),
    }
}

/// Stops it first, however long its children's graces are.
pub fn uninstall_service(name: &str) -> io::Result<()> {
    let access = ServiceAccess::QUERY_STATUS | ServiceAccess::STOP | ServiceAccess::DELETE;
    let manager = ServiceManager::local_computer(None::<&str>, ServiceManagerAccess::CONNECT);
    let service = manager.and_then(|manager| manager.open_service(name, access)).map_err(explain)?;
    loop {
        match service.query_status().map_err(explain)?.current_state {
            ServiceState::Stopped => break,
            ServiceState::StopPending => {}
            // It takes no control in its first moments.
            _ => drop(service.stop()),
        }
        std::thread::sleep(POLL);
    }
    service.delete().map_err(explain)?;
    event_log::remove_source(name);
    Ok(())
}

fn explain(refusal: Refusal) -> io::Error {
    let error = cause(refusal);
    io::Error::other(match error.raw_os_error().map(|code| code as u32) {
        Some(ERROR_ACCESS_DENIED) => "access is denied; run this as an administrator",
        Some(ERROR_SERVICE_EXISTS) => "it already exists; uninstall it first, or choose another --name",
        Some(ERROR_SERVICE_DOES_NOT_EXIST) => "it does not exist; check --name",
        Some(ERROR_SERVICE_MARKED_FOR_DELETE) => "it is being deleted; close any window that shows services",
        _ => return error,
    })
}
