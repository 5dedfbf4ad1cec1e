//! Runs a seccomp filter, which is classic BPF, as the kernel would.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use crate::arch;

const ACTION_MASK: u32 = 0xffff_0000;
const ALLOW: u32 = 0x7fff_0000;
const LOG: u32 = 0x7ffc_0000;
/// The size of `struct seccomp_data`.
const DATA_BYTES: u32 = 64;

// Whole opcodes, by their names in linux/filter.h.
const LD_ABS: u8 = 0x20;
const LD_IMM: u8 = 0x00;
const LDX_IMM: u8 = 0x01;
const LD_LEN: u8 = 0x80;
const LDX_LEN: u8 = 0x81;
const LD_MEM: u8 = 0x60;
const LDX_MEM: u8 = 0x61;
const ST: u8 = 0x02;
const STX: u8 = 0x03;
const TAX: u8 = 0x07;
const TXA: u8 = 0x87;
const RET_K: u8 = 0x06;
const RET_A: u8 = 0x16;
const JA: u8 = 0x05;

// Any other opcode is a class, a flag for its operand, and an operation in the high four bits.
const CLASS_MASK: u8 = 0x07;
const ALU: u8 = 0x04;
const JMP: u8 = 0x05;
const OPERAND_IS_X: u8 = 0x08;

pub fn allows(filter: &[AtomicU64], number: usize, arguments: &[usize; 6]) -> bool {
    // `struct seccomp_data`. Any address in the payload will do as the caller's.
    let mut data = [number as u64 | u64::from(arch::AUDIT_ARCH) << 32, allows as *const () as u64, 0, 0, 0, 0, 0, 0];
    for (word, &argument) in data.iter_mut().skip(2).zip(arguments) {
        *word = argument as u64;
    }
    run(filter, &data).is_some_and(|verdict| matches!(verdict & ACTION_MASK, ALLOW | LOG))
}

/// Returns the filter's verdict. Jumps only go forward, so the loop ends.
fn run(filter: &[AtomicU64], data: &[u64; 8]) -> Option<u32> {
    let (mut a, mut x, mut memory, mut next) = (0u32, 0u32, [0u32; 16], 0);
    loop {
        let instruction = filter.get(next)?.load(Relaxed);
        next += 1;
        let [code, _, if_true, if_false, ..] = instruction.to_le_bytes();
        let k = (instruction >> 32) as u32;
        let operand = if code & OPERAND_IS_X == 0 { k } else { x };
        match code {
            LD_ABS => a = (data.get(k as usize / 8)? >> (k % 8 * 8)) as u32,
            LD_IMM => a = k,
            LDX_IMM => x = k,
            LD_LEN => a = DATA_BYTES,
            LDX_LEN => x = DATA_BYTES,
            LD_MEM => a = *memory.get(k as usize)?,
            LDX_MEM => x = *memory.get(k as usize)?,
            ST => *memory.get_mut(k as usize)? = a,
            STX => *memory.get_mut(k as usize)? = x,
            TAX => x = a,
            TXA => a = x,
            RET_K => return Some(k),
            RET_A => return Some(a),
            JA => next += k as usize,
            _ if code & CLASS_MASK == JMP => {
                next += usize::from(if compare(code >> 4, a, operand)? { if_true } else { if_false })
            }
            _ if code & CLASS_MASK == ALU => a = calculate(code >> 4, a, operand)?,
            _ => return None,
        }
    }
}

fn compare(test: u8, a: u32, operand: u32) -> Option<bool> {
    match test {
        1 => Some(a == operand),
        2 => Some(a > operand),
        3 => Some(a >= operand),
        4 => Some(a & operand != 0),
        _ => None,
    }
}

fn calculate(operation: u8, a: u32, operand: u32) -> Option<u32> {
    match operation {
        0 => Some(a.wrapping_add(operand)),
        1 => Some(a.wrapping_sub(operand)),
        2 => Some(a.wrapping_mul(operand)),
        3 => a.checked_div(operand),
        4 => Some(a | operand),
        5 => Some(a & operand),
        6 => Some(a.wrapping_shl(operand)),
        7 => Some(a.wrapping_shr(operand)),
        8 => Some(a.wrapping_neg()),
        10 => Some(a ^ operand),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn instruction(code: u64, if_true: u64, if_false: u64, k: u32) -> AtomicU64 {
        AtomicU64::new(code | if_true << 16 | if_false << 24 | u64::from(k) << 32)
    }

    #[test]
    fn a_filter_on_an_argument_is_judged_by_that_argument() {
        let no_executable_mprotect = [
            instruction(0x20, 0, 0, 0),
            instruction(0x15, 0, 4, arch::nr::MPROTECT as u32),
            instruction(0x20, 0, 0, 32),
            instruction(0x54, 0, 0, 4),
            instruction(0x15, 1, 0, 0),
            instruction(0x06, 0, 0, 0x0005_0001),
            instruction(0x06, 0, 0, ALLOW),
        ];
        assert!(allows(&no_executable_mprotect, arch::nr::MPROTECT, &[0, 0, 3, 0, 0, 0]));
        assert!(!allows(&no_executable_mprotect, arch::nr::MPROTECT, &[0, 0, 5, 0, 0, 0]));
        assert!(allows(&no_executable_mprotect, arch::nr::MREMAP, &[0, 0, 5, 0, 0, 0]));
    }

    #[test]
    fn an_empty_filter_allows_nothing() {
        assert!(!allows(&[], arch::nr::GETPID, &[0; 6]));
    }
}
