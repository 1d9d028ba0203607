//! What the demonstration's cluster starts with.

use std::io;
use std::path::Path;

use regent_sandbox::{ControlPlane, Process, User};
use serde_json::{Value, json};

use super::Error;
use crate::cli::fence;

pub(super) const SAMPLE: &str = "sample";
/// Its claim names a StorageClass that does not exist.
pub(super) const STUCK: &str = "stuck";

pub(super) async fn install(kubectl: &Path, plane: &ControlPlane) -> Result<(), Error> {
    const ACTION: &str = "install the fence and the samples";
    let mut stuck = deployment(STUCK, 1);
    let pod = &mut stuck["spec"]["template"];
    pod["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    // A scheduler would leave it pending, but the simulated nodes know nothing of claims.
    pod["metadata"]["annotations"] =
        json!({regent_sandbox::PodBehavior::ANNOTATION: regent_sandbox::PodBehavior::Ignored.as_str()});
    let claim = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data"},
        "spec": {"storageClassName": "fsat", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    let documents = [
        fence::for_stocks_place().to_string(),
        deployment(SAMPLE, 3).to_string(),
        stuck.to_string(),
        claim.to_string(),
    ];
    let (directory, file) = (plane.directory(), plane.directory().join("samples.yaml"));
    std::fs::write(&file, documents.join("\n---\n")).map_err(|error| Error::Io(ACTION, error))?;

    let mut apply = std::process::Command::new(kubectl);
    apply.env_clear().env("HOME", directory).env("KUBECONFIG", plane.kubeconfig(&User::admin())?);
    apply.args(["apply", "--validate=false", "--filename"]).arg(file);
    let process = Process::spawn(apply, directory.join("samples.log"))?;
    match process.exited().await.success() {
        true => Ok(()),
        false => Err(Error::Io(ACTION, io::Error::other(process.log_tail(5)))),
    }
}

fn deployment(name: &str, replicas: u32) -> Value {
    let labels = json!({"app": name});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "sample:1"}]}});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": pod},
    })
}
