//! The instructions and numbers that are particular to x86-64.

mod diversions;
mod entries;
#[cfg(in_target)]
mod exports;
mod imports;
mod patch;
pub mod thunks;
pub mod wrappers;

use core::arch::{asm, global_asm};
use core::cell::Cell;
use core::ops::Range;

pub use self::diversions::{TRAMPOLINE_ALIGNMENT, newborn_entry, trampoline};
pub(crate) use self::entries::{jump_to_result, osrt_stub, with_caller};
pub use self::imports::*;
pub use self::patch::{Code, store_code, with_jump};
use crate::thread::Thread;

/// System call numbers.
pub mod nr {
    pub const READ: usize = 0;
    pub const OPEN: usize = 2;
    pub const CLOSE: usize = 3;
    pub const FSTAT: usize = 5;
    pub const MMAP: usize = 9;
    pub const MPROTECT: usize = 10;
    pub const MUNMAP: usize = 11;
    pub const RT_SIGPROCMASK: usize = 14;
    pub const MREMAP: usize = 25;
    pub const MADVISE: usize = 28;
    pub const GETPID: usize = 39;
    pub const EXECVE: usize = 59;
    pub const READLINK: usize = 89;
    pub const PTRACE: usize = 101;
    pub const GETPPID: usize = 110;
    pub const SIGALTSTACK: usize = 131;
    pub const MLOCK: usize = 149;
    pub const MUNLOCK: usize = 150;
    pub const MLOCKALL: usize = 151;
    pub const PRCTL: usize = 157;
    pub const GETTID: usize = 186;
    pub const FUTEX: usize = 202;
    pub const GETDENTS64: usize = 217;
    pub const CLOCK_NANOSLEEP: usize = 230;
    pub const EXIT_GROUP: usize = 231;
    pub const TGKILL: usize = 234;
    pub const OPENAT: usize = 257;
    pub const FACCESSAT: usize = 269;
    pub const PRLIMIT64: usize = 302;
    pub const SECCOMP: usize = 317;
    pub const EXECVEAT: usize = 322;
    pub const MLOCK2: usize = 325;
    pub const FUTEX_WAITV: usize = 449;
    pub const FUTEX_WAIT: usize = 455;
}

/// What a relocation takes from its symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relocation {
    Address,
    Copy,
}

impl Relocation {
    pub fn of_type(number: u32) -> Option<Self> {
        match number {
            // `64`, `GLOB_DAT` and `JUMP_SLOT`
            1 | 6 | 7 => Some(Self::Address),
            5 => Some(Self::Copy),
            _ => None,
        }
    }
}

/// `struct stat`
#[repr(C)]
#[derive(Default)]
pub struct FileStatus {
    pub device: u64,
    pub inode: u64,
    links: u64,
    mode: u32,
    pub owner: u32,
    rest: [u64; 14],
}

/// How seccomp filters know this CPU.
pub const AUDIT_ARCH: u32 = 0xc000_003e;

/// The kernel puts more than this between a signal handler and what it interrupts: the red zone and the registers.
pub const SIGNAL_FRAME_BYTES: usize = 1024;

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: it only reads a register.
    unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// # Safety
/// `top` is the aligned end of memory that nothing else uses, and that is enough for the call.
#[inline(always)]
pub unsafe fn call_on_stack<T>(argument: &mut T, function: extern "C" fn(&mut T), top: usize) {
    // SAFETY: the caller's promise. The function preserves r12, and so the old stack pointer.
    unsafe {
        asm!("mov r12, rsp", "mov rsp, {top}", "call {function}", "mov rsp, r12",
             top = in(reg) top, function = in(reg) function, in("rdi") argument, out("r12") _, clobber_abi("C"));
    }
}

/// The time stamp counter.
#[inline(always)]
pub fn cpu_ticks() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
    unsafe { core::arch::x86_64::_rdtsc() }
}

#[inline(always)]
pub fn prefetch_for_write<T>(address: *const T) {
    // SAFETY: it is only a hint, and never faults.
    unsafe { asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags)) };
}

