//! Keeps a process that mostly sleeps small.

use nix::libc;
use procfs::process::{MMPermissions, MMapPath, Process};

/// Unmaps the program's code, which comes back page by page as it is needed.
///
/// The kernel maps the neighbours of each page that is touched, so starting up maps over half of the
/// program. The pages stay in the page cache for as long as there is room.
#[allow(unsafe_code)]
pub fn shed_code() {
    let here = shed_code as *const () as u64;
    let maps = Process::myself().and_then(|myself| myself.maps());
    let code = maps.into_iter().flatten().find(|map| (map.address.0..map.address.1).contains(&here));
    let is_from_file = |map: &procfs::process::MemoryMap| {
        matches!(map.pathname, MMapPath::Path(_)) && !map.perms.contains(MMPermissions::WRITE)
    };
    if let Some((start, end)) = code.filter(is_from_file).map(|map| map.address) {
        // SAFETY: the mapping is of a file and is never written, so each page reads the same afterwards.
        unsafe { libc::madvise(start as *mut _, (end - start) as usize, libc::MADV_DONTNEED) };
    }
}
