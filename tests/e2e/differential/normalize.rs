//! Erases what cannot be equal on two clusters, and nothing else.
//!
//! | what | becomes |
//! |---|---|
//! | `resourceVersion`, `managedFields` | nothing |
//! | a time | `<time>` |
//! | a UID, wherever it is quoted | `<uid of Kind/name>` |
//! | a generated suffix | `*` |
//! | a template hash | `<image:digest>` of the template that it stands for |
//! | a Service's addresses and node ports; a requester's credential | nothing, since the server draws them |
//! | the time that a change of endpoints took effect, a slice's generation | nothing, since they follow how writes were batched |
//! | a Deployment's `NewReplicaSetCreated`, once it has a new pod | `ReplicaSetUpdated`, which stock gets to unless it meets a conflict |
//! | a certificate | all that it says but its serial number and when it begins |
//! | the message of an autoscaler's condition, or of a failure | nothing, since we word them ourselves |
//! | a legacy token | its header and claims; the signature is random, so a scenario tries the token instead |
//!
//! Conditions are a map in the form of a list, so they are sorted by type. Finalizers, taints, endpoints and attached volumes are sets, and are sorted too.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::side::text;

const HASH_LABEL: &str = "pod-template-hash";
const SUFFIX_ALPHABET: &str = "bcdfghjklmnpqrstvwxz2456789";
const OUR_WORDS: [&str; 3] = ["SyncFailed", "SignerValidationFailure", "Terminating"];
const SETS: [&str; 8] = [
    "finalizers",
    "taints",
    "subsets",
    "addresses",
    "notReadyAddresses",
    "endpoints",
    "ports",
    "volumesAttached",
];
const SUFFIX_LENGTH: usize = 5;
/// The API server's admission generates this volume's name.
const TOKEN_VOLUME_PREFIX: &str = "kube-api-access-";

/// Remembers what it has seen, since references outlive the objects that they name.
#[derive(Clone, Default)]
pub struct Normalizer {
    uids: BTreeMap<String, String>,
    hashes: BTreeMap<String, String>,
    /// The first hash for each owner's UID and alias.
    revisions: BTreeMap<(String, String), String>,
    prefixes: BTreeSet<String>,
    namespace: Option<String>,
    keeps_dates: bool,
}

impl Normalizer {
    /// For comparing one Namespace with another. It becomes `{ns}`.
    pub fn erase_namespace(&mut self, namespace: &str) {
        self.namespace = Some(namespace.into());
    }

