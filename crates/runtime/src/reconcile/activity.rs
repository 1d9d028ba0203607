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
    /// Of the keys that still fail.
    pub last_error: Option<LastError>,
    #[serde(default)]
    pub stuck: Vec<StuckKey>,
    /// How many more there are than `stuck` may hold.
    #[serde(default)]
    pub stuck_omitted: usize,
}

/// A key whose last reconcile failed, or found that it must wait. In the list of failing caches, the key is a resource.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StuckKey {
    pub key: String,
    pub state: KeyState,
    pub reason: String,
    pub seconds: f64,
    /// `None` if only a change will wake it.
    pub retry_seconds: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyState {
    Failing,
    #[serde(other)]
    Waiting,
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
