//! Marks, pushed ranges and started ranges, in each of NVTX's spellings.

use core::cell::Cell;
use core::ffi::c_char;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::{Domain, Kind, Record, Text};

use super::attributes::{self, Attributes};
use super::depths::Depths;
use super::domain::DomainHandle;
use super::select;
use super::structured::{self, Blob};
use crate::arch;
use crate::runtime::thread::thread_state;
use crate::runtime::{emit, gate, window};
use crate::sys::libc;

/// Each thread numbers its ranges from a base of its own, so that starting one shares nothing.
static RANGE_ID_BASES: AtomicU64 = AtomicU64::new(1);

/// A range may end on another thread, so flags in its id say what its end must do.
const UNRECORDED: u64 = 1 << 62;
const TRIGGER: u64 = 1 << 61;

thread_state!("forkline_nvtx_thread": ThreadState);

/// All zeros is the initial state.
struct ThreadState {
    depths: Depths,
    next_range_id: Cell<u64>,
}

#[inline(always)]
fn depths<'a>() -> &'a Depths {
    &ThreadState::current().depths
}

#[inline(always)]
fn send_mark(record: Record) {
    if select::admits(&record.domain) {
        emit::event(record);
    }
}

fn skip_mark(_: DomainHandle) {}

#[inline(always)]
fn send_push(record: Record) -> i32 {
    if gate::state().admits_all() { depths().push(record) } else { select_push(Record { ..record }) }
}

#[inline(never)]
fn select_push(record: Record) -> i32 {
    let (is_trigger, domain) = (select::hold_if_trigger(&record), record.domain);
    let depth = if select::admits(&domain) { depths().push(record) } else { depths().skip(domain.handle) };
    if is_trigger {
        depths().mark_trigger(domain.handle);
    }
    depth
}

#[inline(always)]
fn skip_push(domain: DomainHandle) -> i32 {
    depths().skip(domain.resolve().handle)
}

#[inline(always)]
fn send_pop(record: Record) -> i32 {
    depths().pop(record)
}

#[inline(always)]
fn new_range_id() -> u64 {
    let next_id = &ThreadState::current().next_range_id;
    if next_id.get() == 0 {
        next_id.set(RANGE_ID_BASES.fetch_add(1, Relaxed) << 32 & !(UNRECORDED | TRIGGER));
    }
    arch::increment(next_id)
}

#[inline(always)]
fn send_start(record: Record) -> u64 {
    let is_trigger = !gate::state().admits_all() && select::hold_if_trigger(&Record { ..record });
    let (id, is_admitted) = (new_range_id(), select::admits(&record.domain));
    if is_admitted {
        emit::event(Record { id: Some(id), ..record });
    }
    id | if is_admitted { 0 } else { UNRECORDED } | if is_trigger { TRIGGER } else { 0 }
}

#[inline(always)]
fn skip_start(_: DomainHandle) -> u64 {
    new_range_id() | UNRECORDED
}

#[inline(always)]
fn send_end(id: u64, record: Record) {
    if id & UNRECORDED == 0 {
        emit::record(Record { kind: Kind::End, id: Some(id & !TRIGGER), ..record });
    }
    if id & TRIGGER != 0 {
        window::release();
    }
}

#[inline(always)]
fn named(kind: Kind, text: Text) -> Record {
    Record { text, ..Record::new(kind) }
}

#[inline(always)]
fn in_domain(kind: Kind, domain: DomainHandle) -> Record<'static> {
    Record { domain: domain.resolve(), ..Record::new(kind) }
}

