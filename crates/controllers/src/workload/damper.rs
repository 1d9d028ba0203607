//! Slows an owner whose pods are deleted as fast as it makes them, such as pods pinned to a node that evicts them.
//!
//! Any pod may be replaced at once. It is when the replacements go too, while they are young, that further ones are
//! spaced out. The pods are gone, so nothing stored counts them, and a new leader starts afresh.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use regent_base::lifecycle::Moment;
use regent_runtime::view::{Meta, Text};
use regent_runtime::{Action, Change, Context, ObjectRef};

use super::pod::Pod;

/// A pod that has lived this long is no part of a loop.
const YOUTH: Duration = Duration::from_secs(10);
/// Replacements that may be lost before the damping begins.
const TOLERATED: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
const SHORTEST_SURVIVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Damper(Mutex<Owners>);

#[derive(Default)]
struct Owners {
    by_uid: HashMap<Text, Churn>,
    swept: Moment,
}

/// What has lately become of one owner's pods.
#[derive(Default)]
struct Churn {
    /// A change of the spec may be the cure, and explains the deletions that follow it.
    generation: i64,
    touched: Moment,
    /// By name.
    young: HashMap<Box<str>, Young>,
    /// By slot, the young pods that were lost and are not replaced yet.
    vacancies: HashMap<Box<str>, usize>,
    lost_replacements: u32,
    /// When the last of them was lost, and at what age.
    last_loss: (Moment, Duration),
    pause: Duration,
    next_probe: Moment,
    /// The slot that may have one pod, to find out whether the loop has ended.
    probe: Option<Box<str>>,
    /// The pods that were held back since the last [`Damper::begin`].
    held: usize,
}

struct Young {
    made: Moment,
    slot: Box<str>,
    is_replacement: bool,
}

impl Churn {
    fn is_damped(&self) -> bool {
        self.lost_replacements > TOLERATED
    }

    /// When a replacement will have outlived the last lost one by enough to show that the loop has ended.
    fn recovery(&self) -> Option<Moment> {
        let (lost, age) = self.last_loss;
        let since =
            self.young.values().filter(|it| it.is_replacement && it.made > lost).map(|it| it.made).min()?;
        Some(since + (2 * age).clamp(SHORTEST_SURVIVAL, YOUTH))
    }
}

impl Damper {
    /// Call it before the change wakes the owner. `is_loss` says whether a pod that leaves its owner does so before
    /// its time.
    pub(crate) fn observe(&self, change: Change<'_, Pod>, is_loss: fn(&Pod) -> bool) {
        let Some((old, owner)) = change.old.and_then(|old| Some((old, old.meta.controller()?))) else {
            return;
        };
        let has_left =
            change.new.is_none_or(|new| new.meta.is_deleting() || new.meta.controller() != Some(owner));
        if has_left && !old.meta.is_deleting() && is_loss(old) {
            self.lose(&owner.uid, &old.meta.key.name, Moment::now());
        }
    }

    pub(super) fn lose(&self, owner: &Text, pod: &str, now: Moment) {
        let mut owners = self.0.lock();
        let Some(churn) = owners.by_uid.get_mut(owner) else { return };
        let Some(lost) = churn.young.remove(pod).filter(|it| now.since(it.made) < YOUTH) else { return };
        *churn.vacancies.entry(lost.slot).or_default() += 1;
        if lost.is_replacement {
            churn.lost_replacements = churn.lost_replacements.saturating_add(1);
            churn.last_loss = (now, now.since(lost.made));
        }
    }

    /// Comes before each batch of creates, with the slots that they are for.
    pub(crate) fn begin<'a>(&self, owner: &Meta, slots: impl Iterator<Item = &'a str>, now: Moment) {
        let mut owners = self.0.lock();
        if now.since(owners.swept) >= YOUTH {
            owners.swept = now;
            owners.by_uid.retain(|_, churn| now.since(churn.touched) < 2 * YOUTH);
            owners.by_uid.shrink_to_fit();
        }
        let churn = owners.by_uid.entry(owner.uid.clone()).or_default();
        if churn.generation != owner.generation {
            *churn = Churn { generation: owner.generation, ..Churn::default() };
        }
        if churn.recovery().is_some_and(|time| time <= now) {
            (churn.lost_replacements, churn.pause) = (0, Duration::ZERO);
        }
        churn.young.retain(|_, pod| now.since(pod.made) < YOUTH);
        (churn.touched, churn.held, churn.probe) = (now, 0, None);
        if churn.is_damped() && churn.next_probe <= now {
            // By lot, or one slot that loops for good would take the turn of those that have been mended.
            let vacant = Vec::from_iter(slots.filter(|slot| churn.vacancies.contains_key(*slot)));
            churn.probe = fastrand::choice(vacant).map(Box::from);
        }
    }

    /// Whether this pod may be made now. It is asked for each, since a loop may show half way through a batch.
    pub(crate) fn admit(&self, owner: &Meta, slot: &str, pod: &str, now: Moment) -> bool {
        let mut owners = self.0.lock();
        let Some(churn) = owners.by_uid.get_mut(&owner.uid) else { return true };
        let vacancies = churn.vacancies.get(slot).copied();
        if vacancies.is_some() && churn.is_damped() {
            if churn.probe.take_if(|probe| **probe == *slot).is_none() {
                churn.held += 1;
                return false;
            }
            churn.pause = (2 * churn.pause).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            churn.next_probe = now + churn.pause;
        }
        match vacancies {
            Some(count @ 2..) => churn.vacancies.insert(slot.into(), count - 1),
            _ => churn.vacancies.remove(slot),
        };
        churn
            .young
            .insert(pod.into(), Young { made: now, slot: slot.into(), is_replacement: vacancies.is_some() });
        true
    }

    /// For a pod that was admitted and then not made, which would otherwise pass for a survivor.
    pub(crate) fn retract(&self, owner: &Meta, pod: &str) {
        self.0.lock().by_uid.get_mut(&owner.uid).map(|churn| churn.young.remove(pod));
    }

    /// How many pods of the last batch were held back, if any, and when the next may be made.
    pub(super) fn held(&self, owner: &Meta, now: Moment) -> Option<(usize, Duration)> {
        let owners = self.0.lock();
        let churn = owners.by_uid.get(&owner.uid).filter(|churn| churn.held > 0)?;
        let next = churn.recovery().map_or(churn.next_probe, |recovery| recovery.min(churn.next_probe));
        Some((churn.held, next.since(now).max(FIRST_PAUSE)))
    }

    /// Ends a batch. Like [`Self::held`], and tells the owner's user.
    pub(crate) fn end(
        &self,
        owner: &Meta,
        subject: &ObjectRef,
        context: &Context,
    ) -> Option<(usize, Duration)> {
        let message = "Pods are deleted as soon as they are made, so replacements are being delayed; see their events for why";
        self.held(owner, Moment::now()).inspect(|(_, delay)| {
            let _ = Action::requeue(*delay).even_on_failure().waiting(message);
            context.events.warn(subject, "ReplacementBackOff", message);
        })
    }
}
