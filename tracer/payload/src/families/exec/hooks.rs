//! The exported hook of each function of the exec family. libc's calls among them pass no hook, so each needs its own.

use super::watch::{Request, watch};
use crate::arch;
use crate::interpose::libc_hooks::{LibcHook, libc_hook};
use crate::sys::libc;

/// Defines each hook, and a function that gives its descriptor.
macro_rules! exec_hooks {
    ($($descriptor:ident: $symbol:literal $name:ident($($argument:ident),*) => $request:expr;)*) => {$(
        #[inline(always)]
        fn $descriptor() -> LibcHook {
            libc_hook!($symbol => $name)
        }

        #[cfg_attr(in_target, unsafe(no_mangle))]
        unsafe extern "C" fn $name($($argument: usize),*) -> i32 {
            let [a, b, c, d, e, ..] = [$($argument,)* 0, 0, 0];
            // SAFETY: the target's own arguments are passed on unchanged, and the function returns an `int`.
            unsafe { watch($request, || $descriptor().next()(a, b, c, d, e, 0, 0) as i32 as isize) as i32 }
        }
    )*};
}

exec_hooks! {
    execve_hook: "execve" execve(path, argv, envp) => Request::new(path, argv, envp);
    execv_hook: "execv" execv(path, argv) => Request::new(path, argv, libc::environ as usize);
    execvp_hook: "execvp" execvp(name, argv) => Request::on_path(name, argv, libc::environ as usize);
    execvpe_hook: "execvpe" execvpe(name, argv, envp) => Request::on_path(name, argv, envp);
    fexecve_hook: "fexecve" fexecve(fd, argv, envp) => Request::at(fd, c"".as_ptr() as usize, argv, envp);
    execveat_hook: "execveat" execveat(fd, path, argv, envp, flags) => Request::at(fd, path, argv, envp);
}

#[inline(always)]
pub fn all() -> [LibcHook; 9] {
    [
        execve_hook(),
        execv_hook(),
        execvp_hook(),
        execvpe_hook(),
        fexecve_hook(),
        execveat_hook(),
        libc_hook!("execl" => execl),
        libc_hook!("execlp" => execlp),
        libc_hook!("execle" => execle),
    ]
}

// A list of any length cannot be passed on, so these become the calls that take an array.
arch::gather_arguments!(
    #[cfg_attr(in_target, unsafe(export_name = "execl"))]
    execl => execv
);
arch::gather_arguments!(
    #[cfg_attr(in_target, unsafe(export_name = "execlp"))]
    execlp => execvp
);
arch::gather_arguments!(
    #[cfg_attr(in_target, unsafe(export_name = "execle"))]
    execle => execle_gathered
);

unsafe extern "C" fn execle_gathered(path: usize, argv: *const usize) -> i32 {
    // SAFETY: the caller has ended the list with a null pointer, and put the environment after that. As in libc, the
    // first argument is never taken for the end.
    unsafe {
        let count = (1..).take_while(|&index| argv.add(index).read() != 0).count() + 1;
        execve(path, argv as usize, argv.add(count + 1).read())
    }
}
