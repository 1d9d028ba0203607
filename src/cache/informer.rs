//! Keeps one cache current: list, then watch, and list again when the watch cannot resume.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, StatusCode};
use prometheus::{IntCounterVec, IntGaugeVec};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until};

use super::reader::{Events, Form, Page, Position, Positioned};
use super::shared::Listing;
use super::wire::next_chunk;
use super::{AnyCache, Cache, Health, Metadata, Version, View};
use crate::client::{Body, Client, Error, Path, REQUEST_TIMEOUT, protobuf, request};
use crate::lifecycle::Moment;

const PAGE: &str = "500";
/// For the numerous kinds. etcd counts all that remain for each page, so many small ones take quadratic time.
const LARGE_PAGE: &str = "2000";
/// The server sends a bookmark every minute, so a longer silence means a dead connection.
const WATCH_PATIENCE: Duration = Duration::from_secs(80);
/// A watch that keeps ending at once is reopened no faster than this.
const REWATCH_PERIOD: Duration = Duration::from_millis(500);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// A refused connection costs the server nothing, and its return should be noticed soon.
const LONGEST_RECONNECT: Duration = Duration::from_secs(2);

/// What every informer of one manager shares.
#[derive(Clone)]
pub(crate) struct Feed {
    pub(super) client: Client,
    pub(super) undecodable: IntCounterVec,
    pub(super) failing: IntGaugeVec,
}

pub(super) async fn run<V: View>(cache: &Cache<V>, feed: &Feed) {
    let mut informer = Informer { cache, feed, resume: None, retry: FIRST_RETRY };
    let mut status = cache.status();
    loop {
        let wanted = status.borrow().wanted;
        if status.borrow().needs_list() {
            informer.resume = None;
        }
        tokio::select! {
            () = informer.step() => {}
            // A list under way may have begun late enough, but it is rare that one is, and this is simpler.
            _ = status.wait_for(|status| status.wanted > wanted && status.needs_list()) => {}
        }
    }
}

struct Informer<'a, V: View> {
    cache: &'a Cache<V>,
    feed: &'a Feed,
    /// Where to watch from. `None` if a list must come first.
    resume: Option<Version>,
    retry: Duration,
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

/// A kind that is no longer watched, such as a deleted CRD's, is not failing.
impl<V: View> Drop for Informer<'_, V> {
    fn drop(&mut self) {
        let _ = self.feed.failing.remove_label_values(&[self.cache.source().to_string()]);
    }
}

