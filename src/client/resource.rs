//! API resources and the URL paths that name their objects.

use std::fmt::{self, Write};
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// Names may hold nearly anything (a Role may be called `a?b#c`), so all but these is escaped.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// One kind of object at one API version.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Resource {
    pub(crate) group: Arc<str>,
    pub(crate) version: Arc<str>,
    pub(crate) plural: Arc<str>,
    pub(crate) kind: Arc<str>,
}

impl Resource {
    pub(crate) fn new(group: &str, version: &str, plural: &str, kind: &str) -> Self {
        Self { group: group.into(), version: version.into(), plural: plural.into(), kind: kind.into() }
    }

    pub(crate) fn of<K: kube::Resource<DynamicType = ()>>() -> Self {
        Self::new(&K::group(&()), &K::version(&()), &K::plural(&()), &K::kind(&()))
    }

    pub(crate) fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.to_string()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    /// The objects in `namespace`; all of them if it is empty.
    pub(crate) fn collection(&self, namespace: &str) -> Path {
        let root =
            if self.group.is_empty() { Path::root("api") } else { Path::root("apis").join(&self.group) };
        let path = root.join(&self.version);
        let path = if namespace.is_empty() { path } else { path.join("namespaces").join(namespace) };
        path.join(&self.plural)
    }

    pub(crate) fn object(&self, namespace: &str, name: &str) -> Path {
        self.collection(namespace).join(name)
    }
}

/// As kubectl spells it: `pods`, `deployments.apps`.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.group.is_empty() {
            f.write_str(&self.plural)
        } else {
            write!(f, "{}.{}", self.plural, self.group)
        }
    }
}

/// A path and query in which every part is escaped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Path(String);

impl Path {
    pub(crate) fn root(segment: &str) -> Self {
        Self(String::with_capacity(128)).join(segment)
    }

    pub(crate) fn join(mut self, segment: &str) -> Self {
        let _ = write!(self.0, "/{}", utf8_percent_encode(segment, ESCAPED));
        self
    }

    /// Adds a query parameter, unless `value` is empty.
    pub(crate) fn query(mut self, key: &'static str, value: &str) -> Self {
        if !value.is_empty() {
            let separator = if self.0.contains('?') { '&' } else { '?' };
            let _ = write!(self.0, "{separator}{key}={}", utf8_percent_encode(value, ESCAPED));
        }
        self
    }

    /// Narrows a collection to one name. Unlike a GET, this needs only `list` or `watch` permission.
    pub(crate) fn named(self, name: &str) -> Self {
        self.query("fieldSelector", &field_equals("metadata.name", name))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

/// Whether `name` stays one part of a path. The server decodes a path before it splits it, so escaping is not enough.
pub(crate) fn is_segment(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '%'])
}

/// One term of a field selector, in which `value` stays text.
pub(crate) fn field_equals(path: &str, value: &str) -> String {
    format!("{path}={}", value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\="))
}

/// What a request path is about. The parts that it lacks are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) namespace: String,
    pub(crate) plural: String,
    pub(crate) name: String,
    pub(crate) subresource: String,
}

impl Address {
    pub(crate) fn parse(path: &str) -> Option<Self> {
        let segments: Vec<_> = path.split('?').next()?.split('/').skip(1).collect();
        let (group, version, rest) = match &segments[..] {
            ["api", version, rest @ ..] => ("", version, rest),
            ["apis", group, version, rest @ ..] => (*group, version, rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", _, "status" | "finalize"] if group.is_empty() => ("", rest),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let text = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let [name, subresource] = [1, 2].map(|at| text(rest.get(at).unwrap_or(&"")));
        let [group, version, namespace, plural] = [group, version, namespace, rest.first()?].map(text);
        Some(Self { group, version, namespace, plural, name, subresource })
    }

    pub(crate) fn collection(&self) -> Path {
        Resource::new(&self.group, &self.version, &self.plural, "").collection(&self.namespace)
    }
}
