//! One pass that deletes what a Namespace holds. It reads the server, never a cache.

use regent_runtime::api::{Api, Error, Propagation, Resource};
use regent_runtime::view::Meta;

use super::report::Report;
use crate::accept::METADATA_LIST;
use crate::core::garbage::{FOREGROUND, ORPHAN};
use crate::core::live::{Pages, is_unsupported};
use crate::discovery::{Catalog, Kind, Verb};
use crate::workload::bulk::all;

pub(super) async fn sweep(api: &Api, catalog: &Catalog, namespace: &str) -> Result<Report, Error> {
    let mut report = Report::default();
    report.undiscovered =
        catalog.unavailable.iter().map(|(group, version)| format!("{group}/{version}")).collect();
    let kinds = catalog.kinds.iter().filter(|kind| kind.is_namespaced && kind.allows(&[Verb::Delete]));
    let (pods, others): (Vec<_>, Vec<_>) = kinds.partition(|kind| goes_first(&kind.resource));
    for kinds in [pods, others] {
        for kind in kinds {
            match clear(api, kind, namespace, &mut report).await {
                Ok(()) => {}
                Err(stop @ (Error::Stopping | Error::GateClosed | Error::Held(_))) => return Err(stop),
                Err(error) => report.failures.push(error.to_string()),
            }
        }
        if report.has_remains() || !report.failures.is_empty() {
            break;
        }
    }
    Ok(report)
}

/// No pod may outlive the NetworkPolicy that confines it, so the rest waits until the pods are gone.
pub(super) fn goes_first(resource: &Resource) -> bool {
    resource.group.is_empty() && &*resource.plural == "pods"
}

async fn clear(api: &Api, kind: &Kind, namespace: &str, report: &mut Report) -> Result<(), Error> {
    let collection = kind.resource.collection(namespace);
    // Listing first makes an empty kind, which most are, cost one request.
    let (mut pages, mut was_empty) = (Pages::new(api, collection.clone()), true);
    while let Some(page) = pages.next().await? {
        if page.is_empty() {
            continue;
        }
        was_empty = false;
        // One that is going is deleted again only if it waits for its dependents, since that ends the wait.
        let waits = |object: &Meta| object.finalizers.iter().any(|it| [FOREGROUND, ORPHAN].contains(&&**it));
        if page.iter().all(|object| object.is_deleting() && !object.finalizers.is_empty() && !waits(object)) {
            continue;
        }
        if kind.allows(&[Verb::DeleteCollection]) {
            match api.delete_collection(pages.current.clone(), METADATA_LIST).await {
                Ok(()) => continue,
                Err(error) if is_unsupported(&error) => {}
                Err(error) => return Err(error),
            }
        }
        let delete = async |object: &Meta| {
            let path = collection.clone().join(&object.key.name);
            api.delete(path, &object.uid, None, Some(Propagation::Background)).await.map(drop)
        };
        all(page.iter().map(delete).collect()).await.outcome?;
    }
    let mut pages = Pages::new(api, collection);
    while !was_empty && let Some(page) = pages.next().await? {
        page.iter().for_each(|object| report.remains(&kind.resource, object));
    }
    Ok(())
}
