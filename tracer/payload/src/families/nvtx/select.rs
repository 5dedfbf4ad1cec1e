//! Chooses events by their names: the trigger that opens a window, and the domains that are wanted.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use forkline_wire::{Domain, Kind, Record, Text, pack_bytes};

use crate::runtime::abi::TriggerKind;
use crate::runtime::{config, emit, gate, store, window};

/// What the options call the domain that has no name.
const DEFAULT_DOMAIN: &str = "default";
/// After this many different names, a process stops reporting the ranges that are not the trigger.
const MAX_NAMES_SEEN: u32 = 256;
const HASHED_BYTES: usize = 256;

static NAMES_SEEN: AtomicU32 = AtomicU32::new(0);
/// A bit for the hash of each name that has been seen, and so need not be reported again.
static KNOWN_NAMES: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];

fn name_of<'a>(domain: &Domain<'a>) -> &'a [u8] {
    if domain.handle == 0 { DEFAULT_DOMAIN.as_bytes() } else { domain.name }
}

/// Whether an event in this domain that begins now is to be recorded.
#[inline(always)]
pub fn admits(domain: &Domain) -> bool {
    let state = gate::state();
    state.admits_all() || (state.is_open() && is_wanted(domain))
}

#[inline(never)]
fn is_wanted(domain: &Domain) -> bool {
    let config = config::get();
    let mut listed = config::bytes(&config.domains).split(|&byte| byte == b'\n').filter(|name| !name.is_empty());
    config.nvtx && listed.any(|name| name == name_of(domain)) == config.includes_domains
}

/// If this range is the trigger, holds the gate open and returns true.
pub fn hold_if_trigger(range: &Record) -> bool {
    let config = config::get();
    if config.trigger != TriggerKind::NvtxRange {
        return false;
    }
    let is_in_domain = || [b"".as_slice(), name_of(&range.domain)].contains(&config::bytes(&config.trigger_domain));
    if equals(range.text, &config.trigger_name) && is_in_domain() {
        return window::hold();
    }
    report_if_new(range);
    false
}

/// Whether a range of this name in the default domain is certain not to be recorded, to be the trigger, or to need
/// reporting. It compares one byte and one bit, so it may say no for a range that could be skipped.
#[inline(always)]
pub fn can_skip(name: &[u8]) -> bool {
    let config = config::get();
    let ends_like_trigger = match (name.last(), config.trigger_name.get(name.len().wrapping_sub(1)..)) {
        (Some(last), Some([triggers_last, 0, ..])) => last == triggers_last,
        (last, _) => last.is_none(),
    };
    let (word, bit) = known_name_bit(name, 0);
    let is_known_non_trigger = !ends_like_trigger && word.load(Relaxed) & bit != 0;
    (is_known_non_trigger || config.trigger != TriggerKind::NvtxRange) && !gate::is_open()
}

/// `name` ends with a NUL.
fn equals(text: Text, name: &[u8]) -> bool {
    if !text.wide {
        return name.get(text.bytes.len()) == Some(&0) && name.starts_with(text.bytes);
    }
    store::utf8_of(text).eq(config::bytes(name).iter().copied())
}

/// Reports each new name, so that if the trigger never comes the user learns what to ask for instead.
fn report_if_new(range: &Record) {
    let (word, bit) = known_name_bit(range.text.bytes, range.domain.handle);
    if word.load(Relaxed) & bit != 0 {
        return;
    }
    word.fetch_or(bit, Relaxed);
    if NAMES_SEEN.fetch_add(1, Relaxed) < MAX_NAMES_SEEN && gate::state().windows() == 0 {
        emit::record(Record { domain: range.domain, text: range.text, ..Record::new(Kind::NameSeen) });
    }
}

#[inline(always)]
fn known_name_bit(name: &[u8], domain: u32) -> (&'static AtomicU64, u64) {
    let mut hash = u64::from(domain);
    pack_bytes(name.get(..HASHED_BYTES).unwrap_or(name), &mut |word| {
        hash = (hash.rotate_left(32) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    });
    (&KNOWN_NAMES[(hash >> 54) as usize], 1 << (hash >> 48 & 63))
}

/// For an attach, whose supervisor has seen no names yet.
pub fn forget_reported_names() {
    if NAMES_SEEN.swap(0, Relaxed) > 0 {
        for word in &KNOWN_NAMES {
            word.store(0, Relaxed);
        }
    }
}
