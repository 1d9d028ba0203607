//! A controller as the manager holds it: its health checks, and the way to start it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::status::{ControllerReport, Reporter};
use crate::cache::Health;
use crate::reconcile::{Dispatcher, Duty, Metrics, Reconciler, Settings};
use crate::serve::Check;

pub(super) struct Entry {
    pub(super) settings: Arc<Settings>,
    run: Box<dyn FnOnce(Duty) -> BoxFuture<'static, ()> + Send>,
    warmth: Arc<dyn Fn() -> Result<(), String> + Send + Sync>,
    crashed: Arc<AtomicBool>,
    /// Why the leader does not run it.
    pub(super) refusal: Arc<Mutex<Option<String>>>,
    pub(super) reporter: Reporter,
}

impl Entry {
    pub(super) fn new<R: Reconciler>(settings: Settings, reconciler: Arc<R>, metrics: &Metrics) -> Self {
        let settings = Arc::new(settings);
        let dispatcher = Arc::new(Dispatcher::new(reconciler.clone(), settings.clone(), metrics));
        let warmth = Arc::new(move || reconciler.warmth());
        let refusal = Arc::<Mutex<Option<String>>>::default();
        let reporter = {
            let refusal = refusal.clone();
            let (settings, dispatcher, warmth) = (settings.clone(), dispatcher.clone(), warmth.clone());
            Arc::new(move || ControllerReport {
                name: settings.name.clone(),
                synced: settings.caches.iter().all(|cache| {
                    let status = cache.status().borrow().clone();
                    status.is_fresh() && status.failing_for().is_none()
                }) && warmth().is_ok(),
                refused: refusal.lock().clone(),
                activity: dispatcher.activity(),
            })
        };
        Self {
            settings,
            run: Box::new(|duty| dispatcher.run(duty).boxed()),
            warmth,
            crashed: Arc::default(),
            refusal,
            reporter,
        }
    }

    pub(super) fn start(self, duty: Duty) {
        let workers = duty.workers.clone();
        let running = std::panic::AssertUnwindSafe((self.run)(duty)).catch_unwind();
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
        let (settings, warmth) = (self.settings.clone(), self.warmth.clone());
        Check::new(&self.settings.name, move || {
            let statuses = settings.caches.iter().map(|cache| (cache, cache.status().borrow().clone()));
            let cold: Vec<_> = statuses.filter(|(_, status)| status.listed.is_none()).collect();
            match cold.first() {
                _ if cold.iter().any(|(_, status)| status.health == Health::NotServed) => Ok(()),
                Some((cache, _)) => Err(format!("the cache of {} is not filled", cache.source().resource)),
                None => warmth(),
            }
        })
    }
}
