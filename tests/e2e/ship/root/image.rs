//! The image, as a registry would get it.

use serde_json::Value;

use super::built;
use crate::ship::{strings, tools};

const LARGEST: u64 = 40_000_000;

async fn member(name: &str) -> Value {
    let text = tools::run("tar", &built(""), &["--extract", "--to-stdout", "--file=regent.tar", name]).await;
    serde_json::from_str(&text.unwrap()).unwrap()
}

#[tokio::test]
#[ignore = "needs .ci/ship"]
async fn it_has_oci_labels_and_a_release_build_is_small() {
    let manifest = &member("manifest.json").await[0];
    let config = &member(manifest["Config"].as_str().unwrap()).await["config"];
    let label = |name: &str| &config["Labels"][format!("org.opencontainers.image.{name}")];
    let expected = ["Regent", env!("CARGO_PKG_VERSION"), env!("CARGO_PKG_LICENSE")];
    assert_eq!(["title", "version", "licenses"].map(label), expected);
    assert_eq!(strings(&config["Entrypoint"]), ["regent"]);

    // The layers in this archive are not compressed.
    let size = built("regent.tar").metadata().unwrap().len();
    if std::fs::read_to_string(built("profile")).unwrap().trim() == "release" {
        assert!(size < LARGEST, "the image has {size} bytes");
    }
}
