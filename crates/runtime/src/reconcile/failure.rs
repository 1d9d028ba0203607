//! Tells the ends of a reconcile apart.

use std::any::Any;
use std::error::Error;
use std::time::Duration;

use kube::core::Status;
use regent_base::lifecycle::panic_message;

use super::{Action, Failure, Terminal};
use crate::client;
use crate::client::precondition::Doubt;

pub(super) enum Ending {
    Succeeded(Action),
    /// A write was held back. The key is woken when the doubt is over, so it needs no retry.
    Held(Doubt),
    /// A conflict or a stop. Neither is a fault: the next version of the object, or the next leader, takes it from here.
    PutOff(Failure),
    Failed(Failure),
    Terminal(Failure),
    Panicked(String),
}

impl Ending {
    pub(super) fn new(
        result: Result<Result<Action, Failure>, Box<dyn Any + Send>>,
        held: Option<Doubt>,
    ) -> Self {
        match (result, held) {
            (Ok(Ok(action)), _) => Self::Succeeded(action),
            (Ok(Err(error)), Some(doubt)) if !was_sent(&error) => Self::Held(doubt),
            (Ok(Err(error)), _) if Terminal::is_behind(&*error) => Self::Terminal(error),
            (Ok(Err(error)), _) if is_put_off(&error) => Self::PutOff(error),
            (Ok(Err(error)), _) => Self::Failed(error),
            (Err(panic), _) => Self::Panicked(panic_message(&*panic).into()),
        }
    }
}

/// How long the server has asked to be left alone.
pub(super) fn retry_after(error: &Failure) -> Option<Duration> {
    refusal(error).and_then(client::retry_after)
}

/// The object has changed, or the name is taken. Either way someone else wrote.
pub(super) fn has_lost_a_race(error: &Failure) -> bool {
    refusal(error).is_some_and(|status| status.code == 409)
}

/// Something has just gone or come, and a cache does not show it yet. If it lasts, it is a fault after all.
pub(super) fn may_be_a_race(error: &Failure) -> bool {
    refusal(error).is_some_and(|status| {
        let causes = || status.details.iter().flat_map(|details| &details.causes);
        let names_an_object = status.details.as_ref().is_some_and(|details| !details.name.is_empty());
        status.code == 404 && names_an_object
            || status.reason == "AlreadyExists"
            || causes().any(|cause| cause.reason == "NamespaceTerminating")
    })
}

fn is_put_off(error: &Failure) -> bool {
    // A server-side apply of a field that another manager owns is refused every time.
    let is_lasting = |status: &Status| {
        let mut causes = status.details.iter().flat_map(|details| &details.causes);
        status.reason == "AlreadyExists" || causes.any(|cause| cause.reason == "FieldManagerConflict")
    };
    refusal(error).is_some_and(|status| status.code == 409 && !is_lasting(status))
        || causes(error).any(|cause| matches!(cause.downcast_ref(), Some(client::Error::Stopping)))
}

/// Whether it failed at the server, and so needs a retry even if another write was held back.
fn was_sent(error: &Failure) -> bool {
    refusal(error).is_some() || error.downcast_ref().is_some_and(client::Error::outcome_is_unknown)
}

/// The server's answer behind an error of ours or of kube's.
fn refusal(error: &Failure) -> Option<&Status> {
    causes(error).find_map(|cause| match cause.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(&**status),
        _ => cause.downcast_ref::<client::Error>()?.status(),
    })
}

fn causes(error: &Failure) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(Some(&**error as &dyn Error), |error| (*error).source())
}
