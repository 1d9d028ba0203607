//! Who controls what: finding an owner's dependents, adopting and releasing them.

use std::sync::Arc;

use regent_runtime::api::{Api, Error, Patch, Resource};
use regent_runtime::view::{IndexKey, Meta, Metadata, Owner, View};
use regent_runtime::{Cache, Key};
use serde_json::{Value, json};

use super::bulk::slow_start_distinct;
use super::selector::Selector;
use crate::index::{self, keys};
use crate::refusals;

/// An object that claims its dependents by a selector. Its terms must include [`selecting_key`].
pub(crate) trait Selecting: View {
    fn selector(&self) -> &Selector;
}

pub(crate) fn selecting_key<'a>(owner: &'a Meta, selector: &'a Selector) -> IndexKey<'a> {
    index::selecting(&owner.key.namespace, selector.required_label())
}

/// Indexes an object that could be adopted. Objects with a controller, the great majority, cost nothing.
pub(crate) fn orphan_keys<'a>(meta: &'a Meta, emit: &mut dyn FnMut(IndexKey<'a>)) {
    if meta.controller().is_none() {
        labels_and_none(meta)
            .for_each(|label| emit(IndexKey::Orphan { namespace: &meta.key.namespace, label }));
    }
}

fn labels_and_none(meta: &Meta) -> impl Iterator<Item = Option<(&str, &str)>> {
    meta.labels.iter().map(Some).chain([None])
}

pub(crate) fn is_controlled_by(dependent: &Meta, owner: &Meta) -> bool {
    dependent.key.namespace == owner.key.namespace
        && dependent.controller().is_some_and(|controller| controller.uid == owner.uid)
}

pub(crate) fn controlled_by<D: View>(owner: &Meta, dependents: &Cache<D>) -> Vec<Arc<D>> {
    let mut found = dependents.find([IndexKey::Owner(&owner.uid)]);
    found.retain(|dependent| is_controlled_by(dependent.meta(), owner));
    found
}

/// The cached controller of `dependent`, if it is among `owners`.
pub(crate) fn controller_of<O: View>(dependent: &Meta, owners: &Cache<O>) -> Option<Arc<O>> {
    let owner = owners.get(&dependent.key.sibling(dependent.controller()?.name.clone()))?;
    is_controlled_by(dependent, owner.meta()).then_some(owner)
}

pub(crate) fn controller_reference(resource: &Resource, owner: &Meta) -> Owner {
    Owner {
        api_version: resource.api_version().into(),
        kind: resource.kind.clone(),
        name: owner.key.name.clone(),
        uid: owner.uid.clone(),
        controller: Some(true),
        block_owner_deletion: Some(true),
    }
}

/// The objects in the Namespace of `dependent` whose selector matches it.
pub(crate) fn selecting<O: Selecting>(dependent: &Meta, owners: &Cache<O>) -> Vec<Arc<O>> {
    let namespace = &dependent.key.namespace;
    let mut found = owners.find(labels_and_none(dependent).map(|label| index::selecting(namespace, label)));
    found.retain(|owner| owner.selector().matches(&dependent.labels));
    found
}

/// The keys of those that a dependent concerns: its controller, or each owner that selects an orphan.
pub(crate) fn concerned<O: Selecting>(dependent: &Meta, owners: &Cache<O>) -> Vec<Key> {
    keys(match dependent.controller() {
        Some(_) => Vec::from_iter(controller_of(dependent, owners)),
        None => selecting(dependent, owners),
    })
}

/// An owner's dependents, sorted by what is to be done about them.
pub(crate) struct Dependents<D> {
    pub(crate) kept: Vec<Arc<D>>,
    pub(crate) adopt: Vec<Arc<D>>,
    pub(crate) release: Vec<Arc<D>>,
    /// Put on what is adopted, and taken off what is released.
    pub(crate) finalizer: Option<&'static str>,
}

