//! Notices that etcd was restored, and says what a broken watch may resume from.
//!
//! A restore takes the revision back, and new writes then reuse the numbers. A watch that resumes across it gets no
//! error, and its cache keeps changes that never happened. A restore also ends every watch. So while any watch shows
//! life there was none, and otherwise the server is asked for the last changes that we saw.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use prometheus::IntCounter;
use regent_base::lifecycle::Moment;
use slab::Slab;

use super::witness::Testimony;
use super::{SharedCache, Version, Witness};
use crate::client::{Backoff, Client, Error, Resource};

/// No restore is this quick. It is just over the usual time between two renewals of the Lease.
const VOUCHES_FOR: Duration = Duration::from_millis(2500);
/// What a watch delivers this soon after another has broken may have lain in a buffer since before.
const BUFFERED: Duration = Duration::from_millis(500);
/// Several, since one may be of a kind that is broken, or agree by chance.
const WITNESSES: usize = 3;
/// Witnesses that the server will not answer for must not keep every cache from being listed.
const GIVE_UP: Duration = Duration::from_secs(25);

pub(crate) struct History {
    client: Client,
    record: Mutex<Record>,
    /// Held while the witnesses are asked, so that callers share the answer.
    inquiry: tokio::sync::Mutex<Inquiry>,
    restores: AtomicU64,
    restores_total: IntCounter,
}

#[derive(Default)]
struct Record {
    /// When the history was last known to be ours.
    confirmed: Option<Moment>,
    /// When a watch last broke, if the history has not been confirmed since.
    broken: Option<Moment>,
    last_opened: Option<Moment>,
    trails: Slab<Track>,
}

#[derive(Default)]
struct Inquiry {
    backoff: Backoff,
    /// The last failure, and until when it stands for an answer.
    failed: Option<(String, Moment)>,
    refused_since: Option<Moment>,
}

struct Track {
    resource: Resource,
    /// `None` for the watch of the election's Lease.
    cache: Option<Arc<SharedCache>>,
    witness: Option<Witness>,
    /// The revision of the last change or list that it took in.
    reach: u64,
    proof: Proof,
    is_open: bool,
}

/// How much of what a watch has delivered is known to be in the server's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Proof {
    Whole,
    /// All its changes, but no bookmark past this revision.
    UpTo(u64),
    None,
}

impl History {
    pub(super) fn new(client: Client, restores_total: IntCounter) -> Arc<Self> {
        let (record, inquiry, restores) = Default::default();
        Arc::new(Self { client, record, inquiry, restores, restores_total })
    }

    /// How many restores have been noticed, or could not be ruled out.
    pub(crate) fn restores(&self) -> u64 {
        self.restores.load(Ordering::SeqCst)
    }

    pub(crate) fn trail(self: &Arc<Self>, resource: Resource, cache: Option<Arc<SharedCache>>) -> Trail {
        let track = Track { resource, cache, witness: None, reach: 0, proof: Proof::Whole, is_open: false };
        Trail { history: self.clone(), slot: self.record.lock().trails.insert(track) }
    }

    /// Every cache that is being kept current.
    pub(crate) fn caches(&self) -> Vec<Arc<SharedCache>> {
        self.record.lock().trails.iter().filter_map(|(_, track)| track.cache.clone()).collect()
    }

    /// For a replica that begins to act on caches whose watches may all have frozen.
    pub(crate) fn doubt_unless_alive(&self) {
        if !self.is_alive() {
            self.doubt();
        }
    }

    /// The server may have been away.
    pub(crate) fn doubt(&self) {
        self.record.lock().broken = Some(Moment::now());
    }

    pub(super) fn note_watch(&self) {
        self.record.lock().last_opened = Some(Moment::now());
    }

    /// When the server last accepted a cache's watch.
    pub(super) fn last_opened(&self) -> Option<Moment> {
        self.record.lock().last_opened
    }

    /// Whether some watch works, or the witnesses have just been heard.
    fn is_alive(&self) -> bool {
        let record = self.record.lock();
        record.broken.is_none() && record.confirmed.is_some_and(|at| Moment::now() < at + VOUCHES_FOR)
    }

    pub(super) async fn confirm_if_broken(&self) -> Result<(), Error> {
        let is_broken = self.record.lock().broken.is_some();
        if is_broken { self.confirm().await } else { Ok(()) }
    }

    /// On success, every cache that may be of another history has been discarded.
    pub(crate) async fn confirm(&self) -> Result<(), Error> {
        if self.is_alive() {
            return Ok(());
        }
        let asked = Moment::now();
        let mut inquiry = self.inquiry.lock().await;
        if self.is_alive() || self.record.lock().confirmed >= Some(asked) {
            return Ok(());
        }
        let (failure, _) = match inquiry.failed.clone().filter(|(_, until)| Moment::now() < *until) {
            Some(standing) => standing,
            None => match self.inquire(&mut inquiry).await {
                Ok(()) => return Ok(()),
                Err(error) => {
                    let until = Moment::now() + inquiry.backoff.after(&error);
                    inquiry.failed.insert((error.to_string(), until)).clone()
                }
            },
        };
        Err(Error::NotSent(failure))
    }

