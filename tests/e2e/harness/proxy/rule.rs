//! Which requests to disturb, and how.

use std::sync::Arc;
use std::time::Instant;

use http::Method;
use serde_json::Value;

use super::{Faults, Shared};
use crate::harness::{ensure, eventually};

/// A request that has reached the proxy.
#[derive(Clone, Debug)]
pub struct Seen {
    pub method: Method,
    pub path: String,
    pub query: String,
    pub at: Instant,
    /// Equal for requests that share a connection.
    pub connection: u64,
    pub(super) serial: u64,
}

impl Seen {
    pub fn is_watch(&self) -> bool {
        self.query.split('&').any(|pair| matches!(pair, "watch=true" | "watch=1"))
    }
}

/// A test on requests. Paths and queries match by substring.
#[derive(Clone)]
pub struct Match {
    test: Arc<dyn Fn(&Seen) -> bool + Send + Sync>,
    times: usize,
}

impl Match {
    pub fn any() -> Self {
        Self { test: Arc::new(|_| true), times: usize::MAX }
    }

    pub fn request(method: Method, path: &str) -> Self {
        Self::any().and(move |request| request.method == method).path(path)
    }

    pub fn write(path: &str) -> Self {
        Self::any().and(|request| request.method != Method::GET).path(path)
    }

    pub fn watch(path: &str) -> Self {
        Self::any().and(Seen::is_watch).path(path)
    }

    pub fn path(self, part: &str) -> Self {
        let part = part.to_owned();
        self.and(move |request| request.path.contains(&part))
    }

    pub fn query(self, part: &str) -> Self {
        let part = part.to_owned();
        self.and(move |request| request.query.contains(&part))
    }

    pub fn and(self, test: impl Fn(&Seen) -> bool + Send + Sync + 'static) -> Self {
        Self { test: Arc::new(move |request| (self.test)(request) && test(request)), times: self.times }
    }

    /// Limits a rule to the first `times` matching requests. It has no effect on [`Fault::HoldEvents`].
    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    pub(super) fn accepts(&self, request: &Seen) -> bool {
        (self.test)(request)
    }
}

#[derive(Clone, Copy)]
pub enum Fault {
    /// The request is never forwarded and never answered.
    Swallow,
    /// The request is not forwarded, and the connection is cut.
    CutRequest,
    /// The request is not forwarded, and is answered with 503.
    Unavailable,
    /// The request is not forwarded, and is answered with this status and perhaps a `Retry-After` in seconds.
    Refuse(u16, Option<u32>),
    /// A watch is not forwarded. It is answered with 200, and ends at once.
    EmptyWatch,
    /// Like [`Fault::EmptyWatch`], with one ERROR event of this code.
    WatchError(u16),
    /// The request is forwarded when the rule is released, even if its client has gone.
    DelayRequest,
    /// The request takes effect, and its reply waits until the rule is released.
    HoldReply,
    /// The request takes effect, and the connection is cut in place of the reply.
    CutReply,
    /// The events of matching watches, open ones included, wait until the rule is released or expired.
    HoldEvents,
    /// The request's JSON body is edited on the way. Stock needs `--kube-api-content-type=application/json`.
    Rewrite(fn(&mut Value)),
    /// The answer is asked for in JSON, and each object in it is edited: one that is read or written, a list's
    /// items, a watch's events. An open watch keeps its edit after the rule is released.
    EditObjects(fn(&mut Value)),
}

pub(super) struct Entry {
    matching: Match,
    fault: Fault,
    hits: usize,
    pub(super) released: bool,
    expired_below: u64,
}

impl Entry {
    pub(super) fn hit(&mut self) -> Fault {
        self.hits += 1;
        self.fault
    }

    fn holds(&self, watch: &Seen) -> bool {
        matches!(self.fault, Fault::HoldEvents) && self.matching.accepts(watch)
    }
}

impl Faults {
    /// The fault for a new request, and the index of its rule.
    pub(super) fn claim(&mut self, request: &Seen) -> Option<(usize, Fault)> {
        let (index, rule) = self.rules.iter_mut().enumerate().find(|(_, rule)| {
            let spent = rule.released || rule.hits >= rule.matching.times;
            !spent && !matches!(rule.fault, Fault::HoldEvents) && rule.matching.accepts(request)
        })?;
        Some((index, rule.hit()))
    }

    pub(super) fn holding(&self, watch: &Seen) -> Option<usize> {
        self.rules.iter().position(|rule| !rule.released && rule.holds(watch))
    }

    pub(super) fn has_expired(&self, watch: &Seen) -> bool {
        self.rules.iter().any(|rule| watch.serial < rule.expired_below && rule.holds(watch))
    }
}

/// A fault in force. Dropping the handle leaves it so.
pub struct Rule {
    shared: Arc<Shared>,
    index: usize,
}

impl Rule {
    pub(super) fn add(shared: Arc<Shared>, matching: Match, fault: Fault) -> Self {
        let mut index = 0;
        shared.faults.send_modify(|faults| {
            index = faults.rules.len();
            faults.rules.push(Entry { matching, fault, hits: 0, released: false, expired_below: 0 });
        });
        Self { shared, index }
    }

    /// How many requests the rule has caught, or how many watches it has held an event of.
    pub fn hits(&self) -> usize {
        self.shared.faults.borrow().rules[self.index].hits
    }

    /// Waits for the first hit. A caught request may not have reached the server yet.
    pub async fn hit(&self) {
        eventually("the proxy's rule catches something", async || {
            ensure!(self.hits() > 0, "nothing has matched");
            Ok(())
        })
        .await;
    }

    /// Ends the rule, and lets go what it holds.
    pub fn release(&self) {
        self.shared.faults.send_modify(|faults| faults.rules[self.index].released = true);
    }

    /// Ends a [`Fault::HoldEvents`]: the held events are lost, and its watches end in 410 Gone.
    pub fn expire(&self) {
        self.shared.faults.send_modify(|faults| {
            let rule = &mut faults.rules[self.index];
            rule.released = true;
            rule.expired_below = self.shared.next_serial();
        });
    }
}
