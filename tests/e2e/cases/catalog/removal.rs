//! Controllers that delete what is no longer wanted.

use serde_json::json;

use crate::cases::Case;
use crate::cases::Step::{Create, Delete};
use crate::differential::manifests::{With, metadata, object, owner};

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
            controller: "namespace-controller",
            kinds: &[],
            setup: vec![],
            drift: vec![Delete("Namespace/{ns}")],
            would: &["delete configmaps *", "delete serviceaccounts *", "update namespaces/status {ns}"],
            repaired: |w| w.count("Namespace") == 0,
        },
    ]
}
