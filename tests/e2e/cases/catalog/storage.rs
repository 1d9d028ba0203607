//! Controllers of volumes and devices.

use serde_json::json;

use crate::cases::Case;
use crate::cases::Step::{Attach, Create, Delete, Status, Until};
use crate::differential::cluster_manifests::{
    attaching_node, attributes_class, claim, device_template, mounting, placed, volume, with_ephemeral_volume,
};
use crate::differential::manifests::{With, spec};
use crate::differential::{Scenario, World};

const CLAIMS: &[(&str, &str)] = &[("v1", "PersistentVolumeClaim")];

fn is_available(w: &World) -> bool {
    w.get("PersistentVolume/{ns}-disk")["status"]["phase"] == "Available"
}

fn is_bound(w: &World) -> bool {
    ["PersistentVolume/{ns}-disk", "PersistentVolumeClaim/data"]
        .iter()
        .all(|key| w.get(key)["status"]["phase"] == "Bound")
}

fn is_listed(w: &World) -> bool {
    w.get("Node/guest-{ns}-a")["status"]["volumesAttached"].is_array()
}

pub(super) fn cases() -> Vec<Case> {
    let wanting = spec(json!({"resourceClaims": [{"name": "own", "resourceClaimTemplateName": "gpu"}]}));
    vec![
        Case {
            controller: "persistentvolume-binder-controller",
            kinds: &[],
            setup: vec![Create(volume("disk", "1Gi")), Create(volume("spare", "2Gi")), Until(is_available)],
            drift: vec![Create(claim("data", "1Gi"))],
            would: &["update persistentvolumes {ns}-disk"],
            repaired: is_bound,
        },
        Case {
            controller: "persistentvolume-protection-controller persistentvolumeclaim-protection-controller",
            kinds: &[],
            setup: vec![Create(volume("disk", "1Gi")), Create(claim("data", "9Gi")), Until(is_available)],
            drift: vec![Delete("PersistentVolume/{ns}-disk"), Delete("PersistentVolumeClaim/data")],
            would: &["update persistentvolumes {ns}-disk", "update persistentvolumeclaims data"],
            repaired: |w| w.count("PersistentVolume") + w.count("PersistentVolumeClaim") == 0,
        },
        Case {
            controller: "volumeattributesclass-protection-controller",
            kinds: &[],
            setup: vec![Create(attributes_class())],
            drift: vec![Delete("VolumeAttributesClass/{ns}")],
            would: &["update volumeattributesclasses.storage.k8s.io {ns}"],
            repaired: |w| w.count("VolumeAttributesClass") == 0,
        },
        Case {
            controller: "ephemeral-volume-controller",
            kinds: CLAIMS,
            setup: vec![],
            drift: vec![Create(placed("web", "node-0").with(with_ephemeral_volume()))],
            would: &["create persistentvolumeclaims web-data"],
            repaired: |w| w.has("PersistentVolumeClaim/web-data"),
        },
        Case {
            controller: "persistentvolume-attach-detach-controller",
            kinds: &[("storage.k8s.io/v1", "VolumeAttachment")],
            setup: vec![
                Create(attaching_node("a")),
                Create(volume("disk", "1Gi")),
                Until(is_available),
                Create(claim("data", "1Gi")),
                Until(is_bound),
                Create(placed("web", "guest-{ns}-a").with(mounting("data"))),
                Until(|w| w.count("VolumeAttachment") == 1),
                Attach,
                Until(is_listed),
            ],
            drift: vec![Status("Pod/web", Scenario::ended(0))],
            would: &["patch nodes/status guest-{ns}-a"],
            repaired: |w| !is_listed(w) && w.count("VolumeAttachment") == 0,
        },
        Case {
            controller: "resourceclaim-controller",
            kinds: &[("resource.k8s.io/v1", "ResourceClaim")],
            setup: vec![Create(device_template())],
            drift: vec![Create(placed("web", "node-0").with(wanting))],
            would: &["create resourceclaims.resource.k8s.io web-own-*"],
            repaired: |w| w.get("Pod/web")["status"]["resourceClaimStatuses"].is_array(),
        },
    ]
}
