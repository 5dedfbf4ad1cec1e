//! Recognises calls, jumps and stubs in a program's code.

use super::syscalls::instructions_in;
use crate::arch::code::{CallTarget, Code, Flow};

pub(super) fn word_at(code: &mut impl Code, address: u64) -> Option<u32> {
    instructions_in(code.at(address)).next().filter(|_| address.is_multiple_of(4))
}

/// `len` bits of an instruction, from bit `low` up.
pub(super) fn field(word: u32, low: u32, len: u32) -> u32 {
    word >> low & ((1 << len) - 1)
}

pub(super) fn signed_field(word: u32, low: u32, len: u32) -> i64 {
    ((word << (32 - low - len)) as i32 >> (32 - len)).into()
}

/// Where a branch at `address` goes, given the field that counts instructions.
fn target(word: u32, address: u64, low: u32, len: u32) -> u64 {
    address.wrapping_add_signed(4 * signed_field(word, low, len))
}

pub(super) fn flow(word: u32, address: u64) -> Flow {
    let matches = |mask: u32, value: u32| word & mask == value;
    match () {
        // `b` and `bl`
        () if matches(0xfc00_0000, 0x1400_0000) => Flow::Jump(target(word, address, 0, 26)),
        () if matches(0xfc00_0000, 0x9400_0000) => Flow::Call,
        // `b.cond`, `cbz` and `cbnz`; `tbz` and `tbnz`
        () if matches(0xff00_0000, 0x5400_0000) || matches(0x7e00_0000, 0x3400_0000) => {
            Flow::Branch(target(word, address, 5, 19))
        }
        () if matches(0x7e00_0000, 0x3600_0000) => Flow::Branch(target(word, address, 5, 14)),
        // `blr`, `ret` and `br`, with or without authentication. Compilers keep x16 and x17 for tail calls.
        () if matches(0xfeff_0000, 0xd63f_0000) => Flow::Call,
        () if matches(0xfeff_0000, 0xd65f_0000) => Flow::Return,
        () if matches(0xffff_ffdf, 0xd61f_0200) => Flow::JumpThroughSlot,
        () if matches(0xfeff_0000, 0xd61f_0000) => Flow::ComputedJump,
        // `udf` and `brk`
        () if matches(0xffff_0000, 0) || matches(0xffe0_0000, 0xd420_0000) => Flow::Trap,
        () => Flow::Next,
    }
}

impl CallTarget {
    /// `None` if no call ends at `return_address`.
    pub fn before(code: &mut impl Code, return_address: u64) -> Option<Self> {
        let address = return_address.checked_sub(4)?;
        let word = word_at(code, address).filter(|&word| flow(word, address) == Flow::Call)?;
        if word >> 26 != 0b10_0101 {
            return Some(Self::Computed);
        }
        let target = target(word, address, 0, 26);
        Some(plt_slot(code.at(target), target).map_or(Self::Direct(target), Self::Slot))
    }
}

/// The slot that a stub in the PLT jumps through, if `bytes`, which are at `address`, begin with such a stub.
pub fn plt_slot(bytes: &[u8], address: u64) -> Option<u64> {
    const LANDING_PAD: u32 = 0xd503_245f;
    let mut words = instructions_in(bytes).zip((0..).map(|index| address.wrapping_add(4 * index))).peekable();
    words.next_if(|&(word, _)| word == LANDING_PAD);
    // `adrp x16, page; ldr x17, [x16, #offset]`
    let (page, at) = words.next().filter(|&(word, _)| word & 0x9f00_001f == 0x9000_0010)?;
    let (load, _) = words.next().filter(|&(word, _)| word & 0xffc0_03ff == 0xf940_0211)?;
    let pages = signed_field(page, 5, 19) << 2 | i64::from(field(page, 29, 2));
    Some((at & !0xfff).wrapping_add_signed(pages << 12).wrapping_add(8 * u64::from(field(load, 10, 12))))
}

/// Whether the code clears the frame pointer and then makes the call that returns here, with no branch between.
pub fn is_outermost_call(code: &mut impl Code, return_address: u64) -> bool {
    /// `mov x29, #0` and `mov x29, xzr`
    const CLEARS: [u32; 2] = [0xd280_001d, 0xaa1f_03fd];
    let before = (2..16).map_while(|count| word_at(code, return_address.checked_sub(4 * count)?));
    before.take_while(|&word| flow(word, 0) == Flow::Next).any(|word| CLEARS.contains(&word))
}
