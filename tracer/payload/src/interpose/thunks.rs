//! Records a call and its return, whatever the function's signature.
//!
//! To see the return, the call is made again from a stub that belongs to its call site, and knows for good where that
//! site returns to. So there is no shadow stack to keep in step with exceptions, `longjmp`, forks or coroutines.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use forkline_wire::hook::Frame;
use forkline_wire::{Kind, Record, Text};

use crate::arch::thunks::{self as code, RETURN_ADDRESSES, SITES, THUNKS};
use crate::store::{self, Tag};
use crate::thread::Thread;
use crate::{emit, gate};

const MAX_PROBES: usize = 64;

/// The start of an entry in the store. The name follows.
#[repr(C)]
struct Hook {
    function: usize,
    is_opengl: u32,
    name_len: u32,
}

impl Hook {
    #[inline(always)]
    fn kind(&self) -> Kind {
        if self.is_opengl == 0 { Kind::HookedCall } else { Kind::GlCall }
    }
}

static HOOKS: [AtomicPtr<Hook>; THUNKS] = [const { AtomicPtr::new(core::ptr::null_mut()) }; THUNKS];
/// Those that only an earlier attach wanted.
static MUTED: [AtomicBool; THUNKS] = [const { AtomicBool::new(false) }; THUNKS];
static USED: AtomicUsize = AtomicUsize::new(0);

/// The address of a stub that records a call of `function`, as [`Kind::HookedCall`] or [`Kind::GlCall`]. It is the same
/// for the same arguments. Returns `None` once all are taken.
pub fn thunk(function: usize, name: &[u8], kind: Kind) -> Option<usize> {
    let head = [function as u64, u64::from(kind == Kind::GlCall) | (name.len() as u64) << 32];
    let bytes = head.into_iter().flat_map(u64::to_le_bytes).chain(name.iter().copied());
    let entry = store::get(store::intern(Tag::Hook, bytes)?.into(), Tag::Hook)?;
    if entry.value.load(Acquire) == 0 {
        let index = USED.fetch_add(1, Relaxed);
        HOOKS.get(index)?.store(entry.words.as_ptr().cast_mut().cast(), Release);
        let _ = entry.value.compare_exchange(0, code::thunk(index) as u64, AcqRel, Acquire);
    }
    Some(entry.value.load(Acquire) as usize).inspect(|&address| unmute(address))
}

pub fn is_thunk(address: usize) -> bool {
    (code::thunk(0)..code::thunk(THUNKS)).contains(&address)
}

pub fn mute_all_but(kept: Option<Kind>) {
    for (hook, muted) in HOOKS.iter().zip(&MUTED).take(USED.load(Relaxed)) {
        // SAFETY: it is null, or an entry that stays for ever.
        muted.store(unsafe { hook.load(Acquire).as_ref() }.map(Hook::kind) != kept, Relaxed);
    }
}

/// `address` may be that of anything.
pub fn unmute(address: usize) {
    MUTED.get(code::index_of_thunk(address)).inspect(|muted| muted.store(false, Relaxed));
}

#[repr(C)]
pub struct Onward {
    function: usize,
    /// The stub that is to call it, or 0 to jump to it and leave the return unseen.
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
        // SAFETY: the caller's promise. The entry stays for ever, with its name after it.
        unsafe {
            let hook = HOOKS.get_unchecked(index as usize).load(Acquire);
            let name = core::slice::from_raw_parts(hook.add(1).cast(), (*hook).name_len as usize);
            Self { hook: &*hook, name, is_muted: MUTED.get_unchecked(index as usize), return_address }
        }
    }

    #[inline(always)]
    fn is_wanted(self) -> bool {
        gate::is_open() && !Thread::current().is_ours.get() && !self.is_muted.load(Relaxed)
    }

    #[inline(always)]
    fn record(self) -> Record<'static> {
        let is_tail_call = (code::site(0)..code::site(SITES)).contains(self.return_address);
        let Frame(arg) = Frame::new(core::ptr::from_ref(self.return_address) as usize, is_tail_call);
        Record { arg, text: Text::narrow(self.name), ..Record::new(self.hook.kind()) }
    }

    #[inline(always)]
    fn onward(self, site: Option<usize>) -> Onward {
        Onward { function: self.hook.function, site: site.map_or(0, code::site) }
    }
}

/// # Safety
/// `index` is that of a thunk which has been given out.
pub unsafe extern "C" fn enter(index: u32, return_address: &usize) -> Onward {
    // SAFETY: the caller's promise.
    let (call, site) = (unsafe { Call::new(index, return_address) }, first_site_for(*return_address));
    if !call.is_wanted() {
        call.onward(None)
    } else if RETURN_ADDRESSES[site].load(Acquire) == *return_address && emit::at_once(&call.record(), || ()) {
        call.onward(Some(site))
    } else {
        // SAFETY: the caller's promise.
        unsafe { enter_in_any_case(index, return_address) }
    }
}

#[inline(never)]
unsafe extern "C" fn enter_in_any_case(index: u32, return_address: &usize) -> Onward {
    // SAFETY: the caller's promise.
    let (call, site) = (unsafe { Call::new(index, return_address) }, site_returning_to(*return_address));
    if site.is_none() {
        emit::aside(Record::new(Kind::OutOfSites));
    }
    call.onward(site.filter(|_| emit::event(call.record())))
}

#[inline(always)]
fn return_record(return_address: usize) -> Record<'static> {
    Record { arg: Frame::new(return_address, false).0, ..Record::new(Kind::Return) }
}

pub extern "C" fn leave(return_address: usize) {
    if !emit::at_once(&return_record(return_address), || ()) {
        leave_in_any_case(return_address);
    }
}

#[inline(never)]
extern "C" fn leave_in_any_case(return_address: usize) {
    emit::aside(return_record(return_address));
}

#[inline(always)]
fn first_site_for(return_address: usize) -> usize {
    (return_address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) % SITES
}

#[inline(always)]
fn site_returning_to(address: usize) -> Option<usize> {
    let is_its = |&site: &usize| {
        let cell = &RETURN_ADDRESSES[site % SITES];
        match cell.load(Acquire) {
            0 => cell.compare_exchange(0, address, AcqRel, Acquire).err().is_none_or(|other| other == address),
            known => known == address,
        }
    };
    (0..MAX_PROBES).map(|probe| (first_site_for(address) + probe) % SITES).find(is_its)
}
