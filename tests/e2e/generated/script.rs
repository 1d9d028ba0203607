//! A scenario as data: one step a line, in JSON.
//!
//! In any text, `{ns}` stands for the scenario's Namespace, `{services}` and `{range}` for the first three bytes of its
//! own addresses, and `uid:Kind/name` for the UID that this object has or last had.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::kind::Kind;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Script(pub Vec<Step>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    #[serde(flatten)]
    pub action: Action,
    /// What the candidate suffers meanwhile. Stock is left in peace, so a fault must change no outcome.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "camelCase")]
pub enum Action {
    /// The managers start. They find what the earlier steps have left.
    Start,
    Create {
        object: Value,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        edits: Vec<Edit>,
    },
    Update {
        target: Target,
        part: Part,
        edits: Vec<Edit>,
    },
    Delete {
        target: Target,
        how: Deletion,
    },
    /// What the scheduler and the kubelet do to one pod, or to all.
    Kubelet {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pod: Option<Target>,
        report: Report,
    },
}

/// A JSON pointer and its new value. Null removes, and an index past the end appends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit(pub String, pub Value);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target(pub Kind, pub Which);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Which {
    Named(String),
    /// For names that differ between the clusters. It counts in the order of the normalized objects, and wraps.
    Nth(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Part {
    Object,
    Status,
    Approval,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Deletion {
    Background,
    Foreground,
    Orphan,
    /// Without a grace period.
    Forced,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Report {
    Ready,
    Unready,
    Exited(i32),
    /// Failed under node pressure.
    Evicted,
    /// A terminating pod has stopped, and is removed.
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fault {
    /// Every connection is closed, and a third of the writes lose their reply.
    Cut,
    /// No byte passes for a while.
    Frozen,
    /// The watch of one kind alone is frozen.
    Lagging(Kind),
    /// The watches lose the step's events, and end with 410 Gone.
    Expired,
    /// Connections are refused for a while.
    Refused,
    /// The API server is killed, and started again.
    Restarted,
    /// The step is taken, etcd is put back to a snapshot from before it, and the step is taken again.
    Restored,
    /// The manager is killed after so many writes for this scenario, and started again.
    Killed(usize),
}

impl Fault {
    /// Equal for faults that can be suffered in the same round.
    pub fn class(self) -> Self {
        if let Self::Killed(_) = self { Self::Killed(0) } else { self }
    }
}

impl Edit {
    pub fn new(pointer: &str, value: impl Into<Value>) -> Self {
        Self(pointer.into(), value.into())
    }

    /// Sets one key of the map at `pointer`.
    pub fn entry(pointer: &str, key: &str, value: impl Into<Value>) -> Self {
        Self(format!("{pointer}/{}", key.replace('/', "~1")), value.into())
    }

    pub fn apply(&self, object: &mut Value) {
        let (parent, last) = self.0.rsplit_once('/').unwrap();
        if self.1.is_null() {
            match (object.pointer_mut(parent), last.parse::<usize>()) {
                (Some(Value::Array(items)), Ok(index)) if index < items.len() => drop(items.remove(index)),
                (Some(Value::Object(fields)), _) => drop(fields.remove(&last.replace("~1", "/"))),
                _ => {}
            }
            return;
        }
        *self.0.split('/').skip(1).fold(object, child) = self.1.clone();
    }
}

/// Makes it if it is absent.
fn child<'a>(parent: &'a mut Value, token: &str) -> &'a mut Value {
    let Ok(index) = token.parse::<usize>() else {
        if !parent.is_object() {
            *parent = json!({});
        }
        return &mut parent[token.replace("~1", "/")];
    };
    if !parent.is_array() {
        *parent = json!([]);
    }
    let items = parent.as_array_mut().unwrap();
    let index = index.min(items.len());
    if index == items.len() {
        items.push(Value::Null);
    }
    &mut items[index]
}

impl Action {
    pub fn edits(&self) -> &[Edit] {
        match self {
            Self::Create { edits, .. } | Self::Update { edits, .. } => edits,
            _ => &[],
        }
    }
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self { action, fault: None }
    }
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|step| writeln!(f, "{}", serde_json::to_string(step).unwrap()))
    }
}

impl FromStr for Script {
    type Err = String;

    /// A line that starts with `#` is a comment.
    fn from_str(text: &str) -> Result<Self, String> {
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let step = |line| serde_json::from_str(line).map_err(|error| format!("{line} is no step: {error}"));
        let steps: Vec<Step> = lines.map(step).collect::<Result<_, _>>()?;
        match steps.iter().filter(|step| step.action == Action::Start).count() {
            1 => Ok(Self(steps)),
            count => Err(format!(r#"a script needs one line {{"do":"start"}}, and this has {count}"#)),
        }
    }
}
