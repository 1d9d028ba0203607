//! What to do about one disk, on each node that has or needs it.
//!
//! A kubelet says that a volume is in use and then checks that the node lists it as attached, before it mounts it. So
//! we take it off that list, in a write that fails if the node has changed, before we detach it.

use std::time::Duration;

use regent_runtime::view::Text;

use crate::workload::node::Node;

/// How long a node that is not ready may claim to be using a volume that no pod needs there.
pub(in crate::storage) const UNMOUNT_TIMEOUT: Duration = Duration::from_secs(6 * 60);

/// The state of a VolumeAttachment. A LUN is only ever absent or attached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::storage) enum Link {
    #[default]
    Absent,
    /// A create whose outcome is unknown.
    Doubtful,
    Attaching,
    Attached,
    Detaching,
}

#[derive(Clone, Debug, Default)]
pub(in crate::storage) struct NodeState {
    pub(in crate::storage) node: Text,
    pub(in crate::storage) link: Link,
    /// By a pod there.
    pub(in crate::storage) is_wanted: bool,
    /// These two are in the node's status.
    pub(in crate::storage) is_listed: bool,
    pub(in crate::storage) is_in_use: bool,
    pub(in crate::storage) is_out_of_service: bool,
    /// If the node is not ready and a timeout applies: how long the volume has been unwanted.
    pub(in crate::storage) waited: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::storage) enum Step {
    Attach,
    List,
    Unlist,
    Detach,
    /// It can be on one node only, and is on another.
    Blocked,
}

impl NodeState {
    /// Why it may be detached though it is in use, as stock's metric has it.
    pub(super) fn force(&self) -> Option<&'static str> {
        let is_late = self.waited.is_some_and(|waited| waited >= UNMOUNT_TIMEOUT);
        self.is_out_of_service.then_some("out-of-service").or(is_late.then_some("timeout"))
    }
}

/// Whether [`UNMOUNT_TIMEOUT`] runs on this node, which is `None` if it has been deleted.
pub(in crate::storage) fn may_time_out(node: Option<&Node>, has_timeout: bool) -> bool {
    has_timeout && !node.is_some_and(Node::is_ready)
}

/// A step for each site, in their order.
pub(in crate::storage) fn plan(node_states: &[NodeState], is_shareable: bool) -> Vec<Option<Step>> {
    let mut is_taken = node_states.iter().any(|node_state| node_state.link != Link::Absent);
    let step = |node_state: &NodeState| match (node_state.is_wanted, node_state.link, node_state.is_listed) {
        // Repeating it is the only way to learn whether it was made.
        (_, Link::Doubtful, _) => Some(Step::Attach),
        (true, Link::Attached, false) => Some(Step::List),
        (true, Link::Attached, true) | (true, Link::Attaching | Link::Detaching, false) => None,
        (true, _, true) => Some(Step::Unlist),
        (true, Link::Absent, false) if std::mem::replace(&mut is_taken, true) && !is_shareable => {
            Some(Step::Blocked)
        }
        (true, Link::Absent, false) => Some(Step::Attach),
        (false, Link::Attaching | Link::Attached, _)
            if node_state.is_in_use && node_state.force().is_none() =>
        {
            None
        }
        (false, _, true) => Some(Step::Unlist),
        (false, Link::Attaching | Link::Attached, false) => Some(Step::Detach),
        (false, Link::Absent | Link::Detaching, false) => None,
    };
    node_states.iter().map(step).collect()
}
