//! `regent host` itself.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use prometheus::Registry;
use regent_base::lifecycle::{Cause, Exit, Notifier, SignalListener, Tree};
use regent_host::{Checked, ConfigError, Report, StartError, Supervisor, os};
use tokio::sync::Notify;

use crate::cli::log::{Format, Log};
use crate::cli::{VERSION, complain, process_metrics};

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Start(#[from] StartError),
    #[error(transparent)]
    Component(Cause),
    #[error("cannot start threads: {0}; raise the limits on tasks and open files")]
    Threads(#[from] io::Error),
}

pub(super) fn run(path: PathBuf, format: Format) -> Exit {
    let log = match Log::install(format, 0, os::log_output()) {
        Ok(log) => log,
        Err(error) => return complain(&Failure::from(error), Exit::Failure),
    };
    let outcome = supervise(path, &log).inspect_err(|failure| tracing::error!("{failure}"));
    log.flush();
    match outcome {
        Ok(()) => Exit::Clean,
        Err(Failure::Config(_)) => Exit::Usage,
        Err(_) => Exit::Failure,
    }
}

fn supervise(path: PathBuf, log: &Log) -> Result<(), Failure> {
    let (tree, hangups, flusher) = (Tree::default(), Arc::new(Notify::new()), log.clone());
    tree.flush_log_with(move || flusher.flush());
    let reporter = Arc::new(OnceLock::<Box<dyn Fn() -> Report + Send + Sync>>::new());
    let (shown, hangup) = (reporter.clone(), hangups.clone());
    let unfinished = move || {
        let processes = shown.get().map(|report| report().processes).unwrap_or_default();
        let running: Vec<_> = processes.iter().filter(|it| it.pid.is_some()).map(|it| &*it.name).collect();
        format!("killing what is still running: [{}]", running.join(", "))
    };
    // First of all: PID 1 does not get a signal that it has no handler for.
    let _signals = SignalListener::start(tree.clone(), unfinished, move || hangup.notify_one())?;

    let load = move || -> Result<Checked, ConfigError> {
        let (config, warnings) = super::load(&path, true)?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok((config, warnings))
    };
    let (config, _) = load()?;
    let registry = Registry::new();
    process_metrics::register_own(&registry)
        .and_then(|()| log.register(&registry))
        .map_err(StartError::from)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let cause = runtime.block_on(async {
        let supervisor = Supervisor::start(&config, load, hangups, tree, registry).await?;
        tracing::info!(version = VERSION, "starting Regent's host mode");
        reporter.get_or_init(|| Box::new(supervisor.reporter()));
        Ok::<_, StartError>(supervisor.run(Notifier::from_environment()).await)
    });
    // Dropping it would wait for blocking work, such as a name lookup that hangs.
    runtime.shutdown_background();
    match cause? {
        cause @ Cause::Failed { .. } => Err(Failure::Component(cause)),
        Cause::Signal(_) | Cause::Requested => Ok(()),
    }
}
