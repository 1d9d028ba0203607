//! Warns of an API server whose release we have not been tested against.

use std::ops::RangeInclusive;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::version::Info;

use crate::Manager;
use crate::api::Path;

const SUPPORTED: RangeInclusive<u32> = 33..=34;
const RETRY: Duration = Duration::from_secs(5);

pub(super) fn check(manager: &mut Manager) {
    let api = manager.reader("version");
    manager.beside_caches("the check of the server's version", async move {
        // The caches already say so if the server cannot be reached.
        while api.read_json(Path::root("version")).await.map(|info| warn(&info)).is_err() {
            tokio::time::sleep(RETRY).await;
        }
    });
}

/// A distribution may put a plus after the number.
fn warn(Info { major, minor, emulation_minor, .. }: &Info) {
    let minor = emulation_minor.as_ref().filter(|it| !it.is_empty()).unwrap_or(minor);
    if major != "1" || !minor.trim_end_matches('+').parse().is_ok_and(|minor| SUPPORTED.contains(&minor)) {
        let (oldest, newest) = SUPPORTED.into_inner();
        tracing::warn!(
            "the API server is Kubernetes {major}.{minor}, and Regent supports 1.{oldest} to 1.{newest}; use kube-controller-manager there"
        );
    }
}
