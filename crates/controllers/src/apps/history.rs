//! The ControllerRevisions of a StatefulSet or a DaemonSet.
//!
//! We match a revision by what its template means. Stock matches by bytes, so ours are written as Go would.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::ControllerRevision;
use regent_runtime::api::{Api, Error, Patch, Resource};
use regent_runtime::view::{IndexKey, Meta, View, WireMeta, from_slice};
use regent_runtime::{Cache, Change, Key, Queue};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::object::{Object, Selects};
use crate::raw::Raw;
use crate::why::{Finding, Found, Reader, Reason, Subject};
use crate::workload::bulk::all;
use crate::workload::ownership::{self, Dependents, Selecting, controller_reference};
use crate::workload::template::{Digest, Template, spell};

/// On a pod: the name of a StatefulSet's revision, or the hash of a DaemonSet's.
pub(super) const REVISION_LABEL: &str = "controller-revision-hash";
const LONGEST_PREFIX: usize = 223;
const LONGEST_LABEL: usize = 63;

#[derive(Debug)]
pub(super) struct Revision {
    pub(super) meta: Meta,
    pub(super) number: i64,
    /// `None` for one of another controller, whose data may be anything.
    template: Option<(Digest, Box<str>)>,
}

impl View for Revision {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Wire {
            metadata: WireMeta,
            revision: i64,
            data: Value,
        }
        let Wire { metadata, revision, mut data } = from_slice(json)?;
        let template = data.pointer_mut("/spec/template").and_then(Value::as_object_mut).map(|template| {
            template.remove("$patch");
            let template = Value::Object(std::mem::take(template));
            let json = template.to_string().into();
            (Template(template).digest(), json)
        });
        Ok(Self { meta: metadata.split().0, number: revision, template })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn index_keys<'a>(&'a self, emit: &mut dyn FnMut(IndexKey<'a>)) {
        ownership::orphan_keys(&self.meta, emit);
    }
}

impl Revision {
    pub(super) fn template(&self) -> Option<Template> {
        self.template.as_ref().and_then(|(_, json)| json.parse().ok()).map(Template)
    }

    fn has(&self, digest: Digest) -> bool {
        self.template.as_ref().is_some_and(|(own, _)| *own == digest)
    }
}

/// One owner's revisions, oldest first.
pub(super) struct History {
    /// Those with the owner's template. Servers of different versions can leave several.
    pub(super) matching: Vec<Arc<Revision>>,
    pub(super) others: Vec<Arc<Revision>>,
    template: Template,
    digest: Digest,
}

/// The revision of the owner's template, as it is stored or is about to be.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Latest {
    pub(super) name: String,
    pub(super) hash: String,
}

/// The owner of a history.
pub(super) struct Author<'a> {
    pub(super) resource: &'a Resource,
    pub(super) meta: &'a Meta,
    pub(super) raw: &'a Raw,
    /// The label that holds a revision's hash.
    pub(super) hash_label: &'static str,
    pub(super) collisions: i32,
}

/// Also by name alone, because a new owner may be using the revision of a deleted namesake.
pub(super) fn wake<O: Selecting>(owners: &Cache<O>, change: Change<'_, Revision>, queue: &Queue<Key>) {
    queue.add_all(change.both().flat_map(|revision| ownership::concerned(&revision.meta, owners)));
    let namesake =
        change.gone().and_then(|gone| Some(gone.meta.key.sibling(gone.meta.controller()?.name.clone())));
    queue.add_all(namesake.filter(|key| owners.get(key).is_some()));
}

impl History {
    /// `None` while revisions are being adopted.
    pub(super) async fn claim(
        api: &Api,
        (owners, owner): (&Resource, &impl Selecting),
        raw: &Raw,
        revisions: &Cache<Revision>,
        may_change_hands: impl Fn(&Revision) -> bool,
    ) -> Result<Option<Self>, Error> {
        let claims = Dependents::of(owner, revisions, may_change_hands);
        let is_settled = claims.settle(api, (owners, owner.meta()), revisions.resource()).await?;
        let template = Template::of(raw)?;
        Ok(is_settled.then(|| Self::new(claims.kept, template)))
    }

