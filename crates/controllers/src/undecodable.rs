//! Reads of a cache in which an undecodable object holds up only the decisions that need its content.
//!
//! A plain typed read holds the reconcile's writes if any such object might belong in the answer. A controller often
//! knows better, from the object's metadata.

use std::time::Duration;

use regent_runtime::Cache;
use regent_runtime::view::{Meta, View, decodable_only};

/// For a decision that has worked around one. No typed subscriber may hear of it when it goes.
pub(super) const POLL: Duration = Duration::from_secs(10);

pub(super) fn matching<V: View>(cache: &Cache<V>, test: impl Fn(&Meta) -> bool) -> Vec<Meta> {
    cache.undecodable().into_iter().filter(test).collect()
}

/// Reads `cache`, and holds the reconcile's writes only for an undecodable object that `is_needed`.
pub(super) fn read_needing<V: View, T>(
    cache: &Cache<V>,
    is_needed: impl Fn(&Meta) -> bool,
    read: impl FnOnce() -> T,
) -> T {
    // Asking for one by name is what holds them. Before and after, since it may be mended or spoilt meanwhile.
    let hold = || matching(cache, &is_needed).iter().for_each(|meta| drop(cache.get(&meta.key)));
    hold();
    let answer = decodable_only(read);
    hold();
    answer
}
