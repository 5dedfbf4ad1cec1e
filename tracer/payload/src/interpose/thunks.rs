//! Records a call and its return, whatever the function's signature.
//!
//! ```text
//! caller ─▶ its slot, or dlsym ─▶ thunk ─▶ records the call ─▶ the call site's stub ─▶ function
//! caller ◀──────────────────────── records the return ◀────────────────┘
//! ```
//!
//! To see the return, the call is made again from a stub that belongs to its call site and holds that site's return
//! address permanently. So there is no shadow stack to keep in step with exceptions, `longjmp`, forks or coroutines.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use forkline_wire::hook::Frame;
use forkline_wire::{Kind, Record, Text};

use crate::arch;
use crate::runtime::store::{self, Tag};
use crate::runtime::thread::Thread;
use crate::runtime::{emit, gate};

const THUNKS: usize = 12 * 1024;
const SITES: usize = 8 * 1024;
/// How many places in [`RETURN_ADDRESSES`] a call site may try.
const MAX_PROBES: usize = 64;

arch::define_thunks!(thunks: THUNKS, sites: SITES, enter: enter, leave: leave, return_addresses: RETURN_ADDRESSES);

/// Describes one hooked function. It is the start of an entry in the store, and the name follows.
#[repr(C)]
struct Hook {
    function: usize,
    /// The kind of record that a call becomes.
    kind: Kind,
    name_len: u32,
}

/// A hash table with the address that each site's stub returns to, or 0 while the stub is free.
static RETURN_ADDRESSES: [AtomicUsize; SITES] = [const { AtomicUsize::new(0) }; SITES];
static HOOKS: [AtomicPtr<Hook>; THUNKS] = [const { AtomicPtr::new(core::ptr::null_mut()) }; THUNKS];
/// A muted thunk records nothing. Thunks outlive a recording, and the next attach may not want them.
static MUTED: [AtomicBool; THUNKS] = [const { AtomicBool::new(false) }; THUNKS];
static USED: AtomicUsize = AtomicUsize::new(0);

/// The address of a thunk that records each call of `function` as `kind`. It is the same for the same arguments.
/// Returns `None` once all thunks are taken.
pub fn thunk(function: usize, name: &[u8], kind: Kind) -> Option<usize> {
    let head = [function as u64, kind as u64 | (name.len() as u64) << 32];
    let bytes = head.into_iter().flat_map(u64::to_le_bytes).chain(name.iter().copied());
    let entry = store::get(store::intern(Tag::Hook, bytes)?.into(), Tag::Hook)?;
    if entry.value.load(Acquire) == 0 {
        let index = USED.fetch_add(1, Relaxed);
        HOOKS.get(index)?.store(entry.words.as_ptr().cast_mut().cast(), Release);
        let _ = entry.value.compare_exchange(0, thunk_address(index) as u64, AcqRel, Acquire);
    }
    let address = entry.value.load(Acquire) as usize;
    unmute(address);
    Some(address)
}

fn thunk_address(index: usize) -> usize {
    first_thunk() + index * arch::THUNK_BYTES
}

#[inline(always)]
fn site_address(index: usize) -> usize {
    first_site() + index * arch::THUNK_BYTES
}

pub fn is_thunk(address: usize) -> bool {
    (thunk_address(0)..thunk_address(THUNKS)).contains(&address)
}

/// Mutes or unmutes every thunk of this kind.
pub fn set_muted(kind: Kind, is_muted: bool) {
    for (hook, muted) in HOOKS.iter().zip(&MUTED).take(USED.load(Relaxed)) {
        // SAFETY: the pointer is null, or to an entry in the store, which is never freed.
        if unsafe { hook.load(Acquire).as_ref() }.is_some_and(|hook| hook.kind == kind) {
            muted.store(is_muted, Relaxed);
        }
    }
}

/// Does nothing if `address` is not that of a thunk.
pub fn unmute(address: usize) {
    if let Some(muted) = MUTED.get(address.wrapping_sub(first_thunk()) / arch::THUNK_BYTES) {
        muted.store(false, Relaxed);
    }
}

