//! Keeps one cache current: list, then watch, and list again when the watch cannot resume.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use http_body_util::BodyExt;
use prometheus::{IntCounterVec, IntGaugeVec};
use regent_base::lifecycle::Moment;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, timeout};

use super::reader::{self, Events, Form, Page, Position, Positioned};
use super::recovery::{Fault, Next, Recovery, is_ahead_of_server};
use super::shared::Listing;
use super::undecodable::Entry;
use super::{
    ApiVersion, Decoder, Health, History, Meta, Metadata, SharedCache, Source, Trail, Version, Witness,
};
use crate::client::{Body, Client, Error, Path, REQUEST_TIMEOUT};

const PAGE: &str = "500";
/// For the numerous kinds. etcd counts all that remain for each page, so many small ones take quadratic time.
const LARGE_PAGE: &str = "2000";
/// A quiet watch shows that it is alive only by ending when it is due to, so it is kept short. The lengths are
/// spread out, so that watches do not end together.
const WATCH_SECONDS: RangeInclusive<u64> = 15..=20;
const LONG_WATCH_SECONDS: RangeInclusive<u64> = 300..=600;
const PROBE_SECONDS: u64 = 2;
/// How late or early a watch may end.
const LEEWAY: Duration = Duration::from_secs(3);
/// The server sends a bookmark every minute, so a longer silence means a dead connection.
const LONGEST_SILENCE: Duration = Duration::from_secs(80);
/// For an answer that was not known to be slow.
const FIRST_PATIENCE: Duration = Duration::from_secs(20);
/// A request that takes longer gives its turn to the next kind's.
const TURN: Duration = Duration::from_secs(1);

/// What one informer works with.
#[derive(Clone)]
pub(crate) struct InformerDeps {
    /// Its own, so that no kind can use up another's requests.
    pub(super) client: Client,
    pub(super) history: Arc<History>,
    pub(super) metrics: Metrics,
    pub(super) found_undecodable: Arc<Notify>,
    /// Set for a kind that was found by discovery. Those take turns, and their servers may be anyone's.
    pub(super) turns: Option<Arc<Semaphore>>,
    /// Whether its watches last for minutes, which costs the server less and hides a frozen one for longer.
    pub(super) watches_long: bool,
}

#[derive(Clone)]
pub(super) struct Metrics {
    pub(super) undecodable_total: IntCounterVec,
    pub(super) undecodable: IntGaugeVec,
    pub(super) failing: IntGaugeVec,
}

pub(super) async fn run(cache: Arc<SharedCache>, deps: InformerDeps) {
    let mut status = cache.status();
    loop {
        let version = status.borrow().version.clone();
        let source = cache.watched_source();
        if version == ApiVersion::Off {
            cache.empty();
        }
        tokio::select! {
            () = follow(cache.clone(), source, deps.clone()), if version != ApiVersion::Off => {}
            _ = status.wait_for(|status| status.version != version) => {}
        }
    }
}

async fn follow(cache: Arc<SharedCache>, source: Source, deps: InformerDeps) {
    let trail = deps.history.trail(source.resource.clone(), Some(cache.clone()));
    let mut status = cache.status();
    let mut informer = Informer {
        // So that a declared cache has its series from the start. Discovered kinds are too many for that.
        had_undecodable: deps.turns.is_none(),
        cache,
        path: source.path(),
        deps,
        trail,
        position: None,
        next: Next::List,
        recovery: Recovery::default(),
        patience: FIRST_PATIENCE,
    };
    loop {
        let (began, must_list) = (Moment::now(), status.borrow().needs_list());
        tokio::select! {
            () = async { let pause = informer.step(must_list).await; informer.cache.pause(pause).await } => {}
            // A list that began late enough is left to finish.
            _ = status.wait_for(|status| status.needs_list() && (!must_list || status.wanted > began)) => {}
        }
    }
}

struct Informer {
    cache: Arc<SharedCache>,
    path: Path,
    deps: InformerDeps,
    trail: Trail,
    /// Where to watch from.
    position: Option<Version>,
    next: Next,
    recovery: Recovery,
    patience: Duration,
    had_undecodable: bool,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: EventType,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

/// A kind that is no longer watched, such as a deleted CRD's, leaves no series.
impl Drop for Informer {
    fn drop(&mut self) {
        let (Metrics { undecodable_total, undecodable, failing }, source) =
            (&self.deps.metrics, self.cache.source());
        let _ = [failing, undecodable].map(|gauge| gauge.remove_label_values(&[source.to_string()]));
        let _ = undecodable_total.remove_label_values(&[source.resource.to_string()]);
    }
}

impl Informer {
    /// One list or one watch. Returns how long to wait before the next.
    async fn step(&mut self, must_list: bool) -> Duration {
        let asked = Moment::now();
        if let Err(error) = self.deps.history.confirm().await {
            return self.recover(&error.into(), Moment::now());
        }
        self.recovery.after_confirmation(Moment::now().since(asked));
        let from = self.position.as_ref().and_then(|position| self.trail.resumes_at(position));
        let listed = match (from.filter(|_| !must_list), std::mem::replace(&mut self.next, Next::Resume)) {
            (Some(from), Next::Resume) => {
                let began = Moment::now();
                return self
                    .watch(from)
                    .await
                    .map_or_else(|fault| self.recover(&fault, began), |()| Duration::ZERO);
            }
            (Some(_), Next::ListFromCache) => self.list(self.trail.reach()).await,
            _ => self.list(None).await,
        };
        let pause = self.recovery.after_list(listed.as_ref().err());
        if let Err(error) = listed {
            self.report(&error.into());
        }
        pause
    }