/// Defines the five hooks that begin one kind of event. While the gate is shut, none of them even reads the name.
macro_rules! spellings {
    (
        $kind:ident, $send:ident, $skip:ident -> $result:ty:
        $a:ident, $w:ident, $ex:ident, $domain_ex:ident, $payload:ident
    ) => {
        #[inline(never)]
        pub unsafe extern "C" fn $a(name: *const c_char) -> $result {
            if gate::state().is_shut() {
                return $skip(DomainHandle::DEFAULT);
            }
            // SAFETY: each pointer that NVTX passes is null or valid.
            $send(named(Kind::$kind, unsafe { libc::narrow_text(name) }))
        }

        pub unsafe extern "C" fn $w(name: *const u32) -> $result {
            if gate::state().is_shut() {
                return $skip(DomainHandle::DEFAULT);
            }
            // SAFETY: each pointer that NVTX passes is null or valid.
            $send(named(Kind::$kind, unsafe { libc::wide_text(name) }))
        }

        pub unsafe extern "C" fn $ex(attributes: *const Attributes) -> $result {
            // SAFETY: each pointer that NVTX passes is null or valid.
            unsafe { $domain_ex(DomainHandle::DEFAULT, attributes) }
        }

        #[inline(never)]
        pub unsafe extern "C" fn $domain_ex(domain: DomainHandle, attributes: *const Attributes) -> $result {
            if gate::state().is_shut() {
                return $skip(domain);
            }
            // SAFETY: each pointer that NVTX passes is null or valid.
            unsafe { attributes::with_record(attributes, in_domain(Kind::$kind, domain), $send) }
        }

        pub unsafe extern "C" fn $payload(domain: DomainHandle, blobs: *const Blob, count: usize) -> $result {
            if gate::state().is_shut() {
                return $skip(domain);
            }
            // SAFETY: each pointer that NVTX passes is null or valid.
            unsafe { structured::with_record(blobs, count, in_domain(Kind::$kind, domain), $send) }
        }
    };
}

spellings!(Mark, send_mark, skip_mark -> (): mark_a, mark_w, mark_ex, domain_mark_ex, mark_payload);
spellings!(Push, send_push, skip_push -> i32: push_a_slow, push_w, push_ex, domain_push_ex, push_payload);
spellings!(Start, send_start, skip_start -> u64: start_a, start_w, start_ex, domain_start_ex, start_payload);

/// This hook and [`pop`] are by far the commonest. Their usual paths make no call and save no register.
pub unsafe extern "C" fn push_a(name: *const c_char) -> i32 {
    let state = gate::state();
    if state.is_shut() {
        return skip_push(DomainHandle::DEFAULT);
    }
    // SAFETY: each pointer that NVTX passes is null or valid.
    unsafe { if state.admits_all() { push_a_admitted(name) } else { push_a_by_name(name) } }
}

#[inline(never)]
unsafe extern "C" fn push_a_admitted(name: *const c_char) -> i32 {
    // SAFETY: each pointer that NVTX passes is null or valid.
    unsafe { depths().push_fast(named(Kind::Push, libc::narrow_text(name))).unwrap_or_else(|| push_a_slow(name)) }
}

#[inline(never)]
unsafe extern "C" fn push_a_by_name(name: *const c_char) -> i32 {
    // SAFETY: each pointer that NVTX passes is null or valid.
    unsafe {
        if select::can_skip(libc::narrow_text(name).bytes) {
            skip_push(DomainHandle::DEFAULT)
        } else {
            push_a_slow(name)
        }
    }
}

#[inline(always)]
fn pop_record(domain: DomainHandle) -> Record<'static> {
    Record { domain: Domain { name: &[], ..domain.resolve() }, ..Record::new(Kind::Pop) }
}

pub extern "C" fn pop() -> i32 {
    depths().pop_fast().unwrap_or_else(|| pop_slow())
}

#[inline(never)]
extern "C" fn pop_slow() -> i32 {
    send_pop(Record::new(Kind::Pop))
}

pub extern "C" fn domain_pop(domain: DomainHandle) -> i32 {
    send_pop(pop_record(domain))
}

pub unsafe extern "C" fn pop_payload(domain: DomainHandle, blobs: *const Blob, count: usize) -> i32 {
    // SAFETY: each pointer that NVTX passes is null or valid.
    unsafe { structured::with_record(blobs, count, pop_record(domain), send_pop) }
}

pub extern "C" fn end(id: u64) {
    send_end(id, Record::new(Kind::End));
}

pub extern "C" fn domain_end(_: DomainHandle, id: u64) {
    end(id);
}

pub unsafe extern "C" fn end_payload(domain: DomainHandle, id: u64, blobs: *const Blob, count: usize) {
    // SAFETY: each pointer that NVTX passes is null or valid.
    unsafe { structured::with_record(blobs, count, pop_record(domain), |record| send_end(id, record)) };
}
