//! Marks, pushed ranges and started ranges, in each of NVTX's spellings.

use core::cell::Cell;
use core::ffi::c_char;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::{Domain, Kind, Record, Text};

use super::DomainHandle;
use super::attributes::{self, Attributes};
use super::depths::Depths;
use super::structured::{self, Blob};
use crate::thread::Thread;
use crate::{arch, emit, libc};

/// Each thread numbers its ranges from a base of its own, so that starting one shares nothing.
static RANGE_ID_BASES: AtomicU64 = AtomicU64::new(1);

/// All zeros is the initial state.
pub struct ThreadState {
    depths: Depths,
    next_range_id: Cell<u64>,
}

#[inline(always)]
fn send_mark(record: Record) {
    emit::event(record);
}

#[inline(always)]
fn send_push(record: Record) -> i32 {
    Thread::current().nvtx.depths.push(record)
}

#[inline(always)]
fn send_pop(record: Record) -> i32 {
    Thread::current().nvtx.depths.pop(record)
}

#[inline(always)]
fn send_start(record: Record) -> u64 {
    let next_id = &Thread::current().nvtx.next_range_id;
    if next_id.get() == 0 {
        next_id.set(RANGE_ID_BASES.fetch_add(1, Relaxed) << 32);
    }
    let id = arch::increment(next_id);
    emit::event(Record { id: Some(id), ..record });
    id
}

#[inline(always)]
fn named(kind: Kind, text: Text) -> Record {
    Record { text, ..Record::new(kind) }
}

#[inline(always)]
fn in_domain(kind: Kind, domain: DomainHandle) -> Record<'static> {
    Record { domain: domain.resolve(), ..Record::new(kind) }
}

/// The five ways to begin one kind of event.
macro_rules! spellings {
    ($kind:ident, $send:ident -> $result:ty: $a:ident, $w:ident, $ex:ident, $domain_ex:ident, $payload:ident) => {
        pub unsafe extern "C" fn $a(name: *const c_char) -> $result {
            // SAFETY: NVTX's contract.
            $send(named(Kind::$kind, unsafe { libc::narrow_text(name) }))
        }

        pub unsafe extern "C" fn $w(name: *const u32) -> $result {
            // SAFETY: NVTX's contract.
            $send(named(Kind::$kind, unsafe { libc::wide_text(name) }))
        }

        pub unsafe extern "C" fn $ex(attributes: *const Attributes) -> $result {
            // SAFETY: NVTX's contract.
            unsafe { $domain_ex(DomainHandle::DEFAULT, attributes) }
        }

        #[inline(never)]
        pub unsafe extern "C" fn $domain_ex(domain: DomainHandle, attributes: *const Attributes) -> $result {
            // SAFETY: NVTX's contract.
            unsafe { attributes::with_record(attributes, in_domain(Kind::$kind, domain), $send) }
        }

        pub unsafe extern "C" fn $payload(domain: DomainHandle, blobs: *const Blob, count: usize) -> $result {
            // SAFETY: NVTX's contract.
            unsafe { structured::with_record(blobs, count, in_domain(Kind::$kind, domain), $send) }
        }
    };
}

spellings!(Mark, send_mark -> (): mark_a, mark_w, mark_ex, domain_mark_ex, mark_payload);
spellings!(Push, send_push -> i32: push_a, push_w, push_ex, domain_push_ex, push_payload);
spellings!(Start, send_start -> u64: start_a, start_w, start_ex, domain_start_ex, start_payload);

#[inline(always)]
fn pop_record(domain: DomainHandle) -> Record<'static> {
    Record { domain: Domain { name: &[], ..domain.resolve() }, ..Record::new(Kind::Pop) }
}

pub extern "C" fn pop() -> i32 {
    send_pop(Record::new(Kind::Pop))
}

pub extern "C" fn domain_pop(domain: DomainHandle) -> i32 {
    send_pop(pop_record(domain))
}

pub unsafe extern "C" fn pop_payload(domain: DomainHandle, blobs: *const Blob, count: usize) -> i32 {
    // SAFETY: NVTX's contract.
    unsafe { structured::with_record(blobs, count, pop_record(domain), send_pop) }
}

pub extern "C" fn end(id: u64) {
    emit::aside(Record { id: Some(id), ..Record::new(Kind::End) });
}

pub extern "C" fn domain_end(_: DomainHandle, id: u64) {
    end(id);
}

pub unsafe extern "C" fn end_payload(domain: DomainHandle, id: u64, blobs: *const Blob, count: usize) {
    let record = Record { kind: Kind::End, id: Some(id), ..pop_record(domain) };
    // SAFETY: NVTX's contract.
    unsafe { structured::with_record(blobs, count, record, emit::aside) };
}
