//! Erases what cannot be equal on two clusters, and nothing else.
//!
//! | what | becomes |
//! |---|---|
//! | `resourceVersion`, `managedFields` | nothing |
//! | a time | `<time>` |
//! | a UID, wherever it is quoted | `<uid of Kind/name>` |
//! | a generated suffix | `*` |
//! | a template hash | `<image:digest>` of the template that it stands for |
//! | the message of an autoscaler's condition, or of a budget's failure | nothing, since we word them ourselves |
//! | a legacy token | its header and claims; the signature is random, so a scenario tries the token instead |
//!
//! Conditions are a map in the form of a list, so they are sorted by type.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::side::text;

const HASH_LABEL: &str = "pod-template-hash";
const SUFFIX_ALPHABET: &str = "bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH: usize = 5;
/// The API server's admission generates this volume's name.
const TOKEN_VOLUME_PREFIX: &str = "kube-api-access-";

/// Remembers what it has seen, since references outlive the objects that they name.
#[derive(Default)]
pub struct Normalizer {
    uids: BTreeMap<String, String>,
    hashes: BTreeMap<String, String>,
    prefixes: BTreeSet<String>,
    namespace: Option<String>,
}

impl Normalizer {
    /// For comparing one Namespace with another. It becomes `{ns}`.
    pub fn erase_namespace(&mut self, namespace: &str) {
        self.namespace = Some(namespace.into());
    }

    pub fn learn(&mut self, objects: &[Value]) {
        for object in objects.iter().filter(|object| object["kind"] != "Event") {
            let (kind, metadata) = (text(&object["kind"]), &object["metadata"]);
            let name = text(&metadata["name"]);
            if !self.uids.contains_key(text(&metadata["uid"])) {
                let mut alias = format!("<uid of {kind}/{name}>");
                // A reference to an earlier object of the same name is a different reference.
                while self.uids.values().any(|known| *known == alias) {
                    alias.push('\'');
                }
                self.uids.insert(text(&metadata["uid"]).into(), alias);
            }
            self.prefixes.extend(metadata["generateName"].as_str().map(String::from));

            let template = &object["spec"]["template"];
            if template.is_object() {
                // Messages name pods whose creation failed.
                self.prefixes.insert(format!("{name}-"));
            }
            if let Some(hash) = template["metadata"]["labels"][HASH_LABEL].as_str() {
                self.hashes.entry(hash.into()).or_insert_with(|| hash_alias(template.clone()));
            }
            // A DaemonSet's. The hashes of a StatefulSet are stock's own.
            if let Some(hash) = metadata["labels"]["controller-revision-hash"].as_str()
                && kind == "ControllerRevision"
            {
                let mut template = object["data"]["spec"]["template"].clone();
                self.walk(&mut template);
                self.hashes.entry(hash.into()).or_insert_with(|| hash_alias(template));
            }
        }
    }

    pub fn object(&self, mut object: Value) -> Value {
        let metadata = object["metadata"].as_object_mut().unwrap();

        metadata.remove("managedFields");
        if object["type"] == "kubernetes.io/service-account-token"
            && let Some(token) = object.pointer_mut("/data/token")
            && let Some(decoded) = decode_token(text(token))
        {
            *token = decoded;
        }
        let is_autoscaler = object["kind"] == "HorizontalPodAutoscaler";
        if let Some(conditions) = object.pointer_mut("/status/conditions").and_then(Value::as_array_mut) {
            conditions.sort_by_key(|condition| condition["type"].to_string());
            for condition in conditions.iter_mut().filter(|it| is_autoscaler || it["reason"] == "SyncFailed")
            {
                condition["message"].take();
            }
        }
        self.walk(&mut object);
        object
    }

    fn walk(&self, value: &mut Value) {
        match value {
            Value::String(string) => *string = self.text(string),
            Value::Array(items) => items.iter_mut().for_each(|item| self.walk(item)),
            Value::Object(fields) => {
                fields.remove("resourceVersion");
                fields.values_mut().for_each(|field| self.walk(field));
            }
            _ => {}
        }
    }

    pub fn text(&self, text: &str) -> String {
        if text.parse::<jiff::Timestamp>().is_ok() {
            return "<time>".into();
        }
        // An alias can hold a generated name, and a generated name a hash: hence this order.
        let mut text = self.uids.get(text).map_or(text, String::as_str).to_owned();
        for prefix in self.prefixes.iter().map(String::as_str).chain([TOKEN_VOLUME_PREFIX]) {
            if text.contains(prefix) {
                text = erase_suffixes(&text, prefix);
            }
        }
        for (hash, alias) in &self.hashes {
            text = text.replace(hash, alias);
        }
        if let Some(namespace) = &self.namespace {
            text = text.replace(namespace, "{ns}").replace(&BASE64_STANDARD.encode(namespace), "{ns}");
        }
        text
    }
}

fn hash_alias(mut template: Value) -> String {
    template["metadata"]["labels"][HASH_LABEL].take();
    let mut digest = DefaultHasher::new();
    template.to_string().hash(&mut digest);
    format!("<{}:{:04x}>", text(&template["spec"]["containers"][0]["image"]), digest.finish() as u16)
}

fn erase_suffixes(text: &str, prefix: &str) -> String {
    let mut parts = text.split(prefix);
    let mut erased = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let word = part.find(|c: char| !c.is_ascii_alphanumeric() && c != '-').unwrap_or(part.len());
        let generated = word == SUFFIX_LENGTH && part[..word].chars().all(|c| SUFFIX_ALPHABET.contains(c));
        erased.push_str(prefix);
        erased.extend(if generated { ["*", &part[word..]] } else { ["", part] });
    }
    erased
}

fn decode_token(data: &str) -> Option<Value> {
    let token = String::from_utf8(BASE64_STANDARD.decode(data).ok()?).ok()?;
    let mut parts = token.split('.').map(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
    let mut next = || serde_json::from_slice::<Value>(&parts.next()??).ok();
    Some(json!({"header": next()?, "claims": next()?}))
}

#[test]
fn only_generated_parts_of_names_are_erased() {
    let template = json!({"metadata": {"labels": {HASH_LABEL: "5d8f7c9b64"}}, "spec": {"containers": [{"image": "v1"}]}});
    let mut normalizer = Normalizer::default();
    normalizer.learn(&[
        json!({"kind": "ReplicaSet", "metadata": {"name": "web-5d8f7c9b64", "uid": "a"}, "spec": {"template": template}}),
        json!({"kind": "Secret", "metadata": {"name": "key", "uid": "b"}}),
        json!({"kind": "Secret", "metadata": {"name": "key", "uid": "c"}}),
    ]);
    let alias = hash_alias(template);

    assert_eq!(
        normalizer.text("pod \"web-5d8f7c9b64-x2x9z\" failed"),
        format!("pod \"web-{alias}-*\" failed")
    );
    assert_eq!(normalizer.text("web-5d8f7c9b64-x2x9zz"), format!("web-{alias}-x2x9zz"));
    assert_eq!(normalizer.text("other-x2x9z"), "other-x2x9z");
    assert_ne!(normalizer.text("b"), normalizer.text("c"));
}
