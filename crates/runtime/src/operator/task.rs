//! Any future, inside the ordered stop.

use std::error::Error;
use std::fmt;

use futures::{FutureExt, TryFutureExt};
use tokio_util::sync::CancellationToken;

use crate::Manager;
use crate::client::Api;
use crate::manager::Job;

/// What a task of yours is given.
#[derive(Clone)]
pub struct Task {
    client: kube::Client,
    stop: CancellationToken,
}

impl Task {
    /// In [`Manager::while_leading`], it sends writes only while this replica holds the Lease.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// Resolves when the task is to finish what it has begun, and return.
    pub fn stopping(&self) -> impl Future<Output = ()> + Send + Sync + use<> {
        self.stop.clone().cancelled_owned()
    }
}

impl Manager {
    /// Runs `work` on every replica, from when the caches start until they stop. It is then dropped, so it suits
    /// work that has nothing to finish. A panic in it stops the manager.
    pub fn beside_caches(
        &mut self,
        name: &str,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> &mut Self {
        let name = name.to_owned();
        self.beside_informers(|scope| scope.spawn_until_stopped(name, work))
    }

    /// A client that only reads, as the manager's own identity, on leaders and standbys alike. It has connections
    /// of its own, and `name` is in its user agent.
    pub fn reader(&self, name: &str) -> Api {
        Api::read_only(self.cluster().ungated(name))
    }

    /// Runs `work` once this replica leads. The Lease is released only after it has returned.
    ///
    /// It may return early. An error or a panic stops the manager.
    ///
    /// ```no_run
    /// # fn add(manager: &mut regent_runtime::Manager) {
    /// manager.while_leading("report", |task| async move {
    ///     println!("{}", task.client().apiserver_version().await?.git_version);
    ///     task.stopping().await;
    ///     Ok::<_, regent_runtime::kube::Error>(())
    /// });
    /// # }
    /// ```
    pub fn while_leading<F, E>(
        &mut self,
        name: &str,
        work: impl FnOnce(Task) -> F + Send + 'static,
    ) -> &mut Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<Box<dyn Error + Send + Sync>> + 'static,
    {
        self.add_leader_job(job(name, work))
    }

    /// Runs `work` from the start, leader or not. It is told to stop after the Lease is released and before the
    /// caches stop. Its client is not gated. An error or a panic stops the manager.
    pub fn on_every_replica<F, E>(
        &mut self,
        name: &str,
        work: impl FnOnce(Task) -> F + Send + 'static,
    ) -> &mut Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<Box<dyn Error + Send + Sync>> + 'static,
    {
        self.add_replica_job(job(name, work))
    }
}

fn job<F, E>(name: &str, work: impl FnOnce(Task) -> F + Send + 'static) -> Job
where
    F: Future<Output = Result<(), E>> + Send + 'static,
    E: Into<Box<dyn Error + Send + Sync>> + 'static,
{
    Job { name: name.into(), work: Box::new(|client, stop| work(Task { client, stop }).err_into().boxed()) }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").finish_non_exhaustive()
    }
}
