//! Keeps a process that mostly sleeps small.

use nix::libc;
use procfs::process::{MMPermissions, MMapPath, Process};

/// Unmaps the code and constants of the program and its libraries, which come back page by page as they are needed.
///
/// The kernel maps the neighbours of each page that is touched, so starting up maps over half of the
/// program. The pages stay in the page cache for as long as there is room.
#[allow(unsafe_code)]
pub fn shed_code() {
    let maps = Process::myself().and_then(|myself| myself.maps());
    // Any other part that is read-only now may hold the loader's relocations.
    let is_unwritten = |map: &procfs::process::MemoryMap| {
        let is_code_or_head = map.perms.contains(MMPermissions::EXECUTE) || map.offset == 0;
        matches!(map.pathname, MMapPath::Path(_))
            && !map.perms.contains(MMPermissions::WRITE)
            && is_code_or_head
    };
    for (start, end) in maps.into_iter().flatten().filter(is_unwritten).map(|map| map.address) {
        // SAFETY: the mapping is of a file and is never written, so each page reads the same afterwards.
        unsafe { libc::madvise(start as *mut _, (end - start) as usize, libc::MADV_DONTNEED) };
    }
}
