//! What one pass over a Namespace left behind, and the conditions that tell its users.

use std::collections::BTreeMap;

use jiff::Timestamp;
use regent_runtime::api::Resource;
use regent_runtime::view::{Meta, Text};

use crate::condition::{Condition, ConditionStatus, Conditions};

pub(super) const REMAINS: [&str; 2] = ["NamespaceContentRemaining", "NamespaceFinalizersRemaining"];
pub(super) const CONTENT_FAILURE: &str = "NamespaceDeletionContentFailure";

#[derive(Debug, Default)]
pub(super) struct Report {
    /// `group/version` of each API whose content is unknown.
    pub(super) undiscovered: Vec<String>,
    pub(super) failures: Vec<String>,
    resources: BTreeMap<String, usize>,
    finalizers: BTreeMap<Text, usize>,
}

impl Report {
    pub(super) fn remains(&mut self, resource: &Resource, object: &Meta) {
        *self.resources.entry(format!("{}.{}", resource.plural, resource.group)).or_default() += 1;
        object
            .finalizers
            .iter()
            .for_each(|finalizer| *self.finalizers.entry(finalizer.clone()).or_default() += 1);
    }

    pub(super) fn has_remains(&self) -> bool {
        !self.resources.is_empty()
    }

    /// Whether the Namespace is known to hold nothing.
    pub(super) fn is_clear(&self) -> bool {
        !self.has_remains() && self.failures.is_empty() && self.undiscovered.is_empty()
    }

    /// What keeps it from being clear, in one line.
    pub(super) fn obstacles(&self) -> String {
        let resources =
            self.resources.iter().map(|(name, count)| format!("{count} {}", name.trim_end_matches('.')));
        let parts = [
            listed(resources).map(|list| format!("it still has {list}")),
            listed(self.finalizers.keys().map(Text::to_string))
                .map(|list| format!("finalizers hold them: {list}")),
            listed(self.undiscovered.iter().cloned()).map(|list| format!("these APIs do not answer: {list}")),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join("; ")
    }

    pub(super) fn write_into(&self, conditions: &mut Conditions, now: Timestamp) {
        let undiscovered =
            listed(self.undiscovered.iter().map(|api| format!("{api}: stale GroupVersion discovery: {api}")));
        let resources = listed(
            self.resources.iter().map(|(name, count)| format!("{name} has {count} resource instances")),
        );
        let finalizers = listed(
            self.finalizers.iter().map(|(name, count)| format!("{name} in {count} resource instances")),
        );
        let mut set = |kind, (fine, all_well), trouble: Option<(&str, String)>| {
            conditions.set_in_place(match trouble {
                Some((reason, message)) => Condition::new(kind, ConditionStatus::True, reason, message, now),
                None => Condition::new(kind, ConditionStatus::False, fine, String::from(all_well), now),
            });
        };
        set(
            "NamespaceDeletionDiscoveryFailure",
            ("ResourcesDiscovered", "All resources successfully discovered"),
            undiscovered.map(|list| {
                let (count, cause) =
                    (self.undiscovered.len(), "unable to retrieve the complete list of server APIs");
                (
                    "DiscoveryFailed",
                    format!("Discovery failed for some groups, {count} failing: {cause}: {list}"),
                )
            }),
        );
        // Groups and versions reach us already apart, so this one cannot fail. Tools expect it to be there.
        set(
            "NamespaceDeletionGroupVersionParsingFailure",
            ("ParsedGroupVersions", "All legacy kube types successfully parsed"),
            None,
        );
        set(
            CONTENT_FAILURE,
            ("ContentDeleted", "All content successfully deleted, may be waiting on finalization"),
            listed(self.failures.iter().cloned()).map(|list| {
                let count = self.failures.len();
                (
                    "ContentDeletionFailed",
                    format!("Failed to delete all resource types, {count} remaining: {list}"),
                )
            }),
        );
        set(
            REMAINS[0],
            ("ContentRemoved", "All content successfully removed"),
            resources.map(|list| ("SomeResourcesRemain", format!("Some resources are remaining: {list}"))),
        );
        set(
            REMAINS[1],
            ("ContentHasNoFinalizers", "All content-preserving finalizers finished"),
            finalizers.map(|list| {
                (
                    "SomeFinalizersRemain",
                    format!("Some content in the namespace has finalizers remaining: {list}"),
                )
            }),
        );
    }
}

/// Sorted, so that the same state always gives the same message and no write.
fn listed(items: impl Iterator<Item = String>) -> Option<String> {
    let mut items: Vec<_> = items.collect();
    items.sort();
    (!items.is_empty()).then(|| items.join(", "))
}
