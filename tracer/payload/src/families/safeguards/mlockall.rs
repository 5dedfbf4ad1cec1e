//! Keeps forkline's mappings out of what a target locks.
//!
//! The kernel refuses `mlockall(MCL_CURRENT)` if the whole address space is larger than `RLIMIT_MEMLOCK`, and a ring alone
//! is larger than the usual limit. Then the target's own mappings are locked one by one.

use core::ops::Range;

use forkline_shm_ring::arena::PAGE_BYTES;

use super::Untimed;
use crate::{elf, libc, link, startup, sys};

const MCL_CURRENT: usize = 1;
const MCL_FUTURE: usize = 2;
const MCL_ONFAULT: usize = 4;
const ENOMEM: i32 = 12;

#[cfg_attr(in_target, unsafe(no_mangle))]
pub unsafe extern "C" fn mlockall(flags: usize) -> i32 {
    // SAFETY: it is the target's own call.
    watch(flags, || unsafe { Untimed::Mlockall.next()(flags, 0, 0, 0, 0, 0, 0) } as i32 as isize) as i32
}

pub fn watch(flags: usize, call: impl Fn() -> isize) -> isize {
    let errno = libc::errno();
    let result = call();
    if flags & MCL_CURRENT == 0 {
        return result;
    }
    if result == 0 {
        unlock_own_mappings();
    } else if libc::errno() == ENOMEM && lock_the_rest(flags).is_some() {
        libc::set_errno(errno);
        return 0;
    }
    result
}

pub fn unlock_own_mappings() {
    own_mappings().into_iter().for_each(sys::unlock);
}

fn own_mappings() -> [Range<usize>; 4] {
    let [ring, retired_ring] = link::mapped_rings();
    let control_page = startup::anchor().map_or(0..0, |(_, address)| address..address + PAGE_BYTES);
    [ring, retired_ring, control_page, elf::own_pages()]
}

/// Fails, and locks nothing, if the kernel would have refused the target without forkline too.
#[cold]
fn lock_the_rest(flags: usize) -> Option<()> {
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