    /// A time that is more than a day from now keeps its date, since no clock made it.
    pub fn keep_dates(&mut self) {
        self.keeps_dates = true;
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
                let mut template = template.clone();
                self.walk(&mut template);
                let mut alias = hash_alias(template);
                // After a collision, one Deployment has had two ReplicaSets for a template.
                let owner = text(&metadata["ownerReferences"][0]["uid"]);
                if self.revisions.entry((owner.into(), alias.clone())).or_insert(hash.into()) != hash {
                    alias.push('\'');
                }
                self.hashes.entry(hash.into()).or_insert(alias);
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
            for condition in
                conditions.iter_mut().filter(|it| is_autoscaler || OUR_WORDS.contains(&text(&it["reason"])))
            {
                condition["message"].take();
            }
        }
        settle_progress(&mut object);
        settle_recreation(&mut object);
        self.erase_chance(&mut object);
        self.walk(&mut object);
        object
    }

    fn erase_chance(&self, object: &mut Value) {
        let pointers: &[_] = match text(&object["kind"]) {
            "Service" => &["/spec/clusterIP", "/spec/clusterIPs", "/spec/healthCheckNodePort"],
            "CertificateSigningRequest" => &["/spec/extra"],
            "EndpointSlice" => &["/metadata/generation"],
            // It is a digest of the node's name, which holds the Namespace's.
            "VolumeAttachment" if self.namespace.is_some() => &["/metadata/name", "/metadata/uid"],
            _ => &[],
        };
        for pointer in pointers {
            object.pointer_mut(pointer).into_iter().for_each(|value| *value = "<erased>".into());
        }
        for port in object.pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten() {
            port.get_mut("nodePort").into_iter().for_each(|value| *value = "<erased>".into());
        }
        // Which range a node gets depends on the other scenarios' nodes. Its size does not.
        for pointer in ["/spec/podCIDR", "/spec/podCIDRs/0", "/spec/podCIDRs/1"] {
            if let Some(range) = object.pointer_mut(pointer) {
                *range = format!("<range>/{}", text(range).rsplit('/').next().unwrap()).into();
            }
        }
        // Stock drops it when it reuses a mirrored slice.
        if object["kind"] == "EndpointSlice" {
            object["metadata"]["generateName"].take();
        }
        if let Some(annotations) = object["metadata"]["annotations"].as_object_mut() {
            annotations.remove("endpoints.kubernetes.io/last-change-trigger-time");
        }
        if object["metadata"]["annotations"] == json!({}) {
            object["metadata"]["annotations"].take();
        }
        if let Some(certificate) = object.pointer_mut("/status/certificate") {
            *certificate = describe_certificate(text(certificate));
        }
    }

    fn walk(&self, value: &mut Value) {
        match value {
            Value::String(string) => *string = self.text(string),
            Value::Array(items) => items.iter_mut().for_each(|item| self.walk(item)),
            Value::Object(fields) => {
                fields.remove("resourceVersion");
                fields.values_mut().for_each(|field| self.walk(field));
                let sets = fields
                    .iter_mut()
                    .filter(|(name, _)| SETS.contains(&name.as_str()))
                    .filter_map(|(_, set)| set.as_array_mut());
                sets.for_each(|set| {
                    set.sort_by_cached_key(|item| (item["key"].to_string(), item.to_string()))
                });
            }
            _ => {}
        }
    }

    pub fn text(&self, text: &str) -> String {
        if text.starts_with(|c: char| c.is_ascii_digit())
            && let Ok(time) = text.parse::<jiff::Timestamp>()
        {
            let is_far = || jiff::Timestamp::now().duration_since(time).abs().as_hours() > 24;
            return if self.keeps_dates && is_far() {
                time.strftime("%F").to_string()
            } else {
                "<time>".into()
            };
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

/// Stock misses the first new pod as progress if one of its status writes meets a conflict.
fn settle_progress(object: &mut Value) {
    let has_new_pods = object["kind"] == "Deployment" && object["status"]["updatedReplicas"].is_i64();
    let conditions = object.pointer_mut("/status/conditions").and_then(Value::as_array_mut);
    for condition in conditions.filter(|_| has_new_pods).into_iter().flatten() {
        if let Some(name) = text(&condition["message"]).strip_prefix("Created new replica set ") {
            condition["message"] = format!("ReplicaSet {name} is progressing.").into();
            condition["reason"] = "ReplicaSetUpdated".into();
        }
    }
}

/// While `Recreate` waits for the old pods, stock may still report the rollout before it.
fn settle_recreation(object: &mut Value) {
    let is_waiting =
        object["spec"]["strategy"]["type"] == "Recreate" && object["status"]["updatedReplicas"].is_null();
    let message = format!("Deployment {} is progressing.", object["metadata"]["name"]);
    let is_wanted = object["spec"]["replicas"] != 0;
    let conditions = object.pointer_mut("/status/conditions").and_then(Value::as_array_mut);
    for condition in conditions.filter(|_| is_waiting && is_wanted).into_iter().flatten() {
        if condition["reason"] == "NewReplicaSetAvailable" {
            (condition["reason"], condition["message"]) =
                ("ReplicaSetUpdated".into(), message.as_str().into());
        }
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

fn describe_certificate(data: &str) -> Value {
    let (_, pem) = x509_parser::pem::parse_x509_pem(&BASE64_STANDARD.decode(data).unwrap()).unwrap();
    let it = pem.parse_x509().unwrap();
    let extensions = it.extensions().iter().map(|it| format!("{} {} {:02x?}", it.oid, it.critical, it.value));
    json!({
        "subject": format!("{:02x?}", it.subject().as_raw()), "issuer": it.issuer().to_string(), "key": format!("{:02x?}", it.public_key().raw),
        "seconds": it.validity().not_after.timestamp() - it.validity().not_before.timestamp(),
        "algorithm": it.signature_algorithm.algorithm.to_string(), "extensions": Value::from_iter(extensions),
    })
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
