//! Everything that depends on the CPU. Each CPU has a folder, which provides the names that are listed here.
//!
//! Other modules take from `libc` only the numbers of system calls that every CPU has. The rest are the `SYS_`
//! constants below. A CPU that lacks such a call gives it a distinct number under -1, which no thread ever shows.

mod syscall;
#[cfg(target_arch = "x86_64")]
mod x86_64;

pub use forkline_payload::{TRAMPOLINE_ALIGNMENT, cpu_ticks};

pub use self::cpu::{
    CLONE_FLAGS_ARGUMENT, COUNTER_CLOCK_SOURCE, ELF_MACHINE, Gadgets, PTHREAD_TID_OFFSETS, READ_COUNTER_CODE,
    RED_ZONE_BYTES, Registers, SIGNAL_FRAME_ALIGNMENT, STACK_ALIGNMENT, SYS_EPOLL_WAIT, SYS_FORK, SYS_IO_PGETEVENTS,
    SYS_OPEN, SYS_POLL, SYS_SELECT, SYS_VFORK, SYSCALL_CODE, TRAMPOLINE_SAVED_WORDS, UnwindRegisters,
    VECTOR_STATE_BYTES, VECTOR_STATE_SET, decode_word, has_shadow_stack, has_syscall_instruction,
    may_install_seccomp_filter, page_bytes, trampoline_code,
};
pub use self::syscall::{RESTART_RESULTS, Syscall};
#[cfg(target_arch = "x86_64")]
use self::x86_64 as cpu;

/// What a stack unwinder needs to know of the CPU's instructions.
pub mod machine_code {
    pub use super::cpu::{
        CallTarget, Code, ELF_MACHINE, FrameLayout, Value, fixed_frame_bytes, is_outermost_call, may_jump_out, plt_slot,
    };
}
