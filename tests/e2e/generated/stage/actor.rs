//! Takes one scenario's steps on one cluster.

use std::cell::Cell;
use std::sync::Arc;

use http::Method;
use serde_json::{Value, json};

use super::confine::{confine, is_affordable};
use super::{Slot, Stage};
use crate::differential::text;
use crate::generated::kind::{Kind, Scope};
use crate::generated::script::{Action, Deletion, Edit, Part, Target, Which};
use crate::harness::{eventually, holds};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Real,
    DryRun,
}

pub struct Actor<'a> {
    pub(super) stage: &'a Stage,
    pub(super) slot: Slot,
    pub(super) last_written: Cell<Option<String>>,
}

impl Actor<'_> {
    /// False if the action has no target, or is refused.
    pub async fn perform(&self, action: &Action, mode: Mode) -> bool {
        let has_acted = self.attempt(action, mode).await;
        if mode == Mode::Real && !has_acted {
            self.stage.void_steps.lock().push(self.slot);
        }
        has_acted
    }

    async fn attempt(&self, action: &Action, mode: Mode) -> bool {
        match action {
            Action::Start => true,
            Action::Create { object, edits } => {
                let Some(object) = self.edited(self.filled(object), edits) else { return false };
                let namespace =
                    object["metadata"]["namespace"].as_str().map_or(self.slot.to_string(), String::from);
                self.write(Method::POST, &Kind::of(&object).collection(Some(&namespace)), &object, mode).await
            }
            Action::Update { target, part, edits } => {
                let Some((_, known)) = self.resolve(target) else { return false };
                let Some(object) = self.edited(Value::clone(&known), edits) else { return false };
                let subresource = match part {
                    Part::Object => "",
                    Part::Status => "/status",
                    Part::Approval => "/approval",
                };
                self.last_written.set(Some(path(&known)));
                self.write(Method::PUT, &format!("{}{subresource}", path(&known)), &object, mode).await
            }
            Action::Delete { target, how } => match self.resolve(target) {
                Some((_, known)) => mode == Mode::DryRun || self.delete(&known, *how).await,
                None => false,
            },
            Action::Kubelet { pod, report } => {
                let pods =
                    pod.as_ref().map_or_else(|| self.all(Kind::Pod), |it| Vec::from_iter(self.resolve(it)));
                let mut has_acted = false;
                for (_, pod) in pods {
                    has_acted |= self.report(&pod, *report, mode).await;
                }
                has_acted
            }
        }
    }

    /// Waits until the mirror shows the last write that was answered, for steps that no rest separates.
    pub async fn catch_up(&self) {
        let Some(path) = self.last_written.take() else { return };
        let stored =
            self.stage.server.get(&path).await.ok().map(|it| it["metadata"]["resourceVersion"].clone());
        eventually(&format!("the mirror shows {path}"), async || {
            let known = self.stage.mirror.with(self.slot, |it| {
                it.raw()
                    .find(|it| self::path(it.1) == path)
                    .map(|it| it.1["metadata"]["resourceVersion"].clone())
            });
            // The server's own controllers may write it again.
            holds!(
                known.as_ref().map(number) >= stored.as_ref().map(number)
                    && known.is_some() == stored.is_some()
            )
        })
        .await;
    }

    /// Deletes the Namespace, and all that is outside it.
    pub async fn clear(&self) {
        for kind in Kind::served().filter(|it| it.scope() == Scope::Cluster) {
            for (_, object) in self.all(*kind) {
                self.delete(&object, Deletion::Background).await;
            }
        }
    }

    /// The object in its normalized form.
    pub fn find(&self, target: &Target) -> Option<Value> {
        self.resolve(target).map(|(normal, _)| normal.parse().unwrap())
    }

    pub fn kinds(&self) -> Vec<Kind> {
        let mut kinds = self.stage.mirror.with(self.slot, |it| Vec::from_iter(it.raw().map(|it| it.0)));
        kinds.dedup();
        kinds
    }

    fn all(&self, kind: Kind) -> Vec<(Arc<str>, Arc<Value>)> {
        self.stage.mirror.with(self.slot, |it| it.all(Some(kind)))
    }

    fn resolve(&self, Target(kind, which): &Target) -> Option<(Arc<str>, Arc<Value>)> {
        let all = self.all(*kind);
        match which {
            Which::Named(name) => all.into_iter().find(|it| it.1["metadata"]["name"] == self.slot.fill(name)),
            Which::Nth(index) => all.get(index.checked_rem(all.len())?).cloned(),
        }
    }

    fn filled(&self, value: &Value) -> Value {
        let mut text = self.slot.fill(&value.to_string());
        if text.contains("\"uid:") {
            for (name, uid) in self.stage.mirror.with(self.slot, |it| it.uids.clone()) {
                text = text.replace(&format!("\"{name}\""), &format!("\"{uid}\""));
            }
        }
        text.parse().unwrap()
    }

    fn edited(&self, mut object: Value, edits: &[Edit]) -> Option<Value> {
        edits.iter().for_each(|Edit(pointer, value)| {
            Edit(self.slot.fill(pointer), self.filled(value)).apply(&mut object)
        });
        confine(&mut object, self.slot);
        is_affordable(&object).then_some(object)
    }

    pub(super) async fn delete(&self, object: &Value, how: Deletion) -> bool {
        let mut options = match how {
            Deletion::Background => json!({"propagationPolicy": "Background"}),
            Deletion::Foreground => json!({"propagationPolicy": "Foreground"}),
            Deletion::Orphan => json!({"propagationPolicy": "Orphan"}),
            Deletion::Forced => json!({"propagationPolicy": "Background", "gracePeriodSeconds": 0}),
        };
        // A quota stops counting a pod when its grace period ends.
        if Kind::of(object) == Kind::Pod && how != Deletion::Forced {
            options["gracePeriodSeconds"] = 7200.into();
        }
        self.last_written.set(Some(path(object)));
        self.stage.server.send(Method::DELETE, &path(object), &options).await.is_ok()
    }

    async fn write(&self, method: Method, path: &str, object: &Value, mode: Mode) -> bool {
        let query = if mode == Mode::DryRun { "?dryRun=All" } else { "" };
        match self.stage.server.send(method.clone(), &format!("{path}{query}"), object).await {
            // The next step may name it before its event has come.
            Ok(stored) if mode == Mode::Real && method == Method::POST => {
                self.stage.mirror.with(self.slot, |it| it.put(Kind::of(&stored), stored));
                true
            }
            Ok(_) => true,
            Err(kube::Error::Api(_)) => false,
            // Some objects make the validation panic, and the server then drops the connection.
            Err(kube::Error::Service(_)) if mode == Mode::DryRun => false,
            Err(error) => panic!("{method} {path}: {error}"),
        }
    }
}

pub(super) fn path(object: &Value) -> String {
    let (kind, metadata) = (Kind::of(object), &object["metadata"]);
    let namespace = metadata["namespace"].as_str().filter(|_| kind.scope() == Scope::Namespaced);
    format!("{}/{}", kind.collection(namespace), text(&metadata["name"]))
}

fn number(version: &Value) -> u64 {
    text(version).parse().unwrap()
}
