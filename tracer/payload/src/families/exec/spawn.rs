//! `posix_spawn` and `posix_spawnp`. Their child makes its exec inside libc, and has been reaped by the time that they
//! return an error. So the tracer is told beforehand where to look when the child exits.

use core::sync::atomic::Ordering::Relaxed;

use super::slot::Slot;
use super::watch::{self, Request};
use super::{report, search};
use crate::interpose::libc_hooks::{LibcHook, libc_hook};
use crate::runtime::abi::SlotState;
use crate::runtime::thread::Thread;
use crate::sys::libc;

#[inline(always)]
pub fn hooks() -> [LibcHook; 2] {
    [libc_hook!("posix_spawn" => posix_spawn), libc_hook!("posix_spawnp" => posix_spawnp)]
}

#[cfg_attr(in_target, unsafe(no_mangle))]
unsafe extern "C" fn posix_spawn(pid: usize, path: usize, a: usize, b: usize, argv: usize, envp: usize) -> i32 {
    let [hook, _] = hooks();
    // SAFETY: the target's own arguments are passed on unchanged.
    unsafe { spawn(hook, Request::new(path, argv, envp), [pid, path, a, b, argv, envp]) }
}

#[cfg_attr(in_target, unsafe(no_mangle))]
unsafe extern "C" fn posix_spawnp(pid: usize, name: usize, a: usize, b: usize, argv: usize, envp: usize) -> i32 {
    let [_, hook] = hooks();
    // SAFETY: the target's own arguments are passed on unchanged.
    unsafe { spawn(hook, Request::on_path(name, argv, envp), [pid, name, a, b, argv, envp]) }
}

/// # Safety
/// These are the target's arguments for the hook's function, and `request` describes them.
unsafe fn spawn(hook: LibcHook, request: Request, [a, b, c, d, e, f]: [usize; 6]) -> i32 {
    finalize_tentative();
    let (spawn, errno) = (&Thread::current().notes.spawn, libc::errno());
    let directories = if request.is_on_path { search::libc_directories().as_ptr() as usize } else { 0 };
    spawn.directories.store(directories, Relaxed);
    spawn.errno.store(libc::errno_address(), Relaxed);
    spawn.path.store(request.path as usize, Relaxed);
    // musl's child sets `errno` only if it gets as far as the exec, and an older value must not pass for its error.
    libc::set_errno(0);
    // SAFETY: the caller vouches for the arguments.
    let error = unsafe { hook.next()(a, b, c, d, e, f, 0) } as i32;
    let errno = Some(libc::errno()).filter(|&new| new != 0).unwrap_or(errno);
    let is_reported = spawn.path.swap(0, Relaxed) == 0;
    if error != 0 && !is_reported {
        // SAFETY: the spawn has just failed with this error.
        unsafe { watch::note_failure(&request, error, None) };
        finalize_tentative();
    }
    libc::set_errno(errno);
    error
}

/// Or the thread's own failure would be taken for its next child's.
fn finalize_tentative() {
    if let Some(slot) = Slot::find(SlotState::Tentative) {
        slot.change_state(SlotState::Tentative, SlotState::Final);
        report::notify_tracer();
    }
}
