//! Controllers that delete what is no longer wanted.

use regent::sandbox::PodBehavior::Ignored;
use serde_json::json;

use crate::cases::Case;
use crate::cases::Step::{Create, Delete};
use crate::differential::manifests::{
    With, behaving, guest_node, held, metadata, object, out_of_service, owner, pod, spec,
};

pub(super) fn cases() -> Vec<Case> {
    let owned = |name, by| {
        object("ConfigMap", name).with(metadata(json!({"ownerReferences": [owner("ConfigMap", by)]})))
    };
    vec![
        Case {
            controller: "garbage-collector-controller",
            kinds: &[],
            setup: vec![
                Create(object("ConfigMap", "parent")),
                Create(owned("child", "parent")),
                Create(owned("grandchild", "child")),
            ],
            drift: vec![Delete("ConfigMap/parent")],
            would: &["delete configmaps child"],
            repaired: |w| w.count("ConfigMap") == 1,
        },
        Case {
            controller: "pod-garbage-collector-controller",
            kinds: &[],
            setup: vec![
                Create(guest_node("off").with(out_of_service())),
                Create(
                    pod("stuck")
                        .with(spec(json!({"nodeName": "guest-{ns}-off"})))
                        .with(held())
                        .with(behaving(Some(Ignored))),
                ),
            ],
            drift: vec![Delete("Pod/stuck")],
            would: &[r#"patch pods/status stuck: status.phase: "Failed""#, "delete pods stuck"],
            repaired: |w| w.get("Pod/stuck")["metadata"]["deletionGracePeriodSeconds"] == 0,
        },
        Case {
            controller: "namespace-controller",
            kinds: &[],
            setup: vec![],
            drift: vec![Delete("Namespace/{ns}")],
            would: &["delete configmaps *", "delete serviceaccounts *", "update namespaces/status {ns}"],
            repaired: |w| w.count("Namespace") == 0,
        },
    ]
}
