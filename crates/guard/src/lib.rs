//! `regent guard`: a proxy between an unmodified program and the API server, which puts the program's writes behind
//! Regent's election, gate and fence. `docs/guard.md` says what holds.
//!
//! This crate is internal, and any release may change it.

#![cfg(target_os = "linux")]

mod access;
mod lease;
mod listener;
mod program;
mod proxy;
mod refusal;
mod route;
mod setup;
mod term;
mod watches;
mod writes;

use std::convert::Infallible;
use std::ffi::OsString;
use std::io;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use regent_base::lifecycle::Exit;
use regent_base::serve::{Sharing, listen};
use regent_runtime::{Key, Manager, unstable};
use tokio::sync::watch;

use self::access::Access;
use self::lease::PlayedLease;
use self::program::Program;
pub use self::program::run_helper;
use self::proxy::Proxy;
use self::setup::Setup;
use self::term::Term;

/// How long the program's last writes have to be answered, once it has ended.
const LAST_ANSWERS: Duration = Duration::from_secs(10);

pub struct Options {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    pub lease: Key,
    /// How long the program has to end after SIGTERM.
    pub grace: Duration,
    /// How long a standby waits for a silent leader.
    pub expiry: Duration,
    /// Where to link the program's kubeconfig too.
    pub kubeconfig_link: Option<PathBuf>,
    /// The default Namespace of the guard's own kubeconfig.
    pub namespace: String,
    /// Its authorities, in DER.
    pub authorities: Vec<Vec<u8>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on 127.0.0.1: {0}; bring the loopback interface up")]
    Listen(io::Error),
    #[error("cannot make the proxy's certificate: {0}")]
    Certificate(Box<dyn std::error::Error + Send + Sync>),
    #[error("cannot make the program's kubeconfig: {0}; the guard needs /proc and memfd_create")]
    Kubeconfig(io::Error),
    #[error(
        "--kubeconfig-link: cannot make {path:?}: {reason}; name a new file in a folder that can be written"
    )]
    Link { path: PathBuf, reason: io::Error },
    #[error("cannot run {program:?}: {reason}; name a program after --, by its path or on PATH")]
    Start { program: OsString, reason: io::Error },
    #[error(transparent)]
    Manager(#[from] regent_runtime::Error),
}

impl Error {
    pub fn exit(&self) -> Exit {
        match self {
            Self::Manager(error) => unstable::exit(error),
            Self::Link { .. } | Self::Start { .. } => Exit::Usage,
            Self::Listen(_) | Self::Certificate(_) | Self::Kubeconfig(_) => Exit::Failure,
        }
    }
}

/// Starts the program, and runs until it and `manager` have stopped. `manager` must compete for `options.lease`.
pub async fn run(mut manager: Manager, options: Options) -> Result<ExitCode, Error> {
    let listener = listen((Ipv4Addr::LOCALHOST, 0).into(), Sharing::default()).map_err(Error::Listen)?;
    let access = Access::new()?;
    let kubeconfig = access.kubeconfig(listener.local_addr().map_err(Error::Listen)?, &options)?;

    let ((fitness, is_fit), (findings, found)) = (watch::channel(false), watch::channel(Vec::new()));
    let (relay, tree) = unstable::relay(&mut manager, is_fit.clone());
    let program = Arc::new(Program::start(&options, kubeconfig)?);
    // Each of the program's watches has a connection of its own. Only now, so that the program keeps its own limit.
    regent_base::lifecycle::os::raise_file_limit();
    let proxy = Arc::new(Proxy {
        access,
        relay,
        lease: PlayedLease::new(options.lease),
        setup: Setup::default(),
        watches: Arc::default(),
        writes: writes::Writes::new(),
    });
    let term =
        Term { proxy: proxy.clone(), program: program.clone(), tree: tree.clone(), expiry: options.expiry };

    unstable::show_findings(&mut manager, found);
    let (checked, supervised) = (proxy.clone(), program.clone());
    manager
        .shutdown_timeout(options.grace.saturating_add(LAST_ANSWERS).saturating_add(options.expiry))
        .readiness_check("program", move || match *is_fit.borrow() {
            true => Ok(()),
            false => Err(checked.setup.shortfall(&checked.lease).to_string()),
        })
        .while_leading("the program's term", async move |task| {
            term.run(task.stopping()).await;
            Ok::<_, Infallible>(())
        })
        .on_every_replica("the program", async move |task| {
            let connections = tree.scope(tokio::runtime::Handle::current());
            // The proxy serves until the program has gone, which needs it to stop cleanly, and until the term is over,
            // which waits for the answers to its writes.
            let both = async { tokio::join!(supervised.supervise(&tree, task.stopping()), task.stopping()) };
            let outcome = tokio::select! {
                _ = both => Ok(()),
                error = listener::serve(listener, &proxy, &connections) => Err(error),
                never = proxy.lease.tell_fitness(fitness) => match never {},
                never = proxy.setup.report(&proxy.lease, findings) => match never {},
            };
            connections.stop_or_warn(Duration::from_secs(1)).await;
            outcome
        });
    manager.run().await?;
    Ok(program.exit_code())
}
