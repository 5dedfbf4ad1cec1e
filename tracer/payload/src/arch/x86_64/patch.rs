//! Puts a jump at the start of a function.

use core::arch::asm;

/// The first bytes of a function.
pub type Code = [u64; 2];

/// Whether the function is aligned to the size of the code. The next one then is too, so a patch stays within this one.
pub fn can_patch(function: usize) -> bool {
    function.is_multiple_of(size_of::<Code>())
}

/// `code`, which lies at `address`, with a jump to `target` as the first thing that it does.
pub fn with_jump(code: Code, address: usize, target: usize) -> Code {
    const ENDBR64: u32 = 0xfa1e_0ff3;
    const JMP_RELATIVE: u128 = 0xe9;
    const MOV_RAX_THEN_JMP_RAX: u128 = 0xe0ff << 80 | 0xb848;
    let kept = if code[0] as u32 == ENDBR64 { 4 } else { 0 };
    // The short form replaces just one instruction of a system call's wrapper, so no thread can be inside the patch.
    let (jump, len) = match i32::try_from(target.wrapping_sub(address + kept + 5) as isize) {
        Ok(distance) => (JMP_RELATIVE | u128::from(distance as u32) << 8, 5),
        Err(_) => (MOV_RAX_THEN_JMP_RAX | (target as u128) << 16, 12),
    };
    let whole = u128::from(code[0]) | u128::from(code[1]) << 64;
    let patched = whole & !(((1 << (8 * len)) - 1) << (8 * kept)) | jump << (8 * kept);
    [patched as u64, (patched >> 64) as u64]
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
