//! `posix_spawn` and `posix_spawnp`. Their child makes its exec inside libc, and has been reaped by the time that they
//! return an error. So the tracer is told beforehand where to look when the child exits.

use core::sync::atomic::Ordering::Relaxed;

use super::slot::Slot;
use super::watch::{self, Request};
use super::{report, search};
use crate::arch;
use crate::interpose::elf::Version;
use crate::interpose::libc_hooks::{Hooks, LibcHook, libc_hook};
use crate::runtime::abi::SlotState;
use crate::runtime::thread::Thread;
use crate::sys::libc;

/// Defines each hook, and `hooks`, which gives their descriptors.
macro_rules! spawn_hooks {
    ($($descriptor:ident: $symbol:literal $version:ident $name:ident => $request:path;)*) => {
        #[inline(always)]
        pub fn hooks() -> impl Hooks {
            [$($descriptor(),)*].into_iter()
        }
        $(
            #[inline(always)]
            fn $descriptor() -> LibcHook {
                LibcHook { version: Version::$version, ..libc_hook!($symbol => $name) }
            }

            #[cfg_attr(in_target, unsafe(no_mangle))]
            unsafe extern "C" fn $name(pid: usize, path: usize, a: usize, b: usize, argv: usize, envp: usize) -> i32 {
                // SAFETY: the target's own arguments are passed on unchanged.
                unsafe { spawn($descriptor(), $request(path, argv, envp), [pid, path, a, b, argv, envp]) }
            }
        )*
    };
}

// The versions from before glibc 2.15 give a file that the kernel cannot run to the shell.
spawn_hooks! {
    spawn_hook: "posix_spawn" Default posix_spawn => Request::new;
    spawnp_hook: "posix_spawnp" Default posix_spawnp => Request::on_path;
    old_spawn_hook: "posix_spawn" Old forkline_old_posix_spawn => Request::new;
    old_spawnp_hook: "posix_spawnp" Old forkline_old_posix_spawnp => Request::on_path;
}
arch::export_old_version!(forkline_old_posix_spawn as "posix_spawn");
arch::export_old_version!(forkline_old_posix_spawnp as "posix_spawnp");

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

/// Reports the thread's tentative failure now, or the tracer would take it for that of the thread's next child.
fn finalize_tentative() {
    if let Some(slot) = Slot::find(SlotState::Tentative) {
        slot.change_state(SlotState::Tentative, SlotState::Final);
        report::notify_tracer();
    }
}
