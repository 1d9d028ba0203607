//! What writes have done, so that nobody acts on a cache that does not show it yet.
//!
//! Each effect goes to two places. The running reconcile's journal is task-local, so a reconciler has nothing
//! to remember. The [`WriteObserver`] covers the whole term, for the next leader's sake.

use std::cell::RefCell;
use std::sync::Arc;

use http::{Method, Request};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Address;
use super::unanswered::UnderWay;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// A change was stored under this resourceVersion.
    Stored(u64),
    /// The object with this UID is gone or going. A DELETE need not return a resourceVersion.
    Deleted(String),
    /// A write may have committed, or may yet.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) group: String,
    pub(crate) plural: String,
    pub(crate) effect: Effect,
    pub(crate) is_creation: bool,
    /// The caches whose selector leaves the object out, with its UID. They may never see this version.
    pub(crate) hidden_from: Vec<(String, String)>,
}

impl Entry {
    /// At any version, since all of them share one store.
    pub(crate) fn is_about(&self, resource: &super::Resource) -> bool {
        *resource.group == self.group && *resource.plural == self.plural
    }
}

/// Takes a write with the server's answer, and returns its [`Entry::hidden_from`].
pub(crate) type WriteObserver = Arc<dyn Fn(&Entry, &[u8]) -> Vec<(String, String)> + Send + Sync>;

tokio::task_local! {
    static JOURNAL: RefCell<Vec<Entry>>;
}

/// Runs `work`, and returns the writes that it made on this task.
pub(crate) async fn keep<T>(work: impl Future<Output = T>) -> (T, Vec<Entry>) {
    JOURNAL.scope(RefCell::default(), async { (work.await, JOURNAL.with(RefCell::take)) }).await
}

/// Records an effect on the resource that `path` is about.
pub(super) fn note(observer: &WriteObserver, method: &Method, path: &str, effect: Effect, answer: &[u8]) {
    let Some(Address { group, plural, name, .. }) = Address::parse(path) else { return };
    let is_creation = method == Method::POST && name.is_empty();
    let mut entry = Entry { group, plural, effect, is_creation, hidden_from: Vec::new() };
    entry.hidden_from = observer(&entry, answer);
    let _ = JOURNAL.try_with(|journal| {
        let mut journal = journal.borrow_mut();
        // Of several versions of one resource only the highest matters.
        if let (Some(last), Effect::Stored(version)) = (journal.last_mut(), &entry.effect)
            && (&last.group, &last.plural) == (&entry.group, &entry.plural)
            && last.hidden_from == entry.hidden_from
            && let Effect::Stored(highest) = &mut last.effect
        {
            *highest = (*highest).max(*version);
            last.is_creation |= is_creation;
        } else {
            journal.push(entry);
        }
    });
}

pub(super) fn is_dry_run(request: &Request<bytes::Bytes>) -> bool {
    let asks = |text: &[u8]| memchr::memmem::find(text, b"dryRun").is_some();
    asks(request.uri().query().unwrap_or_default().as_bytes())
        || (request.method() == Method::DELETE && asks(request.body()))
}

/// A write under way. Unless it is settled, its outcome is recorded as unknown: its caller may drop it.
pub(super) struct Pending<'a> {
    unnoted: Option<(&'a WriteObserver, &'a Request<bytes::Bytes>)>,
    under_way: UnderWay,
}

impl<'a> Pending<'a> {
    pub(super) fn new(
        under_way: UnderWay,
        observer: &'a WriteObserver,
        request: &'a Request<bytes::Bytes>,
    ) -> Self {
        // A dry run answers like a real write, and its effect would be awaited for ever.
        Self { unnoted: (!is_dry_run(request)).then_some((observer, request)), under_way }
    }

    pub(super) fn had_no_effect(mut self) {
        self.under_way.settle();
        self.unnoted = None;
    }

    pub(super) fn succeeded(mut self, json: &[u8]) {
        self.under_way.settle();
        let Some(((observer, request), answer)) =
            self.unnoted.zip(serde_json::from_slice::<Answer<'_>>(json).ok())
        else {
            return;
        };
        self.unnoted = None;
        let note = |effect| note(observer, request.method(), request.uri().path(), effect, json);
        if request.method() == Method::DELETE {
            answer.deleted_uids().into_iter().for_each(|uid| note(Effect::Deleted(uid.into())));
        } else if let Some(version) =
            answer.metadata.resource_version.and_then(|version| version.parse().ok())
        {
            note(Effect::Stored(version));
        }
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if let Some((observer, request)) = self.unnoted {
            note(observer, request.method(), request.uri().path(), Effect::Unknown, &[]);
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity<'a> {
    uid: Option<&'a str>,
    resource_version: Option<&'a str>,
}

/// The object as stored, a Status whose details name it, or the list of a deleted collection.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer<'a> {
    #[serde(borrow)]
    metadata: Identity<'a>,
    /// Left unread until needed, like the next: a custom resource may have fields of these names.
    details: Option<&'a RawValue>,
    items: Option<&'a RawValue>,
}

impl<'a> Answer<'a> {
    fn deleted_uids(&self) -> Vec<&'a str> {
        let named = || serde_json::from_str::<Identity<'a>>(self.details?.get()).ok()?.uid;
        let listed = || serde_json::from_str::<Vec<Self>>(self.items?.get()).ok();
        match self.metadata.uid.or_else(named) {
            Some(uid) => vec![uid],
            None => listed().into_iter().flatten().filter_map(|item| item.metadata.uid).collect(),
        }
    }
}
