//! The little that the payload takes from whichever C library the target has.

use core::ffi::{c_char, c_int};

use forkline_wire::Text;

use crate::arch;

unsafe extern "C" {
    pub static mut environ: *mut *const c_char;
    pub safe fn pthread_self() -> usize;
    pub fn clock_gettime(clock: c_int, time: *mut [i64; 2]) -> c_int;
    safe fn __errno_location() -> *mut c_int;
    safe fn getauxval(kind: u64) -> u64;
}

type ForkHandler = Option<extern "C" fn()>;

arch::weak_import! {
    /// Before glibc 2.34 this is in libpthread.
    pthread_getcpuclockid = "pthread_getcpuclockid": unsafe extern "C" fn(usize, *mut c_int) -> c_int
}
arch::weak_import! {
    /// What glibc exports in place of `pthread_atfork`, which it links into each program.
    register_atfork = "__register_atfork": unsafe extern "C" fn(ForkHandler, ForkHandler, ForkHandler, usize) -> c_int
}
arch::weak_import! {
    pthread_atfork = "pthread_atfork": unsafe extern "C" fn(ForkHandler, ForkHandler, ForkHandler) -> c_int
}
arch::weak_import!(r_debug = "_r_debug": &'static [usize; 2]);
arch::weak_import! {
    /// musl's pointer to its `r_debug`.
    dl_debug_addr = "_dl_debug_addr": &'static &'static [usize; 2]
}
arch::weak_import!(dlsym = "dlsym": unsafe extern "C" fn(usize, *const c_char) -> usize);
arch::weak_import!(gnu_get_libc_version = "gnu_get_libc_version": unsafe extern "C" fn() -> *const c_char);

pub fn is_glibc() -> bool {
    gnu_get_libc_version().is_some()
}

/// Whether this is glibc, of at least this version.
pub fn is_glibc_since(least: &[u8; 4]) -> bool {
    // SAFETY: the function returns a static C string.
    gnu_get_libc_version().is_some_and(|version| unsafe { narrow_text(version()) }.bytes.iter().ge(least))
}

pub fn errno_address() -> usize {
    __errno_location() as usize
}

pub fn errno() -> c_int {
    // SAFETY: libc returns this thread's own variable.
    unsafe { *__errno_location() }
}

pub fn set_errno(value: c_int) {
    // SAFETY: libc returns this thread's own variable.
    unsafe { *__errno_location() = value }
}

/// Reports the kernel's result as libc would, for a hook that makes a system call in libc's place.
pub fn to_libc_result(result: isize) -> isize {
    if !(-4095..0).contains(&result) {
        return result;
    }
    set_errno(-result as c_int);
    -1
}

/// The value of an entry in the auxiliary vector, or 0 if there is no such entry.
pub fn auxiliary_value(kind: u64) -> u64 {
    let saved = errno();
    let value = getauxval(kind);
    set_errno(saved);
    value
}

/// Borrows a C string. Null reads as empty.
///
/// # Safety
/// Unless null, `text` points to a terminated string that outlives `'a`.
#[inline(always)]
pub unsafe fn narrow_text<'a>(text: *const c_char) -> Text<'a> {
    if text.is_null() {
        return Text::EMPTY;
    }
    // SAFETY: the string is terminated, so every byte before the terminator is readable.
    Text::narrow(unsafe { core::slice::from_raw_parts(text.cast(), arch::string_len(text.cast())) })
}

/// Borrows a string of `wchar_t`. Null reads as empty.
///
/// # Safety
/// As for [`narrow_text`].
pub unsafe fn wide_text<'a>(text: *const u32) -> Text<'a> {
    if text.is_null() {
        return Text::EMPTY;
    }
    // SAFETY: every unit up to the terminator is readable. Volatile keeps this from becoming a call to `wcslen`.
    unsafe {
        let units = (0..).take_while(|&index| text.add(index).read_volatile() != 0).count();
        Text { bytes: core::slice::from_raw_parts(text.cast(), units * 4), wide: true, ..Text::EMPTY }
    }
}
