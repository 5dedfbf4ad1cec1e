//! The code that repeats an interrupted system call. Each CPU defines it between the labels below.
//!
//! The tracer describes its frame, and copies it into programs that have no payload. A thread may be cancelled while it
//! is blocked there, so unwinders are told of its caller.

/// Every copy of the trampoline starts at a multiple of this many bytes, and fits in as many.
pub const TRAMPOLINE_ALIGNMENT: usize = 128;

unsafe extern "C" {
    safe static forkline_trampoline: u8;
    safe static forkline_trampoline_after_syscall: u8;
    safe static forkline_trampoline_end: u8;
}

/// The code, and the offset in it of the end of its system call.
pub fn trampoline() -> (&'static [u8], usize) {
    let start = &raw const forkline_trampoline;
    let offset = |label: *const u8| label.addr().wrapping_sub(start.addr());
    // SAFETY: the labels are around that code, which is readable and never changes.
    let code = unsafe { core::slice::from_raw_parts(start, offset(&raw const forkline_trampoline_end)) };
    (code, offset(&raw const forkline_trampoline_after_syscall))
}
