//! The programs that are built on the library.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// Names a directory with these programs as another crate has built them. Its `drill` then also stands in for
/// `regent`.
const OUTSIDE: &str = "REGENT_EXAMPLES";
/// Names another build of `regent` for the replicas, such as an optimised one.
const PROGRAM: &str = "REGENT_PROGRAM";

/// `cargo test` has built them, but `cargo test --test e2e` has not.
static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--examples"]).args((!cfg!(debug_assertions)).then_some("--release"));
    // Some build scripts run again if they see what cargo has set for this test.
    let is_for_tests = |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for name in std::env::vars().map(|(name, _)| name).filter(is_for_tests) {
        cargo.env_remove(name);
    }
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Path::new(env!("CARGO_BIN_EXE_regent")).with_file_name("examples")
});

pub fn example(name: &str) -> PathBuf {
    std::env::var_os(OUTSIDE).map_or_else(|| BUILT.clone(), PathBuf::from).join(name)
}

pub fn regent() -> PathBuf {
    let built =
        || std::env::var_os(OUTSIDE).map_or(env!("CARGO_BIN_EXE_regent").into(), |_| example("drill"));
    std::env::var_os(PROGRAM).map_or_else(built, PathBuf::from)
}