    /// From the server, to explain their owner.
    pub(super) async fn read<S: Selects, T, A>(reader: &Reader, owner: &Object<S, T, A>) -> Found<Self> {
        let mut own = reader
            .selected::<ControllerRevision, Revision>(&owner.meta.key.namespace, owner.spec.selector())
            .await?;
        own.retain(|revision| ownership::is_controlled_by(&revision.meta, &owner.meta));
        Ok(Self::new(own, Template::of(&owner.raw)?))
    }

    /// The explanation of a rollout to `latest` that its strategy leaves to the user.
    pub(super) fn on_delete(owner: &Subject, latest: &Revision) -> Finding {
        let held = owner
            .has(Reason::OutdatedPods, "replaces no pod by itself, since its updateStrategy is OnDelete");
        held.since(latest.meta.created).advice("delete the old pods, or change the strategy to RollingUpdate")
    }

    pub(super) fn new(mut revisions: Vec<Arc<Revision>>, template: Template) -> Self {
        revisions.sort_by_key(|it| (it.number, it.meta.created, it.meta.key.name.clone()));
        let digest = template.clone().digest();
        let (matching, others) = revisions.into_iter().partition(|revision| revision.has(digest));
        Self { matching, others, template, digest }
    }

    pub(super) fn template(&self) -> &Template {
        &self.template
    }

    /// Makes the owner's template the latest revision. `None` if its name is taken, and another hash is needed.
    pub(super) async fn record(
        &self,
        api: &Api,
        author: &Author<'_>,
        revisions: &Cache<Revision>,
    ) -> Result<Option<Latest>, Error> {
        let resource = revisions.resource();
        let next = self.others.last().map_or(0, |revision| revision.number).saturating_add(1);
        if let Some(Revision { meta, number, .. }) = self.matching.last().map(|revision| &**revision) {
            if *number < next {
                // A patch, since an update would have to repeat the data byte for byte.
                let patch =
                    json!({"metadata": {"resourceVersion": meta.version.to_string()}, "revision": next});
                api.patch(meta.key.path(resource), Patch::Merge, &patch).await?;
            }
            let name = meta.key.name.to_string();
            let hash = meta.labels.get(author.hash_label).unwrap_or(&name).into();
            return Ok(Some(Latest { name, hash }));
        }
        let data = stored_form(&self.template);
        let hash = hash(&data, author.collisions);
        let owner = &author.meta.key;
        let name = format!("{}-{hash}", &owner.name[..owner.name.floor_char_boundary(LONGEST_PREFIX)]);
        if let Some(namesake) = revisions.get(&owner.sibling(&*name)) {
            return Ok(namesake.has(self.digest).then_some(Latest { name, hash }));
        }
        #[derive(Serialize)]
        struct New {
            metadata: Value,
            revision: i64,
            data: Box<RawValue>,
        }
        let mut metadata = json!({
            "name": name,
            "labels": self.template.0["metadata"]["labels"],
            "annotations": author.raw.edit()?["metadata"]["annotations"],
            "ownerReferences": [controller_reference(author.resource, author.meta)],
        });
        metadata["labels"][author.hash_label] = hash.as_str().into();
        let new = New { metadata, revision: next, data: RawValue::from_string(data)? };
        api.create(resource.collection(&owner.namespace), &new).await?;
        Ok(Some(Latest { name, hash }))
    }

