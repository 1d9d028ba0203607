//! Stands in for the scheduler and the kubelets. No container runs.

mod kubelet;
mod plan;

use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{ControlPlane, Error, User};
use kubelet::Kubelets;
pub use plan::PodBehavior;

const HEARTBEAT: Duration = Duration::from_secs(10);

/// Simulated nodes, `node-0` and so on, that work until this value is dropped.
///
/// They stay Ready, take pending pods in turn, report them Running and Ready, and finish off terminating
/// ones at once. A pod can ask for something else with a [`PodBehavior`]. Pods that are bound to other
/// nodes are left alone.
#[derive(Debug)]
#[must_use = "the nodes stop when this is dropped"]
pub struct Nodes {
    stop: CancellationToken,
    thread: Option<JoinHandle<()>>,
}

impl Nodes {
    /// The annotation that gives a pod its IP address. Other pods get the next one of `10.244.0.0/16`.
    pub const POD_IP_ANNOTATION: &str = "kube-regent/sandbox-ip";

    /// A node that a test makes itself is served too if its name starts with this. It gets only the pods that ask
    /// for it, and no heartbeat.
    pub const GUEST_PREFIX: &str = "guest-";

    /// Registers `count` nodes and sets them to work.
    pub async fn start(plane: &ControlPlane, count: u16) -> Result<Self, Error> {
        Self::start_with_heartbeat(plane, count, HEARTBEAT).await
    }

    /// For more nodes than the machine could hear from at the usual pace.
    #[doc(hidden)]
    pub async fn start_with_heartbeat(
        plane: &ControlPlane,
        count: u16,
        heartbeat: Duration,
    ) -> Result<Self, Error> {
        const ACTION: &str = "start the simulated nodes";
        let config = plane.config(&User::named("sandbox-nodes").in_group("system:masters"))?;
        let stop = CancellationToken::new();
        let (report, registered) = oneshot::channel();
        let work = stop.clone().run_until_cancelled_owned(async move {
            match Kubelets::register(config, count).await {
                Ok(kubelets) => {
                    let _ = report.send(Ok(()));
                    kubelets.run(heartbeat).await;
                }
                Err(error) => drop(report.send(Err(error))),
            }
        });
        // A runtime of their own lets the nodes outlast the test that started them.
        let thread = thread::Builder::new().name("sandbox-nodes".into()).spawn(move || {
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => drop(runtime.block_on(work)),
                Err(error) => tracing::error!(%error, "cannot make a runtime for the simulated nodes"),
            }
        });
        let nodes = Self { stop, thread: Some(thread.map_err(Error::api(ACTION))?) };
        registered.await.map_err(Error::api(ACTION))?.map_err(Error::api(ACTION))?;
        Ok(nodes)
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        self.stop.cancel();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
