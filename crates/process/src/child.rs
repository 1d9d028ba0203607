//! One running program.

use std::io;
use std::process::{Command, ExitStatus};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::os::{self, Family};
use super::{Reach, Setup};

/// Only a parent is told of an exit, so descendants that outlive the program are looked for at this pace.
const FIRST_LOOK: Duration = Duration::from_millis(2);
const SLOWEST_LOOK: Duration = Duration::from_millis(100);

/// Dropping it kills all that is in its reach, without waiting. It belongs to no runtime.
#[derive(Debug)]
pub struct Child {
    id: u32,
    family: Arc<Family>,
    exit: watch::Receiver<Option<ExitStatus>>,
}

impl Child {
    /// Blocks until the program has been loaded.
    ///
    /// Each child has a thread that starts it, sleeps until it ends and reaps it. The parent-death signal is
    /// sent when the spawning *thread* ends, so a pool's thread would kill the child on retiring.
    pub fn spawn(command: Command, reach: Reach, setup: Setup) -> io::Result<Self> {
        let (report, started) = mpsc::sync_channel(1);
        let parent = move || match os::spawn(command, reach, setup) {
            Ok((process, family)) => {
                let (family, (ended, exit)) = (Arc::new(family), watch::channel(None));
                let _ = report.send(Ok(Self { id: process.id(), family: family.clone(), exit }));
                ended.send_replace(Some(family.reap(process)));
            }
            Err(error) => drop(report.send(Err(error))),
        };
        thread::Builder::new().name("regent-parent".into()).spawn(parent)?;
        started.recv().map_err(io::Error::other)?
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    /// Waits for the program itself.
    pub async fn exited(&self) -> ExitStatus {
        let mut exit = self.exit.clone();
        exit.wait_for(Option::is_some).await.ok().and_then(|status| *status).unwrap_or_default()
    }

    /// Asks all that is in reach to stop, and returns whether it did so within `grace`.
    pub async fn stop(&self, grace: Duration) -> bool {
        self.family.ask_to_stop();
        let gone = async {
            self.exited().await;
            self.family.until_empty(|| ()).await;
        };
        timeout(grace, gone).await.is_ok()
    }

    /// Returns once all that is in reach is gone, however long the kernel takes.
    pub async fn kill(&self) {
        self.family.exterminate().await;
        self.exited().await;
    }

    /// [`Child::kill`], without the wait.
    pub fn abandon(&self) {
        self.family.kill();
    }
}

/// For the sandbox, which has no runtime to wait on in a destructor.
#[cfg(target_os = "linux")]
impl Child {
    pub fn family(&self) -> &Family {
        &self.family
    }

    /// How the program ended, or `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        *self.exit.borrow()
    }

    pub fn kill_blocking(&self) {
        while self.exit_status().is_none() || !self.family.is_empty() {
            self.family.kill();
            thread::sleep(FIRST_LOOK);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.abandon();
    }
}

impl Family {
    /// Kills again at each look, since a member may fork between being found and being killed.
    pub async fn exterminate(&self) {
        self.until_empty(|| self.kill()).await;
    }

    async fn until_empty(&self, before_each_wait: impl Fn()) {
        let mut pause = FIRST_LOOK;
        while !self.is_empty() {
            before_each_wait();
            sleep(pause).await;
            pause = SLOWEST_LOOK.min(pause * 2);
        }
    }
}
