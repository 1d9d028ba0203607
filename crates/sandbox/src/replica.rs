//! A manager inside the test's own process.

use std::fmt::{self, Display};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{Api, Patch};
use regent_base::lifecycle::{Cause, Exit};
use regent_runtime::Manager;
use regent_runtime::unstable::{self, Remote};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{ControlPlane, Error, User};

const POLL: Duration = Duration::from_millis(20);

/// How a [`Replica`] ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// A clean stop.
    Stopped,
    /// It could not be built or started, or a part of it failed, for this reason.
    Failed(String),
    /// Where a process would have exited with code 3.
    LeaseLost,
    /// Where a process would have exited with code 4.
    DrainOverran,
}

/// A [`Manager`] on a runtime of its own, which stands in for its process: where the process would exit, that
/// runtime is shut down instead, and the test goes on. It takes no signals. Dropping it is like SIGKILL.
///
/// After [`Ending::LeaseLost`] and [`Ending::DrainOverran`], a thread or two stay parked until the tests end.
///
/// ```no_run
/// use regent_sandbox::{ControlPlane, Ending, Replica, User};
/// use regent_runtime::{Election, Manager};
///
/// # async fn test() -> Result<(), regent_sandbox::Error> {
/// let plane = ControlPlane::builder().start().await?;
/// let config = plane.config(&User::admin())?;
/// let replica = Replica::start(async move {
///     let mut manager = Manager::new(config)?;
///     manager.election(Some(Election::new("default", "greeter")));
///     Ok::<_, regent_runtime::Error>(manager)
/// });
/// replica.depose(&plane).await?;
/// assert_eq!(replica.ended().await, Ending::LeaseLost);
/// # Ok(())
/// # }
/// ```
pub struct Replica {
    remote: Arc<OnceLock<Remote>>,
    ending: watch::Receiver<Option<Ending>>,
    kill: CancellationToken,
    stop: CancellationToken,
    thread: Option<JoinHandle<()>>,
}

impl Replica {
    /// Runs `build` on the new runtime, and then the manager that it yields.
    pub fn start<E: Display>(build: impl Future<Output = Result<Manager, E>> + Send + 'static) -> Self {
        let (remote, (ended, ending)) = (Arc::new(OnceLock::new()), watch::channel(None));
        let [kill, stop] = [(); 2].map(|()| CancellationToken::new());
        let (shared, killed, stopped) = (remote.clone(), kill.clone(), stop.clone());
        let life = async move {
            let manager = build.await.map_err(|error| error.to_string())?;
            let (abort, mut aborted) = tokio::sync::mpsc::channel(1);
            let remote =
                shared.get_or_init(|| unstable::remote(&manager, move |exit| _ = abort.try_send(exit)));
            tokio::select! {
                biased;
                Some(exit) = aborted.recv() => Ok(if exit == Exit::LeaseLost { Ending::LeaseLost } else { Ending::DrainOverran }),
                () = killed.cancelled() => {
                    remote.tree.halt();
                    Err(Cause::Requested.to_string())
                }
                outcome = manager.run_until(stopped.cancelled()) => outcome.map(|()| Ending::Stopped).map_err(|error| error.to_string()),
            }
        };
        let killed = kill.clone();
        let run = move || {
            let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
            let ending = runtime.map_err(|error| error.to_string()).and_then(|runtime| {
                // The second branch is for a replica that is dropped while it is being built.
                let ending = runtime.block_on(async {
                    tokio::select! {
                        biased;
                        ending = life => ending,
                        () = killed.cancelled() => Ok(Ending::Stopped),
                    }
                });
                // A reconcile that blocks its thread cannot be ended, and its writes are not sent.
                runtime.shutdown_timeout(Duration::from_secs(1));
                ending
            });
            ended.send_replace(Some(ending.unwrap_or_else(Ending::Failed)));
        };
        let thread = thread::Builder::new().name("regent-replica".into()).spawn(run).ok();
        Self { remote, ending, kill, stop, thread }
    }

    /// Whether it holds the Lease now. Without an election, it does for as long as it runs.
    pub fn is_leading(&self) -> bool {
        self.ending.borrow().is_none()
            && self.remote.get().is_some_and(|remote| remote.leadership.is_leading())
    }

    /// Waits until it leads. Returns false if it ends instead.
    pub async fn leads(&self) -> bool {
        let leading = async {
            while !self.is_leading() {
                tokio::time::sleep(POLL).await;
            }
        };
        tokio::select! {
            () = leading => true,
            _ = self.ended() => false,
        }
    }

    /// Waits until it leads, and then gives its Lease to a made-up holder, whose term others have to wait out.
    pub async fn depose(&self, plane: &ControlPlane) -> Result<(), Error> {
        const ACTION: &str = "depose the replica";
        let lease = self.leads().await.then(|| self.remote.get()?.lease.clone()).flatten();
        let lease = lease.ok_or_else(|| Error::api(ACTION)("it has ended, or has no election"))?;
        let leases = Api::<Lease>::namespaced(plane.client(&User::admin())?, &lease.namespace);
        let usurper = Patch::Merge(serde_json::json!({"spec": {"holderIdentity": "usurper"}}));
        leases.patch(&lease.name, &Default::default(), &usurper).await.map(drop).map_err(Error::api(ACTION))
    }

    /// Starts the graceful stop, as SIGTERM would.
    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// Waits until it has ended, and all its tasks with it.
    pub async fn ended(&self) -> Ending {
        let mut ending = self.ending.clone();
        let known = ending.wait_for(Option::is_some).await.ok().and_then(|ending| ending.clone());
        known.unwrap_or_else(|| Ending::Failed("its thread panicked, or could not be started".into()))
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        // First, because dropping the manager's future would start a graceful stop, and release the Lease.
        self.remote.get().inspect(|remote| remote.tree.halt());
        self.kill.cancel();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl fmt::Debug for Replica {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replica").field("ending", &*self.ending.borrow()).finish_non_exhaustive()
    }
}
