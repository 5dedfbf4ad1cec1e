//! `dlsym(RTLD_NEXT)` with no lock and no allocation, so that it works inside `malloc` and in signal handlers.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::Dynamic;
use crate::arch;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    Default,
    /// Or the only one, in a library that has no other.
    Old,
}

/// The public part of a `link_map`.
#[repr(C)]
struct Link {
    base: usize,
    path: usize,
    dynamic: usize,
    next: Option<&'static Link>,
}

/// In the order of the loader's search. Those that a program starts with come first, and are never unloaded.
fn links() -> impl Iterator<Item = &'static Link> {
    // SAFETY: the second word of an `r_debug` is null or the first link.
    let first = unsafe {
        let debug = arch::r_debug().or_else(|| Some(*arch::dl_debug_addr()?));
        debug.and_then(|debug| (debug[1] as *const Link).as_ref())
    };
    core::iter::successors(first, |link| link.next)
}

fn find(mut links: impl Iterator<Item = &'static Link>, name: &[u8], version: Version) -> Option<usize> {
    links.find_map(|link| {
        // SAFETY: the link is the loader's, and code in an object cannot be reached before it is relocated.
        unsafe {
            let dynamic = Dynamic::new(link.base, Some(link.dynamic).filter(|&address| address != 0)?)?;
            let named = |is_old| dynamic.functions_named(name).find(|symbol| symbol.is_old_version() == is_old);
            Some(named(version == Version::Old).or_else(|| named(false))?.resolve())
        }
    })
}

/// What the name would stand for if the payload did not export it.
#[cold]
pub fn next_function(name: &[u8], version: Version) -> Option<usize> {
    let is_another = |link: &&Link| link.dynamic != arch::own_dynamic_section();
    // A payload that was loaded late has no libc after it.
    find(links().skip_while(is_another).skip(1).chain(links().take_while(is_another)), name, version)
}

#[inline(always)]
pub fn cached(cache: &AtomicUsize, find: impl FnOnce() -> Option<usize>) -> Option<usize> {
    match cache.load(Relaxed) {
        0 => find().inspect(|&address| cache.store(address, Relaxed)),
        address => Some(address),
    }
}
