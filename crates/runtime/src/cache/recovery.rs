//! What an informer does after a fault: how long it waits, and whether it resumes or lists.

use std::time::Duration;

use http::StatusCode;
use regent_base::lifecycle::Moment;

use crate::client::{Backoff, Error};

/// How long a watch may be refused, while others work, before lists stand in for it.
const REFUSED_FOR: Duration = Duration::from_secs(12);
/// Lists that stand in for a watch take up at most one part in this many of the time.
const LIST_SHARE: u32 = 5;
const SILENT_START: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Request(#[from] Error),
    #[error("the watch keeps ending early; look for a proxy or load balancer that cuts it")]
    Cut,
    #[error("the watch froze: it delivered nothing, and did not end when it was due to")]
    Frozen,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    /// Resume, or list if there is no position.
    Resume,
    /// The position is lost, but the cache is sound: any list will do that is no older than it.
    ListFromCache,
    /// A consistent list. The position is kept in case that fails.
    List,
}

#[derive(Default)]
pub(super) struct Recovery {
    backoff: Backoff,
    /// Watches in a row that were opened and showed no life.
    dead_watches: u32,
    refused_since: Option<Moment>,
    /// Whether a list has stood in for a watch since the last that worked.
    has_listed: bool,
    has_frozen: bool,
    /// Whether the server could not be reached at some time since the last watch that worked.
    was_away: bool,
    /// A pause that was put off until after the next list.
    rest: Option<Duration>,
    pub(super) has_failed: bool,
    pub(super) last_list_took: Duration,
}

impl Recovery {
    /// Whether the last watch failed. The next is then a short one, whose end soon shows that watches work again.
    pub(super) fn is_probing(&self) -> bool {
        self.dead_watches > 0 || self.refused_since.is_some()
    }

    /// A watch has shown life. Returns whether one had frozen before it.
    pub(super) fn mended(&mut self) -> bool {
        std::mem::take(self).has_frozen
    }

    /// Whether the fault is routine: a load balancer or a server that restarts cuts a watch once.
    pub(super) fn is_routine(&self, fault: &Fault) -> bool {
        match fault {
            Fault::Cut => self.dead_watches == 0,
            Fault::Request(error) => error.has_code(StatusCode::GONE),
            Fault::Frozen => false,
        }
    }

    /// A server that restarts opens its port at once, and answers only seconds later. So no request need have failed.
    pub(super) fn after_confirmation(&mut self, waited: Duration) {
        self.was_away |= self.has_failed && waited >= SILENT_START;
    }

    pub(super) fn after_list(&mut self, error: Option<&Error>) -> Duration {
        let rest = self.rest.take().map(|rest| rest.max(self.last_list_took * LIST_SHARE));
        self.has_failed |= error.is_some();
        error.map(|error| self.backoff.after(error)).or(rest).unwrap_or_default()
    }

    /// `last_opened` is when the server last accepted a watch of any kind. That tells a fault of this watch from one of
    /// the server, which a list would only add to. `began` is when this watch was asked for.
    pub(super) fn after_watch(
        &mut self,
        fault: &Fault,
        began: Moment,
        last_opened: Option<Moment>,
    ) -> (Duration, Next) {
        self.has_failed = true;
        let (pause, next) = match fault {
            Fault::Cut | Fault::Frozen => {
                self.dead_watches += 1;
                self.has_frozen |= matches!(fault, Fault::Frozen);
                let pause = self.backoff.after(&Error::Unanswered(fault.to_string()));
                (pause, if self.dead_watches > 1 { Next::List } else { Next::Resume })
            }
            Fault::Request(error) if error.has_code(StatusCode::GONE) => {
                (self.backoff.after(error), Next::ListFromCache)
            }
            Fault::Request(error) => {
                let (now, is_away) = (Moment::now(), matches!(error, Error::NotSent(_)));
                let first = if matches!(error, Error::Unanswered(_)) { began } else { now };
                let since =
                    *self.refused_since.insert(self.refused_since.filter(|_| !is_away).unwrap_or(first));
                let asks_for_rest =
                    error.has_code(StatusCode::TOO_MANY_REQUESTS) || error.retry_after().is_some();
                let is_ours_alone = !error.outcome_is_unknown() || last_opened > Some(since);
                let pause = self.backoff.after(error);
                self.was_away |= error.status().is_none();
                // A server that has just started forbids everything for a moment, and lists would add to its load.
                if error.has_code(StatusCode::FORBIDDEN) && !asks_for_rest && !self.was_away {
                    self.rest = Some(pause);
                    return (Duration::ZERO, Next::List);
                }
                let is_lasting = now.since(since) + pause >= REFUSED_FOR && is_ours_alone && !asks_for_rest;
                (pause, if is_lasting || rejects_position(error) { Next::List } else { Next::Resume })
            }
        };
        let is_repeat = next == Next::List && std::mem::replace(&mut self.has_listed, true);
        (if is_repeat { pause.max(self.last_list_took * LIST_SHARE) } else { pause }, next)
    }
}

