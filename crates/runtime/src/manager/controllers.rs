//! A controller as the manager holds it: its health checks, and the way to start it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use regent_base::serve::Check;

use super::status::{ControllerReport, Reporter};
use crate::cache::Health;
use crate::reconcile::{Dispatcher, LeaderContext, Metrics, QueueKey, Readiness, Reconciler, Settings};

pub(super) struct Entry {
    pub(super) settings: Arc<Settings>,
    run: Box<dyn FnOnce(LeaderContext) -> BoxFuture<'static, ()> + Send>,
    caches_ready: Readiness,
    crashed: Arc<AtomicBool>,
    /// Why the leader does not run it.
    pub(super) refusal: Arc<Mutex<Option<String>>>,
    pub(super) reporter: Reporter,
}

impl Entry {
    pub(super) fn new(settings: Settings, reconciler: Reconciler<impl QueueKey>, metrics: &Metrics) -> Self {
        let settings = Arc::new(settings);
        let caches_ready = reconciler.hooks.caches_ready.clone();
        let dispatcher = Arc::new(Dispatcher::new(reconciler, settings.clone(), metrics));
        let refusal = Arc::<Mutex<Option<String>>>::default();
        let reporter = {
            let refusal = refusal.clone();
            let (settings, dispatcher, caches_ready) =
                (settings.clone(), dispatcher.clone(), caches_ready.clone());
            Arc::new(move || {
                (!settings.is_idle()).then(|| ControllerReport {
                    name: settings.name.clone(),
                    synced: settings.caches.iter().all(|cache| {
                        let status = cache.status().borrow().clone();
                        status.is_fresh() && status.failing_for().is_none()
                    }) && caches_ready().is_ok(),
                    refused: refusal.lock().clone(),
                    activity: dispatcher.activity(),
                })
            })
        };
        Self {
            settings,
            run: Box::new(|leader| dispatcher.run(leader).boxed()),
            caches_ready,
            crashed: Arc::default(),
            refusal,
            reporter,
        }
    }

    pub(super) fn start(self, leader: LeaderContext) {
        let workers = leader.workers.clone();
        let running = std::panic::AssertUnwindSafe((self.run)(leader)).catch_unwind();
        workers.spawn_until_stopped(self.settings.name.clone(), async move {
            if let Err(panic) = running.await {
                self.crashed.store(true, Ordering::Relaxed);
                std::panic::resume_unwind(panic);
            }
        });
    }

    pub(super) fn liveness(&self) -> Check {
        let crashed = self.crashed.clone();
        Check::new(&self.settings.name, move || match crashed.load(Ordering::Relaxed) {
            true => Err("the controller has crashed".into()),
            false => Ok(()),
        })
    }

    /// Ready once warm. A controller whose resource is not served is inactive, and holds nothing back.
    pub(super) fn readiness(&self) -> Check {
        let (settings, caches_ready) = (self.settings.clone(), self.caches_ready.clone());
        Check::new(&self.settings.name, move || {
            let statuses = settings.caches.iter().map(|cache| (cache, cache.status().borrow().clone()));
            let cold: Vec<_> = statuses.filter(|(_, status)| status.listed.is_none()).collect();
            match cold.first() {
                _ if cold.iter().any(|(_, status)| status.health == Health::NotServed) => Ok(()),
                Some((cache, _)) => Err(format!("the cache of {} is not filled", cache.source().resource)),
                None => caches_ready(),
            }
        })
    }
}
