//! Keeps the service manager informed.

use std::sync::Arc;
use std::time::Duration;

use regent_base::lifecycle::{Notifier, Phase};
use regent_base::serve::Check;
use tokio::runtime::Handle;
use tokio::time::sleep;

use crate::election::Campaign;

/// How soon readiness and a change of role are reported.
const PACE: Duration = Duration::from_millis(250);

pub(super) struct ServiceNotify {
    pub(super) notifier: Arc<Notifier>,
    pub(super) workers: Handle,
    pub(super) campaign: Option<Campaign>,
    pub(super) live: Vec<Check>,
    pub(super) ready: Vec<Check>,
}

impl ServiceNotify {
    /// Feeds the watchdog only while `/healthz` would pass and the workers' runtime runs tasks.
    pub(super) async fn run(self) {
        let feed = async {
            loop {
                let runs_tasks = self.workers.spawn(async {}).await.is_ok();
                if runs_tasks && self.live.iter().all(Check::passes) {
                    self.notifier.beat();
                }
                sleep(self.notifier.pace()).await;
            }
        };
        let report = async {
            loop {
                let phase = if self.ready.iter().all(Check::passes) { Phase::Ready } else { Phase::Starting };
                let status = match &self.campaign {
                    Some(campaign) if campaign.acquisition().is_some() => "leading",
                    _ if phase == Phase::Starting => "not ready",
                    Some(_) => "standing by",
                    None => "running without an election",
                };
                self.notifier.report(phase, status);
                sleep(PACE).await;
            }
        };
        tokio::join!(feed, report);
    }
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use std::os::unix::net::UnixDatagram;

    use tokio::runtime::Builder;
    use tokio::time::timeout;

    use super::*;

    /// Whether the watchdog is fed in a minute of paused time.
    async fn is_fed(workers: Handle, is_healthy: bool) -> bool {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("notify");
        let socket = UnixDatagram::bind(&path).unwrap();
        socket.set_nonblocking(true).unwrap();
        let notifier = Arc::new(Notifier::open(path.as_os_str(), Some(Duration::from_secs(1))).unwrap());
        let live = vec![Check::new("check", move || is_healthy.then_some(()).ok_or_else(String::new))];
        let service_notify = ServiceNotify { notifier, workers, campaign: None, live, ready: Vec::new() };
        timeout(Duration::from_secs(60), service_notify.run()).await.unwrap_err();
        let mut buffer = [0; 100];
        std::iter::from_fn(|| socket.recv(&mut buffer).ok().map(|size| buffer[..size] == *b"WATCHDOG=1\n"))
            .any(|it| it)
    }

    #[tokio::test(start_paused = true)]
    async fn the_watchdog_starves_when_a_check_fails_or_the_workers_cannot_run() {
        let never_driven = Builder::new_current_thread().build().unwrap();
        let fed = [
            is_fed(Handle::current(), true).await,
            is_fed(Handle::current(), false).await,
            is_fed(never_driven.handle().clone(), true).await,
        ];
        never_driven.shutdown_background();
        assert_eq!(fed, [true, false, false]);
    }
}
