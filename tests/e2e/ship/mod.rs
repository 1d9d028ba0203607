//! What an operator installs, each part under the real program that reads it. `.ci/ship` runs these.

mod chart;
mod chart_data;
mod monitoring;
mod root;
mod tools;

use std::path::{Path, PathBuf};

use serde_json::Value;

/// A file or directory of the repository.
fn shipped(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn text_of(path: &str) -> String {
    std::fs::read_to_string(shipped(path)).unwrap()
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// Empty for anything but a list.
fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn strings(list: &Value) -> Vec<&str> {
    items(list).iter().map(|item| item.as_str().unwrap()).collect()
}

#[test]
fn every_file_names_the_version_of_the_crate() {
    let version = env!("CARGO_PKG_VERSION");
    let chart = yaml(&text_of("charts/regent/Chart.yaml"));
    assert_eq!([&chart["version"], &chart["appVersion"]], [version; 2]);
    assert!(text_of("Dockerfile").contains(&format!("ARG VERSION={version}\n")));
    let patch = "manifests/kubeadm-patches/kube-controller-manager0+strategic.yaml";
    for file in [
        "Dockerfile",
        "README.md",
        "docs/deploying.md",
        "manifests/static-pod.yaml",
        patch,
        "manifests/guard/scheduler.yaml",
        "manifests/guard/cloud-controller-manager.patch.yaml",
    ] {
        let text = text_of(file);
        let tags: Vec<_> = text.split("localhost/regent:").skip(1).collect();
        assert!(!tags.is_empty() && tags.iter().all(|tag| tag.starts_with(version)), "{file}");
    }
}
