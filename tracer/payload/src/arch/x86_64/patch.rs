//! Puts a jump at the start of a function.

use core::arch::asm;

/// The first bytes of a function.
pub type Code = [u64; 2];

/// How far a patch can jump: any distance.
pub const JUMP_REACH: usize = usize::MAX;

/// Whether the function is aligned to the size of the code. The next one then is too, so a patch stays within this one.
pub fn can_patch(function: usize) -> bool {
    function.is_multiple_of(size_of::<Code>())
}

/// `code`, which lies at `address`, with a jump to `target` as the first thing that it does.
pub fn with_jump(code: Code, address: usize, target: usize) -> Code {
    const ENDBR64: u32 = 0xfa1e_0ff3;
    const JMP_RELATIVE: u128 = 0xe9;
    let kept = if code[0] as u32 == ENDBR64 { 4 } else { 0 };
    // The short form replaces just one instruction of a system call's wrapper, so no thread can be inside the patch.
    let (jump, len) = match i32::try_from(target.wrapping_sub(address + kept + 5) as isize) {
        Ok(distance) => (JMP_RELATIVE | u128::from(distance as u32) << 8, 5),
        Err(_) => (absolute_jump(target), 12),
    };
    let whole = u128::from(code[0]) | u128::from(code[1]) << 64;
    let patched = whole & !(((1 << (8 * len)) - 1) << (8 * kept)) | jump << (8 * kept);
    [patched as u64, (patched >> 64) as u64]
}

/// Code that jumps to `target` from anywhere, for a target that is out of a patch's reach.
pub fn far_jump(target: usize) -> [u64; 2] {
    let code = absolute_jump(target);
    [code as u64, (code >> 64) as u64]
}

/// `mov rax, target; jmp rax`
fn absolute_jump(target: usize) -> u128 {
    0xe0ff << 80 | (target as u128) << 16 | 0xb848
}

/// Writes `code` in one store, so that another thread runs all of the old code or all of the new.
///
/// # Safety
/// `address` is writable, and aligned to the size of the code.
pub unsafe fn store_code(address: usize, code: Code) {
    // SAFETY: `address` is writable and aligned, as `movdqa` needs.
    unsafe {
        asm!("movdqu {0}, [{1}]", "movdqa [{2}], {0}", out(xmm_reg) _, in(reg) &raw const code,
             in(reg) address, options(nostack));
    }
}
