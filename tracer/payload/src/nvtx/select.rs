//! Chooses events by their names: the trigger that opens a window, and the domains that are wanted.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use forkline_wire::{Domain, Kind, Record, Text};

use crate::handoff::{DEFAULT_DOMAIN, TriggerKind};
use crate::{config, emit, gate, store};

/// After this many different names, a process stops telling of those that are not the trigger.
const MAX_NAMES_SEEN: u32 = 256;
const HASHED_BYTES: usize = 256;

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
    if spells(range.text, &config.trigger_name) && is_in_domain() {
        return gate::hold();
    }
    if gate::state().windows() == 0 {
        tell_if_new(range);
    }
    false
}

/// `name` ends with a NUL.
fn spells(text: Text, name: &[u8]) -> bool {
    if !text.wide {
        return name.get(text.bytes.len()) == Some(&0) && name.starts_with(text.bytes);
    }
    store::utf8_of(text).eq(config::bytes(name).iter().copied())
}

/// If the trigger never comes, these tell the user what to ask for instead.
fn tell_if_new(range: &Record) {
    static TOLD: AtomicU32 = AtomicU32::new(0);
    static HASHES: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];
    if TOLD.load(Relaxed) >= MAX_NAMES_SEEN {
        return;
    }
    let hash = (store::hash(range.text.bytes.iter().copied().take(HASHED_BYTES)) ^ range.domain.handle) as usize;
    let (word, bit) = (&HASHES[hash / 64 % HASHES.len()], 1 << (hash % 64));
    if word.load(Relaxed) & bit == 0 {
        word.fetch_or(bit, Relaxed);
        TOLD.fetch_add(1, Relaxed);
        emit::aside(Record { domain: range.domain, text: range.text, ..Record::new(Kind::NameSeen) });
    }
}
