//! What a simulated node does next with a pod.

use k8s_openapi::api::core::v1::Pod;

/// How simulated nodes treat a pod, chosen by its annotation `kube-regent/sandbox-behavior`.
///
/// The annotation may be changed or removed at any time, and the pod follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PodBehavior {
    /// `ignored`: never bound, updated or removed, so the test can do that itself.
    Ignored,
    /// `unready`: Running, but not Ready.
    Unready,
    /// `failing`: Failed as soon as it is bound.
    Failing,
    /// `succeeding`: Succeeded as soon as it is bound.
    Succeeding,
    /// `lingering`: Running and Ready, and stays once it is terminating.
    Lingering,
}

impl PodBehavior {
    /// The annotation's key.
    pub const ANNOTATION: &str = "kube-regent/sandbox-behavior";

    /// The annotation's value for this behavior.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ignored => "ignored",
            Self::Unready => "unready",
            Self::Failing => "failing",
            Self::Succeeding => "succeeding",
            Self::Lingering => "lingering",
        }
    }

    fn of(pod: &Pod) -> Option<Self> {
        let value = pod.metadata.annotations.as_ref()?.get(Self::ANNOTATION)?;
        [Self::Ignored, Self::Unready, Self::Failing, Self::Succeeding, Self::Lingering]
            .into_iter()
            .find(|b| b.as_str() == value)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Bind,
    Report(State),
    Remove,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Ready,
    Unready,
    Failed,
    Succeeded,
}

pub(super) fn plan(pod: &Pod, nodes: &[String]) -> Option<Step> {
    let behavior = PodBehavior::of(pod);
    let spec = pod.spec.as_ref().filter(|_| behavior != Some(PodBehavior::Ignored))?;
    let terminating = pod.metadata.deletion_timestamp.is_some();
    // The API server marks a pod and then removes it, and gives up in between if its client has gone. In a real
    // cluster the kubelet or the pod garbage collector finishes that.
    if pod.metadata.deletion_grace_period_seconds == Some(0) {
        return pod.metadata.finalizers.iter().flatten().next().is_none().then_some(Step::Remove);
    }
    let Some(node) = &spec.node_name else {
        let gated = spec.scheduling_gates.iter().flatten().next().is_some();
        return (!terminating && !gated && !nodes.is_empty()).then_some(Step::Bind);
    };
    if !nodes.contains(node) && !node.starts_with(super::Nodes::GUEST_PREFIX) {
        return None;
    }
    if terminating {
        return (behavior != Some(PodBehavior::Lingering)).then_some(Step::Remove);
    }

    let status = pod.status.as_ref()?;
    let ready = status.conditions.iter().flatten().any(|c| c.type_ == "Ready" && c.status == "True");
    let current = match status.phase.as_deref() {
        Some("Failed" | "Succeeded") => return None,
        Some("Running") => Some(if ready { State::Ready } else { State::Unready }),
        _ => None,
    };
    let wanted = match behavior {
        Some(PodBehavior::Failing) => State::Failed,
        Some(PodBehavior::Succeeding) => State::Succeeded,
        Some(PodBehavior::Unready) => State::Unready,
        _ => State::Ready,
    };
    (current != Some(wanted)).then_some(Step::Report(wanted))
}

/// The node that a DaemonSet's pod asks for.
pub(super) fn pinned_node(pod: &Pod) -> Option<&String> {
    let affinity = pod.spec.as_ref()?.affinity.as_ref()?.node_affinity.as_ref()?;
    let terms = &affinity.required_during_scheduling_ignored_during_execution.as_ref()?.node_selector_terms;
    terms.first()?.match_fields.as_ref()?.first()?.values.as_ref()?.first()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_deletion_that_was_cut_off_is_finished_unless_a_finalizer_holds_it() {
        for node in [None, Some("node-0")] {
            let step = |finalizers: &[&str]| {
                let metadata = json!({
                    "deletionTimestamp": "2026-01-01T00:00:00Z", "deletionGracePeriodSeconds": 0, "finalizers": finalizers,
                });
                let pod = json!({"metadata": metadata, "spec": {"containers": [], "nodeName": node}});
                plan(&serde_json::from_value(pod).unwrap(), &["node-0".into()])
            };
            assert_eq!([step(&[]), step(&["example.com/hold"])], [Some(Step::Remove), None]);
        }
    }
}