/// Where a thunk goes next.
#[repr(C)]
struct Destination {
    function: usize,
    /// The stub that is to call the function, or 0 to jump to the function and leave the return unseen.
    site: usize,
}

/// A call of a hooked function, as its thunk passes it on.
#[derive(Clone, Copy)]
struct Call<'a> {
    hook: &'static Hook,
    name: &'static [u8],
    is_muted: &'static AtomicBool,
    return_address: &'a usize,
}

impl<'a> Call<'a> {
    /// # Safety
    /// `index` is that of a thunk which has been given out.
    #[inline(always)]
    unsafe fn new(index: u32, return_address: &'a usize) -> Self {
        // SAFETY: a thunk that has been given out has an entry, which is never freed and has its name after it.
        unsafe {
            let hook = HOOKS.get_unchecked(index as usize).load(Acquire);
            let name = core::slice::from_raw_parts(hook.add(1).cast(), (*hook).name_len as usize);
            Self { hook: &*hook, name, is_muted: MUTED.get_unchecked(index as usize), return_address }
        }
    }

    #[inline(always)]
    fn is_wanted(self) -> bool {
        gate::is_open() && !Thread::current().is_in_profiler.get() && !self.is_muted.load(Relaxed)
    }

    #[inline(always)]
    fn record(self) -> Record<'static> {
        let is_tail_call = (site_address(0)..site_address(SITES)).contains(self.return_address);
        let Frame(arg) = Frame::new(core::ptr::from_ref(self.return_address) as usize, is_tail_call);
        Record { arg, text: Text::narrow(self.name), ..Record::new(self.hook.kind) }
    }

    #[inline(always)]
    fn destination(self, site: Option<usize>) -> Destination {
        Destination { function: self.hook.function, site: site.map_or(0, site_address) }
    }
}

/// # Safety
/// `index` is that of a thunk which has been given out.
unsafe extern "C" fn enter(index: u32, return_address: &usize) -> Destination {
    // SAFETY: `index` is that of a thunk which has been given out.
    let (call, site) = (unsafe { Call::new(index, return_address) }, first_site_for(*return_address));
    if !call.is_wanted() {
        call.destination(None)
    } else if RETURN_ADDRESSES[site].load(Acquire) == *return_address && emit::try_fast(&call.record(), || ()) {
        call.destination(Some(site))
    } else {
        // SAFETY: `index` is that of a thunk which has been given out.
        unsafe { enter_slow(index, return_address) }
    }
}

#[inline(never)]
unsafe extern "C" fn enter_slow(index: u32, return_address: &usize) -> Destination {
    // SAFETY: `index` is that of a thunk which has been given out.
    let (call, site) = (unsafe { Call::new(index, return_address) }, site_returning_to(*return_address));
    if site.is_none() {
        emit::record(Record::new(Kind::OutOfSites));
    }
    // A return is recorded only if its call was.
    let is_recorded = site.is_some() && emit::event(call.record());
    call.destination(if is_recorded { site } else { None })
}

#[inline(always)]
fn return_record(return_address: usize) -> Record<'static> {
    Record { arg: Frame::new(return_address, false).0, ..Record::new(Kind::Return) }
}

extern "C" fn leave(return_address: usize) {
    if !emit::try_fast(&return_record(return_address), || ()) {
        leave_slow(return_address);
    }
}

#[inline(never)]
extern "C" fn leave_slow(return_address: usize) {
    emit::record(return_record(return_address));
}

#[inline(always)]
fn first_site_for(return_address: usize) -> usize {
    (return_address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) % SITES
}

/// Finds or claims the stub for a call site.
#[inline(always)]
fn site_returning_to(address: usize) -> Option<usize> {
    let claim = |&site: &usize| {
        let cell = &RETURN_ADDRESSES[site % SITES];
        match cell.load(Acquire) {
            0 => cell.compare_exchange(0, address, AcqRel, Acquire).err().is_none_or(|other| other == address),
            known => known == address,
        }
    };
    (0..MAX_PROBES).map(|probe| (first_site_for(address) + probe) % SITES).find(claim)
}
