//! What a controller is doing, for people who ask.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    /// Its workers run on this replica.
    pub active: bool,
    pub queue_depth: i64,
    pub oldest_waiting: Option<Waiting>,
    pub last_error: Option<LastError>,
}

/// A key that is due, and that no worker has taken yet.
#[derive(Debug, Deserialize, Serialize)]
pub struct Waiting {
    pub key: String,
    pub seconds: f64,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct LastError {
    pub key: String,
    pub message: String,
    pub time: Timestamp,
}
