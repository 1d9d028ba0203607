//! What a controller is doing, for people who ask.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Activity {
    /// Its workers run on this replica.
    pub(crate) active: bool,
    pub(crate) queue_depth: i64,
    pub(crate) oldest_waiting: Option<Waiting>,
    pub(crate) last_error: Option<LastError>,
}

/// A key that is due, and that no worker has taken yet.
#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Waiting {
    pub(crate) key: String,
    pub(crate) seconds: f64,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct LastError {
    pub(crate) key: String,
    pub(crate) message: String,
    pub(crate) time: Timestamp,
}
