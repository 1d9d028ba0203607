//! A VolumeAttachment, a CSIDriver and a CSINode.

use regent_runtime::view::protobuf::{METADATA, Message};
use regent_runtime::view::{IndexKey, Meta, Text, View, WireMeta, from_slice};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::index;
use crate::object::{Indexed, Object};
use crate::storage::disk::Csi;
use crate::storage::in_tree::Plugin;

pub(super) type Attachment = Object<Spec, Status>;
pub(in crate::storage) type Driver = Object<DriverSpec, IgnoredAny>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) attacher: Text,
    pub(super) node_name: Text,
    pub(super) source: Source,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Source {
    /// Empty for an inline volume.
    pub(super) persistent_volume_name: Text,
    pub(super) inline_volume_spec: Option<InlineSpec>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct InlineSpec {
    pub(super) csi: Csi,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) attached: bool,
    pub(super) attach_error: Option<Complaint>,
    pub(super) detach_error: Option<Complaint>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Complaint {
    pub(super) message: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::storage) struct DriverSpec {
    #[serde(default)]
    pub(in crate::storage) se_linux_mount: bool,
    attach_required: Option<bool>,
}

pub(super) struct CsiNode {
    pub(super) meta: Meta,
    /// Those for which its kubelet has chosen the CSI driver.
    pub(super) migrated: Box<[Plugin]>,
}

impl Indexed for DriverSpec {}

impl Indexed for Spec {
    fn index_keys<'a>(&'a self, _: &'a Meta, emit: &mut dyn FnMut(IndexKey<'a>)) {
        emit(match &self.source.inline_volume_spec {
            Some(inline) => inline.csi.index_key(),
            None => index::referring("", &self.source.persistent_volume_name),
        });
        emit(IndexKey::OnNode(&self.node_name));
    }
}

impl Attachment {
    pub(super) fn volume_name(&self) -> Option<&Text> {
        Some(&self.spec.source.persistent_volume_name).filter(|name| !name.is_empty())
    }
}

impl Driver {
    pub(super) fn skips_attaching(&self) -> bool {
        self.spec.attach_required == Some(false)
    }
}

impl View for CsiNode {
    const PROTOBUF: Option<Message> = Some(&[METADATA]);

    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Wire {
            metadata: WireMeta<Annotations>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Annotations {
            #[serde(rename = "storage.alpha.kubernetes.io/migrated-plugins")]
            migrated: String,
        }
        let (meta, annotations) = from_slice::<Wire>(json)?.metadata.split();
        Ok(Self { meta, migrated: annotations.migrated.split(',').filter_map(Plugin::named).collect() })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
