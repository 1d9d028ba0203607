//! Every scenario's objects, kept current by one watch for each kind. Waiting for rest costs the server nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{Server, Slot};
use crate::differential::{Normalizer, World, text};
use crate::generated::allowed;
use crate::generated::kind::Kind;
use crate::harness::{Check, ensure, eventually};

/// A scenario with more changes than this since its last step is in a loop.
const RESTLESS: usize = 300;

pub struct Mirror {
    shared: Arc<Shared>,
    watches: Mutex<JoinSet<()>>,
}

struct Shared {
    server: Server,
    slots: Mutex<Vec<Holdings>>,
}

/// What one scenario has.
#[derive(Clone)]
pub struct Holdings {
    /// By kind and name.
    objects: BTreeMap<(Kind, String), Entry>,
    /// By `uid:Kind/name`.
    pub uids: BTreeMap<String, String>,
    /// Of all objects that ever existed.
    lives: BTreeSet<(Kind, String)>,
    normalizer: Normalizer,
    changes: usize,
    pub changed_at: Instant,
}

#[derive(Clone)]
struct Entry {
    raw: Arc<Value>,
    normal: Option<Arc<str>>,
}

/// A scenario's state in the form that is compared.
#[derive(Clone, Default, PartialEq)]
pub struct View {
    objects: Vec<Arc<str>>,
    creations: BTreeMap<String, usize>,
}

impl View {
    pub fn world(&self) -> World {
        World::new(self.objects.iter().map(|it| it.parse().unwrap()), &self.creations)
    }
}

impl Mirror {
    pub fn new(server: Server, slots: usize) -> Self {
        let slots = Mutex::new((0..slots).map(|it| Holdings::new(Slot(it))).collect());
        Self { shared: Arc::new(Shared { server, slots }), watches: Mutex::default() }
    }

    /// Lists everything anew, and watches from there.
    pub async fn follow(&self) {
        self.stop();
        let shared = &self.shared;
        let list = async |kind: &Kind| {
            eventually(&format!("{kind:?}s are listed"), async || shared.list(*kind).await).await
        };
        for (kind, version) in Kind::served().zip(join_all(Kind::served().map(list)).await) {
            self.watches.lock().spawn(shared.clone().follow(*kind, version));
        }
    }

    pub fn stop(&self) {
        *self.watches.lock() = JoinSet::new();
    }

    pub fn with<T>(&self, slot: Slot, read: impl FnOnce(&mut Holdings) -> T) -> T {
        read(&mut self.shared.slots.lock()[slot.0])
    }

    /// When a scenario that is not restless last changed.
    pub fn changed_at(&self) -> Option<Instant> {
        self.shared.slots.lock().iter().filter(|it| !it.is_restless()).map(|it| it.changed_at).max()
    }

    /// All that is remembered, to go back to when etcd does.
    pub fn save(&self) -> Vec<Holdings> {
        self.shared.slots.lock().clone()
    }

    pub fn load(&self, saved: Vec<Holdings>) {
        *self.shared.slots.lock() = saved;
    }
}

impl Shared {
    async fn follow(self: Arc<Self>, kind: Kind, mut version: String) {
        loop {
            if self.watch(kind, &mut version).await.is_err() {
                tokio::time::sleep(Duration::from_millis(200)).await;
                version = self.list(kind).await.unwrap_or(version);
            }
        }
    }

    async fn list(&self, kind: Kind) -> Check<String> {
        let mut list = self.server.get(&kind.collection(None)).await?;
        let mut present = BTreeSet::new();
        for mut object in std::mem::take(list["items"].as_array_mut().ok_or("no items")?) {
            (object["apiVersion"], object["kind"]) = (kind.api_version().into(), kind.name().into());
            present.insert(text(&object["metadata"]["uid"]).to_owned());
            self.put(kind, object);
        }
        let listed = text(&list["metadata"]["resourceVersion"]);
        let is_gone = |raw: &Value| {
            !present.contains(text(&raw["metadata"]["uid"])) && version(raw) <= listed.parse().unwrap()
        };
        for holdings in self.slots.lock().iter_mut() {
            holdings.objects.retain(|key, entry| key.0 != kind || !is_gone(&entry.raw));
        }
        Ok(listed.into())
    }

    async fn watch(&self, kind: Kind, version: &mut String) -> Check {
        let (path, from) = (kind.collection(None), version.clone());
        let mut lines = pin!(self.server.watch(&path, &from).await?);
        while let Some(line) = lines.next().await {
            let mut event: Value = line?.parse()?;
            let object = event["object"].take();
            ensure!(event["type"] != "ERROR", "{object}");
            *version = text(&object["metadata"]["resourceVersion"]).into();
            match Slot::of(&object) {
                Some(slot) if event["type"] == "DELETED" => self.slots.lock()[slot.0].remove(kind, &object),
                _ => self.put(kind, object),
            }
        }
        Ok(())
    }

