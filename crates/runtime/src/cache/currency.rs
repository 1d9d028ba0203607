//! Gets a cache's mark from the API server, when the previous leader has left none. That is cheaper than a list:
//! the watch stays open, and no object is sent whole or decoded.

use std::sync::Arc;
use std::time::Duration;

use regent_base::lifecycle::Moment;
use tokio::time::timeout;

use super::reader::{self, Form, Page, Position, Positioned};
use super::{CacheMark, Caches, Decoder, Health, Metadata, SharedCache, Status, Version};
use crate::client::protobuf::meta::VERSION;
use crate::client::{Client, Error, Path};

/// Up to this size, asking for every version costs about as much as asking for one.
const SMALL: usize = 500;
/// For each object, how long the watch has to pass the server's version. Fetching every version takes about twice that.
const WATCH_PATIENCE: Duration = Duration::from_micros(5);
/// The server walks the whole resource for each page.
const PAGE: &str = "20000";
const ANSWER_PATIENCE: Duration = Duration::from_secs(5);

impl Caches {
    /// Gives `cache`, which [awaits its mark](SharedCache::await_mark), one that covers all that was committed before
    /// `moment`. If there is none to be had, the cache is listed.
    pub(crate) async fn fetch_mark(&self, cache: &Arc<SharedCache>, moment: Moment) {
        let mark = self.ask(cache, moment).await.unwrap_or_else(|error| {
            tracing::debug!(resource = %cache.source(), %error, "cannot check the cache; listing it");
            None
        });
        cache.catch_up(moment, mark);
    }

    async fn ask(&self, cache: &Arc<SharedCache>, moment: Moment) -> Result<Option<CacheMark>, Error> {
        // A restore gives old versions to new changes. If there was one, this has every cache listed.
        self.history.confirm().await?;
        let ((objects, position), path) = (cache.extent(), cache.watched_source().path());
        let is_followed = |status: &Status| status.health == Health::Watching && !status.needs_list();
        if !is_followed(&cache.status().borrow()) {
            return Ok(None);
        }
        // Versions without an order count as ahead too, since their position is the highest.
        let is_ahead =
            |list: &Position| number(&list.resource_version).is_none_or(|server| server < position);
        let client = &self.cluster.ungated("shared-informers");
        if objects > SMALL {
            let first = page(client, path.clone().query("limit", "1"), &mut |_| {}).await?;
            let Some(version) = number(&first.resource_version).filter(|_| !is_ahead(&first)) else {
                return Ok(None);
            };
            // Versions count the changes of all resources, so only the watch of a busy one gets there.
            let mark = CacheMark::at(version);
            cache.catch_up(moment, Some(mark));
            let patience = WATCH_PATIENCE.mul_f64(objects as f64);
            if timeout(patience, cache.status().wait_for(Status::is_fresh)).await.is_ok() {
                return Ok(Some(mark));
            }
        }
        let (mut content, mut are_ordered) = (CacheMark::default(), true);
        let mut add = |version| match version {
            Some(version) => content.add(version),
            None => are_ordered = false,
        };
        let list = list_versions(client, &path, &mut add).await?;
        let version = number(&list.resource_version).filter(|_| are_ordered && !is_ahead(&list));
        Ok(version.map(|version| content.listed_at(version)))
    }
}

/// Tells `each` the version of every object of a consistent list, if that is a number.
pub(super) async fn list_versions(
    client: &Client,
    path: &Path,
    each: &mut (dyn FnMut(Option<u64>) + Send),
) -> Result<Position, Error> {
    let mut item = |json: &[u8]| {
        let object = serde_json::from_slice::<Positioned>(json).ok();
        each(object.and_then(|object| number(&object.metadata.resource_version)));
    };
    let mut token = String::new();
    loop {
        let list =
            page(client, path.clone().query("limit", PAGE).query("continue", &token), &mut item).await?;
        if list.r#continue.is_empty() {
            return Ok(list);
        }
        token = list.r#continue;
    }
}

fn number(version: &str) -> Option<u64> {
    Version::parse(version).number()
}

/// One page of a consistent list of metadata.
async fn page(client: &Client, path: Path, item: &mut (dyn FnMut(&[u8]) + Send)) -> Result<Position, Error> {
    let accept = Page::accept(Decoder::of_view::<Metadata>());
    let response = reader::open(client, &path, accept, ANSWER_PATIENCE).await?;
    Page::new(Form::of(response.headers(), Some(VERSION)))
        .read(response.into_body(), ANSWER_PATIENCE, item)
        .await
}
