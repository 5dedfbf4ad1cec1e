//! Answers for the injection variables. NVTX and CUDA read theirs at their first call, and by then a worker may have
//! cleared its environment.

use core::ffi::c_char;
use core::sync::atomic::Ordering::Relaxed;

use crate::interpose::libc_hooks::{LibcHook, libc_hook};
use crate::runtime::abi::INJECTION_VARIABLES;
use crate::runtime::{mailbox, startup};
use crate::sys::libc;

#[inline(always)]
pub fn hook() -> LibcHook {
    libc_hook!("getenv" => getenv)
}

#[cfg_attr(in_target, unsafe(no_mangle))]
unsafe extern "C" fn getenv(name: *const c_char) -> usize {
    // SAFETY: the target's own arguments are passed on unchanged.
    let value = unsafe { hook().next()(name as usize, 0, 0, 0, 0, 0, 0) };
    if value > 0 {
        return value as usize;
    }
    // SAFETY: `getenv` takes a C string.
    injection_path(unsafe { libc::narrow_text(name) }.bytes).unwrap_or(0)
}

fn injection_path(variable: &[u8]) -> Option<usize> {
    let index = INJECTION_VARIABLES.iter().position(|known| known.as_bytes() == variable)?;
    startup::start();
    Some(mailbox::get()?.injection_paths.get(index)?.load(Relaxed) as usize)
}
