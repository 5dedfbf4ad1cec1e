//! The loader's search, with no lock and no allocation, so that it works inside `malloc` and in signal handlers.

use core::ffi::c_char;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::hook::file_name;
use forkline_wire::symbol::Name;

use super::dynamic::{Dynamic, Version};
use crate::arch;
use crate::sys::libc;

/// The public part of a `link_map`.
#[repr(C)]
struct LinkMap {
    base: usize,
    path: *const c_char,
    dynamic: usize,
    next: Option<&'static LinkMap>,
}

impl LinkMap {
    fn file_name(&self) -> &[u8] {
        // SAFETY: the path is null or a C string that outlives the entry.
        file_name(unsafe { libc::narrow_text(self.path) }.bytes)
    }

    fn is_payload(&self) -> bool {
        self.dynamic == arch::own_dynamic_section()
    }

    fn symbols(&self) -> Option<Dynamic> {
        // SAFETY: the address is that of this object's dynamic section.
        unsafe { Dynamic::new(self.base, Some(self.dynamic).filter(|&address| address != 0)?) }
    }
}

/// Each object, in the order of the loader's search. The objects that a program starts with come first, and are never
/// unloaded.
fn links() -> impl Iterator<Item = &'static LinkMap> {
    // SAFETY: the second word of an `r_debug` is null or the first link.
    let first = unsafe {
        let debug = libc::r_debug().or_else(|| Some(*libc::dl_debug_addr()?));
        debug.and_then(|debug| (debug[1] as *const LinkMap).as_ref())
    };
    core::iter::successors(first, |link| link.next)
}

fn links_after_payload() -> impl Iterator<Item = &'static LinkMap> {
    links().skip_while(|link| !link.is_payload()).skip(1)
}

fn is_libc_proper(file_name: &[u8]) -> bool {
    let is_glibc = file_name.starts_with(b"libc.so") || file_name.starts_with(b"libc-2.");
    is_glibc || file_name.starts_with(b"ld-musl-") || file_name.starts_with(b"libc.musl-")
}

/// Whether the file is part of libc. Before 2.34, glibc is several libraries.
pub fn is_libc(file_name: &[u8]) -> bool {
    let is_part = |stem: &[u8]| matches!(file_name.strip_prefix(stem), Some([b'.', b's', b'o', ..] | [b'-', b'2', ..]));
    is_libc_proper(file_name) || is_part(b"libpthread") || is_part(b"librt") || is_part(b"libdl")
}

fn is_preloaded() -> bool {
    links_after_payload().any(|link| is_libc_proper(link.file_name()))
}

/// Whether the program has a library besides libc, the loader, the vDSO and the payload.
pub fn has_other_libraries() -> bool {
    let is_usual =
        |name: &[u8]| name.is_empty() || is_libc(name) || name.starts_with(b"ld-") || name.starts_with(b"linux-");
    links().skip(1).any(|link| !link.is_payload() && !is_usual(link.file_name()))
}

pub fn own_symbols() -> Option<Dynamic> {
    links().find(|link| link.is_payload())?.symbols()
}

pub fn libc_libraries() -> impl Iterator<Item = Dynamic> {
    links().filter(|link| is_libc(link.file_name())).filter_map(LinkMap::symbols)
}

/// The libraries that the loader searches after the payload and before libc.
pub fn libraries_before_libc() -> impl Iterator<Item = Dynamic> {
    let is_preloaded = is_preloaded();
    let between = links_after_payload().take_while(move |link| is_preloaded && !is_libc_proper(link.file_name()));
    between.filter(|link| !is_libc(link.file_name())).filter_map(LinkMap::symbols)
}

pub fn libraries_after_payload() -> impl Iterator<Item = Dynamic> {
    links_after_payload().filter_map(LinkMap::symbols)
}

pub fn is_defined_before_payload(name: &Name) -> bool {
    let mut earlier = links().take_while(|link| !link.is_payload()).filter_map(LinkMap::symbols);
    earlier.any(|symbols| symbols.definitions_named(name.bytes()).next().is_some())
}

fn find(libraries: &mut dyn Iterator<Item = Dynamic>, name: &[u8], version: Version) -> Option<usize> {
    // SAFETY: code in an object cannot be reached before it is relocated.
    libraries.filter_map(|symbols| Some(unsafe { symbols.definition(name, version)?.resolve() })).next()
}

pub fn libc_function(name: &[u8], version: Version) -> Option<usize> {
    find(&mut libc_libraries(), name, version)
}

/// What the name would resolve to if the payload did not export it. If the payload was loaded late, that is libc's.
#[cold]
#[inline(never)]
pub fn next_function(name: &[u8], version: Version) -> Option<usize> {
    let in_libc = if is_preloaded() { None } else { libc_function(name, version) };
    in_libc.or_else(|| find(&mut libraries_after_payload(), name, version))
}

/// The address in `cache`, which `find` fills in on first use.
#[inline(always)]
pub fn cached(cache: &AtomicUsize, find: impl FnOnce() -> Option<usize>) -> Option<usize> {
    match cache.load(Relaxed) {
        0 => {
            let address = find()?;
            cache.store(address, Relaxed);
            Some(address)
        }
        address => Some(address),
    }
}
