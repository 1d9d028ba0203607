//! Pod templates, compared by what they mean and not by how they are spelt.

use serde::Deserialize;
use serde_json::Value;

use super::quantity;
use crate::raw::Raw;

pub(crate) const HASH_LABEL: &str = "pod-template-hash";
/// No vowels and no look-alike digits, so that no generated name spells a word.
pub(super) const NAME_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

/// A workload's `spec.template`, with every field that the server sent.
#[derive(Clone, Debug)]
pub(crate) struct Template(pub(crate) Value);

/// Equal for templates that make the same pods, apart from [`HASH_LABEL`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Digest([u8; 16]);

impl Template {
    pub(crate) fn of(workload: &Raw) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Workload {
            spec: Spec,
        }
        #[derive(Deserialize)]
        struct Spec {
            template: Value,
        }
        workload.read::<Workload>().map(|workload| Self(workload.spec.template))
    }

    pub(crate) fn without_hash(mut self) -> Self {
        if let Some(Value::Object(labels)) = self.0.pointer_mut("/metadata/labels") {
            labels.remove(HASH_LABEL);
        }
        self
    }

    pub(crate) fn digest(self) -> Digest {
        let mut template = self.without_hash().0;
        if let Some(labels) = template.pointer_mut("/metadata/labels")
            && labels.as_object().is_some_and(|labels| labels.is_empty())
        {
            labels.take();
        }
        normalise(&mut template, false);
        let sum = ring::digest::digest(&ring::digest::SHA256, template.to_string().as_bytes());
        Digest(std::array::from_fn(|index| sum.as_ref()[index]))
    }
}

/// Drops nulls, which servers of different versions write differently, and spells quantities one way.
fn normalise(value: &mut Value, is_quantity: bool) {
    match value {
        Value::String(text) if is_quantity => {
            if let Some(nanos) = quantity::nanos(text) {
                *text = format!("{nanos}n");
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| normalise(item, false)),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.sort_keys();
            for (name, field) in fields {
                match name.as_str() {
                    // Their keys are the user's, and mean nothing to us.
                    "labels" | "annotations" | "matchLabels" | "nodeSelector" | "volumeAttributes"
                    | "options" => {
                        field.sort_all_objects();
                    }
                    "limits" | "requests" | "overhead" | "sizeLimit" | "divisor" => normalise(field, true),
                    _ => normalise(field, is_quantity),
                }
            }
        }
        _ => {}
    }
}

impl Digest {
    /// The value of [`HASH_LABEL`], which looks like stock's and differs from it. Revisions are matched by
    /// their templates, so that costs no rollout.
    pub(crate) fn label(self, collisions: i32) -> String {
        let salted = [&self.0[..], &collisions.to_le_bytes()].concat();
        let sum = ring::digest::digest(&ring::digest::SHA256, &salted);
        let number = u32::from_le_bytes(std::array::from_fn(|index| sum.as_ref()[index]));
        spell(&format!("{number:010}"))
    }
}

/// Digits as the characters of generated names.
pub(crate) fn spell(digits: &str) -> String {
    digits.bytes().map(|digit| char::from(NAME_ALPHABET[usize::from(digit) % NAME_ALPHABET.len()])).collect()
}

impl std::fmt::Display for Digest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}
