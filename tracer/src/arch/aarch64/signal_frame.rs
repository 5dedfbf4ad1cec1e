//! A frame from which `rt_sigreturn` puts a thread back as it was, with no tracer's help.

use forkline_wire::bytes_of;

use super::dwarf::CONTEXT_REGISTERS_OFFSET;
use super::registers::Registers;

pub const SIGNAL_FRAME_ALIGNMENT: u64 = 16;
/// `NT_ARM_SVE` and `NT_PRFPREG`
pub const VECTOR_STATE_SETS: &[usize] = &[0x405, 2];
pub const VECTOR_STATE_BYTES: usize = 16 * 1024;

/// The kernel ignores a signal stack with flags that it does not know, and so keeps the thread's own.
const INVALID_STACK_FLAGS: u64 = 3;
const CONTEXT_AT: usize = 128;
/// The records that follow the general registers: where they start, and their room.
const RECORDS_AT: usize = 592;
const RECORDS_BYTES: usize = 4096;
const FPSIMD_BYTES: usize = 528;
const FPSIMD_HEADER: u64 = 0x4650_8001 | (FPSIMD_BYTES as u64) << 32;
const SVE_MAGIC: u64 = 0x5356_4501;
const SVE_HEADER_BYTES: usize = 16;

pub(super) fn build(mut registers: Registers, vector_state: &[u8], signal_mask: u64) -> Vec<u8> {
    if registers.will_restart() {
        registers.rewind();
    }
    let raw = registers.raw;
    let mut frame = vec![0; CONTEXT_AT];
    frame.extend(bytes_of(&[0, 0, 0, INVALID_STACK_FLAGS, 0, signal_mask]));
    frame.resize(CONTEXT_REGISTERS_OFFSET as usize, 0);
    frame.extend(bytes_of(&[&raw.regs[..], &[raw.sp, raw.pc, raw.pstate, 0]].concat()));
    frame.extend(vector_records(vector_state).unwrap_or_default());
    // An empty record ends the list.
    frame.extend([0; 16]);
    frame
}

/// The state is that of either register set. SVE's has a header, which says whether the long vectors are in use.
fn vector_records(state: &[u8]) -> Option<Vec<u8>> {
    let short_record = |vectors: &[u8], status: &[u8]| [&FPSIMD_HEADER.to_ne_bytes(), status, vectors].concat();
    let (header, rest) = state.split_at_checked(if state.len() == FPSIMD_BYTES { 0 } else { SVE_HEADER_BYTES })?;
    let &[.., low, high, _, _, flags, _, _, _] = header else {
        return Some(short_record(rest.get(..512)?, rest.get(512..520)?));
    };
    if flags & 1 == 0 {
        return vector_records(rest.get(..FPSIMD_BYTES)?);
    }
    // 32 vectors, and 17 predicates with a bit for each byte of a vector
    let vector_bytes = usize::from(u16::from_le_bytes([low, high]));
    let (long, status) = rest.split_at_checked((32 * vector_bytes + 17 * vector_bytes / 8).next_multiple_of(16))?;
    let short = Vec::from_iter(long.chunks(vector_bytes.max(16)).take(32).flat_map(|vector| &vector[..16]).copied());
    let mut records = short_record(&short, status.get(..8)?);
    let long_bytes = SVE_HEADER_BYTES + long.len();
    if records.len() + long_bytes < RECORDS_BYTES {
        records.extend(bytes_of(&[SVE_MAGIC | (long_bytes as u64) << 32, vector_bytes as u64]));
        records.extend(long);
    }
    Some(records)
}

/// The saved program counter, if these words of a stack start a frame that the kernel has made.
pub(super) fn interrupted_address(words: &[u64]) -> Option<u64> {
    let &[program_counter, _, _, FPSIMD_HEADER, ..] = words.get(RECORDS_AT / 8 - 3..)? else { return None };
    Some(program_counter)
}
