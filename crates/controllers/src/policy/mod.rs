//! Controllers of what the API server enforces.

pub(super) mod admission;
pub(super) mod disruption;
pub(super) mod quota;
