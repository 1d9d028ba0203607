//! Lets the workers take several answers at a time on a busy machine.

/// By default Linux lets a thread that wakes up interrupt another, which is often the API server that has just woken
/// it. A batch thread waits for its turn instead, and keeps its share of the processor. An idle core runs it at once.
pub(super) fn wake_without_interrupting() {
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code, reason = "neither nix nor rustix wraps these functions")]
    // SAFETY: they concern the calling thread alone, and the one pointer is to a local of the right type.
    unsafe {
        use nix::libc::{SCHED_BATCH, SCHED_OTHER, sched_getscheduler, sched_setscheduler};
        // Any other policy was chosen by whoever started us.
        if sched_getscheduler(0) == SCHED_OTHER {
            sched_setscheduler(0, SCHED_BATCH, &std::mem::zeroed());
        }
    }
}
