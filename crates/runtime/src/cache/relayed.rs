//! How far a cache in another program has been fed, and how far it must be.

use http::HeaderMap;
use serde::Deserialize;

use super::Version;
use super::currency::list_versions;
use super::reader::{Events, Form, Positioned};
use crate::client::protobuf::meta::VERSION;
use crate::client::relay::Sender;
use crate::client::{Error, Path};

/// Reads only the versions in a watch.
pub struct WatchReader(Events);

#[derive(Deserialize)]
struct Event {
    object: Positioned,
}

impl WatchReader {
    pub fn new(answer: &HeaderMap) -> Self {
        Self(Events::new(Form::of(answer, Some(VERSION))))
    }

    /// The highest version among the events that `chunk` completes, or zero.
    pub fn feed(&mut self, chunk: &[u8]) -> Result<u64, Error> {
        let mut highest = 0;
        self.0.feed(chunk, &mut |line| {
            // An error has no version.
            if let Ok(Event { object }) = serde_json::from_slice(line) {
                highest =
                    highest.max(Version::parse(&object.metadata.resource_version).number().unwrap_or(0));
            }
            Ok(())
        })?;
        Ok(highest)
    }
}

/// A watch of `collection` that has got this far has delivered each object as it is now, or later.
pub async fn newest_version(sender: &Sender, collection: &Path) -> Result<u64, Error> {
    let mut newest = 0;
    list_versions(&sender.free, collection, &mut |version| newest = newest.max(version.unwrap_or(0))).await?;
    Ok(newest)
}