    /// Gives each revision without a hash its name for one, as tools that read a DaemonSet's history expect. Returns
    /// whether there was none.
    pub(super) async fn label(&self, api: &Api, resource: &Resource) -> Result<bool, Error> {
        let metas = self.matching.iter().chain(&self.others).map(|revision| &revision.meta);
        let bare = Vec::from_iter(metas.filter(|meta| {
            meta.labels.get(REVISION_LABEL).is_none() && meta.key.name.len() <= LONGEST_LABEL
        }));
        for meta in &bare {
            let patch = json!({"metadata": {"uid": meta.uid, "labels": {REVISION_LABEL: meta.key.name}}});
            api.patch(meta.key.path(resource), Patch::Merge, &patch).await?;
        }
        Ok(bare.is_empty())
    }

    /// The oldest `count` revisions that are neither the latest nor in use.
    pub(super) fn oldest_unused(
        &self,
        count: usize,
        is_used: impl Fn(&Revision) -> bool,
    ) -> Vec<Arc<Revision>> {
        self.others.iter().filter(|revision| !is_used(revision)).take(count).cloned().collect()
    }
}

pub(super) async fn prune<S, T, A>(
    api: &Api,
    (resource, owner): (&Resource, &Object<S, T, A>),
    revisions: &Resource,
    surplus: &[Arc<Revision>],
) -> Result<(), Error> {
    if surplus.is_empty() {
        return Ok(());
    }
    owner.confirm_spec(api, resource).await?;
    let delete = async |revision: &Arc<Revision>| {
        let (meta, version) = (&revision.meta, revision.meta.version.to_string());
        api.delete(meta.key.path(revisions), &meta.uid, Some(&version), None).await.map(drop)
    };
    all(surplus.iter().map(delete).collect()).await.outcome
}

/// The patch that restores `template`, with Go's order of keys and Go's escapes.
fn stored_form(Template(template): &Template) -> String {
    let mut patch = json!({"spec": {"template": template}});
    patch["spec"]["template"]["$patch"] = "replace".into();
    patch.sort_all_objects();
    // None of these is part of JSON's syntax, so each lies inside a string.
    ['<', '>', '&', '\u{2028}', '\u{2029}']
        .into_iter()
        .fold(patch.to_string(), |json, sign| json.replace(sign, &format!("\\u{:04x}", u32::from(sign))))
}

/// 32-bit FNV-1, which gives a StatefulSet's revision the name that stock would.
fn hash(data: &str, collisions: i32) -> String {
    let bytes = data.bytes().chain(collisions.to_string().into_bytes());
    spell(
        &bytes.fold(0x811c_9dc5_u32, |sum, byte| sum.wrapping_mul(0x0100_0193) ^ u32::from(byte)).to_string(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::decode;

    #[test]
    fn data_is_written_as_go_writes_it() {
        let template = Template(json!({"spec": {"z": "a<b>&\u{2028}é", "a": {}}, "metadata": {}}));
        assert_eq!(
            stored_form(&template),
            r#"{"spec":{"template":{"$patch":"replace","metadata":{},"spec":{"a":{},"z":"a\u003cb\u003e\u0026\u2028é"}}}}"#
        );
    }

    #[test]
    fn a_revision_from_an_older_server_still_matches_and_foreign_data_matches_nothing() {
        let revision = |number: i64, data| {
            Arc::new(decode::<Revision>(json!({"metadata": {"name": "r"}, "revision": number, "data": data})))
        };
        let stored = |metadata| json!({"spec": {"template": {"$patch": "replace", "metadata": metadata}}});
        let revisions = vec![
            revision(3, json!([1, 2])),
            revision(2, stored(json!({"creationTimestamp": null, "labels": {"a": "b"}}))),
            revision(1, stored(json!({"labels": {"a": "c"}}))),
        ];
        let history = History::new(revisions, Template(json!({"metadata": {"labels": {"a": "b"}}})));
        let numbers = |list: &[Arc<Revision>]| list.iter().map(|it| it.number).collect::<Vec<_>>();
        assert_eq!((numbers(&history.matching), numbers(&history.others)), (vec![2], vec![1, 3]));
        assert_eq!(numbers(&history.oldest_unused(1, |revision| revision.number == 1)), [3]);
    }
}
