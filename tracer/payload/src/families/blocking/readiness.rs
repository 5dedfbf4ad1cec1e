//! Tells, by only looking, that a call will return at once. Most locks are free and most lines are in the buffer, and two
//! clock reads would cost more than such a call does.

use forkline_wire::osrt::Blocks;

use crate::libc;

/// In the first word of glibc's read-write lock, whose count of readers begins at the next bit but one.
const GLIBC_WRITE_LOCKED: u32 = 2;
const GLIBC_READERS: u32 = !7;
/// In musl's, which otherwise is that count.
const MUSL_WRITE_LOCKED: u32 = 0x7fff_ffff;

/// Another thread may change the answer at any moment, and then a call is only timed or untimed by mistake.
///
/// # Safety
/// These are the arguments of a function that blocks in this way.
#[inline(always)]
pub unsafe fn may_block(blocks: Blocks, arguments: [usize; 5]) -> bool {
    // SAFETY: the caller's promise.
    let lock_word = |index: usize| unsafe { (arguments[0] as *const u32).add(index).read_volatile() };
    match blocks {
        Blocks::InSyscall | Blocks::Anywhere => true,
        // musl's begins with its type.
        Blocks::OnMutex => lock_word(if libc::is_glibc() { 0 } else { 1 }) != 0,
        Blocks::OnWriter if libc::is_glibc() => lock_word(0) & GLIBC_WRITE_LOCKED != 0,
        Blocks::OnWriter => lock_word(0) & MUSL_WRITE_LOCKED == MUSL_WRITE_LOCKED,
        Blocks::OnAnyHolder if libc::is_glibc() => lock_word(0) & (GLIBC_WRITE_LOCKED | GLIBC_READERS) != 0,
        Blocks::OnAnyHolder => lock_word(0) != 0,
        // SAFETY: the caller's promise.
        Blocks::OnStream(at) => arguments.get(usize::from(at)).is_none_or(|&it| unsafe { !has_buffered_input(it) }),
    }
}

/// glibc and musl both begin a `FILE` with its flags, its place in the buffer, and the buffer's end.
///
/// # Safety
/// `stream` is null or a `FILE`.
unsafe fn has_buffered_input(stream: usize) -> bool {
    let word = |index: usize| (stream as *const usize).wrapping_add(index);
    // SAFETY: the caller's promise.
    stream != 0 && unsafe { word(1).read_volatile() != word(2).read_volatile() }
}
