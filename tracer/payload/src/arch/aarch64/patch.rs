//! Puts a jump at the start of a function.
//!
//! The jump is one instruction, so no thread can be inside the patch. It may replace a landing pad, since a page loses
//! its branch protection when it is made writable.

use core::arch::asm;

/// The first two instructions of a function. Only the first is ever written.
pub type Code = [u64; 1];

pub const JUMP_REACH: usize = 128 << 20;

pub fn can_patch(function: usize) -> bool {
    function.is_multiple_of(4)
}

pub fn with_jump(_: Code, address: usize, target: usize) -> Code {
    const BRANCH: u64 = 0x1400_0000;
    [BRANCH | (target.wrapping_sub(address) >> 2) as u64 & 0x03ff_ffff]
}

/// Code that jumps to `target` from anywhere: `ldr x16, .+8; br x16`, and the address.
pub fn far_jump(target: usize) -> [u64; 2] {
    [0xd61f_0200_5800_0050, target as u64]
}

/// # Safety
/// `address` is writable and executable, and is that of an instruction.
pub unsafe fn store_code(address: usize, [code]: Code) {
    // SAFETY: the instruction is writable. The rest carries it from the data cache to every CPU's instruction cache.
    unsafe {
        asm!("str {code:w}, [{at}]", "dc cvau, {at}", "dsb ish", "ic ivau, {at}", "dsb ish", "isb",
             code = in(reg) code, at = in(reg) address, options(nostack, preserves_flags));
    }
}
