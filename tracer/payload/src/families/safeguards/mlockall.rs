//! Keeps forkline's mappings out of what a target locks.
//!
//! The kernel refuses `mlockall(MCL_CURRENT)` if the whole address space is larger than `RLIMIT_MEMLOCK`, and a ring
//! alone is larger than the usual limit. Then the target's own mappings are locked one by one.

use core::ops::Range;

use forkline_shm_ring::arena::PAGE_BYTES;

use crate::interpose::libc_hooks::{LibcHook, libc_hook};
use crate::runtime::{arena, descriptors, links, ring};
use crate::sys::{self, libc};

const MCL_CURRENT: usize = 1;
const MCL_FUTURE: usize = 2;
const MCL_ONFAULT: usize = 4;
const ENOMEM: i32 = 12;

#[inline(always)]
pub fn hook() -> LibcHook {
    libc_hook!("mlockall" => mlockall)
}

#[cfg_attr(in_target, unsafe(no_mangle))]
unsafe extern "C" fn mlockall(flags: usize) -> i32 {
    // SAFETY: the target's own arguments are passed on unchanged.
    intercept(flags, || unsafe { hook().next()(flags, 0, 0, 0, 0, 0, 0) } as i32 as isize) as i32
}

/// Makes the target's `mlockall` through `call`, and corrects its outcome.
pub fn intercept(flags: usize, call: impl Fn() -> isize) -> isize {
    let errno = libc::errno();
    let result = call();
    if flags & MCL_CURRENT == 0 {
        return result;
    }
    if result == 0 {
        unlock_own_mappings();
    } else if libc::errno() == ENOMEM && lock_targets_mappings(flags).is_some() {
        libc::set_errno(errno);
        return 0;
    }
    result
}

pub fn unlock_own_mappings() {
    for mapping in own_mappings() {
        sys::unlock(mapping);
    }
}

fn own_mappings() -> [Range<usize>; 7] {
    let [ring, retired_ring] = ring::mappings();
    let [links, retired_links] = links::mappings();
    let control_page = arena::control_page().map_or(0..0, |(_, address)| address..address + PAGE_BYTES);
    [ring, retired_ring, links, retired_links, descriptors::mapping(), control_page, sys::own_pages()]
}

/// Fails, and locks nothing, if the kernel would have refused the target without forkline too.
#[cold]
fn lock_targets_mappings(flags: usize) -> Option<()> {
    let ours = own_mappings();
    let mut bytes = 0usize;
    sys::for_each_mapping(&mut |mapping| bytes += mapping.len())?;
    if bytes.saturating_sub(ours.iter().map(Range::len).sum()) > sys::locked_memory_limit()? {
        return None;
    }
    if flags & MCL_FUTURE != 0 {
        sys::lock_all(flags & (MCL_FUTURE | MCL_ONFAULT))?;
    }
    sys::for_each_mapping(&mut |mut mapping| {
        // The kernel merges the end of the payload's zeroed data with the anonymous memory that follows it.
        if let Some(own) = ours.iter().find(|own| own.contains(&mapping.start)) {
            mapping.start = own.end.min(mapping.end);
        }
        sys::lock(mapping, flags & MCL_ONFAULT != 0);
    })
}
