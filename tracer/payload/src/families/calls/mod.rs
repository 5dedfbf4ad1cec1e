//! `--hook`: the functions that the user's patterns match.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use forkline_wire::hook::Pattern;
use forkline_wire::{Kind, Record, Text};

use super::{Object, rebind, thunk, thunks};
use crate::handoff::MAX_PATTERNS;
use crate::store::{self, Tag};
use crate::{config, emit, libc, stand_ins};

const AT_BASE: u64 = 7;
const AT_SYSINFO_EHDR: u64 = 33;

/// A bit for each pattern that the supervisor has been told of.
static MATCHED: AtomicU64 = AtomicU64::new(0);

pub fn are_any() -> bool {
    config::text(&config::get().patterns).is_some()
}

pub fn forget_matches() {
    MATCHED.store(0, Relaxed);
}

/// Each with its bit.
fn patterns() -> impl Iterator<Item = (u64, Pattern<'static>)> + Clone {
    let lines = config::bytes(&config::get().patterns);
    (0..MAX_PATTERNS).map(|index| 1 << index).zip(lines.split(|&byte| byte == b'\n').map(Pattern::parse))
}

pub fn examine(object: &Object, is_new: bool) {
    let extent = object.extent();
    let seen = store::intern_words(Tag::Library, [extent.start as u64, extent.end as u64].into_iter());
    let visit = config::attaches() + 1;
    let was_seen = seen
        .and_then(|it| store::get(it.into(), Tag::Library))
        .is_some_and(|it| it.value.swap(visit, Relaxed) == visit);
    // glibc's loader and the kernel's own library are called before anything can be recorded. musl's loader is its libc.
    let is_at = |kind| libc::auxiliary_value(kind) as usize == extent.start;
    if (was_seen && !is_new) || is_at(AT_SYSINFO_EHDR) || (is_at(AT_BASE) && libc::is_glibc()) {
        return;
    }
    // Some of libc's functions are ours by now. Those must go on to the real ones, or a call would count twice.
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    if !HAS_BEGUN.swap(true, Relaxed) {
        stand_ins::find_all_next();
    }
    let path = if object.is_payload() { b"libc.so.6" } else { object.path() };
    let applying = patterns().filter(|(_, it)| it.matches_library(path)).fold(0, |bits, (bit, _)| bits | bit);
    let matching = |name: &[u8]| {
        patterns()
            .filter(|(bit, it)| applying & bit != 0 && it.matches_symbol(name))
            .fold(0, |bits, (bit, _)| bits | bit)
    };
    let (mut matched, mut unhooked) = (0, 0);
    if let Some(exports) = object.dynamic().filter(|_| applying != 0) {
        // This counts those that `-t opengl` has taken, since their calls are recorded too.
        for (function, bits) in exports.functions().map(|it| (it, matching(it.name()))).filter(|(_, bits)| *bits != 0) {
            matched |= bits;
            thunks::unmute(function.address());
        }
        rebind(
            object,
            |name| matching(name) != 0,
            |name, function| {
                let thunk = thunk(function, name, Kind::HookedCall);
                unhooked += u32::from(thunk.is_none());
                thunk
            },
        );
    }
    report(object, matched, unhooked, !was_seen);
}

fn report(object: &Object, matched: u64, unhooked: u32, is_first_look: bool) {
    let known = MATCHED.load(Relaxed);
    if matched & !known != 0 && emit::news(Record { id: Some(matched), ..Record::new(Kind::HookMatched) }) {
        MATCHED.fetch_or(matched, Relaxed);
    }
    if unhooked > 0 {
        emit::news(Record::new(Kind::OutOfThunks));
    }
    if is_first_look && !object.is_payload() && patterns().any(|(bit, _)| (known | matched) & bit == 0) {
        emit::news(Record { text: Text::narrow(object.path()), ..Record::new(Kind::Library) });
    }
}
