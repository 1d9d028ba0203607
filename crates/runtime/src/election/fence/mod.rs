//! The fence: an admission policy by which the API server refuses the writes of a term that is over.
//!
//! The gate cannot stop a request that has already left. So each write is stamped with its term, and the policy
//! compares the stamp with the Lease. [`manifest`] writes the policy, and [`probe`] finds out whether it works.

mod manifest;
mod probe;
mod prober;

pub use manifest::FenceManifest;
pub(super) use manifest::refusal;
pub(super) use probe::Probe;
pub(super) use prober::Prober;
use serde::{Deserialize, Serialize};

/// Whether to rely on the fence. [`FenceManifest`] installs it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fencing {
    /// Use it whenever it is installed.
    #[default]
    Auto,
    /// Do no leader work unless it is live.
    Required,
    /// Never use it.
    Off,
}

#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FenceState {
    Off,
    /// The server has not answered yet.
    Unknown,
    /// We may not impersonate, so writes carry no stamp.
    Absent,
    /// Writes carry a stamp, but the server would admit a stale one.
    NotEnforced,
    Live,
}

impl FenceState {
    pub(crate) const ALL: [Self; 5] = [Self::Off, Self::Unknown, Self::Absent, Self::NotEnforced, Self::Live];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Unknown => "unknown",
            Self::Absent => "absent",
            Self::NotEnforced => "not-enforced",
            Self::Live => "live",
        }
    }
}
