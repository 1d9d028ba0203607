//! Says why a program that does not ask for its Lease may be set up wrongly.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use parking_lot::Mutex;
use regent_runtime::Key;
use regent_runtime::unstable::status::{Finding, Severity, Topic};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::lease::PlayedLease;

/// The time that a program has to start, before anything is said.
const START_UP: Duration = Duration::from_secs(10);
const LOOK_AGAIN: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Setup {
    has_connected: AtomicBool,
    has_written_early: AtomicBool,
    /// The last Lease that it has named, other than the guarded one.
    other_lease: Mutex<Option<Key>>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Shortfall {
    #[error("the program has sent nothing through the guard, so its writes are not guarded")]
    Bypass,
    #[error("the program asks for the Lease {asked}, and not for {guarded}")]
    OtherLease { asked: Key, guarded: Key },
    #[error("the program has not asked for the Lease {0}, so this replica does not compete")]
    NoCampaign(Key),
}

impl Shortfall {
    fn remedy(&self) -> &'static str {
        match self {
            Self::Bypass => {
                "give it {kubeconfig} as its kubeconfig or, where a file names that, use --kubeconfig-link"
            }
            Self::OtherLease { .. } => "give --lease the Lease that the program uses",
            Self::NoCampaign(_) => "turn its leader election on, unless it is still filling its caches",
        }
    }
}

impl Setup {
    pub(crate) fn saw_request(&self, lease: Option<Key>) {
        self.has_connected.store(true, Relaxed);
        if lease.is_some() {
            *self.other_lease.lock() = lease;
        }
    }

    /// A program that cannot start without this write would never compete.
    pub(crate) fn saw_refused_write(&self, request: &Request<Bytes>, lease: &PlayedLease) {
        if !lease.was_asked_for() && !self.has_written_early.swap(true, Relaxed) {
            let (method, path) = (request.method().as_str(), request.uri().path());
            tracing::warn!(method, path, "the program writes before its election; such writes are refused");
        }
    }

    /// For a program that does not ask for its Lease.
    pub(crate) fn shortfall(&self, lease: &PlayedLease) -> Shortfall {
        let guarded = lease.key.clone();
        match self.other_lease.lock().clone() {
            _ if lease.was_asked_for() => Shortfall::NoCampaign(guarded),
            Some(asked) => Shortfall::OtherLease { asked, guarded },
            None if self.has_connected.load(Relaxed) => Shortfall::NoCampaign(guarded),
            None => Shortfall::Bypass,
        }
    }

    /// In the log and in `findings`. The program is left running, since one that bypasses us may be leading.
    pub(crate) async fn report(
        &self,
        lease: &PlayedLease,
        findings: watch::Sender<Vec<Finding>>,
    ) -> Infallible {
        sleep(START_UP).await;
        let mut reported = None;
        while !lease.was_asked_for() {
            let shortfall = self.shortfall(lease);
            let kind = Some(std::mem::discriminant(&shortfall));
            if std::mem::replace(&mut reported, kind) != kind {
                tracing::warn!("{shortfall}; {}", shortfall.remedy());
                findings.send_replace(vec![Finding {
                    severity: Severity::Blocker,
                    topic: Topic::Flags,
                    summary: shortfall.to_string(),
                    count: 0,
                    objects: Vec::new(),
                    remedy: shortfall.remedy().into(),
                }]);
            }
            sleep(LOOK_AGAIN).await;
        }
        findings.send_replace(Vec::new());
        std::future::pending().await
    }
}
