//! The watches that a standby's program has open. A warm cache is a lagging cache: before the program may lead, they
//! must have delivered what the previous leader wrote.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http_body_util::BodyExt;
use parking_lot::Mutex;
use regent_runtime::api::Path;
use regent_runtime::unstable::relay::{Answer, Sender, WatchReader, newest_version};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

/// A watch that has ended still counts for this long, since its program will be about to resume it.
const RESUMED_WITHIN: Duration = Duration::from_secs(10);
/// After this the program leads with the caches that it has, as it would without the guard.
const PATIENCE: Duration = Duration::from_secs(15);
/// The time that the program gets to take in the last event that it needs.
const DIGESTION: Duration = Duration::from_millis(50);
const LOOK_AGAIN: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(crate) struct Watches {
    all: Mutex<Vec<Arc<Watch>>>,
    has_caught_up: AtomicBool,
}

struct Watch {
    collection: Path,
    sender: Sender,
    progress: Mutex<Progress>,
}

#[derive(Clone, Copy)]
struct Progress {
    position: u64,
    advanced: Option<Instant>,
    ended: Option<Instant>,
}

/// One request for a watch. It has ended when this is dropped.
pub(crate) struct Follower {
    watch: Arc<Watch>,
    watches: Arc<Watches>,
}

impl Watches {
    /// `None` once there is no more need to.
    pub(crate) fn follow(self: &Arc<Self>, sender: &Sender, collection: Path, from: u64) -> Option<Follower> {
        if self.has_caught_up.load(Relaxed) {
            return None;
        }
        let mut all = self.all.lock();
        all.retain(|watch| {
            watch.counts() && (watch.collection != collection || watch.progress.lock().ended.is_none())
        });
        let progress = Mutex::new(Progress { position: from, advanced: None, ended: None });
        let watch = Arc::new(Watch { collection, sender: sender.clone(), progress });
        all.push(watch.clone());
        Some(Follower { watch, watches: self.clone() })
    }

    /// Call it when no earlier leader can write any more.
    pub(crate) async fn catch_up(self: &Arc<Self>) {
        let mut waits = JoinSet::new();
        for watch in self.all.lock().iter().filter(|watch| watch.counts()) {
            let (watches, watch) = (self.clone(), watch.clone());
            waits.spawn(async move {
                let problem = match timeout(PATIENCE, watches.catch_up_on(&watch)).await {
                    Ok(Ok(())) => return,
                    Ok(Err(error)) => format!("it cannot be checked: {error}"),
                    Err(_) => format!("it has not caught up in {PATIENCE:?}"),
                };
                let watch = watch.collection.as_str();
                tracing::warn!(watch, "the program will lead with a cache that may lag, because {problem}");
            });
        }
        waits.join_all().await;
        self.has_caught_up.store(true, Relaxed);
        self.all.lock().clear();
    }

    async fn catch_up_on(&self, wanted: &Watch) -> Result<(), regent_runtime::api::Error> {
        let newest = newest_version(&wanted.sender, &wanted.collection).await?;
        loop {
            // Looked up each time, since a watch that is resumed is another.
            let all = self.all.lock().clone();
            let same = all.iter().filter(|watch| watch.collection == wanted.collection && watch.counts());
            match same.map(|watch| *watch.progress.lock()).min_by_key(|progress| progress.position) {
                Some(Progress { position, .. }) if position < newest => sleep(LOOK_AGAIN).await,
                Some(Progress { advanced: Some(at), .. }) if at.elapsed() < DIGESTION => {
                    sleep_until(at + DIGESTION).await;
                    return Ok(());
                }
                _ => return Ok(()),
            }
        }
    }
}

impl Watch {
    fn counts(&self) -> bool {
        self.progress.lock().ended.is_none_or(|at| at.elapsed() < RESUMED_WITHIN)
    }
}

impl Follower {
    /// An event counts when the program's connection takes it.
    pub(crate) fn read_along(self, answer: Answer) -> Answer {
        let mut reader = answer.status().is_success().then(|| WatchReader::new(answer.headers()));
        answer.map(|body| {
            let read = move |frame: hyper::body::Frame<bytes::Bytes>| {
                reader.take_if(|_| self.watches.has_caught_up.load(Relaxed));
                if let Some((reader, chunk)) = reader.as_mut().zip(frame.data_ref()) {
                    // A watch that cannot be read must not be waited for.
                    self.advance(reader.feed(chunk).unwrap_or(u64::MAX));
                }
                frame
            };
            body.map_frame(read).boxed_unsync()
        })
    }

    fn advance(&self, version: u64) {
        let mut progress = self.watch.progress.lock();
        if version > progress.position {
            (progress.position, progress.advanced) = (version, Some(Instant::now()));
        }
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.watch.progress.lock().ended = Some(Instant::now());
    }
}
