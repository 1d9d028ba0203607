//! One answer of `regent check`. A shadow's `/status` has them too.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub topic: Topic,
    pub summary: String,
    /// Of the things that it is about. `objects` may name only the first of them.
    pub count: usize,
    pub objects: Vec<String>,
    pub remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Blocker,
    Warning,
    Unchecked,
    Fine,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    Release,
    Flags,
    Objects,
    Deletions,
    Writes,
    Permissions,
    Fence,
}