    fn put(&self, kind: Kind, object: Value) {
        let mut slots = self.slots.lock();
        if let Some(slot) = Slot::of(&object) {
            slots[slot.0].put(kind, object);
        } else if kind == Kind::ConfigMap && object["metadata"]["name"] == "cluster-info" {
            for (index, holdings) in slots.iter_mut().enumerate() {
                holdings.put_signature(&object, Slot(index));
            }
        }
    }
}

fn version(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"]).parse().unwrap_or(0)
}

fn key(kind: Kind, object: &Value) -> (Kind, String) {
    (kind, text(&object["metadata"]["name"]).into())
}

impl Holdings {
    fn new(slot: Slot) -> Self {
        let mut normalizer = Normalizer::default();
        normalizer.erase_namespace(&slot.to_string());
        normalizer.keep_dates();
        Self {
            objects: BTreeMap::new(),
            uids: BTreeMap::new(),
            lives: BTreeSet::new(),
            normalizer,
            changes: 0,
            changed_at: Instant::now(),
        }
    }

    /// An answer to a write may come before or after its event.
    pub fn put(&mut self, kind: Kind, mut object: Value) {
        let (key, uid) = (key(kind, &object), text(&object["metadata"]["uid"]).to_owned());
        if self.objects.get(&key).is_some_and(|known| version(&known.raw) >= version(&object)) {
            return;
        }
        object["metadata"].as_object_mut().unwrap().remove("managedFields");
        if self.lives.insert((kind, uid.clone())) {
            self.normalizer.learn(std::slice::from_ref(&object));
            self.uids.insert(kind.uid(&key.1), uid);
        }
        self.objects.insert(key, Entry { raw: Arc::new(object), normal: None });
        self.note_change();
    }

    /// All tokens sign one ConfigMap, so a scenario sees only its own key of it.
    fn put_signature(&mut self, info: &Value, slot: Slot) {
        let (key, signature) = (key(Kind::ConfigMap, info), &info["data"][format!("jws-kubeconfig-{slot}")]);
        if self.objects.get(&key).map_or(&Value::Null, |it| &it.raw["data"]["signature"]) == signature {
            return;
        }
        self.objects.remove(&key);
        if !signature.is_null() {
            let metadata = json!({"name": key.1, "uid": info["metadata"]["uid"]});
            let part =
                json!({"kind": Kind::ConfigMap, "metadata": metadata, "data": {"signature": signature}});
            self.normalizer.learn(std::slice::from_ref(&part));
            self.objects.insert(key, Entry { raw: Arc::new(part), normal: None });
        }
        self.note_change();
    }

    fn remove(&mut self, kind: Kind, object: &Value) {
        let key = key(kind, object);
        if self.objects.get(&key).is_some_and(|known| version(&known.raw) <= version(object)) {
            self.objects.remove(&key);
        }
        self.note_change();
    }

    fn note_change(&mut self) {
        (self.changes, self.changed_at) = (self.changes + 1, Instant::now());
    }

    pub fn begin_step(&mut self) {
        (self.changes, self.changed_at) = (0, Instant::now());
    }

    pub fn is_restless(&self) -> bool {
        self.changes > RESTLESS
    }

    pub fn raw(&self) -> impl Iterator<Item = (Kind, &Value)> {
        self.objects.iter().map(|(key, entry)| (key.0, &*entry.raw))
    }

    /// Each object's normalized text, and the object, in an order that is the same on both clusters.
    pub fn all(&mut self, kind: Option<Kind>) -> Vec<(Arc<str>, Arc<Value>)> {
        let wanted = self.objects.iter_mut().filter(|(key, _)| kind.is_none_or(|kind| kind == key.0));
        let mut all = Vec::from_iter(wanted.map(|(key, Entry { raw, normal })| {
            let normal = normal.get_or_insert_with(|| {
                let mut object = self.normalizer.object(Value::clone(raw));
                allowed::erase(key.0, &mut object);
                object.to_string().into()
            });
            (normal.clone(), raw.clone())
        }));
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all
    }

    /// An object may have been normalized before the one that it names was seen.
    pub fn forget_normalized(&mut self) {
        self.objects.values_mut().for_each(|entry| entry.normal = None);
    }

    pub fn view(&mut self) -> View {
        let mut creations = BTreeMap::new();
        // Stock may replace a slice where it could have kept it, and races with the server to remove an Endpoints.
        for (kind, _) in
            self.lives.iter().filter(|it| ![Kind::EndpointSlice, Kind::Endpoints].contains(&it.0))
        {
            *creations.entry(kind.resource().into()).or_default() += 1;
        }
        View { objects: self.all(None).into_iter().map(|it| it.0).collect(), creations }
    }

    pub fn normalized(&self, text: &str) -> String {
        self.normalizer.text(text)
    }
}
