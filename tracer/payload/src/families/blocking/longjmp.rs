//! A signal handler may leave a blocking call by a jump, and the thread must not then seem to be in that call still.

use super::in_flight;
use crate::arch;
use crate::interpose::libc_hooks::{Hooks, LibcHook, libc_hook};
use crate::sys::libc;

/// Defines a module with the hook for each name, and `hooks()`, which lists them.
macro_rules! jump_hooks {
    ($($module:ident = $name:literal,)*) => {
        $(mod $module {
            use super::*;

            #[inline(always)]
            pub fn hook() -> LibcHook {
                libc_hook!($name => entry)
            }

            arch::tail_call_result!(
                #[cfg_attr(in_target, unsafe(export_name = $name))]
                entry => choose
            );

            extern "C" fn choose(buffer: *const usize) -> usize {
                on_jump(buffer);
                hook().next() as usize
            }
        })*

        pub fn hooks() -> impl Hooks {
            [$($module::hook()),*].into_iter()
        }
    };
}

jump_hooks! {
    plain_longjmp = "longjmp",
    bsd_longjmp = "_longjmp",
    siglongjmp = "siglongjmp",
    fortified_longjmp = "__longjmp_chk",
}

fn on_jump(buffer: *const usize) {
    // SAFETY: each of these functions takes a `jmp_buf` that has been filled in.
    in_flight::leave_by_jump(|| unsafe { arch::stack_pointer_in_jump_buffer(libc::is_glibc(), buffer) });
}
