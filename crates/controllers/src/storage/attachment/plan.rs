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
    /// What a node says of the disk whose unique name passes `is_it`. Deleting a Node does not stop its machine, so the disk
    /// may still be mounted on one that has gone.
    pub(super) fn reported(name: &Text, node: Option<&Node>, is_it: impl Fn(&str) -> bool) -> Self {
        Self {
            node: name.clone(),
            is_listed: node.iter().flat_map(|node| &node.volumes_attached).any(|it| is_it(&it.name)),
            is_in_use: node.is_none_or(|node| {
                !node.delegates_attachment || node.volumes_in_use.iter().any(|it| is_it(it))
            }),
            is_out_of_service: node.is_some_and(Node::is_out_of_service),
            ..Self::default()
        }
    }

    /// What it waits for, given its step.
    pub(super) fn obstacle(&self, step: Option<Step>) -> Option<&'static str> {
        match (step, self.link) {
            (Some(Step::Blocked), _) => Some("it is needed while it is still attached elsewhere"),
            (None, Link::Attaching | Link::Detaching) => Some("its attacher has not answered"),
            (None, Link::Attached) if !self.is_wanted => Some("it is still mounted, though no pod needs it"),
            _ => None,
        }
    }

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
