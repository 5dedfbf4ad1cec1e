//! Recognises a search that a program makes itself, as a series of execs, and joins its tries into one failure.

use core::ffi::CStr;

use super::watch::Request;
use crate::arch::{self, AT_FDCWD};
use crate::runtime::abi::FailedExec;
use crate::runtime::environment;
use crate::sys::libc;

const ENOENT: u64 = 2;
const ENOTDIR: u64 = 20;
/// Nothing is mapped below this, by the usual `vm.mmap_min_addr`.
const LOWEST_ADDRESS: usize = 1 << 16;

/// A path's directory, with its last slash, and the rest.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    let at = path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
    path.split_at_checked(at).unwrap_or((&[], path))
}

/// Rules out null, small numbers and -1 in a pointer's place.
pub fn is_plausible<T>(pointer: *const T) -> bool {
    pointer.is_aligned() && (LOWEST_ADDRESS..1 << arch::ADDRESS_BITS).contains(&pointer.addr())
}

/// The directories that libc searches.
pub fn libc_directories<'a>() -> &'a CStr {
    let Some(value) = environment::find(b"PATH") else {
        return if libc::is_glibc() { c"/bin:/usr/bin" } else { c"/usr/local/bin:/bin:/usr/bin" };
    };
    // SAFETY: the value is the tail of a C string, so its terminator follows it.
    unsafe {
        let len = libc::narrow_text(value).bytes.len();
        CStr::from_bytes_with_nul_unchecked(core::slice::from_raw_parts(value.cast(), len + 1))
    }
}

/// The `PATH` that the new program was to get. A shell keeps its own there, and not in `environ`.
///
/// # Safety
/// The request's environment is null, implausible or valid.
unsafe fn passed_directories<'a>(request: &Request) -> Option<&'a [u8]> {
    let envp = Some(request.envp).filter(|&envp| is_plausible(envp))?;
    // SAFETY: the walk stops at the array's terminator, and each entry is a C string.
    unsafe {
        let mut entries = (0..).map(|index| envp.add(index).read()).take_while(|&entry| is_plausible(entry));
        Some(libc::narrow_text(entries.find_map(|entry| environment::value_in(entry, b"PATH"))?).bytes)
    }
}

fn has(list: &[u8], directory: &[u8]) -> bool {
    fn normalized(mut directory: &[u8]) -> &[u8] {
        while let [start @ .., b'/'] = directory
            && !start.is_empty()
        {
            directory = start;
        }
        if directory.is_empty() { b"." } else { directory }
    }
    list.split(|&byte| byte == b':').any(|entry| normalized(entry) == normalized(directory))
}

/// # Safety
/// As for [`passed_directories`].
unsafe fn is_on_path(request: &Request, directory: &[u8]) -> bool {
    // SAFETY: the caller vouches for the environment.
    let is_passed = || unsafe { passed_directories(request) }.is_some_and(|list| has(list, directory));
    has(libc_directories().to_bytes(), directory) || is_passed()
}

/// Whether a failed exec of `path` may be the first try of a search.
///
/// # Safety
/// The request's arguments and environment are null, implausible or valid.
pub unsafe fn may_be_try(request: &Request, path: &[u8]) -> bool {
    if request.directory_fd != AT_FDCWD as i32 {
        return false;
    }
    // SAFETY: the caller vouches for the arrays.
    unsafe {
        // A default list of directories is in no variable, but the program's first argument is still its bare name.
        let has_bare_name = || {
            let first = Some(request.argv).filter(|&argv| is_plausible(argv)).map(|argv| argv.read());
            first.is_some_and(|first| is_plausible(first) && !libc::narrow_text(first).bytes.contains(&b'/'))
        };
        is_on_path(request, split(path).0) || (path.starts_with(b"/") && has_bare_name())
    }
}

/// Whether the failure so far is that of a search along `PATH` that has directories left to try.
pub fn is_under_way(failure: &FailedExec, request: &Request) -> bool {
    let first = failure.directories().split(|&byte| byte == b':').next().unwrap_or_default();
    // SAFETY: an environment that is plausible is taken to be valid.
    unsafe { is_on_path(request, first) && failure.tries < count_directories(request) }
}

/// How many tries a whole search along `PATH` takes.
///
/// # Safety
/// As for [`passed_directories`].
pub unsafe fn count_directories(request: &Request) -> u64 {
    // SAFETY: the caller vouches for the environment.
    let list = unsafe { passed_directories(request) }.unwrap_or_else(|| libc_directories().to_bytes());
    list.split(|&byte| byte == b':').count() as u64
}

/// Adds another try at the same name. A whole search takes `tries_per_search`, if it follows `PATH`.
pub fn add_try(failure: &mut FailedExec, directory: &[u8], errno: i32, tries_per_search: u64) {
    failure.tries = failure.tries.wrapping_add(1);
    failure.stamp();
    if matches!(failure.errno, ENOENT | ENOTDIR) && errno as u64 != ENOTDIR {
        failure.errno = errno as u64;
    }
    if !has(failure.directories(), directory) && failure.directories() != directory {
        failure.add_directories(b":");
        failure.add_directories(directory);
        (failure.is_search, failure.count) = (1, 1);
    } else if failure.is_search == 0 {
        failure.count = failure.tries;
    } else if failure.tries.checked_rem(tries_per_search) == Some(0) {
        failure.count = failure.tries.checked_div(tries_per_search).unwrap_or(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stack_of_either_cpu_is_a_plausible_place() {
        let is_plausible = |address| is_plausible(core::ptr::without_provenance::<u8>(address));
        assert_eq!([0x7fff_ffff_e000, 0xffff_ffff_e000, 1, usize::MAX].map(is_plausible), [true, true, false, false]);
    }
}
