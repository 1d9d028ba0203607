//! How a pod labels the volumes that it mounts. No other controller needs that, so this is a cache of its own.

use std::collections::BTreeSet;
use std::fmt;

use regent_runtime::view::{Meta, Text, View, WireMeta, from_slice};
use serde::Deserialize;

use crate::storage::disk::Disk;
use crate::workload::pod::{Phase, Volume};

pub(super) struct LabelledPod {
    pub(super) meta: Meta,
    pub(super) policy: Policy,
    /// None once it has ended.
    pub(super) mounts: Vec<Mount>,
}

#[derive(PartialEq, Eq)]
pub(super) struct Mount {
    pub(super) name: Text,
    pub(super) source: Source,
    /// Of the containers that mount it.
    pub(super) labels: BTreeSet<Label>,
}

#[derive(PartialEq, Eq)]
pub(super) enum Source {
    Claim(Text),
    Inline(Disk),
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
pub(super) enum Policy {
    Recursive,
    #[default]
    #[serde(other)]
    MountOption,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(default)]
pub(super) struct Label {
    user: Text,
    role: Text,
    r#type: Text,
    level: Text,
}

impl Label {
    /// A node fills in a user, role or type that is left out. It picks a random level.
    pub(super) fn conflicts_with(&self, other: &Self) -> bool {
        let parts = [(&self.user, &other.user), (&self.role, &other.role), (&self.r#type, &other.r#type)];
        self.level != other.level
            || parts.iter().any(|(one, other)| !one.is_empty() && !other.is_empty() && one != other)
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { user, role, r#type, level } = self;
        if *self == Self::default() { Ok(()) } else { write!(f, "{user}:{role}:{type}:{level}") }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire<'a> {
    metadata: WireMeta,
    #[serde(borrow)]
    spec: Spec<'a>,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    security_context: Security,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    ephemeral_containers: Vec<Container>,
    #[serde(borrow)]
    volumes: Vec<Volume<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: Phase,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    security_context: Security,
    volume_mounts: Vec<VolumeMount>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VolumeMount {
    name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Security {
    se_linux_options: Option<Label>,
    se_linux_change_policy: Policy,
}

impl View for LabelledPod {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        let Wire { metadata, spec, status } = from_slice(json)?;
        let meta = metadata.split().0;
        let containers =
            spec.containers.iter().chain(&spec.init_containers).chain(&spec.ephemeral_containers);
        let mount = |volume: &Volume<'_>| {
            let users =
                containers.clone().filter(|it| it.volume_mounts.iter().any(|it| *it.name == *volume.name));
            let mut users = users.peekable();
            users.peek()?;
            let label = |it: &Container| it.security_context.se_linux_options.clone();
            let labels =
                users.filter_map(|it| label(it).or(spec.security_context.se_linux_options.clone())).collect();
            let inline = || volume.inline(&meta.key.namespace)?.disk().cloned().map(Source::Inline);
            let source = volume.mount(&meta.key.name).map(|it| Source::Claim(it.claim)).or_else(inline);
            Some(Mount { name: volume.name.into(), source: source.unwrap_or(Source::Other), labels })
        };
        let has_ended = matches!(status.phase, Phase::Succeeded | Phase::Failed);
        let mounts = spec.volumes.iter().filter(|_| !has_ended).filter_map(mount).collect();
        Ok(Self { meta, policy: spec.security_context.se_linux_change_policy, mounts })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
