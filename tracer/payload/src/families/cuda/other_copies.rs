//! Keeps a target's profiler working if it brings a CUPTI of its own.
//!
//! The driver serves the first copy that connects, and up to CUDA 13.0 nothing frees that place again. So the functions
//! of a second library are made to jump to the first, and a copy that is built into a program is left to be the first.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::cuda::Status;

use super::status::report;
use crate::interpose::detour::Detour;
use crate::interpose::elf::{self, Object};
use crate::sys::fixed_string::FixedString;

/// One of the names that `cuptiGetResultString` gives. It is in lower case so that forkline's own program, which
/// embeds this library, is not taken for a copy.
const MARKER: &[u8] = b"cupti_error_multiple_subscribers_not_supported\0";
/// Reading more of a library's constants would slow a program's start, and add to its resident memory.
const MAX_SEARCHED_BYTES: usize = 32 << 20;
/// NVIDIA's own libraries are large, and have no CUPTI.
const NEVER_SEARCHED: [&[u8]; 3] = [b"libcu", b"libnv", b"libnccl"];

/// An address in the copy that has connected, or 0.
static CONNECTED: AtomicUsize = AtomicUsize::new(0);

pub fn has_connected() -> bool {
    CONNECTED.load(Relaxed) != 0
}

/// Notes that the copy with this address has connected, and redirects any others that are loaded.
pub fn on_connected(address: usize) {
    if CONNECTED.swap(address, Relaxed) != address {
        elf::for_each_object(&mut redirect_if_copy);
    }
}

pub fn on_new_library(object: &Object) {
    redirect_if_copy(object);
    if has_copy_built_in(object) {
        report(Status::SecondCopy, 0, object.path());
    }
}

fn redirect_if_copy(object: &Object) {
    let connected = CONNECTED.load(Relaxed);
    if object.file_name().starts_with(b"libcupti") && !object.contains(connected) {
        elf::for_each_object(&mut |first| {
            if first.contains(connected) && redirect(object, first).is_none() {
                report(Status::SecondCopy, 0, object.path());
            }
        });
    }
}

/// A function that only the second has is left as it is.
fn redirect(second: &Object, first: &Object) -> Option<()> {
    let (theirs, ours) = (second.dynamic()?, first.dynamic()?);
    for function in theirs.functions().filter(|function| function.name().starts_with(b"cupti")) {
        if let Some(same) = ours.functions_named(function.name()).next() {
            // SAFETY: a function of CUPTI's keeps its type in every version, and the first copy is never unloaded.
            unsafe { Detour::new().install(function.address(), same.address()) }?;
        }
    }
    Some(())
}

/// The path of a loaded program or library that has a CUPTI built in.
pub fn built_in_copy() -> Option<FixedString> {
    let mut found = None;
    elf::for_each_object(&mut |object| {
        if found.is_none() && has_copy_built_in(object) {
            found = Some(FixedString::of(&[object.path()]));
        }
    });
    found
}

fn has_copy_built_in(object: &Object) -> bool {
    if object.is_payload() || NEVER_SEARCHED.iter().any(|prefix| object.file_name().starts_with(prefix)) {
        return false;
    }
    // CUPTI loads the driver itself, which few libraries have the means to.
    let can_load = || object.dynamic().is_some_and(|it| it.references().any(|it| it.symbol.name() == b"dlopen"));
    object.constants().map(<[u8]>::len).sum::<usize>() <= MAX_SEARCHED_BYTES
        && can_load()
        && object.constants().any(has_marker)
}

fn has_marker(bytes: &[u8]) -> bool {
    let starts = bytes.iter().enumerate().filter(|&(_, &byte)| byte == b'C');
    starts.filter_map(|(at, _)| bytes.get(at..at + MARKER.len())).any(|word| word.eq_ignore_ascii_case(MARKER))
}