/// `strlen`, inline: names are short, and where indirect branches are restricted the call costs more than the scan.
///
/// # Safety
/// `text` points to a terminated string.
#[inline(always)]
pub unsafe fn string_len(text: *const u8) -> usize {
    let zeros_in = |aligned: usize| {
        let bits: u32;
        // SAFETY: an aligned block lies in one page, and each of these has a byte of the string in it.
        unsafe {
            asm!("pxor {zero}, {zero}", "pcmpeqb {zero}, [{}]", "pmovmskb {:e}, {zero}", in(reg) aligned, lateout(reg) bits,
                 zero = out(xmm_reg) _, options(pure, readonly, nostack, preserves_flags));
        }
        bits
    };
    let mut from = text as usize;
    let mut zeros = zeros_in(from & !15) >> (from & 15);
    while zeros == 0 {
        from = (from & !15) + 16;
        zeros = zeros_in(from);
    }
    from - text as usize + zeros.trailing_zeros() as usize
}

/// Returns the kernel's result, with an error as a small negative number.
///
/// # Safety
/// The call must be sound with these arguments.
#[inline]
pub unsafe fn syscall(number: usize, [a, b, c, d, e, f]: [usize; 6]) -> isize {
    let result;
    // SAFETY: these are the registers that the kernel reads and clobbers; the caller vouches for the call.
    unsafe {
        asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
             in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    result
}

/// Adds one in a single instruction, which a signal handler cannot split. Returns the old value.
#[inline(always)]
pub fn increment(counter: &Cell<u64>) -> u64 {
    let old;
    // SAFETY: a `Cell` is writable and belongs to this thread.
    unsafe { asm!("xadd [{}], {}", in(reg) counter.as_ptr(), inout(reg) 1u64 => old, options(nostack)) };
    old
}

pub fn trap() -> ! {
    // SAFETY: it raises SIGILL and never returns. The text lets a test find it.
    unsafe { asm!("ud2", ".ascii \"<forkline panic>\"", options(noreturn, nostack)) }
}

// Stable Rust has thread-locals only in `std`.
global_asm!(
    ".pushsection .tbss.forkline_thread,\"awT\",@nobits",
    ".globl forkline_thread",
    ".hidden forkline_thread",
    ".balign 16",
    "forkline_thread: .zero {size}",
    ".popsection",
    size = const size_of::<Thread>(),
);

/// The calling thread's zero-initialised block. The initial-exec model never allocates, unlike `__tls_get_addr`.
#[inline(always)]
pub fn thread_block() -> *const Thread {
    let block;
    // SAFETY: it reads only the thread pointer and the offset that the loader filled in.
    unsafe {
        asm!("mov {0}, fs:0", "add {0}, [rip + forkline_thread@GOTTPOFF]", out(reg) block, options(pure, readonly, nostack));
    }
    block
}

#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the first word at the thread pointer is its own address.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(pure, readonly, nostack, preserves_flags)) };
    pointer
}

/// # Safety
/// `buffer` is a `jmp_buf` that has been filled in.
pub unsafe fn stack_pointer_in_jump_buffer(buffer: *const usize) -> usize {
    const GUARD_OFFSET: usize = 0x30;
    // SAFETY: the caller's promise. glibc scrambles the pointer with a word that each thread has.
    unsafe {
        let (stored, guard) = (buffer.add(6).read(), (thread_pointer() + GUARD_OFFSET) as *const usize);
        if crate::libc::is_glibc() { stored.rotate_right(17) ^ guard.read() } else { stored }
    }
}

/// Keeps the compiler from assuming that a static still has the value that it was compiled with.
#[inline(always)]
pub fn opaque<T>(value: &'static T) -> &'static T {
    let mut address = core::ptr::from_ref(value).expose_provenance();
    // SAFETY: it changes nothing.
    unsafe {
        asm!("/* {} */", inout(reg) address, options(pure, readonly, nostack, preserves_flags));
        &*core::ptr::with_exposed_provenance(address)
    }
}

pub fn own_extent() -> Range<usize> {
    let (start, end);
    // SAFETY: it only takes the addresses of symbols that the linker defines.
    unsafe {
        asm!("lea {}, [rip + __ehdr_start]", "lea {}, [rip + _end]", out(reg) start, out(reg) end,
             options(pure, nomem, nostack, preserves_flags));
    }
    start..end
}

pub fn own_dynamic_section() -> usize {
    let address;
    // SAFETY: it only takes the address of a symbol that the linker defines.
    unsafe { asm!("lea {}, [rip + _DYNAMIC]", out(reg) address, options(pure, nomem, nostack, preserves_flags)) };
    address
}
