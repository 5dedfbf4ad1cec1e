//! Gets a last flush before the program ends by its own doing. The tracer does the same before a fatal signal.

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::flusher::{self, Then};
use super::rivals;
use crate::arch::{self, nr};
use crate::detour::Detour;
use crate::loader::Library;
use crate::{libc, sys};

const AT_EMPTY_PATH: usize = 0x1000;

/// Where one of these cannot be set up, `explain` reports the tail as lost.
pub fn watch() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if IS_WATCHING.swap(true, Relaxed) {
        return;
    }
    // Each is no more than a system call, so the hook does that itself. libc's other ways to exec call the second.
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
            libc.address(name).and_then(|function| Detour::new().install(function, hook as usize));
        }
        let register = libc.function::<unsafe extern "C" fn(extern "C" fn(), usize, usize) -> c_int>(c"__cxa_atexit");
        register.map(|register| register(at_exit, 0, 0));
    }
}

extern "C" fn at_exit() {
    if flusher::is_running() {
        let errno = libc::errno();
        rivals::look_for_second_copy();
        flusher::flush_all(Then::Rest);
        libc::set_errno(errno);
    }
}

extern "C" fn exit_at_once(status: c_int) -> ! {
    flusher::flush_all(Then::Rest);
    loop {
        // SAFETY: it is the target's own call.
        unsafe { arch::syscall(nr::EXIT_GROUP, [status as usize, 0, 0, 0, 0, 0]) };
    }
}

unsafe extern "C" fn execve(path: *const c_char, argv: usize, envp: usize) -> isize {
    // A search of PATH is a series of execs that fail, and a full flush costs unfinished work its times.
    if flusher::is_running() && sys::exists_at(path) {
        flusher::flush_all(Then::CarryOn);
    }
    // SAFETY: it is the target's own call.
    libc::to_libc_result(unsafe { arch::syscall(nr::EXECVE, [path as usize, argv, envp, 0, 0, 0]) })
}

unsafe extern "C" fn execveat(fd: c_int, path: *const c_char, argv: usize, envp: usize, flags: usize) -> isize {
    flusher::flush_all(Then::CarryOn);
    // SAFETY: it is the target's own call.
    libc::to_libc_result(unsafe { arch::syscall(nr::EXECVEAT, [fd as usize, path as usize, argv, envp, flags, 0]) })
}

unsafe extern "C" fn fexecve(fd: c_int, argv: usize, envp: usize) -> isize {
    const EINVAL: isize = 22;
    if fd < 0 || argv == 0 || envp == 0 {
        return libc::to_libc_result(-EINVAL);
    }
    // SAFETY: it is the target's own call, made as libc makes it.
    unsafe { execveat(fd, c"".as_ptr(), argv, envp, AT_EMPTY_PATH) }
}
