//! The bound on connections.
//!
//! A full server closes its quietest connection rather than refuse a new one. Otherwise anyone who can open
//! sockets could fail the kubelet's probes and have us killed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

pub(super) const MAX_CONNECTIONS: usize = 256;
/// From accepting a connection to the end of its first request's headers, the TLS handshake included.
pub(super) const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// From one request's headers to the next one's. Longer than any usual scrape interval.
pub(super) const NEXT_REQUEST: Duration = Duration::from_secs(90);

#[derive(Clone, Default)]
pub(super) struct Slots(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    next_id: u64,
    entries: HashMap<u64, Entry>,
}

struct Entry {
    active: Instant,
    deadline: Instant,
    evicted: CancellationToken,
}

/// One connection's place, given up when it is dropped.
pub(super) struct Slot {
    slots: Slots,
    id: u64,
    evicted: CancellationToken,
}

impl Slots {
    pub(super) fn admit(&self) -> Slot {
        let mut table = self.0.lock();
        if table.entries.len() >= MAX_CONNECTIONS
            && let Some((_, quietest)) = table.entries.iter().map(|(id, entry)| (entry.active, *id)).min()
            && let Some(entry) = table.entries.remove(&quietest)
        {
            entry.evicted.cancel();
        }
        let (id, now, evicted) = (table.next_id, Instant::now(), CancellationToken::new());
        table.next_id += 1;
        table
            .entries
            .insert(id, Entry { active: now, deadline: now + FIRST_REQUEST, evicted: evicted.clone() });
        Slot { slots: self.clone(), id, evicted }
    }
}

impl Slot {
    pub(super) fn saw_request(&self) {
        if let Some(entry) = self.slots.0.lock().entries.get_mut(&self.id) {
            entry.active = Instant::now();
            entry.deadline = entry.active + NEXT_REQUEST;
        }
    }

    /// Waits until the connection has been quiet for too long, or its place is needed.
    pub(super) async fn lost(&self) {
        while let Some(deadline) = self.deadline().filter(|deadline| *deadline > Instant::now()) {
            self.evicted.run_until_cancelled(sleep_until(deadline)).await;
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.slots.0.lock().entries.get(&self.id).map(|entry| entry.deadline)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.slots.0.lock().entries.remove(&self.id);
    }
}

#[cfg(test)]
#[path = "slots_tests.rs"]
mod tests;
