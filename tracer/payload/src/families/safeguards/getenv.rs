//! NVTX and CUDA read their variables at their first call, and by then a worker may have cleared its environment.

use core::ffi::c_char;
use core::sync::atomic::Ordering::Relaxed;

use super::Untimed;
use crate::handoff::INJECTION_VARIABLES;
use crate::{libc, startup};

#[cfg_attr(in_target, unsafe(no_mangle))]
pub unsafe extern "C" fn getenv(name: *const c_char) -> usize {
    // SAFETY: it is the target's own call.
    let value = unsafe { Untimed::Getenv.next()(name as usize, 0, 0, 0, 0, 0, 0) };
    if value > 0 {
        return value as usize;
    }
    // SAFETY: `getenv` takes a C string.
    injection_path(unsafe { libc::narrow_text(name) }.bytes).unwrap_or(0)
}

fn injection_path(variable: &[u8]) -> Option<usize> {
    let index = INJECTION_VARIABLES.iter().position(|known| known.as_bytes() == variable)?;
    startup::start();
    Some(startup::mailbox()?.injection_paths.get(index)?.load(Relaxed) as usize)
}
