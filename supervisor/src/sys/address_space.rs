//! Living under `ulimit -v`. A ring that cannot be mapped is a finding, but a failed allocation ends the recording.

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use procfs::FromRead;
use procfs::process::StatM;

/// One part in this many of the limit is kept for the heap.
const HEAP_SHARE: u64 = 4;

fn limit() -> Option<u64> {
    getrlimit(Resource::RLIMIT_AS).ok().map(|(soft, _)| soft).filter(|&soft| soft != RLIM_INFINITY)
}

/// glibc would reserve 64 MB for each thread's heap. Call it before there are threads.
pub fn share_one_heap_if_limited() {
    #[cfg(target_env = "gnu")]
    if limit().is_some() {
        // SAFETY: it sets a parameter of the allocator, which no other thread is using.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
}

pub fn can_spare(bytes: usize) -> bool {
    let Some(limit) = limit() else { return true };
    let in_use = StatM::from_file("/proc/self/statm").map_or(0, |pages| pages.size * procfs::page_size());
    in_use + bytes as u64 <= limit - limit / HEAP_SHARE
}
