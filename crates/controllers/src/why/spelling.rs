//! kubectl's names for a kind.

use super::Error;
use crate::discovery::{Catalog, Kind};

/// Takes a plural, a singular, a kind or a short name, perhaps with `.GROUP` or `.VERSION.GROUP`. The views are those of the
/// preferred version, so another version only selects the group.
pub(super) fn resolve<'a>(catalog: &'a Catalog, written: &str) -> Result<&'a Kind, Error> {
    let lower = written.to_lowercase();
    let (name, qualifier) = lower.split_once('.').map_or((&*lower, None), |(name, rest)| (name, Some(rest)));
    let in_group = |kind: &&Kind| {
        let group = &*kind.resource.group;
        qualifier.is_none_or(|it| {
            let after_version = it.split_once('.').filter(|(version, _)| version.starts_with('v'));
            it == group
                || after_version.is_some_and(|(_, rest)| rest == group)
                || group.starts_with(&format!("{it}."))
        })
    };
    // Discovery has the built-in groups first, and a full name wins over another kind's short one.
    let kinds = || catalog.kinds.iter().filter(in_group);
    let full = kinds().find(|it| *it.resource.plural == *name || it.resource.kind.to_lowercase() == name);
    full.or_else(|| kinds().find(|it| it.other_names.iter().any(|other| other == name))).ok_or_else(|| {
        let silent =
            Vec::from_iter(catalog.unavailable.iter().map(|(group, version)| format!("{group}/{version}")));
        let doubt = if silent.is_empty() {
            String::new()
        } else {
            format!(", unless it is in {}, which does not answer", silent.join(" or "))
        };
        Error::UnknownKind(written.into(), doubt)
    })
}
