//! The Helm chart. `root::chart` runs its pods.

mod installed;
mod rendered;

use super::{shipped, tools};
use crate::harness::Check;
use serde_json::{Value, json};

/// Runs helm on the chart. `words` end with the name of the release, if they need one.
async fn helm(words: &str, values: &Value) -> Check<String> {
    let home = tempfile::tempdir()?;
    std::fs::write(home.path().join("values.json"), values.to_string())?;
    let chart = shipped("charts/regent");
    let arguments = words.split_whitespace().chain([chart.to_str().unwrap(), "--values=values.json"]);
    tools::run("helm", home.path(), &arguments.collect::<Vec<_>>()).await
}

pub(super) fn in_place_of_stock() -> Value {
    let flags = ["--allocate-node-cidrs", "--cluster-cidr=10.244.0.0/16"];
    json!({"mode": "all", "externalStandby": true, "keys": {"secretName": "keys"}, "extraArgs": flags})
}