    fn recover(&mut self, fault: &Fault, began: Moment) -> Duration {
        match fault {
            Fault::Request(Error::Refused(_)) => self.trail.closed(),
            _ => self.trail.broke(),
        }
        if !self.recovery.is_routine(fault) {
            self.report(fault);
        }
        let pause;
        (pause, self.next) = self.recovery.after_watch(fault, began, self.deps.history.last_opened());
        pause
    }

    fn report(&self, fault: &Fault) {
        let resource = self.cache.source();
        if matches!(fault, Fault::Request(error) if error.is_not_found()) {
            // What is cached stays: were this 404 a passing fault, an emptied cache would read as deletions.
            if self.set_health(Health::NotServed) {
                tracing::info!(%resource, "the API server does not serve this resource");
            }
        } else if self.set_health(Health::Failing(fault.to_string())) {
            tracing::warn!(%resource, error = %fault, "cannot list or watch; retrying");
        }
    }

    /// With `not_older_than` the server answers from its own cache. Without, the answer is never older than the request.
    async fn list(&mut self, not_older_than: Option<u64>) -> Result<(), Error> {
        let (began, restores) = (Moment::now(), self.deps.history.restores());
        let Decoder { protobuf, is_metadata_only, .. } = self.cache.decoder;
        let limit = if protobuf.is_some() && !is_metadata_only { LARGE_PAGE } else { PAGE };
        let listing = match self.pages(limit, not_older_than).await {
            Err(error) if not_older_than.is_some() && is_ahead_of_server(&error) => {
                self.pages(limit, None).await
            }
            // Paging took longer than etcd keeps history.
            Err(error) if error.has_code(StatusCode::GONE) => self.pages("", None).await,
            other => other,
        };
        self.patience =
            if matches!(listing, Err(Error::Unanswered(_))) { REQUEST_TIMEOUT } else { FIRST_PATIENCE };
        let listing = listing?;
        self.recovery.last_list_took = Moment::now().since(began);
        self.deps.history.confirm().await?;
        if self.deps.history.restores() != restores {
            self.next = Next::List;
            return Ok(());
        }
        tracing::debug!(resource = %self.cache.source().resource, objects = listing.entries.len(), "listed");
        let newest = listing.entries.iter().map(Entry::meta).max_by_key(|meta| meta.version.number());
        self.trail.opened();
        self.trail.showed_life(listing.version.number(), self.witness(newest));
        self.position = Some(listing.version.clone());
        self.cache.replace(listing);
        self.count_undecodable();
        // Lists that stand in for a watch do not make the cache well.
        if !self.recovery.is_probing() || self.cache.status().borrow().health == Health::NotServed {
            self.set_health(Health::Watching);
        }
        Ok(())
    }