    async fn inquire(&self, inquiry: &mut Inquiry) -> Result<(), Error> {
        let (began, witnesses) = (Moment::now(), self.record.lock().witnesses());
        let ask = witnesses.iter().map(async |(resource, witness)| {
            witness.ask(&self.client, resource).await.map(|testimony| (testimony, resource, witness))
        });
        let (mut heard, mut failure) = (Vec::new(), None);
        for answer in join_all(ask).await {
            answer.map_or_else(|error| failure = Some(error), |testimony| heard.push(testimony));
        }
        if let Some(error) = failure.filter(|_| heard.is_empty()) {
            let is_away = matches!(error, Error::NotSent(_));
            inquiry.refused_since = inquiry.refused_since.or(Some(began)).filter(|_| !is_away);
            if inquiry.refused_since.is_none_or(|since| began.since(since) < GIVE_UP) {
                return Err(error);
            }
        }
        *inquiry = Inquiry::default();
        let said = |wanted| heard.iter().filter(move |(testimony, ..)| *testimony == wanted);
        let mut record = self.record.lock();
        let contradiction = said(Testimony::Contradicted).next();
        let shared = said(Testimony::Confirmed).map(|(.., witness)| witness.version).max();
        // A restore that compacts leaves no more trace than this.
        let is_lost = contradiction.is_some()
            || said(Testimony::Compacted).any(|(.., witness)| Some(witness.version) > shared);
        if is_lost {
            record.trails.iter_mut().for_each(|(_, track)| (track.witness, track.is_open) = (None, false));
        }
        // Before the restore is counted and the history confirmed, so that no reconcile slips in between.
        record.limit_to(shared.filter(|_| !is_lost)).iter().for_each(|cache| cache.discard());
        if let Some((_, resource, Witness { key, version, .. })) = contradiction {
            tracing::warn!(%resource, %key, version, "etcd was restored: the server lacks a change that we saw; discarding every cache");
            self.restores_total.inc();
        } else if is_lost {
            tracing::warn!(
                "etcd may have been restored: it has compacted the last changes that we saw; discarding every cache"
            );
        }
        self.restores.fetch_add(is_lost.into(), Ordering::SeqCst);
        record.confirmed = Some(Moment::now());
        record.broken.take_if(|broken| *broken <= began);
        Ok(())
    }
}

impl Record {
    /// The Lease's, and the latest of other kinds.
    fn witnesses(&self) -> Vec<(Resource, Witness)> {
        let mut tracks: Vec<_> =
            self.trails.iter().filter_map(|(_, track)| Some((track, track.witness.as_ref()?))).collect();
        tracks.sort_by_key(|(track, witness)| (track.cache.is_some(), Reverse(witness.version)));
        let leases = tracks.iter().filter(|(track, _)| track.cache.is_none()).count();
        let chosen = tracks.into_iter().take(leases + WITNESSES);
        chosen.map(|(track, witness)| (track.resource.clone(), witness.clone())).collect()
    }

    /// Takes in that the server's history is ours up to `revision`. Returns the caches that have gone past it, and
    /// have no watch to vouch for the rest.
    fn limit_to(&mut self, revision: Option<u64>) -> Vec<Arc<SharedCache>> {
        let mut unproven = Vec::new();
        for (_, track) in self.trails.iter_mut() {
            track.proof = match (track.proof, revision.filter(|revision| track.reach <= *revision)) {
                (Proof::None, _) | (_, None) => Proof::None,
                (Proof::UpTo(earlier), Some(revision)) => Proof::UpTo(earlier.min(revision)),
                (Proof::Whole, Some(revision)) => Proof::UpTo(revision),
            };
            if track.proof == Proof::None && !track.is_open && track.reach > 0 {
                track.reach = 0;
                unproven.extend(track.cache.clone());
            }
        }
        unproven
    }
}

/// One watch's part in the history. It may report only what it got by a request that the history was
/// [confirmed](History::confirm) after.
pub(crate) struct Trail {
    pub(crate) history: Arc<History>,
    slot: usize,
}

impl Trail {
    /// The watch is open, or a list has come that one will follow.
    pub(crate) fn opened(&self) {
        self.history.record.lock().trails[self.slot].is_open = true;
    }

    /// It has delivered something. `change` is the revision of a change or a list.
    pub(crate) fn showed_life(&self, change: Option<u64>, witness: Option<Witness>) {
        let (record, now) = (&mut *self.history.record.lock(), Moment::now());
        let track = &mut record.trails[self.slot];
        if !track.is_open {
            return;
        }
        (track.proof, track.reach) = (Proof::Whole, change.unwrap_or(track.reach));
        track.witness = witness.or(track.witness.take());
        record.broken.take_if(|broken| *broken + BUFFERED < now);
        if record.broken.is_none() {
            record.confirmed = Some(now);
        }
    }

    /// The server has ended it with an error, and so is still there.
    pub(super) fn closed(&self) {
        self.history.record.lock().trails[self.slot].is_open = false;
    }

    /// It has ended, and the server may have gone.
    pub(crate) fn broke(&self) {
        let mut record = self.history.record.lock();
        if std::mem::take(&mut record.trails[self.slot].is_open) {
            record.broken = Some(Moment::now());
        }
    }

    /// Where a watch that has got to `position` may go on from. `None` if a consistent list must come first.
    pub(super) fn resumes_at(&self, position: &Version) -> Option<Version> {
        match (self.history.record.lock().trails[self.slot].proof, position) {
            (Proof::None, _) => None,
            (Proof::UpTo(revision), Version::Number(position)) => {
                Some(Version::Number(revision.min(*position)))
            }
            _ => Some(position.clone()),
        }
    }

    /// The revision of the last change or list, unless the cache may be of another history.
    pub(super) fn reach(&self) -> Option<u64> {
        let record = self.history.record.lock();
        let track = &record.trails[self.slot];
        (track.proof != Proof::None && track.reach > 0).then_some(track.reach)
    }
}

impl Drop for Trail {
    fn drop(&mut self) {
        self.history.record.lock().trails.remove(self.slot);
    }
}
