//! `--hook`: records each call of the library functions that the user's patterns match.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::hook::Pattern;
use forkline_wire::{Kind, Record, Text};

use super::Family;
use crate::families::blocking;
use crate::interpose::elf::Object;
use crate::interpose::rebind::rebind_over;
use crate::interpose::thunks;
use crate::runtime::abi::{Config, MAX_PATTERNS};
use crate::runtime::store::{self, Tag};
use crate::runtime::{config, emit};
use crate::sys::libc;

const AT_BASE: u64 = 7;
const AT_SYSINFO_EHDR: u64 = 33;

/// A bit for each pattern that the supervisor knows to have matched.
static MATCHED: AtomicU64 = AtomicU64::new(0);

pub struct Calls;

impl Family for Calls {
    fn wants_libraries() -> bool {
        config::text(&config::get().patterns).is_some()
    }

    fn may_rebind_libc() -> bool {
        Self::wants_libraries()
    }

    fn on_library(object: &Object, is_new: bool) {
        let was_seen = mark_seen(object);
        if (is_new || !was_seen) && is_hookable(object) {
            let (matched, is_out_of_thunks) = hook_matches(object);
            report(object, matched, is_out_of_thunks, !was_seen);
        }
    }

    fn reset(_: &Config) {
        // The scan that follows unmutes the thunks that the new patterns match.
        thunks::set_muted(Kind::HookedCall, true);
        MATCHED.store(0, Relaxed);
    }
}

/// Each pattern, with its bit.
fn patterns() -> impl Iterator<Item = (u64, Pattern<'static>)> + Clone {
    let lines = config::bytes(&config::get().patterns);
    (0..MAX_PATTERNS).map(|index| 1 << index).zip(lines.split(|&byte| byte == b'\n').map(Pattern::parse))
}

/// The bits of the patterns that satisfy `test`.
fn pattern_bits(test: impl Fn(u64, Pattern) -> bool) -> u64 {
    patterns().filter(|&(bit, pattern)| test(bit, pattern)).fold(0, |bits, (bit, _)| bits | bit)
}

/// Returns whether an object at the same addresses has been seen since the last attach.
fn mark_seen(object: &Object) -> bool {
    let (extent, recording) = (object.extent(), config::attach_count() + 1);
    let handle = store::intern_words(Tag::Library, [extent.start as u64, extent.end as u64].into_iter());
    let Some(entry) = handle.and_then(|handle| store::get(handle.into(), Tag::Library)) else { return false };
    entry.value.swap(recording, Relaxed) == recording
}

/// The vDSO and glibc's loader are called before anything can be recorded. musl's loader is its libc, and is hooked.
fn is_hookable(object: &Object) -> bool {
    let is_at = |kind| libc::auxiliary_value(kind) as usize == object.extent().start;
    !(is_at(AT_SYSINFO_EHDR) || (is_at(AT_BASE) && libc::is_glibc()))
}

/// Returns the bits of the patterns that matched, and whether a function was left unhooked for want of a thunk.
fn hook_matches(object: &Object) -> (u64, bool) {
    // The payload's exports are libc's functions, as far as the user is concerned.
    let path = if object.is_payload() { b"libc.so.6" } else { object.path() };
    let applying = pattern_bits(|_, pattern| pattern.matches_library(path));
    let Some(exports) = object.dynamic().filter(|_| applying != 0) else { return (0, false) };
    let matching = |name: &[u8]| pattern_bits(|bit, pattern| applying & bit != 0 && pattern.matches_symbol(name));
    let (mut matched, mut is_out_of_thunks) = (0, false);
    // A function that has a thunk already counts as matched too, since its calls are recorded.
    for function in exports.functions() {
        let bits = matching(function.name());
        if bits != 0 {
            matched |= bits;
            thunks::unmute(function.address());
        }
    }
    let replace = |name: &[u8], function| {
        let thunk = thunks::thunk(function, name, Kind::HookedCall);
        is_out_of_thunks |= thunk.is_none();
        thunk
    };
    // After an attach, libc's symbols for blocking functions lead to the payload, and a thunk must still come first.
    rebind_over(object, blocking::stub_addresses(), |name| matching(name) != 0, replace);
    (matched, is_out_of_thunks)
}

/// Tells the supervisor what matched. While a pattern has not, it also names each library, for the report's hints.
fn report(object: &Object, matched: u64, is_out_of_thunks: bool, is_first_look: bool) {
    let known = MATCHED.load(Relaxed);
    if matched & !known != 0 && emit::diagnostic(Record { id: Some(matched), ..Record::new(Kind::HookMatched) }) {
        MATCHED.fetch_or(matched, Relaxed);
    }
    if is_out_of_thunks {
        emit::diagnostic(Record::new(Kind::OutOfThunks));
    }
    if is_first_look && !object.is_payload() && patterns().any(|(bit, _)| (known | matched) & bit == 0) {
        emit::diagnostic(Record { text: Text::narrow(object.path()), ..Record::new(Kind::Library) });
    }
}
