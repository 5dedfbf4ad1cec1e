//! A frame from which `rt_sigreturn` puts a thread back as it was, with no tracer's help.

use std::arch::x86_64::__cpuid_count;

use super::registers::Registers;

pub const SIGNAL_FRAME_ALIGNMENT: u64 = 64;
/// The register sets that may have the vector state, the fullest first: `NT_X86_XSTATE`.
pub const VECTOR_STATE_SETS: &[usize] = &[0x202];
/// More room than any CPU needs for the vector state.
pub const VECTOR_STATE_BYTES: usize = 32 * 1024;

/// `UC_FP_XSTATE`, `UC_SIGCONTEXT_SS` and `UC_STRICT_RESTORE_SS`
const CONTEXT_FLAGS: u64 = 7;
/// The kernel ignores a signal stack with flags that it does not know, and so keeps the thread's own.
const INVALID_STACK_FLAGS: u64 = 3;
/// `FP_XSTATE_MAGIC1` and `FP_XSTATE_MAGIC2`
const FIRST_MAGIC: u64 = 0x4650_5853;
const LAST_MAGIC: u32 = 0x4650_5845;
/// In the vector state: the features that are enabled, as ptrace leaves them, and those that are in use.
const SOFTWARE_BYTES_AT: usize = 464;
const IN_USE_AT: usize = 512;
const HEADER_END: usize = 576;
/// The `cpuid` leaf that gives the offset and the size of each feature in the vector state.
const XSAVE_LEAF: u32 = 0xd;
/// The features after x87 and SSE, whose state follows the header.
const EXTENDED_FEATURES: std::ops::Range<u32> = 2..64;
/// A thread has room for AMX's tiles only once it has used them.
const TILE_DATA: u64 = 1 << 18;
/// Where the vector state is in the frame.
const STATE_OFFSET: usize = 512;

/// The frame's bytes, and the offset in them of the return address, which is `sigreturn`.
pub(super) fn build(
    mut registers: Registers,
    vector_state: &[u8],
    signal_mask: u64,
    address: u64,
    sigreturn: u64,
) -> (Vec<u8>, u64) {
    if registers.will_restart() {
        registers.rewind();
    }
    let raw = registers.0;
    // `struct sigcontext`. The rest is the segments, four words that describe a fault, and the vector state's address.
    let general = [raw.r8, raw.r9, raw.r10, raw.r11, raw.r12, raw.r13, raw.r14, raw.r15];
    let named = [raw.rdi, raw.rsi, raw.rbp, raw.rbx, raw.rdx, raw.rax, raw.rcx, raw.rsp, raw.rip, raw.eflags];
    let rest = [raw.cs | raw.ss << 48, 0, 0, 0, 0, address + STATE_OFFSET as u64];
    // Padding and the return address, and then the start of a `ucontext_t`: its flags, its link and its signal stack.
    let start = [0, sigreturn, CONTEXT_FLAGS, 0, 0, INVALID_STACK_FLAGS, 0];
    let words = [&start[..], &general, &named, &rest, &[0; 8], &[signal_mask]].concat();
    let mut frame = forkline_wire::bytes_of(&words).to_vec();
    frame.resize(STATE_OFFSET, 0);
    frame.extend(with_magic_numbers(vector_state));
    (frame, 8)
}

/// The saved instruction pointer, if these words of a stack start a frame that the kernel has made.
pub(super) fn interrupted_address(words: &[u64], sigreturn: u64) -> Option<u64> {
    const INSTRUCTION_POINTER_AT: usize = 22;
    match words {
        [restorer, 1..=CONTEXT_FLAGS, 0, ..] if *restorer == sigreturn => words.get(INSTRUCTION_POINTER_AT).copied(),
        _ => None,
    }
}

/// The vector state as a frame holds it. Without the two magic numbers, the kernel would restore only SSE's registers.
fn with_magic_numbers(state: &[u8]) -> Vec<u8> {
    let word = |at: usize| state.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |bytes| u64::from_ne_bytes(*bytes));
    let features = word(SOFTWARE_BYTES_AT) & (!TILE_DATA | word(IN_USE_AT));
    let end_of = |feature: u32| {
        #[allow(unused_unsafe, reason = "it is safe only in later versions of Rust")]
        // SAFETY: every CPU that has XSAVE state has the `cpuid` instruction.
        let leaf = unsafe { __cpuid_count(XSAVE_LEAF, feature) };
        (leaf.ebx + leaf.eax) as usize
    };
    let len = EXTENDED_FEATURES.filter(|feature| features >> feature & 1 == 1).map(end_of).fold(HEADER_END, usize::max);
    let mut bytes = state.to_vec();
    bytes.resize(len.max(state.len()) + 8, 0);
    let software = [FIRST_MAGIC | (len as u64 + 4) << 32, features, len as u64];
    bytes[SOFTWARE_BYTES_AT..][..size_of_val(&software)].copy_from_slice(forkline_wire::bytes_of(&software));
    // Some kernels look at the length that the frame gives, and others at the one that the thread has.
    for end in [len, state.len()] {
        bytes[end..][..4].copy_from_slice(&LAST_MAGIC.to_ne_bytes());
    }
    bytes
}
