//! The causes that an answer can name. Scripts match these names, so none may change.

use serde::Serialize;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Healthy,
    /// Time alone will move it on.
    Waiting,
    Unknown,
    Stuck,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum Reason {
    NoLeader,
    ControllerOff,
    Finalizer,
    ApiUnavailable,
    ContentNotDeleted,
    InUse,
    Quota,
    AdmissionRefused,
    ServiceAccountMissing,
    NameTaken,
    ObjectMissing,
    SchedulingGated,
    Unschedulable,
    NodeNotReady,
    ImagePull,
    ContainerNotCreated,
    CrashLoop,
    NotReady,
    PodFailed,
    Paused,
    Suspended,
    Partitioned,
    OutdatedPods,
    NoNodeFits,
    JobFailed,
    InvalidSchedule,
    MissedSchedule,
    ConcurrencyForbidden,
    CannotScale,
    NoMetrics,
    AtMaxReplicas,
    NoSelector,
    SelectorMatchesNothing,
    PortName,
    NoAddress,
    NoStorageClass,
    NoProvisioner,
    NoConsumer,
    NoVolume,
    NotReclaimed,
    AttachedElsewhere,
    NotAttached,
    DisruptionBudget,
    Unreadable,
    Unknown,
    Starting,
    Terminating,
    BackOff,
    Stabilizing,
    NodeSkipped,
    AtMinReplicas,
}

impl Reason {
    pub fn state(self) -> State {
        match self {
            Self::NodeSkipped | Self::AtMinReplicas => State::Healthy,
            Self::Starting | Self::Terminating | Self::BackOff | Self::Stabilizing => State::Waiting,
            Self::Unreadable | Self::Unknown => State::Unknown,
            _ => State::Stuck,
        }
    }
}

#[test]
fn the_docs_name_every_reason() {
    let source =
        include_str!("reason.rs").split("pub enum Reason {").nth(1).and_then(|rest| rest.split('}').next());
    let names = Vec::from_iter(
        source.unwrap().split_whitespace().map(|name| format!("`{}`", name.trim_end_matches(','))),
    );
    let missing =
        Vec::from_iter(names.iter().filter(|name| !include_str!("../../../../docs/why.md").contains(*name)));
    assert!(names.len() > 40 && missing.is_empty(), "{missing:?}");
}
