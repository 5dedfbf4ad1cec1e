#[cfg(in_target)]
mod exports;
pub mod thunks;
pub mod wrappers;

use core::arch::{asm, global_asm, naked_asm};
use core::cell::Cell;
use core::ffi::{c_char, c_int};

use crate::thread::Thread;

/// System call numbers.
pub mod nr {
    pub const READ: usize = 0;
    pub const CLOSE: usize = 3;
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
    pub const PRCTL: usize = 157;
    pub const GETTID: usize = 186;
    pub const FUTEX: usize = 202;
    pub const GETDENTS64: usize = 217;
    pub const CLOCK_NANOSLEEP: usize = 230;
    pub const EXIT_GROUP: usize = 231;
    pub const OPENAT: usize = 257;
    pub const FACCESSAT: usize = 269;
    pub const PRLIMIT64: usize = 302;
    pub const SECCOMP: usize = 317;
    pub const EXECVEAT: usize = 322;
}

/// The relocations that put a symbol's address in a word: `64`, `GLOB_DAT` and `JUMP_SLOT`.
pub const ADDRESS_RELOCATIONS: [u32; 3] = [1, 6, 7];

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

/// The first bytes of a function.
pub type Code = [u64; 2];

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

/// In one store, so that another thread runs all of the old code or all of the new.
///
/// # Safety
/// `address` is writable, and aligned to the size of the code.
pub unsafe fn store_code(address: usize, code: Code) {
    // SAFETY: the caller's promise.
    unsafe {
        asm!("movdqu {0}, [{1}]", "movdqa [{2}], {0}", out(xmm_reg) _, in(reg) &raw const code, in(reg) address, options(nostack));
    }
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

/// Defines a function that gives the address of a symbol which the target's libc may lack.
macro_rules! weak {
    ($(#[$doc:meta])* $name:ident = $symbol:literal: $type:ty) => {
        $(#[$doc])*
        pub fn $name() -> $type {
            let address: usize;
            // SAFETY: a weak symbol's GOT entry holds null or the symbol's address, and the type allows for both.
            unsafe {
                asm!(concat!(".weak ", $symbol), concat!("mov {}, [rip + ", $symbol, "@GOTPCREL]"), out(reg) address,
                     options(pure, readonly, nostack));
                core::mem::transmute::<usize, $type>(address)
            }
        }
    };
}

/// Defines a hook for a function of no argument or one, which calls `handler` with that and with the address that it
/// will return to.
macro_rules! with_caller {
    ($(#[$meta:meta])* $name:ident() => $handler:ident) => {
        $crate::arch::with_caller!($(#[$meta])* $name, "mov rdi, [rsp]", $handler);
    };
    ($(#[$meta:meta])* $name:ident(_) => $handler:ident) => {
        $crate::arch::with_caller!($(#[$meta])* $name, "mov rsi, [rsp]", $handler);
    };
    ($(#[$meta:meta])* $name:ident, $pass:literal, $handler:ident) => {
        $(#[$meta])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name(_: usize, _: usize, _: usize, _: usize) -> u32 {
            core::arch::naked_asm!(".cfi_startproc", $pass, "jmp {}", ".cfi_endproc", sym $handler)
        }
    };
}
pub(crate) use with_caller;

/// Defines a hook for a function of two arguments, which jumps to the address that `choose` returns. The function
/// there sees the hook's caller as its own.
macro_rules! jump_to_result {
    ($(#[$meta:meta])* $name:ident => $choose:ident) => {
        $(#[$meta])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "push rdi", "push rsi", "push rax", ".cfi_def_cfa_offset 32",
                "call {}",
                "pop rsi", "pop rsi", "pop rdi", ".cfi_def_cfa_offset 8",
                "jmp rax",
                ".cfi_endproc",
                sym $choose,
            )
        }
    };
}
pub(crate) use jump_to_result;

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

pub fn own_dynamic_section() -> usize {
    let address;
    // SAFETY: it only takes the address of a symbol that the linker defines.
    unsafe { asm!("lea {}, [rip + _DYNAMIC]", out(reg) address, options(pure, nomem, nostack, preserves_flags)) };
    address
}

/// The payload's stand-in for the blocking function at this index.
pub fn osrt_stub(index: usize) -> usize {
    unsafe extern "C" {
        safe static forkline_osrt_stubs: u8;
    }
    &raw const forkline_osrt_stubs as usize + 16 * index
}

type ForkHandler = Option<extern "C" fn()>;

weak! {
    /// Before glibc 2.34 it is in libpthread.
    pthread_getcpuclockid = "pthread_getcpuclockid": Option<unsafe extern "C" fn(usize, *mut c_int) -> c_int>
}
weak!(register_atfork = "__register_atfork": Option<unsafe extern "C" fn(ForkHandler, ForkHandler, ForkHandler, usize) -> c_int>);
weak!(r_debug = "_r_debug": Option<&'static [usize; 2]>);
weak! {
    /// musl's way to its `r_debug`.
    dl_debug_addr = "_dl_debug_addr": Option<&'static &'static [usize; 2]>
}
weak!(dlsym = "dlsym": Option<unsafe extern "C" fn(usize, *const c_char) -> usize>);
weak!(gnu_get_libc_version = "gnu_get_libc_version": Option<unsafe extern "C" fn() -> *const c_char>);

/// Stands in for libc's `syscall`, to see the four calls that matter. The rest must find the stack as libc leaves
/// it, since some return on another stack or twice.
#[unsafe(naked)]
#[cfg_attr(in_target, unsafe(export_name = "syscall"))]
pub unsafe extern "C" fn syscall_hook() {
    naked_asm!(
        ".cfi_startproc",
        "cmp edi, {seccomp_number}", "je {watched}",
        "cmp edi, {prctl_number}", "je {watched}",
        "cmp edi, {ptrace_number}", "je {watched}",
        "cmp edi, {futex_number}", "je {futex}",
        "mov rax, rdi", "mov rdi, rsi", "mov rsi, rdx", "mov rdx, rcx", "mov r10, r8", "mov r8, r9", "mov r9, [rsp + 8]",
        "syscall",
        "cmp rax, -4095", "jae 2f",
        "ret",
        "2:", "mov rdi, rax", "jmp {to_libc_result}",
        ".cfi_endproc",
        seccomp_number = const nr::SECCOMP,
        prctl_number = const nr::PRCTL,
        ptrace_number = const nr::PTRACE,
        futex_number = const nr::FUTEX,
        futex = sym crate::osrt::futex,
        watched = sym watched_syscall,
        to_libc_result = sym crate::libc::to_libc_result,
    )
}

unsafe extern "C" fn watched_syscall(number: c_int, a: usize, b: usize, c: usize, d: usize, e: usize) -> isize {
    // SAFETY: it is the target's own call.
    crate::libc::to_libc_result(unsafe {
        match number as usize {
            nr::PTRACE => crate::tracers::ptrace([a, b, c, d, 0, 0]),
            number => crate::seccomp::watch(number, [a, b, c, d, e, 0]),
        }
    })
}