/// Whether the same watch would fail in the same way.
fn rejects_position(error: &Error) -> bool {
    matches!(error, Error::Undecodable(_) | Error::Malformed(_))
        || is_ahead_of_server(error)
        || error.status().is_some_and(|status| matches!(status.code, 400 | 404 | 422))
}

/// The server has not got to the revision that was asked for.
pub(super) fn is_ahead_of_server(error: &Error) -> bool {
    let details = error.status().and_then(|status| status.details.as_ref());
    details
        .is_some_and(|details| details.causes.iter().any(|cause| cause.reason == "ResourceVersionTooLarge"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Of a watch that has been refused for long.
    fn next_after(status: serde_json::Value, others_open: bool) -> Next {
        let (now, error) = (Moment::now(), Error::Refused(serde_json::from_value(status).unwrap()));
        let mut recovery = Recovery { refused_since: Some(now), ..Recovery::default() };
        let (fault, last_opened) = (Fault::Request(error), others_open.then(|| now + REFUSED_FOR));
        // The pauses are drawn by lot.
        let nexts = std::iter::repeat_with(|| recovery.after_watch(&fault, now, last_opened).1);
        nexts.take(100).find(|next| *next != Next::Resume).unwrap_or(Next::Resume)
    }

    #[test]
    fn lists_stand_in_for_a_refused_watch_unless_the_server_is_in_trouble() {
        assert_eq!(next_after(json!({"code": 405}), false), Next::List);
        assert_eq!(next_after(json!({"code": 503}), true), Next::List);
        assert_eq!(next_after(json!({"code": 503}), false), Next::Resume);
        assert_eq!(next_after(json!({"code": 429}), true), Next::Resume);
        assert_eq!(next_after(json!({"code": 503, "details": {"retryAfterSeconds": 3}}), true), Next::Resume);
    }

    #[test]
    fn a_forbidden_watch_is_followed_by_a_list_at_once_and_then_by_the_pause() {
        let forbidden = Error::Refused(serde_json::from_value(json!({"code": 403})).unwrap());
        let mut recovery = Recovery { last_list_took: Duration::from_secs(4), ..Recovery::default() };
        assert_eq!(
            recovery.after_watch(&forbidden.into(), Moment::now(), None),
            (Duration::ZERO, Next::List)
        );
        assert_eq!(recovery.after_list(None), Duration::from_secs(20));
        assert_eq!(recovery.after_list(None), Duration::ZERO);
    }

    #[test]
    fn a_server_that_was_silent_after_a_cut_counts_as_restarted() {
        let next_after = |waited| {
            let forbidden = Error::Refused(serde_json::from_value(json!({"code": 403})).unwrap());
            let mut recovery = Recovery::default();
            recovery.after_watch(&Fault::Cut, Moment::now(), None);
            recovery.after_confirmation(waited);
            recovery.after_watch(&forbidden.into(), Moment::now(), None).1
        };
        assert_eq!([Duration::ZERO, SILENT_START].map(next_after), [Next::List, Next::Resume]);
    }

    #[test]
    fn a_watch_that_a_restarted_server_forbids_is_resumed() {
        let forbidden = Error::Refused(serde_json::from_value(json!({"code": 403})).unwrap());
        let mut recovery = Recovery::default();
        recovery.after_watch(&Error::NotSent("connection refused".into()).into(), Moment::now(), None);
        assert_eq!(recovery.after_watch(&forbidden.into(), Moment::now(), None).1, Next::Resume);
    }
}
