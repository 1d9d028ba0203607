//! Lets the process shrink when the cluster does.

use std::time::Duration;

const TRIM_PERIOD: Duration = Duration::from_secs(20);
/// On most clusters the caches have been filled by then.
const START_UP: Duration = Duration::from_secs(5);

/// By itself glibc returns only the end of a heap, so one live block would keep a whole past burst resident.
pub(super) async fn keep_trimmed() {
    tokio::time::sleep(START_UP).await;
    #[cfg(target_os = "linux")]
    regent_host::os::shed_code();
    loop {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        #[allow(unsafe_code, reason = "no crate wraps this function")]
        // SAFETY: it takes no pointer, and locks each arena while it works on it.
        unsafe {
            nix::libc::malloc_trim(0);
        }
        tokio::time::sleep(TRIM_PERIOD).await;
    }
}
