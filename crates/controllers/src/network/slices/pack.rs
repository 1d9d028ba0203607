//! Puts endpoints into slices. Every node watches every slice, so the fewest are written, even if some stay half empty.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::view::{Endpoint, Kind, Slice};

pub(in crate::network) type Wanted = BTreeMap<Kind, Vec<Endpoint>>;

#[derive(Debug)]
pub(in crate::network) struct Write {
    /// `None` for a new slice.
    pub(in crate::network) slice: Option<Arc<Slice>>,
    pub(super) kind: Kind,
    pub(in crate::network) endpoints: Vec<Endpoint>,
}

#[derive(Debug, Default)]
pub(in crate::network) struct Plan {
    /// The new slices first, so that an endpoint that moves is never in none.
    pub(in crate::network) write: Vec<Write>,
    pub(in crate::network) delete: Vec<Arc<Slice>>,
}

/// A kind with no endpoints gets one empty slice. `has_metadata` says whether a slice's metadata is right.
pub(in crate::network) fn pack(
    wanted: Wanted,
    slices: &[Arc<Slice>],
    most: usize,
    has_metadata: impl Fn(&Slice) -> bool,
) -> Plan {
    let (mut plan, mut by_kind) = (Plan::default(), BTreeMap::<_, Vec<_>>::new());
    slices.iter().for_each(|slice| by_kind.entry(slice.body.kind()).or_default().push(slice.clone()));
    for (kind, endpoints) in wanted {
        let mut needs_placeholder = endpoints.is_empty();
        let mut left: BTreeMap<_, _> = endpoints.into_iter().map(|it| (it.identity(), it)).collect();
        let (mut changed, mut unchanged) = (Vec::new(), Vec::new());
        for slice in by_kind.remove(&kind).unwrap_or_default() {
            let endpoints =
                Vec::from_iter(slice.body.endpoints().iter().filter_map(|it| left.remove(&it.identity())));
            if endpoints.is_empty() && !std::mem::take(&mut needs_placeholder) {
                plan.delete.push(slice);
            } else {
                let list = if endpoints == slice.body.endpoints() && has_metadata(&slice) {
                    &mut unchanged
                } else {
                    &mut changed
                };
                list.push(Write { slice: Some(slice), kind: kind.clone(), endpoints });
            }
        }
        let mut left = left.into_values();
        changed.sort_by_key(|it| Reverse(it.endpoints.len()));
        for Write { endpoints, .. } in &mut changed {
            endpoints.extend(left.by_ref().take(most.saturating_sub(endpoints.len())));
        }
        while left.len() > 0 || std::mem::take(&mut needs_placeholder) {
            let roomy = (0..unchanged.len()).filter(|at| unchanged[*at].endpoints.len() + left.len() <= most);
            let mut write = match roomy.max_by_key(|at| unchanged[*at].endpoints.len()) {
                Some(fullest) => unchanged.swap_remove(fullest),
                None => Write { slice: None, kind: kind.clone(), endpoints: Vec::new() },
            };
            write.endpoints.extend(left.by_ref().take(most));
            changed.push(write);
        }
        plan.write.extend(changed);
    }
    plan.delete.extend(by_kind.into_values().flatten());
    // One update is cheaper than a create and a delete. A slice's family cannot change.
    for write in plan.write.iter_mut().filter(|write| write.slice.is_none()) {
        let spare = plan.delete.iter().position(|slice| slice.body.kind().0 == write.kind.0);
        write.slice = spare.map(|at| plan.delete.swap_remove(at));
    }
    plan.write.sort_by_key(|write| write.slice.is_some());
    plan
}
