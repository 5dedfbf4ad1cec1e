//! Tells from a lock's or a stream's state that a call will return at once. Most locks are free and most lines are in
//! the buffer, and two clock reads would cost more than such a call does.

use forkline_wire::osrt::Blocks;

use crate::arch;
use crate::sys::libc;

/// A flag in the first word of glibc's read-write lock.
const GLIBC_WRITE_LOCKED: u32 = 2;
/// The count of readers in that word.
const GLIBC_READERS: u32 = !7;
/// The value of the first word of musl's lock while a writer has it. Any other value counts readers.
const MUSL_WRITE_LOCKED: u32 = 0x7fff_ffff;

/// Another thread may change the answer at any moment. The only harm is a call that is timed, or not timed, by mistake.
///
/// # Safety
/// These are the arguments of a function that blocks in this way.
#[inline(always)]
pub unsafe fn may_block(blocks: Blocks, arguments: [usize; 5]) -> bool {
    // SAFETY: this is called only for a function whose first argument is a lock, which has these words.
    let lock_word = |index: usize| unsafe { (arguments[0] as *const u32).add(index).read_volatile() };
    match blocks {
        Blocks::InSyscall | Blocks::Anywhere => true,
        Blocks::OnMutex => lock_word(arch::mutex_lock_word(libc::is_glibc())) != 0,
        Blocks::OnWriter if libc::is_glibc() => lock_word(0) & GLIBC_WRITE_LOCKED != 0,
        Blocks::OnWriter => lock_word(0) & MUSL_WRITE_LOCKED == MUSL_WRITE_LOCKED,
        Blocks::OnAnyHolder if libc::is_glibc() => lock_word(0) & (GLIBC_WRITE_LOCKED | GLIBC_READERS) != 0,
        Blocks::OnAnyHolder => lock_word(0) != 0,
        Blocks::OnStream(index) => {
            // SAFETY: the function's descriptor says that this argument is a `FILE`.
            arguments.get(usize::from(index)).is_none_or(|&stream| unsafe { !has_buffered_input(stream) })
        }
    }
}

/// glibc and musl both begin a `FILE` with its flags, its place in the buffer, and the buffer's end.
///
/// # Safety
/// `stream` is null or a `FILE`.
unsafe fn has_buffered_input(stream: usize) -> bool {
    let word = |index: usize| (stream as *const usize).wrapping_add(index);
    // SAFETY: a `FILE` has at least these three words.
    stream != 0 && unsafe { word(1).read_volatile() != word(2).read_volatile() }
}
