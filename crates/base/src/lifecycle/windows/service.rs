//! Life as a service: controls come in, and states go out.

use std::ffi::OsString;
use std::io;
use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use windows_service::service::{
    ServiceControl, ServiceControlAccept, ServiceExitCode, ServiceState, ServiceStatus, ServiceType,
};
use windows_service::service_control_handler::{self, ServiceControlHandlerResult, ServiceStatusHandle};
use windows_service::{define_windows_service, service_dispatcher};

use super::raise;
use crate::lifecycle::signals::Signal;
use crate::lifecycle::{Exit, Phase};

/// How long the service manager is told to wait for the next sign of progress.
const WAIT_HINT: Duration = Duration::from_secs(30);

type Body = Box<dyn FnOnce() -> Exit + Send>;

// The dispatcher calls a plain function, so what that needs has to be global.
static NAME: OnceLock<String> = OnceLock::new();
static BODY: Mutex<Option<Body>> = Mutex::new(None);
static HANDLE: OnceLock<ServiceStatusHandle> = OnceLock::new();
/// With the number of reports so far, which the service manager takes for progress.
static TOLD: Mutex<(Phase, u32)> = Mutex::new((Phase::Starting, 0));

define_windows_service!(entry, serve);

/// Runs `body` as the service, which counts as stopped only once that has returned.
pub fn run_as_service(name: &str, body: impl FnOnce() -> Exit + Send + 'static) -> io::Result<()> {
    *BODY.lock() = Some(Box::new(body));
    service_dispatcher::start(NAME.get_or_init(|| name.into()), entry)
        .map_err(|_| io::Error::other("only the service manager can do this; start the service instead"))
}

/// `None` unless this process is a service.
pub fn service_name() -> Option<&'static str> {
    NAME.get().map(String::as_str)
}

fn serve(_: Vec<OsString>) {
    let handle = service_control_handler::register(service_name().unwrap_or_default(), on_control);
    let (Ok(handle), Some(body)) = (handle, BODY.lock().take()) else { return };
    HANDLE.get_or_init(|| handle);
    tell(handle, ServiceState::StartPending, 0, Exit::Clean);
    tell(handle, ServiceState::Stopped, 0, body());
}

/// It must capture nothing: the crate frees the handler at a stop, and a second control may still come.
fn on_control(control: ServiceControl) -> ServiceControlHandlerResult {
    // Until the stop has been reported, a second control can get through. It must not count as a second signal.
    static STOP: std::sync::Once = std::sync::Once::new();
    let stop = |cause| {
        STOP.call_once(|| {
            Notifier::from_environment().iter().for_each(|notifier| notifier.send(Phase::Stopping));
            raise(Signal::Stop(cause));
        })
    };
    match control {
        ServiceControl::Stop => stop("the service manager's Stop"),
        ServiceControl::Preshutdown | ServiceControl::Shutdown => stop("the service manager's Shutdown"),
        ServiceControl::ParamChange => raise(Signal::HangUp),
        ServiceControl::Interrogate => {}
        _ => return ServiceControlHandlerResult::NotImplemented,
    }
    ServiceControlHandlerResult::NoError
}

fn tell(handle: ServiceStatusHandle, state: ServiceState, progress: u32, exit: Exit) {
    use ServiceControlAccept as Accept;
    let is_pending = matches!(state, ServiceState::StartPending | ServiceState::StopPending);
    let _ = handle.set_service_status(ServiceStatus {
        service_type: ServiceType::OWN_PROCESS,
        current_state: state,
        // The early notice of a shutdown comes before Windows ends the children's consoles, in no order.
        controls_accepted: match state {
            ServiceState::StopPending | ServiceState::Stopped => Accept::empty(),
            _ => Accept::STOP | Accept::PRESHUTDOWN | Accept::SHUTDOWN | Accept::PARAM_CHANGE,
        },
        exit_code: match exit {
            Exit::Clean => ServiceExitCode::NO_ERROR,
            exit => ServiceExitCode::ServiceSpecific(exit as u32),
        },
        checkpoint: if is_pending { progress } else { 0 },
        wait_hint: if is_pending { WAIT_HINT } else { Duration::ZERO },
        process_id: None,
    });
}

pub struct Notifier {
    handle: ServiceStatusHandle,
}

impl Notifier {
    /// `None` unless a service manager listens.
    pub fn from_environment() -> Option<Self> {
        Some(Self { handle: *HANDLE.get()? })
    }

    /// How often to call [`Notifier::beat`].
    pub fn pace(&self) -> Duration {
        Duration::from_secs(if TOLD.lock().0 == Phase::Ready { 3 } else { 1 })
    }

    /// A service has no status text.
    pub fn report(&self, phase: Phase, _: &str) {
        if phase > TOLD.lock().0 {
            self.send(phase);
        }
    }

    pub fn beat(&self) {
        let phase = TOLD.lock().0;
        if phase != Phase::Ready {
            self.send(phase);
        }
    }

    fn send(&self, phase: Phase) {
        let mut told = TOLD.lock();
        let phase = phase.max(told.0);
        *told = (phase, told.1.wrapping_add(1));
        let state = match phase {
            Phase::Starting => ServiceState::StartPending,
            Phase::Ready => ServiceState::Running,
            Phase::Stopping => ServiceState::StopPending,
        };
        tell(self.handle, state, told.1, Exit::Clean);
    }
}