impl<V: View> Informer<'_, V> {
    async fn step(&mut self) {
        let outcome = match self.resume.clone() {
            None => self.list().await,
            Some(version) => self.watch(version).await,
        };
        let Err(error) = outcome else { return };
        let resource = self.cache.source();
        // Unless the server has objected to it, the position is good, and resuming is far cheaper than a list.
        if matches!(error, Error::Refused(_) | Error::Undecodable { .. } | Error::Malformed(_)) {
            self.resume = None;
        }
        if error.has_code(StatusCode::GONE) {
            tracing::debug!(%resource, "the watch is too far behind; listing again");
        } else if error.is_not_found() {
            // What is cached stays: were this 404 a passing fault, an emptied cache would read as deletions.
            if self.set_health(Health::NotServed) {
                tracing::info!(%resource, "the API server does not serve this resource");
            }
        } else if self.set_health(Health::Failing(error.to_string())) {
            tracing::warn!(%resource, %error, "cannot list or watch; retrying");
        }
        let longest = if matches!(error, Error::NotSent(_)) { LONGEST_RECONNECT } else { LONGEST_RETRY };
        let pause = self.retry.min(longest);
        self.retry = pause * 2;
        sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.)).await;
    }

    /// Asks for no resourceVersion, so the answer is never older than the request.
    async fn list(&mut self) -> Result<(), Error> {
        let began = Moment::now();
        let limit = if V::PROTOBUF.is_some() && !V::METADATA_ONLY { LARGE_PAGE } else { PAGE };
        let (listing, version) = match self.pages(limit).await {
            // Paging took longer than etcd keeps history.
            Err(error) if error.has_code(StatusCode::GONE) => self.pages("").await?,
            other => other?,
        };
        tracing::debug!(resource = %self.cache.source().resource, objects = listing.len(), "listed");
        self.cache.replace(listing, &version, began);
        self.set_health(Health::Watching);
        self.resume = Some(version);
        Ok(())
    }

    async fn pages(&self, limit: &str) -> Result<(Listing<V>, Version), Error> {
        let mut listing = Listing::new();
        let mut position = Position::default();
        loop {
            let path = self.path().query("limit", limit).query("continue", &position.r#continue);
            let (mut body, form) = self.open(path, Page::accept::<V>()).await?;
            let mut page = Page::new(form);
            while let Some(chunk) = next_chunk(&mut body, REQUEST_TIMEOUT).await? {
                page.feed(&chunk, &mut |json| {
                    listing.extend(self.decode(json).map(|new| self.cache.reuse(new)))
                })?;
            }
            position = page.finish()?;
            if position.r#continue.is_empty() {
                return Ok((listing, Version::parse(&position.resource_version)));
            }
        }
    }

    async fn watch(&mut self, from: Version) -> Result<(), Error> {
        let opened = Instant::now();
        let path = self
            .path()
            .query("watch", "true")
            .query("resourceVersion", &from.to_string())
            .query("allowWatchBookmarks", "true")
            // Spread out, so that watches neither end together nor stay on one server for good.
            .query("timeoutSeconds", &fastrand::u32(300..600).to_string());
        let (mut body, form) = self.open(path, Events::accept::<V>()).await?;
        self.set_health(Health::Watching);
        let mut events = Events::new(form);
        // However the stream ends, the next watch resumes where it left off, and reports a lasting fault.
        while let Ok(Some(chunk)) = next_chunk(&mut body, WATCH_PATIENCE).await {
            events.feed(&chunk, &mut |line| self.apply(line))?;
        }
        self.retry = FIRST_RETRY;
        sleep_until(opened + REWATCH_PERIOD).await;
        Ok(())
    }

    fn apply(&mut self, line: &[u8]) -> Result<(), Error> {
        let event: Event<'_> = serde_json::from_slice(line)?;
        let json = event.object.get().as_bytes();
        let remove = || {
            let Metadata(meta) = Metadata::decode(json)?;
            self.cache.delete(&meta.key, &meta.version);
            Ok::<_, Error>(meta.version)
        };
        let version = match event.r#type {
            EventType::Error => return Err(Error::Refused(serde_json::from_slice(json)?)),
            EventType::Bookmark => {
                Version::parse(&serde_json::from_slice::<Positioned>(json)?.metadata.resource_version)
            }
            EventType::Deleted => remove()?,
            EventType::Added | EventType::Modified => match self.decode(json) {
                Some(object) => {
                    let version = object.meta().version.clone();
                    self.cache.put(object);
                    version
                }
                // Its last readable state is known to be outdated, so nobody may act on it.
                None => remove()?,
            },
        };
        self.cache.advance(&version);
        (self.resume, self.retry) = (Some(version), FIRST_RETRY);
        Ok(())
    }

    /// An object that does not fit its view costs only itself.
    fn decode(&self, json: &[u8]) -> Option<V> {
        let report = |error: serde_json::Error| {
            let resource = self.cache.source().resource.to_string();
            let key = Metadata::decode(json).map(|object| object.0.key.to_string()).unwrap_or_default();
            tracing::warn!(resource, key, error = %Error::from(error), "leaving an object out of the cache");
            self.feed.undecodable.with_label_values(&[resource]).inc();
        };
        V::decode(json).map_err(report).ok()
    }

    /// Returns whether that is news.
    fn set_health(&self, health: Health) -> bool {
        let resource = [self.cache.source().to_string()];
        match health {
            Health::Failing(_) => self.feed.failing.with_label_values(&resource).set(1),
            _ => drop(self.feed.failing.remove_label_values(&resource)),
        }
        self.cache.set_health(health)
    }

    fn path(&self) -> Path {
        self.cache.source().path()
    }

    async fn open(&self, path: Path, accept: Option<&'static str>) -> Result<(Body, Form), Error> {
        let mut request = request(Method::GET, &path, Bytes::new())?;
        accept.into_iter().for_each(|accept| protobuf::ask_for(accept, &mut request));
        let response = self.feed.client.stream(request).await?;
        let form =
            V::PROTOBUF.filter(|_| protobuf::is_used(response.headers())).map_or(Form::Json, Form::Protobuf);
        Ok((response.into_body(), form))
    }
}
