//! An answer: what an object waits for, down to the root causes.

use std::fmt;

use jiff::Timestamp;
use regent_runtime::Key;
use regent_runtime::api::Resource;
use regent_runtime::view::Text;
use serde::Serialize;

use super::reason::{Reason, State};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Subject {
    api_version: String,
    kind: Text,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub namespace: Text,
    name: Text,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub subject: Subject,
    /// `None` if it is healthy, or only waits for what is in `because`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// It follows the subject's name in a sentence.
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    /// How many more objects are in the same state.
    pub alike: usize,
    pub because: Vec<Finding>,
}

impl Subject {
    pub(crate) fn new(resource: &Resource, Key { namespace, name }: &Key) -> Self {
        let (namespace, name) = (namespace.clone(), name.clone());
        Self { api_version: resource.api_version(), kind: resource.kind.clone(), namespace, name }
    }

    pub(crate) fn of<K: kube::Resource<DynamicType = ()>>(key: &Key) -> Self {
        Self::new(&Resource::of::<K>(), key)
    }

    /// With no reason of its own: it is as well as the causes that are added.
    pub(crate) fn says(&self, message: impl Into<String>) -> Finding {
        let (subject, message) = (self.clone(), message.into());
        Finding { subject, reason: None, message, since: None, advice: None, alike: 0, because: Vec::new() }
    }

    pub(crate) fn has(&self, reason: Reason, message: impl Into<String>) -> Finding {
        Finding { reason: Some(reason), ..self.says(message) }
    }

    /// The Namespace that it is in, or is.
    pub fn home(&self) -> &str {
        if (&*self.api_version, &*self.kind) == ("v1", "Namespace") { &self.name } else { &self.namespace }
    }

    /// A command to paste. Some kinds may have any name.
    pub(crate) fn kubectl(&self, verb: &str, flags: &[&str]) -> String {
        let (name, place) = (self.to_string(), ["-n", &self.namespace]);
        let place = place.into_iter().filter(|_| !self.namespace.is_empty());
        let words = verb.split(' ').chain([&*name]).chain(place).chain(flags.iter().copied());
        format!("`kubectl {}`", shlex::try_join(words).unwrap_or_default())
    }
}

/// As kubectl takes it. A custom kind may share its name with another, so it has its group.
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind.to_lowercase())?;
        match self.api_version.split_once('/') {
            Some((group, _)) if group.contains('.') && !group.ends_with(".k8s.io") => write!(f, ".{group}")?,
            _ => {}
        }
        write!(f, "/{}", self.name)
    }
}

impl Finding {
    pub(crate) fn since(self, time: impl Into<Option<Timestamp>>) -> Self {
        Self { since: time.into(), ..self }
    }

    pub(crate) fn advice(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    pub(crate) fn because(mut self, causes: impl IntoIterator<Item = Self>) -> Self {
        self.because.extend(causes);
        self
    }

    /// Itself, and all below it.
    pub fn all(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.because.iter().flat_map(Self::all)).collect()
    }

    /// The worst in its chain.
    pub fn state(&self) -> State {
        self.all().into_iter().filter_map(|it| it.reason).map(Reason::state).max().unwrap_or(State::Healthy)
    }

    pub(crate) fn is_healthy(&self) -> bool {
        self.state() == State::Healthy
    }

    /// The deepest findings that will not mend by themselves.
    pub fn roots(&self) -> Vec<&Self> {
        let deeper = Vec::from_iter(self.because.iter().flat_map(Self::roots));
        let is_lasting = self.reason.is_some_and(|reason| reason.state() > State::Waiting);
        if deeper.is_empty() && is_lasting { vec![self] } else { deeper }
    }
}

/// `1 pod`, `3 pods`.
pub(crate) fn count(number: impl fmt::Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// The first few names, and how many more there are.
pub(crate) fn some_of(names: impl IntoIterator<Item = impl fmt::Display>) -> String {
    let mut names = names.into_iter();
    let first = Vec::from_iter(names.by_ref().take(3).map(|name| name.to_string())).join(", ");
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// Explains the first of each of a few groups, and counts the rest of that group. An answer must stay short.
pub(crate) async fn sample<T, G: PartialEq>(
    items: impl IntoIterator<Item = T>,
    group_of: impl Fn(&T) -> G,
    explain: impl AsyncFn(T) -> Finding,
) -> Vec<Finding> {
    const GROUPS: usize = 5;
    let mut groups = Vec::<(G, T, usize)>::new();
    for item in items {
        let group = group_of(&item);
        match groups.iter().position(|(known, ..)| *known == group) {
            Some(at) => groups[at].2 += 1,
            None if groups.len() < GROUPS => groups.push((group, item, 0)),
            None => {}
        }
    }
    let mut findings = Vec::new();
    for (_, first, alike) in groups {
        findings.push(Finding { alike, ..explain(first).await });
    }
    findings
}

#[test]
fn a_name_stays_one_word_in_a_command() {
    let role = Subject::of::<k8s_openapi::api::rbac::v1::Role>(&Key::new("shop", "a; rm $x"));
    assert_eq!(
        role.kubectl("rollout resume", &["-p", "{}"]),
        "`kubectl rollout resume 'role/a; rm $x' -n shop -p '{}'`"
    );
}
