//! The little that the payload takes from whichever C library the target has.

use core::ffi::{c_char, c_int};

use forkline_wire::Text;

unsafe extern "C" {
    pub static mut environ: *mut *const c_char;
    pub safe fn pthread_self() -> usize;
    pub fn clock_gettime(clock: c_int, time: *mut [i64; 2]) -> c_int;
    safe fn __errno_location() -> *mut c_int;
    safe fn getauxval(kind: u64) -> u64;
}

pub fn is_glibc() -> bool {
    crate::arch::gnu_get_libc_version().is_some()
}

pub fn errno() -> c_int {
    // SAFETY: libc returns this thread's own variable.
    unsafe { *__errno_location() }
}

pub fn set_errno(value: c_int) {
    // SAFETY: as above.
    unsafe { *__errno_location() = value }
}

/// For hooks that stand in for libc: reports the kernel's result as libc would.
pub extern "C" fn to_libc_result(result: isize) -> isize {
    if !(-4095..0).contains(&result) {
        return result;
    }
    set_errno(-result as c_int);
    -1
}

/// 0 if there is no such entry.
pub fn auxiliary_value(kind: u64) -> u64 {
    let saved = errno();
    let value = getauxval(kind);
    set_errno(saved);
    value
}

/// Null reads as empty.
///
/// # Safety
/// Unless null, `text` points to a terminated string that outlives `'a`.
#[inline(always)]
pub unsafe fn narrow_text<'a>(text: *const c_char) -> Text<'a> {
    if text.is_null() {
        return Text::EMPTY;
    }
    // SAFETY: the caller's promise.
    Text::narrow(unsafe { core::slice::from_raw_parts(text.cast(), crate::arch::string_len(text.cast())) })
}

/// # Safety
/// As for [`narrow_text`].
pub unsafe fn wide_text<'a>(text: *const u32) -> Text<'a> {
    if text.is_null() {
        return Text::EMPTY;
    }
    // SAFETY: every unit up to the terminator is readable. Volatile keeps this from becoming a call to `wcslen`.
    unsafe {
        let units = (0..).take_while(|&index| text.add(index).read_volatile() != 0).count();
        Text { bytes: core::slice::from_raw_parts(text.cast(), units * 4), wide: true }
    }
}