    async fn pages(&self, limit: &str, not_older_than: Option<u64>) -> Result<Listing, Error> {
        let consistent_at = not_older_than.is_none().then(Moment::now);
        // In another history the same version may have other content.
        let can_reuse = self.trail.reach().is_some();
        let mut entries = Vec::new();
        let mut path = self.path.clone().query("limit", limit);
        if let Some(version) = not_older_than {
            path = path
                .query("resourceVersion", &version.to_string())
                .query("resourceVersionMatch", "NotOlderThan");
        }
        loop {
            let (body, form) = self.open(path, Page::accept(self.cache.decoder), self.patience).await?;
            let mut add = |json: &[u8]| {
                let entry = self.decode(json);
                entries.extend(entry.map(|entry| if can_reuse { self.cache.reuse(entry) } else { entry }));
            };
            let Position { resource_version, r#continue } =
                Page::new(form).read(body, self.patience, &mut add).await?;
            if r#continue.is_empty() {
                return Ok(Listing { entries, version: Version::parse(&resource_version), consistent_at });
            }
            path = self.path.clone().query("limit", limit).query("continue", &r#continue);
        }
    }

    /// Succeeds if the watch lasts as long as was asked for.
    async fn watch(&mut self, from: Version) -> Result<(), Fault> {
        let seconds = match (self.recovery.is_probing(), self.deps.watches_long) {
            (true, _) => PROBE_SECONDS,
            (false, true) => fastrand::u64(LONG_WATCH_SECONDS),
            (false, false) => fastrand::u64(WATCH_SECONDS),
        };
        let path = self
            .path
            .clone()
            .query("watch", "true")
            .query("resourceVersion", &from.to_string())
            .query("allowWatchBookmarks", "true")
            .query("timeoutSeconds", &seconds.to_string());
        let (length, sent) = (Duration::from_secs(seconds), Instant::now());
        let (mut body, form) = self.open(path, Events::accept(self.cache.decoder), FIRST_PATIENCE).await?;
        let due = Instant::now() + length;
        // The server that has answered may not be the one that was there when `from` was chosen.
        self.deps.history.confirm().await?;
        if self.trail.resumes_at(&from).as_ref() != Some(&from) {
            return Ok(());
        }
        self.trail.opened();
        self.position = Some(from);
        let mut events = Events::new(form);
        self.deps.history.note_watch();
        loop {
            let patience = (due.saturating_duration_since(Instant::now()) + LEEWAY).min(LONGEST_SILENCE);
            match timeout(patience, body.frame()).await {
                Ok(Some(Ok(frame))) => {
                    events.feed(&frame.into_data().unwrap_or_default(), &mut |line| self.apply(line))?
                }
                Ok(None) if sent.elapsed() >= length.mul_f64(0.9) => break,
                Ok(_) => return Err(Fault::Cut),
                Err(_) => return Err(Fault::Frozen),
            }
        }
        // An end that is read late may have lain in a buffer while this process was stopped.
        if Instant::now() > due + LEEWAY {
            self.trail.broke();
        }
        self.showed_life(None, None);
        Ok(())
    }

    fn apply(&mut self, line: &[u8]) -> Result<(), Error> {
        let event: Event<'_> = serde_json::from_slice(line)?;
        let json = event.object.get().as_bytes();
        let (version, witness) = match event.r#type {
            EventType::Error => return Err(Error::Refused(serde_json::from_slice(json)?)),
            EventType::Bookmark => {
                (Version::parse(&serde_json::from_slice::<Positioned>(json)?.metadata.resource_version), None)
            }
            EventType::Deleted => {
                let gone = Entry::decode(Decoder::of_view::<Metadata>(), json).map_err(Error::Undecodable)?;
                self.cache.delete(&gone.meta().key, &gone.meta().version);
                (gone.meta().version.clone(), None)
            }
            EventType::Added | EventType::Modified => {
                let Some(entry) = self.decode(json) else { return Ok(()) };
                let seen = (entry.meta().version.clone(), self.witness(Some(entry.meta())));
                self.cache.put_entry(entry);
                seen
            }
        };
        self.showed_life(version.number().filter(|_| !matches!(event.r#type, EventType::Bookmark)), witness);
        self.cache.advance(&version);
        self.count_undecodable();
        self.position = Some(version);
        Ok(())
    }

    fn showed_life(&mut self, change: Option<u64>, witness: Option<Witness>) {
        self.trail.showed_life(change, witness);
        if self.recovery.has_failed {
            self.set_health(Health::Watching);
            if self.recovery.mended() && self.deps.turns.is_none() {
                self.deps.client.suspect_connections();
            }
        }
    }

    fn witness(&self, meta: Option<&Meta>) -> Option<Witness> {
        meta.filter(|_| self.deps.turns.is_none()).and_then(Witness::of)
    }

    /// An object that does not fit its view costs only the decisions that need its content.
    fn decode(&self, json: &[u8]) -> Option<Entry> {
        let entry = Entry::decode(self.cache.decoder, json);
        let (key, decode_error) = match &entry {
            Ok(Entry::Decoded(_)) => return entry.ok(),
            Ok(Entry::Undecodable(object)) => (object.meta.key.to_string(), &object.decode_error),
            Err(decode_error) => (String::new(), decode_error),
        };
        let resource = self.cache.source().resource.to_string();
        tracing::warn!(resource, key, error = %decode_error, "cannot decode an object; work that needs its content waits");
        self.deps.metrics.undecodable_total.with_label_values(&[resource]).inc();
        entry.ok()
    }

    fn count_undecodable(&mut self) {
        let count = self.cache.count_undecodable();
        if count > 0 || self.had_undecodable {
            self.deps
                .metrics
                .undecodable
                .with_label_values(&[self.cache.source().to_string()])
                .set(count as i64);
            self.deps.found_undecodable.notify_one();
        }
        self.had_undecodable = count > 0;
    }

    /// Returns whether that is news.
    fn set_health(&self, health: Health) -> bool {
        let (resource, failing) = ([self.cache.source().to_string()], &self.deps.metrics.failing);
        match health {
            Health::Failing(_) => failing.with_label_values(&resource).set(1),
            _ => drop(failing.remove_label_values(&resource)),
        }
        self.cache.set_health(health)
    }

    async fn open(
        &self,
        path: Path,
        accept: Option<&'static str>,
        patience: Duration,
    ) -> Result<(Body, Form), Error> {
        let mut answer = std::pin::pin!(reader::open(&self.deps.client, &path, accept, patience));
        let early = match &self.deps.turns {
            Some(turns) => {
                let _turn = turns.acquire().await;
                timeout(TURN, &mut answer).await.ok()
            }
            None => None,
        };
        let response = match early {
            Some(answer) => answer?,
            None => answer.await?,
        };
        let form = Form::of(response.headers(), self.cache.decoder.protobuf);
        Ok((response.into_body(), form))
    }
}
