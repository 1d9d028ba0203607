//! The image and the release archive that `.ci/image` has built, installed on a machine in namespaces.

mod alone;
mod archive;
mod chart;
mod guard;
mod image;
mod migrating;
mod node;
mod static_pod;
mod units;

use std::path::PathBuf;

fn built(name: &str) -> PathBuf {
    let path = super::shipped("target/ship").join(name);
    assert!(path.exists(), "there is no {}; .ci/ship builds it and runs this test", path.display());
    path
}
