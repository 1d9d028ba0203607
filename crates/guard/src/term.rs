//! The guard's term, in which the program has its own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use regent_base::lifecycle::Tree;

use crate::lease::End;
use crate::program::{Ending, Program};
use crate::proxy::Proxy;

/// A program that looks at its Lease less often than this makes every handover slow.
const BRISK: Duration = Duration::from_millis(900);

pub(crate) struct Term {
    pub(crate) proxy: Arc<Proxy>,
    pub(crate) program: Arc<Program>,
    pub(crate) tree: Tree,
    pub(crate) expiry: Duration,
}

impl Term {
    /// The real Lease is released when this returns.
    pub(crate) async fn run(self, stopping: impl Future<Output = ()>) {
        let Proxy { lease, relay, writes, .. } = &*self.proxy;
        tokio::select! {
            biased;
            () = stopping => self.stop_program().await,
            end = self.lend_lease() => self.give_up(end),
        }
        lease.take_back();
        relay.close();
        writes.settle(self.expiry).await;
    }

    async fn lend_lease(&self) -> End {
        let (Proxy { lease, watches, .. }, won) = (&*self.proxy, Instant::now());
        watches.catch_up().await;
        lease.offer();
        tracing::info!(catching_up = ?won.elapsed(), "the program may take the Lease");
        if let Some(period) = lease.poll_period().filter(|period| *period > BRISK) {
            tracing::warn!(
                "the program waits {period:.1?} between looks at the Lease, which slows each handover; \
                 give it a retry period of 50ms, which costs the API server nothing"
            );
        }
        lease.end().await
    }

    async fn stop_program(&self) {
        if self.proxy.lease.is_held() {
            self.program.ask_to_stop();
            tokio::select! {
                () = self.program.gone() => {}
                _ = self.proxy.lease.end() => {}
            }
        }
    }

    fn give_up(&self, end: End) {
        match end {
            End::Released => {
                tracing::info!("the program {end}");
                self.program.end(Ending::ByItself, &self.tree);
            }
            End::NotTaken(_) | End::NotRenewed(_) => {
                tracing::error!("the program {end}; killing it");
                self.program.end(Ending::Hung, &self.tree);
                self.program.kill();
            }
        }
    }
}
