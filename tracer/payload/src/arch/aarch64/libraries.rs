//! How the target's libraries are laid out on this CPU, in memory and on disk.

/// For servers, and for Jetson.
pub const CUDA_TARGET_LIBRARIES: [&[u8]; 2] = [b"/targets/sbsa-linux/lib/", b"/targets/aarch64-linux/lib/"];

super::elf::weak_import! {
    /// The word with which glibc mangles pointers.
    pointer_guard = "__pointer_chk_guard": &'static usize
}

/// # Safety
/// `buffer` is a `jmp_buf` that has been filled in.
pub unsafe fn stack_pointer_in_jump_buffer(is_glibc: bool, buffer: *const usize) -> usize {
    const STACK_POINTER_INDEX: usize = 13;
    // SAFETY: a `jmp_buf` has this word.
    let stored = unsafe { buffer.add(STACK_POINTER_INDEX).read() };
    pointer_guard().filter(|_| is_glibc).map_or(stored, |guard| stored ^ guard)
}
