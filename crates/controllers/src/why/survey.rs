//! All that is stuck in a Namespace or in the cluster, by root cause.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use k8s_openapi::api::core::v1::Namespace;
use regent_runtime::Key;
use regent_runtime::api::Resource;
use regent_runtime::view::{Meta, Metadata};
use serde::Serialize;

use super::deletion::Among;
use super::{Error, Finding, Reader, Reason, State, Subject, deletion, explain, explainer};
use crate::core::garbage;

#[derive(Debug, Serialize)]
pub struct Survey {
    pub state: State,
    pub groups: Vec<Group>,
    pub unread: Vec<String>,
}

/// An object with root causes of several reasons is in each of their groups.
#[derive(Debug, Serialize)]
pub struct Group {
    pub reason: Reason,
    pub findings: Vec<Finding>,
}

pub(super) async fn survey(reader: &Reader, namespace: &str) -> Result<Survey, Error> {
    let mut findings = Vec::from_iter(reader.leaderless().await);
    if !namespace.is_empty() {
        let (resource, key) = (Resource::of::<Namespace>(), Key::cluster_scoped(namespace));
        match reader.get_of::<Metadata>(&resource, &key).await {
            Ok(None) => return Err(Error::NotFound(Subject::new(&resource, &key), String::new())),
            Ok(Some(own)) => findings.push(explain(reader, &resource, &own.0).await),
            Err(_) => {}
        }
    }
    let objects = deletion::of_every_kind(reader, namespace, Among::All, &|_| true).await;
    let waiting: HashMap<_, _> =
        objects.iter().map(|(_, it)| (&it.0.uid, &it.0)).filter(|(_, it)| garbage::is_waiting(it)).collect();
    for (resource, object) in &objects {
        let meta = &object.0;
        let holds_an_owner = meta
            .owners
            .iter()
            .filter_map(|it| waiting.get(&it.uid))
            .any(|owner| garbage::blocks(meta, owner));
        if !holds_an_owner && (meta.is_deleting() || stands_alone(resource, meta)) {
            findings.push(explain(reader, resource, meta).await);
        }
    }
    // Whoever writes its endpoints may mean it to have none.
    findings.retain(|finding| finding.reason != Some(Reason::NoSelector));

    // An object that is in another's chain, for the same causes, is not listed again.
    findings.retain(|finding| finding.state() > State::Waiting);
    findings.sort_by_cached_key(|finding| Reverse(finding.all().len()));
    let mut seen = HashSet::new();
    findings.retain(|finding| {
        let id = |it: &Finding| {
            (it.subject.clone(), Vec::from_iter(it.roots().into_iter().map(|root| root.reason)))
        };
        let is_new = !seen.contains(&id(finding)) || finding.reason == Some(Reason::NoLeader);
        seen.extend(finding.all().into_iter().filter(|_| is_new).map(id));
        is_new
    });
    findings.sort_by_cached_key(|it| (it.subject.namespace.clone(), it.subject.to_string()));

    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for finding in &findings {
        for reason in HashSet::<_>::from_iter(finding.roots().into_iter().filter_map(|root| root.reason)) {
            groups.entry(reason).or_default().push(finding.clone());
        }
    }
    let mut unread = reader.unread();
    unread.extend(
        reader
            .catalog
            .unavailable
            .iter()
            .map(|(group, version)| format!("{group}/{version}: its server does not answer")),
    );
    let worst = findings.iter().map(Finding::state).max();
    Ok(Survey {
        state: worst.unwrap_or(if unread.is_empty() { State::Healthy } else { State::Unknown }),
        groups: groups.into_iter().map(|(reason, findings)| Group { reason, findings }).collect(),
        unread,
    })
}

/// Whether no other object's explanation covers it. A budget shows under the node whose drain it blocks, and most Leases
/// may lapse.
fn stands_alone(resource: &Resource, meta: &Meta) -> bool {
    let is_covered = meta.controller().is_some_and(|owner| {
        let group = owner.api_version.split_once('/').map_or("", |(group, _)| group);
        let is_workload = ["apps", "batch"].contains(&group) || &*owner.kind == "ReplicationController";
        is_workload && &*resource.plural != "persistentvolumeclaims"
    });
    explainer(resource).is_some()
        && !is_covered
        && !["leases", "poddisruptionbudgets"].contains(&&*resource.plural)
}
