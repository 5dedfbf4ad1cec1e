//! Flushes CUPTI before the program exits or execs. Before a fatal signal, it is the tracer that asks for a flush.

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::flusher::{self, AfterFlush};
use crate::arch::{self, nr};
use crate::families::exec;
use crate::interpose::detour::Detour;
use crate::interpose::loader::Library;
use crate::sys::{self, libc};

const AT_EMPTY_PATH: usize = 0x1000;

type AtExit = unsafe extern "C" fn(extern "C" fn(), usize, usize) -> c_int;

/// Installs the hooks, once. If one cannot be installed, `explain` reports the last records as lost.
pub fn install() {
    static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
    if IS_INSTALLED.swap(true, Relaxed) {
        return;
    }
    // Each of these is only a system call, so its hook makes that call itself. libc's other ways to exec call `execve`.
    let hooks: [(&CStr, *const ()); 4] = [
        (c"_exit", exit_at_once as _),
        (c"execve", execve as _),
        (c"execveat", execveat as _),
        (c"fexecve", fexecve as _),
    ];
    let Some(libc) = Library::if_loaded(c"libc.so.6") else { return };
    // SAFETY: libc stays loaded, each hook has its function's type, and this is the type of `__cxa_atexit`.
    unsafe {
        for (name, hook) in hooks {
            if let Some(function) = libc.address(name) {
                Detour::new().install(exec::behind_hook(function), hook as usize);
            }
        }
        if let Some(register) = libc.function::<AtExit>(c"__cxa_atexit") {
            register(at_exit, 0, 0);
        }
    }
}

extern "C" fn at_exit() {
    if flusher::is_running() {
        let errno = libc::errno();
        flusher::flush_all(AfterFlush::Stop);
        libc::set_errno(errno);
    }
}

extern "C" fn exit_at_once(status: c_int) -> ! {
    flusher::flush_all(AfterFlush::Stop);
    loop {
        // SAFETY: the target's own arguments are passed on unchanged.
        unsafe { arch::syscall(nr::EXIT_GROUP, [status as usize, 0, 0, 0, 0, 0]) };
    }
}

unsafe extern "C" fn execve(path: *const c_char, argv: usize, envp: usize) -> isize {
    // A search of PATH is a series of execs that fail, and a full flush costs unfinished work its times.
    if flusher::is_running() && sys::exists_at(path) {
        flusher::flush_all(AfterFlush::Continue);
    }
    // SAFETY: the target's own arguments are passed on unchanged.
    libc::to_libc_result(unsafe { arch::syscall(nr::EXECVE, [path as usize, argv, envp, 0, 0, 0]) })
}

unsafe extern "C" fn execveat(fd: c_int, path: *const c_char, argv: usize, envp: usize, flags: usize) -> isize {
    flusher::flush_all(AfterFlush::Continue);
    // SAFETY: the target's own arguments are passed on unchanged.
    libc::to_libc_result(unsafe { arch::syscall(nr::EXECVEAT, [fd as usize, path as usize, argv, envp, flags, 0]) })
}

unsafe extern "C" fn fexecve(fd: c_int, argv: usize, envp: usize) -> isize {
    const EINVAL: isize = 22;
    if fd < 0 || argv == 0 || envp == 0 {
        return libc::to_libc_result(-EINVAL);
    }
    // SAFETY: this is the call that libc's `fexecve` makes.
    unsafe { execveat(fd, c"".as_ptr(), argv, envp, AT_EMPTY_PATH) }
}
