//! The pod that empties a volume whose reclaim policy is `Recycle`, and the flags that shape it.

use std::path::{Path, PathBuf};

use regent_base::flag::Kind;
use regent_runtime::Key;
use serde_json::{Value, json};

use crate::flags::{Flag, FlagError};
use crate::setup::Setup;
use crate::storage::volume::Volume;

const IMAGE: &str = "registry.k8s.io/build-image/debian-base:bookworm-v1.0.6";
const SCRIPT: &str =
    r#"test -e /scrub && find /scrub -mindepth 1 -delete && test -z "$(ls -A /scrub)" || exit 1"#;

pub(super) struct Flags {
    pub(super) template: Flag<Option<PathBuf>>,
    pub(super) minimum: Flag<i32>,
    pub(super) increment: Flag<i32>,
}

pub(super) const HOST_PATH: Flags = Flags {
    template: Flag::path(
        "pv-recycler-pod-template-filepath-hostpath",
        "the pod that empties a hostPath volume",
    ),
    minimum: seconds(
        "pv-recycler-minimum-timeout-hostpath",
        "60",
        "the least seconds that such a pod is given",
    ),
    increment: seconds(
        "pv-recycler-timeout-increment-hostpath",
        "30",
        "the seconds that it is given for each GiB",
    ),
};

pub(super) const NFS: Flags = Flags {
    template: Flag::path("pv-recycler-pod-template-filepath-nfs", "the pod that empties an NFS volume"),
    minimum: seconds("pv-recycler-minimum-timeout-nfs", "300", "the least seconds that such a pod is given"),
    increment: seconds(
        "pv-recycler-increment-timeout-nfs",
        "30",
        "the seconds that it is given for each GiB",
    ),
};

const fn seconds(name: &'static str, default: &'static str, about: &'static str) -> Flag<i32> {
    Flag::new(name, Kind::Int, default, about, |given| given.int(i32::MIN..=i32::MAX))
}

pub(super) struct Recycler {
    template: Value,
    minimum: i32,
    increment: i32,
}

impl Recycler {
    pub(super) fn new(setup: &Setup<'_>, flags: &Flags) -> Result<Self, FlagError> {
        let template = match setup.flag(&flags.template)? {
            Some(path) => read_template(&path).map_err(|why| {
                let path = path.display();
                flags
                    .template
                    .refuse(format!("cannot use {path}: {why}; give a Pod with at least one volume"))
            })?,
            None => default_template(),
        };
        Ok(Self { template, minimum: setup.flag(&flags.minimum)?, increment: setup.flag(&flags.increment)? })
    }

    pub(super) fn key(&self, volume: &Volume) -> Key {
        let namespace = self.template["metadata"]["namespace"].as_str().filter(|it| !it.is_empty());
        Key::new(namespace.unwrap_or("default"), &format!("recycler-for-{}", volume.meta.key.name))
    }

    /// `source` takes the place of the template's first volume.
    pub(super) fn pod(&self, volume: &Volume, mut source: Value) -> Value {
        let mut pod = self.template.clone();
        let gibibytes = (volume.spec.capacity.bytes().millis.0 / 1000) >> 30;
        let timeout = i64::try_from(gibibytes).unwrap_or(i64::MAX).saturating_mul(self.increment.into());
        // The server takes no more than 32 bits.
        pod["spec"]["activeDeadlineSeconds"] = timeout.clamp(self.minimum.into(), i32::MAX.into()).into();
        source["name"] = pod["spec"]["volumes"][0]["name"].take();
        pod["spec"]["volumes"][0] = source;
        pod["metadata"]["name"] = json!(self.key(volume).name);
        pod["metadata"]["generateName"].take();
        pod
    }
}

fn default_template() -> Value {
    let container = json!({
        "name": "pv-recycler",
        "image": IMAGE,
        "command": ["/bin/sh"],
        "args": ["-c", SCRIPT],
        "volumeMounts": [{"name": "vol", "mountPath": "/scrub"}],
    });
    json!({"spec": {"restartPolicy": "Never", "volumes": [{"name": "vol"}], "containers": [container]}})
}

fn read_template(path: &Path) -> Result<Value, String> {
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
    // The parser's message would quote the file, which may hold a secret in a variable.
    let pod: Value = serde_saphyr::from_str(&text).map_err(|_| "it is neither YAML nor JSON")?;
    let is_pod =
        pod["spec"]["volumes"][0].is_object() && (pod["metadata"].is_object() || pod["metadata"].is_null());
    if is_pod { Ok(pod) } else { Err("it is no Pod, or has no volume".into()) }
}
