//! Frees the dependents of an object that is being deleted without them, then lets it go.
//!
//! They are listed from the server: one that a cache did not show yet would be collected afterwards, which is
//! just what the user asked us not to do.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use regent_base::lifecycle::Moment;
use regent_runtime::api::{Api, Error, Resource};
use regent_runtime::view::{IndexKey, Meta};

use super::collect::{remove_finalizer, set_list};
use super::graph::{Graph, Node, can_own};
use super::plan::ORPHAN;
use crate::core::live::Pages;

/// A kind whose lists are refused for this long is broken, and must not hold up the deletions of all others.
const BROKEN_AFTER: Duration = Duration::from_secs(10);
/// Longer than the longest backoff, so refusals this far apart are not one outage.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);

/// Knows, for each kind whose list was last refused, when the refusals began and when the latest came.
#[derive(Default)]
pub(super) struct Orphaner(Mutex<HashMap<Resource, (Moment, Moment)>>);

impl Orphaner {
    pub(super) async fn orphan(
        &self,
        graph: &Graph,
        node: &Node,
        owner: &Meta,
        api: &Api,
    ) -> Result<(), Error> {
        // One kind or dependent that fails does not make the rest wait.
        let mut outcome = Ok(());
        for (kind, watch) in
            graph.watches().filter(|(kind, _)| kind.is_namespaced || owner.key.namespace.is_empty())
        {
            let resource = &kind.resource;
            let dependents = match live_dependents(api, resource, owner).await {
                Ok(dependents) => {
                    self.0.lock().remove(resource);
                    dependents
                }
                // Never for pods and the other kinds that our own controllers create.
                Err(Error::Refused(_)) if !watch.cache.is_shared() && self.is_broken_by_now(resource) => {
                    watch.cache.find(IndexKey::Owner(&owner.uid))
                }
                Err(error) => {
                    outcome = outcome.and(Err(error));
                    continue;
                }
            };
            for dependent in dependents.iter().filter(|dependent| can_own(owner, dependent)) {
                let others: Vec<_> = dependent.owners.iter().filter(|other| other.uid != owner.uid).collect();
                let freed =
                    set_list(api, &Node::new(resource, dependent), dependent, "ownerReferences", &others)
                        .await;
                outcome = outcome.and(freed);
            }
        }
        outcome?;
        remove_finalizer(api, node, owner, ORPHAN).await
    }

    /// Counts one more refusal.
    fn is_broken_by_now(&self, resource: &Resource) -> bool {
        let (mut refusals, now) = (self.0.lock(), Moment::now());
        refusals.retain(|_, (_, latest)| now.since(*latest) < FORGOTTEN_AFTER);
        let (first, latest) = refusals.entry(resource.clone()).or_insert((now, now));
        *latest = now;
        now.since(*first) >= BROKEN_AFTER
    }
}

async fn live_dependents(api: &Api, resource: &Resource, owner: &Meta) -> Result<Vec<Meta>, Error> {
    let (mut pages, mut dependents) =
        (Pages::new(api, resource.collection(&owner.key.namespace)), Vec::new());
    while let Some(page) = pages.next().await? {
        dependents
            .extend(page.into_iter().filter(|meta| meta.owners.iter().any(|other| other.uid == owner.uid)));
    }
    Ok(dependents)
}
