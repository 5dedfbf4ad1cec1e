//! How the target's libraries are laid out on this CPU, in memory and on disk.

use super::tls::thread_pointer;

/// The CUDA toolkit's folders of libraries for this CPU.
pub const CUDA_TARGET_LIBRARIES: [&[u8]; 1] = [b"/targets/x86_64-linux/lib/"];

/// The stack pointer that a `longjmp` to `buffer` restores.
///
/// # Safety
/// `buffer` is a `jmp_buf` that has been filled in.
pub unsafe fn stack_pointer_in_jump_buffer(is_glibc: bool, buffer: *const usize) -> usize {
    const STACK_POINTER_INDEX: usize = 6;
    /// Of the word with which glibc mangles pointers, from the thread pointer.
    const GUARD_OFFSET: usize = 0x30;
    // SAFETY: a `jmp_buf` has this word, and under glibc every thread has the guard.
    unsafe {
        let (stored, guard) =
            (buffer.add(STACK_POINTER_INDEX).read(), (thread_pointer() + GUARD_OFFSET) as *const usize);
        if is_glibc { stored.rotate_right(17) ^ guard.read() } else { stored }
    }
}
