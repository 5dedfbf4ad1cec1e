//! x86-64, and the 32-bit programs that run on it.

mod abi;
mod frame_analysis;
mod function_call;
mod instructions;
mod registers;
mod signal_frame;
mod symbolic_state;
mod syscalls;
mod trampoline;
mod unwind_registers;

pub use self::abi::{
    COUNTER_CLOCK_SOURCE, ELF_MACHINE, PTHREAD_TID_OFFSETS, READ_COUNTER_CODE, RED_ZONE_BYTES, STACK_ALIGNMENT,
    decode_word, has_shadow_stack, page_bytes,
};
pub use self::frame_analysis::{FrameLayout, fixed_frame_bytes};
pub use self::function_call::Gadgets;
pub use self::instructions::{CallTarget, Code, has_syscall_instruction, is_outermost_call, may_jump_out, plt_slot};
pub use self::registers::Registers;
pub use self::signal_frame::{SIGNAL_FRAME_ALIGNMENT, VECTOR_STATE_BYTES, VECTOR_STATE_SET};
pub use self::symbolic_state::Value;
pub use self::syscalls::{
    CLONE_FLAGS_ARGUMENT, SYS_EPOLL_WAIT, SYS_FORK, SYS_IO_PGETEVENTS, SYS_OPEN, SYS_POLL, SYS_SELECT, SYS_VFORK,
    SYSCALL_CODE, may_install_seccomp_filter,
};
pub use self::trampoline::{TRAMPOLINE_SAVED_WORDS, trampoline_code};
pub use self::unwind_registers::UnwindRegisters;
