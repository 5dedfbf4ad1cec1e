//! Everything that depends on the CPU. Each CPU has a folder, which provides the names that are listed here.
//!
//! Other modules take from `libc` only the numbers of system calls that every CPU has. The rest are the `SYS_`
//! constants below. A CPU that lacks such a call gives it a distinct number under -1, which no thread ever shows.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod code;
mod frame_analysis;
mod symbolic_state;
mod syscall;
mod unwind_registers;
mod words;
#[cfg(target_arch = "x86_64")]
mod x86_64;

pub use forkline_payload::{TRAMPOLINE_ALIGNMENT, cpu_ticks};

#[cfg(target_arch = "aarch64")]
use self::aarch64 as cpu;
pub use self::cpu::{
    CLONE_FLAGS_ARGUMENT, COUNTER_CLOCK_SOURCE, ELF_MACHINE, FORGETS_SYSCALL_AT_SIGNAL, Gadgets,
    HIDES_REGISTER_AT_SYSCALL_STOP, PTHREAD_TID_OFFSETS, READ_COUNTER_CODE, RED_ZONE_BYTES, Registers,
    SIGNAL_FRAME_ALIGNMENT, STACK_ALIGNMENT, SYS_EPOLL_WAIT, SYS_FORK, SYS_IO_PGETEVENTS, SYS_OPEN, SYS_POLL,
    SYS_SELECT, SYS_VFORK, SYSCALL_CODE, TRAMPOLINE_CURSOR_OFFSET, TRAMPOLINE_SAVED_WORDS, VECTOR_STATE_BYTES,
    VECTOR_STATE_SETS, has_shadow_stack, has_syscall_instruction, may_install_seccomp_filter, page_bytes,
    trampoline_code,
};
pub use self::syscall::{ERESTART_RESTARTBLOCK, ERESTARTNOHAND, ERESTARTNOINTR, ERESTARTSYS, RESTART_RESULTS, Syscall};
pub use self::unwind_registers::UnwindRegisters;
pub use self::words::decode_word;
#[cfg(target_arch = "x86_64")]
use self::x86_64 as cpu;

/// What a stack unwinder needs to know of the CPU's instructions.
pub mod machine_code {
    pub use super::code::{CallTarget, Code};
    pub use super::cpu::{ELF_MACHINE, is_outermost_call, plt_slot, strip_signature};
    pub use super::frame_analysis::{FrameLayout, fixed_frame_bytes, may_jump_out, return_addresses_in};
    pub use super::symbolic_state::Value;
}
