//! The volumes and devices of a pod that controllers must see to.

use regent_runtime::view::Text;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::storage::in_tree::{InTree, InlineVolume};

/// A PersistentVolumeClaim that a pod mounts.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Mount {
    pub(crate) claim: Text,
    /// Whether the claim is to be made for this pod.
    pub(crate) is_ephemeral: bool,
}

/// A ResourceClaim that a pod asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DeviceClaim {
    pub(crate) name: Text,
    pub(crate) resource_claim_name: Option<Text>,
    pub(crate) resource_claim_template_name: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Volume<'a> {
    pub(crate) name: &'a str,
    persistent_volume_claim: Option<ByName>,
    ephemeral: Option<IgnoredAny>,
    #[serde(flatten)]
    in_tree: InTree,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ByName {
    claim_name: Text,
}

impl Volume<'_> {
    pub(crate) fn mount(&self, pod: &str) -> Option<Mount> {
        match (&self.persistent_volume_claim, &self.ephemeral) {
            (Some(it), _) => Some(Mount { claim: it.claim_name.clone(), is_ephemeral: false }),
            (_, Some(_)) => Some(Mount { claim: format!("{pod}-{}", self.name).into(), is_ephemeral: true }),
            (None, None) => None,
        }
    }

    pub(crate) fn inline(&self, namespace: &str) -> Option<InlineVolume> {
        InlineVolume::new(self.name, namespace, &self.in_tree)
    }
}
