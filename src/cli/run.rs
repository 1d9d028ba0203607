//! Turns a configuration into a running manager.

use std::io;
use std::num::{NonZeroU32, NonZeroUsize};

use regent_base::lifecycle::{self, Exit, Notifier};
use regent_controllers::{Selection, SetupError};
use regent_runtime::unstable;
use regent_runtime::unstable::status::Compatibility;
use tokio::sync::watch;

use super::config::Config;
use super::flags::UsageError;
use super::log::Log;
use super::{VERSION, check, configz, heap, kubeconfig, process_metrics, scheduling, server_version};
use crate::Manager;

/// Reconciles mostly wait for the API server. Each further thread costs memory, and CPU for waking the others.
const CORES_PER_WORKER: usize = 4;
const MAX_WORKER_THREADS: usize = 4;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("cannot reach the API server: {0}; check --kubeconfig")]
    Unreachable(String),
    #[error(transparent)]
    Usage(#[from] UsageError),
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error(transparent)]
    Manager(#[from] crate::Error),
    #[cfg(target_os = "linux")]
    #[error(transparent)]
    Guard(#[from] regent_guard::Error),
    #[error("cannot register metrics: {0}")]
    Metrics(#[from] prometheus::Error),
    #[error("cannot start threads: {0}; raise the limits on tasks and open files")]
    Threads(#[from] io::Error),
}

impl Failure {
    pub(super) fn exit(&self) -> Exit {
        match self {
            Self::Manager(error) => unstable::exit(error),
            #[cfg(target_os = "linux")]
            Self::Guard(error) => error.exit(),
            Self::Setup(SetupError::Metrics(_))
            | Self::Metrics(_)
            | Self::Threads(_)
            | Self::Unreachable(_) => Exit::Failure,
            Self::Usage(_) | Self::Setup(_) => Exit::Usage,
        }
    }
}

pub(super) fn run(config: Config, output: Box<dyn io::Write + Send>) -> Exit {
    let outcome =
        logging(config, output, |config, log| block_on(async { Ok(build(config, log)?.run().await?) }));
    outcome.err().unwrap_or(Exit::Clean)
}

/// Runs `work` with the log, in which a failure ends up.
pub(super) fn logging<T>(
    config: Config,
    output: Box<dyn io::Write + Send>,
    work: impl FnOnce(Config, &Log) -> Result<T, Failure>,
) -> Result<T, Exit> {
    let log = Log::install(config.log_format, config.verbosity, output).map_err(|error| {
        let _ = io::Write::write_all(&mut io::stderr(), format!("{}\n", Failure::from(error)).as_bytes());
        Exit::Failure
    })?;
    let outcome = work(config, &log).inspect_err(|failure| tracing::error!("{failure}"));
    log.flush();
    outcome.map_err(|failure| failure.exit())
}

pub(super) fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    // Each watched kind has a connection of its own, and systemd's soft limit is only 1,024 files.
    lifecycle::os::raise_file_limit();
    let workers = std::thread::available_parallelism().map_or(1, NonZeroUsize::get) / CORES_PER_WORKER;
    let workers = workers.clamp(1, MAX_WORKER_THREADS);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .on_thread_start(scheduling::wake_without_interrupting)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(work);
    // Dropping it would wait for blocking work, such as a name lookup that hangs.
    runtime.shutdown_background();
    outcome
}

/// A manager in kube-controller-manager's place, with no controller yet.
pub(super) fn connect(config: &mut Config) -> Result<Manager, Failure> {
    let connection = kubeconfig::main(config)?;
    config.settings.authorities = unstable::kubeconfig::own_authorities(&connection);
    let mut manager = Manager::new(connection)?;
    unstable::stand_in_for_stock(&mut manager);
    if let (Some(qps), Some(burst)) = (config.qps, NonZeroU32::new(config.burst)) {
        manager.rate_limit(qps, burst);
    }
    Ok(manager)
}

/// Returns where the API server's release will be.
pub(super) fn add_controllers(
    manager: &mut Manager,
    config: &Config,
) -> Result<watch::Receiver<Option<Compatibility>>, Failure> {
    regent_controllers::install(manager, &config.selection()?, &config.settings)?;
    Ok(server_version::follow(manager, config.settings.features.clone())?)
}

/// Gives `manager` its election, its server and the process's metrics. `configz` is what `/configz` shows.
pub(super) fn equip(
    manager: &mut Manager,
    config: &Config,
    log: &Log,
    configz: serde_json::Value,
) -> Result<(), Failure> {
    unstable::notify(manager, Notifier::from_environment());
    let flusher = log.clone();
    manager
        .election(config.election()?)
        .shutdown_timeout(config.shutdown_timeout)
        .flush_log_with(move || flusher.flush())
        .beside_caches("trimming the heap", heap::keep_trimmed());
    if config.serving.port != 0 {
        unstable::serve_as_stock(
            manager,
            config.serving.clone(),
            kubeconfig::delegate("authentication-kubeconfig", &config.authentication_kubeconfig)?,
            kubeconfig::delegate("authorization-kubeconfig", &config.authorization_kubeconfig)?,
            configz,
            if config.serves_debug { log.routes() } else { Default::default() },
        )?;
    }
    process_metrics::register(manager.registry())?;
    Ok(log.register(manager.registry())?)
}

fn build(mut config: Config, log: &Log) -> Result<Manager, Failure> {
    let mut manager = connect(&mut config)?;
    equip(&mut manager, &config, log, configz::document(&config))?;
    if config.shadow {
        manager.shadow(config.shadow_patience)?;
    }
    let release = add_controllers(&mut manager, &config)?;
    announce(&config, &config.selection()?);
    if config.shadow {
        check::keep_checking(&mut manager, config, release);
    }
    Ok(manager)
}

fn announce(config: &Config, selection: &Selection) {
    tracing::info!(version = VERSION, controllers = selection.present().join(","), "starting Regent");
    for flag in &config.without_effect {
        tracing::info!("--{} has no effect: {}", flag.name, flag.about);
    }
    if config.shadow {
        tracing::info!("in shadow mode: no Lease is taken, and no write is sent");
    }
}
