//! The collector's writes. Each is conditional on the version of the object that it was decided from.

use std::time::Duration;

use regent_runtime::api::{Api, Error, Patch};
use regent_runtime::view::{IndexKey, Meta, Owner};
use regent_runtime::{Action, Context, Key, ObjectRef};
use serde::Serialize;
use serde_json::json;

use super::Collector;
use super::graph::{Graph, Node, Target, can_own, group_and_kind};
use super::plan::{FOREGROUND, OwnerState, Verdict, blocks, verdict};

/// For an owner whose deletion no watch may tell us of.
const UNWATCHED_OWNER: Duration = Duration::from_secs(30);
pub(super) const CACHES_FILLING: Action = Action::requeue(Duration::from_millis(250));

impl Collector {
    /// Deletes an object whose owners are gone, or drops its references to those that are.
    pub(super) async fn collect(
        &self,
        graph: &Graph,
        node: &Node,
        object: &Meta,
        context: &Context,
    ) -> Result<Action, Error> {
        let (mut states, mut action) = (Vec::new(), Action::await_change());
        for owner in object.owners.iter() {
            let cached = graph.cached_owner(object, owner).map(|(_, cached)| OwnerState::of(&cached));
            let state = match graph.target(object, owner) {
                // Keeping an object needs no proof: if the cache is behind, its next event wakes us.
                _ if cached == Some(OwnerState::Present) => OwnerState::Present,
                Target::Object(owner) => self.absences.look_up(&context.api, &owner).await?,
                Target::UnknownKind if self.saw_deletion(object, owner) => OwnerState::Gone,
                Target::UnknownKind => {
                    let Owner { api_version, kind, .. } = owner;
                    tracing::warn!(object = %node, "not collected unless its owner's kind, {api_version} {kind}, appears");
                    return Ok(Action::await_change()
                        .waiting(format!("the server has no {api_version} {kind}, which its owner is")));
                }
                Target::NoNamespace => {
                    report_wrong_namespace(node, owner, context);
                    return Ok(Action::await_change()
                        .waiting("it has no Namespace, and so cannot have an owner that has one"));
                }
            };
            if state == OwnerState::Gone
                && graph.find(IndexKey::Uid(&owner.uid)).iter().any(|(_, twin)| !can_own(twin, object))
            {
                report_wrong_namespace(node, owner, context);
            }
            if state == OwnerState::Present && cached.is_none() {
                action = Action::requeue(UNWATCHED_OWNER);
            }
            states.push(state);
        }
        if states.contains(&OwnerState::Waiting) && self.is_filling(graph) {
            return Ok(CACHES_FILLING);
        }
        match verdict(object, &states, || {
            graph.dependents(object).into_iter().map(|(_, meta)| meta).collect()
        }) {
            Verdict::Keep => {}
            Verdict::SetOwners(owners) => {
                set_list(&context.api, node, object, "ownerReferences", &owners).await?
            }
            Verdict::Delete(propagation) => {
                tracing::debug!(object = %node, ?propagation, "collecting");
                let version = object.version.to_string();
                context.api.delete(node.path(), &node.uid, Some(&version), Some(propagation)).await?;
            }
        }
        Ok(action)
    }

    fn saw_deletion(&self, dependent: &Meta, owner: &Owner) -> bool {
        // With the kind, we have lost the knowledge of whether it was namespaced.
        let keys = [dependent.key.sibling(owner.name.clone()), Key::cluster_scoped(owner.name.clone())];
        let (group, kind) = group_and_kind(owner);
        keys.into_iter()
            .any(|key| self.absences.contains(&(group.clone(), kind.clone(), key, owner.uid.clone())))
    }
}

/// Lets a foreground deletion finish once no dependent blocks it.
pub(super) async fn finish_foreground(
    graph: &Graph,
    node: &Node,
    owner: &Meta,
    api: &Api,
) -> Result<Action, Error> {
    let dependents = graph.dependents(owner);
    match dependents.iter().find(|(dependent, meta)| dependent != node && blocks(meta, owner)) {
        Some((blocker, _)) => {
            Ok(Action::await_change().waiting(format!("its dependent {blocker} has not gone")))
        }
        None => remove_finalizer(api, node, owner, FOREGROUND).await.map(|()| Action::await_change()),
    }
}

pub(super) async fn remove_finalizer(
    api: &Api,
    node: &Node,
    object: &Meta,
    finalizer: &str,
) -> Result<(), Error> {
    let others: Vec<_> = object.finalizers.iter().filter(|other| ***other != *finalizer).collect();
    set_list(api, node, object, "finalizers", &others).await
}

/// Replaces a list in an object's metadata. A merge patch, because custom resources take no strategic one.
pub(super) async fn set_list(
    api: &Api,
    node: &Node,
    object: &Meta,
    field: &str,
    items: &[impl Serialize + Sync],
) -> Result<(), Error> {
    let items = (!items.is_empty()).then_some(items);
    let patch = json!({"metadata": {"resourceVersion": object.version.to_string(), field: items}});
    match api.patch(node.path(), Patch::Merge, &patch).await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}

fn report_wrong_namespace(
    dependent: &Node,
    Owner { api_version, kind, name, uid, .. }: &Owner,
    context: &Context,
) {
    let namespace = &dependent.key.namespace;
    let message = format!(
        "ownerRef [{api_version}/{kind}, namespace: {namespace}, name: {name}, uid: {uid}] \
         does not exist in namespace {namespace:?}"
    );
    let subject = ObjectRef::unversioned(&dependent.resource, &dependent.key, &dependent.uid);
    context.events.warn(&subject, "OwnerRefInvalidNamespace", message);
}
