//! API resources and the URL paths that name their objects.

use std::fmt::{self, Write};
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// Names may hold nearly anything (a Role may be called `a?b#c`), so all but these is escaped.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// One kind of object at one API version.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Resource {
    /// Empty for the core group.
    pub group: Arc<str>,
    /// Such as `v1`.
    pub version: Arc<str>,
    /// Its name in paths, such as `pods`.
    pub plural: Arc<str>,
    /// Such as `Pod`.
    pub kind: Arc<str>,
}

impl Resource {
    /// A resource that is known only at run time.
    pub fn new(group: &str, version: &str, plural: &str, kind: &str) -> Self {
        Self { group: group.into(), version: version.into(), plural: plural.into(), kind: kind.into() }
    }

    /// The resource of a type.
    pub fn of<K: kube::Resource<DynamicType = ()>>() -> Self {
        Self::new(&K::group(&()), &K::version(&()), &K::plural(&()), &K::kind(&()))
    }

    /// As in a manifest: `v1`, `apps/v1`.
    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.to_string()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    /// The objects in `namespace`; all of them if it is empty.
    pub fn collection(&self, namespace: &str) -> Path {
        let root =
            if self.group.is_empty() { Path::root("api") } else { Path::root("apis").join(&self.group) };
        let path = root.join(&self.version);
        let path = if namespace.is_empty() { path } else { path.join("namespaces").join(namespace) };
        path.join(&self.plural)
    }

    /// One object. The Namespace is empty for a cluster-scoped one.
    pub fn object(&self, namespace: &str, name: &str) -> Path {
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
pub struct Path(String);

impl Path {
    /// A path of one segment, such as `version`.
    pub fn root(segment: &str) -> Self {
        Self(String::with_capacity(128)).join(segment)
    }

    /// Adds a segment, such as `status`.
    pub fn join(mut self, segment: &str) -> Self {
        let _ = write!(self.0, "/{}", utf8_percent_encode(segment, ESCAPED));
        self
    }

    /// Adds a query parameter, unless `value` is empty.
    pub fn query(mut self, key: &'static str, value: &str) -> Self {
        if !value.is_empty() {
            let separator = if self.0.contains('?') { '&' } else { '?' };
            let _ = write!(self.0, "{separator}{key}={}", utf8_percent_encode(value, ESCAPED));
        }
        self
    }

    /// Narrows a collection to the objects in which a field has this value.
    pub fn with_field(self, path: &str, value: &str) -> Self {
        self.query("fieldSelector", &field_equals(path, value))
    }

    /// Narrows a collection to one name. Unlike a GET, this needs only `list` or `watch` permission.
    pub(crate) fn named(self, name: &str) -> Self {
        self.with_field("metadata.name", name)
    }

    /// Whether `name` stays one segment. The server decodes a path before it splits it, so escaping is not enough.
    pub fn is_segment(name: &str) -> bool {
        !matches!(name, "" | "." | "..") && !name.contains(['/', '%'])
    }

    /// The escaped text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// One term of a field selector, in which `value` stays text.
pub(crate) fn field_equals(path: &str, value: &str) -> String {
    format!("{path}={}", value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\="))
}

/// What a request path is about. The parts that it lacks are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub struct Address {
    pub group: String,
    pub version: String,
    pub namespace: String,
    pub plural: String,
    pub name: String,
    pub subresource: String,
}

impl Address {
    pub fn parse(path: &str) -> Option<Self> {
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

    /// With its subresource, as in RBAC: `deployments.apps/scale`.
    pub(crate) fn resource(&self) -> String {
        let resource = Resource::new(&self.group, "", &self.plural, "");
        if self.subresource.is_empty() {
            resource.to_string()
        } else {
            format!("{resource}/{}", self.subresource)
        }
    }

    pub fn collection(&self) -> Path {
        Resource::new(&self.group, &self.version, &self.plural, "").collection(&self.namespace)
    }
}
