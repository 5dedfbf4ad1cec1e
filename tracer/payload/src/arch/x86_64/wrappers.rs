//! The entry points of `opengl::wrappers`. Each passes its index as a sixth argument.

pub const WRAPPERS: usize = 256;
const STUB_BYTES: usize = 11;

pub fn entry_point(index: usize) -> usize {
    entry_points as *const () as usize + index * STUB_BYTES
}

// SAFETY: each stub is a whole function that takes up to five integers, and `run` returns to its caller.
#[unsafe(naked)]
extern "C" fn entry_points() {
    core::arch::naked_asm!(
        r#"
        .cfi_startproc
        .set forkline_wrapper, 0
        .rept {wrappers}
            .byte 0x41, 0xb9; .long forkline_wrapper    // mov r9d, index
            .byte 0xe9; .long {run} - . - 4             // jmp
            .set forkline_wrapper, forkline_wrapper + 1
        .endr
        .cfi_endproc
        "#,
        wrappers = const WRAPPERS,
        run = sym crate::opengl::run,
    )
}
