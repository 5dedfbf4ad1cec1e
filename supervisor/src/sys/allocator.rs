//! Turns a failed allocation into an error that says what to do. Rust would abort, with a core dump.

use std::alloc::{GlobalAlloc, Layout, System};

use crate::failure::OWN_FAILURE;

const MESSAGE: &str = "forkline: out of memory. Raise the limit (`ulimit -v`, or the container's), or read less of the \
                       recording with --pid, --from and --to\n";

struct ExitWhenFull;

#[global_allocator]
static ALLOCATOR: ExitWhenFull = ExitWhenFull;

fn or_exit(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        // SAFETY: the message is valid for its length. Neither call allocates or takes a lock.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(OWN_FAILURE.into());
        }
    }
    block
}

// SAFETY: every call goes to the system's allocator as it is, and nothing unwinds.
unsafe impl GlobalAlloc for ExitWhenFull {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's guarantees are those that this needs.
        or_exit(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as for `alloc`.
        or_exit(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as for `alloc`, and the block came from `System`.
        or_exit(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as for `realloc`.
        unsafe { System.dealloc(block, layout) }
    }
}
