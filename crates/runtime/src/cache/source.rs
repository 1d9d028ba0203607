//! Which objects a cache holds.

use std::collections::BTreeMap;
use std::fmt;

use kube::core::{Expression, Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use crate::client::{Path, Resource, field_equals};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Source {
    pub(crate) resource: Resource,
    pub(crate) namespace: Option<String>,
    pub(crate) labels: Selector,
    /// Paths, with the values that they must have.
    pub(crate) fields: Vec<(String, String)>,
}

impl From<Resource> for Source {
    fn from(resource: Resource) -> Self {
        Self { resource, namespace: None, labels: Selector::default(), fields: Vec::new() }
    }
}

impl Source {
    pub(crate) fn with_field(mut self, path: &str, value: &str) -> Self {
        self.fields.push((path.into(), value.into()));
        self
    }

    pub(super) fn is_everything(&self) -> bool {
        self.namespace.is_none() && self.labels.selects_all() && self.fields.is_empty()
    }

    pub(super) fn path(&self) -> Path {
        let path = self.resource.collection(self.namespace.as_deref().unwrap_or_default());
        path.query("labelSelector", &self.labels.to_string()).query("fieldSelector", &self.field_selector())
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        if self.namespace.as_deref() == Some("") {
            return Err(format!(
                "the Namespace of a watch of {} is empty; name one, or use `Watch::all`",
                self.resource
            ));
        }
        let all_are = is_safe_to_encode(&self.labels) && self.fields.iter().all(|(path, _)| is_plain(path));
        all_are.then_some(()).ok_or_else(|| {
            format!("cannot watch {self}: labels and paths have only letters, digits and - _ . /")
        })
    }

    /// Whether the server's watch would have `object`. In doubt it says no, so that nobody waits in vain.
    pub(crate) fn selects(&self, object: &Value) -> bool {
        let labels = BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
        let has_field = |(path, wanted): &(String, String)| match path
            .split('.')
            .fold(object, |part, name| &part[name])
        {
            Value::String(text) => text == wanted,
            Value::Null => wanted.is_empty(),
            other => wanted.parse::<Value>().is_ok_and(|wanted| wanted == *other),
        };
        self.namespace.as_ref().is_none_or(|namespace| object["metadata"]["namespace"] == **namespace)
            && self.labels.matches(&labels)
            && self.fields.iter().all(has_field)
    }

    fn field_selector(&self) -> String {
        self.fields.iter().map(|(path, value)| field_equals(path, value)).collect::<Vec<_>>().join(",")
    }
}

/// Whether the text of `selector` means what it does.
///
/// A selector has no quoting, so a comma in a label would silently select something else.
pub fn is_safe_to_encode(selector: &Selector) -> bool {
    selector.clone().into_iter().all(|expression| match &expression {
        Expression::In(key, values) | Expression::NotIn(key, values) => {
            is_plain(key) && values.iter().all(|it| is_plain(it))
        }
        Expression::Equal(key, value) | Expression::NotEqual(key, value) => is_plain(key) && is_plain(value),
        Expression::Exists(key) | Expression::DoesNotExist(key) => is_plain(key),
    })
}

fn is_plain(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
}

/// Names the cache in what a leader leaves for the next.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace.clone().unwrap_or_default();
        let parts = [("?", self.field_selector()), ("#", self.labels.to_string()), ("@", namespace)];
        self.resource.fmt(f)?;
        parts
            .iter()
            .filter(|(_, text)| !text.is_empty())
            .try_for_each(|(sign, text)| write!(f, "{sign}{text}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn source(label: &str) -> Source {
        let labels = Expression::Equal("app".into(), label.into()).into();
        let pods = Source {
            namespace: Some("shop".into()),
            labels,
            ..Resource::new("", "v1", "pods", "Pod").into()
        };
        pods.with_field("spec.nodeName", "a,b=c")
    }

    #[test]
    fn an_object_must_pass_namespace_labels_and_fields() {
        let pod = |namespace, app, node| json!({"metadata": {"namespace": namespace, "labels": {"app": app}}, "spec": {"nodeName": node}});
        let pods = [
            pod("shop", "web", "a,b=c"),
            pod("x", "web", "a,b=c"),
            pod("shop", "x", "a,b=c"),
            pod("shop", "web", "x"),
        ];
        assert_eq!(pods.map(|pod| source("web").selects(&pod)), [true, false, false, false]);
    }

    #[test]
    fn text_cannot_add_to_a_selector() {
        assert_eq!(source("web").to_string(), r"pods?spec.nodeName=a\,b\=c#app=web@shop");
        assert_eq!([source("web"), source("web,x=y")].map(|source| source.validate().is_ok()), [true, false]);
    }
}