impl<D: View> Dependents<D> {
    /// Only dependents that `may_change_hands` are adopted or released.
    pub(crate) fn of(
        owner: &impl Selecting,
        dependents: &Cache<D>,
        may_change_hands: impl Fn(&D) -> bool,
    ) -> Self {
        Self::among(owner, dependents, |_| true, may_change_hands)
    }

    /// For an owner that asks more of its dependents than its selector does.
    pub(crate) fn among(
        owner: &impl Selecting,
        dependents: &Cache<D>,
        is_member: impl Fn(&D) -> bool,
        may_change_hands: impl Fn(&D) -> bool,
    ) -> Self {
        let (meta, selector) = (owner.meta(), owner.selector());
        let orphans = IndexKey::Orphan { namespace: &meta.key.namespace, label: selector.required_label() };
        let mut candidates = dependents.find([IndexKey::Owner(&meta.uid), orphans]);
        // An orphan that has this owner, though not as its controller, is found twice.
        candidates.sort_unstable_by_key(Arc::as_ptr);
        candidates.dedup_by(|a, b| Arc::ptr_eq(a, b));
        let mut claims = Self { kept: Vec::new(), adopt: Vec::new(), release: Vec::new(), finalizer: None };
        for dependent in candidates {
            let other = dependent.meta();
            let can_move = !meta.is_deleting() && may_change_hands(&dependent);
            let is_orphan = other.controller().is_none() && other.key.namespace == meta.key.namespace;
            let is_controlled = is_controlled_by(other, meta);
            // Under a selector that we cannot follow, nothing changes hands.
            let is_selected =
                if selector.is_understood() { selector.matches(&other.labels) } else { is_controlled };
            match (is_controlled, is_selected && is_member(&dependent)) {
                (true, true) => claims.kept.push(dependent),
                (true, false) if can_move => claims.release.push(dependent),
                (false, true) if can_move && is_orphan && !other.is_deleting() => {
                    claims.adopt.push(dependent)
                }
                _ => {}
            }
        }
        claims
    }

    /// Adopts and releases. Returns whether `kept` is all that the owner has: after an adoption it is not, and
    /// the adopted wake the owner again. A release holds nothing up, since admission may refuse it for good.
    pub(crate) async fn settle(
        &self,
        api: &Api,
        (owners, owner): (&Resource, &Meta),
        dependents: &Resource,
    ) -> Result<bool, Error> {
        let set_owner = async |dependent: &Meta, reference: Value, finalizers: &str| {
            let path = dependent.key.path(dependents);
            let mut patch = json!({"metadata": {"uid": dependent.uid, "ownerReferences": [reference]}});
            if let Some(finalizer) = self.finalizer {
                patch["metadata"][finalizers] = json!([finalizer]);
            }
            match api.patch(path, Patch::StrategicMerge, &patch).await {
                Err(error) if !error.is_not_found() => Err(error),
                _ => Ok(()),
            }
        };
        for dependent in &self.release {
            let removal = json!({"$patch": "delete", "uid": owner.uid});
            match set_owner(dependent.meta(), removal, "$deleteFromPrimitiveList/finalizers").await {
                // It has been replaced by another of its name, or a policy wants it to keep an owner.
                Err(error) if refusals::is_by_admission(&error) => {}
                other => other?,
            }
        }
        if self.adopt.is_empty() {
            return Ok(true);
        }
        // The orphans may be this very owner's, let go by a deletion that our cache does not show yet.
        // Adopting them then would get them collected.
        let live = api.get(owners.object(&owner.key.namespace, &owner.key.name)).await?;
        let live = live.map(|json| Metadata::decode(&json)).transpose()?;
        if live.is_some_and(|Metadata(live)| live.uid == owner.uid && !live.is_deleting()) {
            let reference = json!(controller_reference(owners, owner));
            let adoptions = self.adopt.iter().map(|it| set_owner(it.meta(), reference.clone(), "finalizers"));
            slow_start_distinct(adoptions.collect()).await.outcome?;
        }
        Ok(false)
    }
}
