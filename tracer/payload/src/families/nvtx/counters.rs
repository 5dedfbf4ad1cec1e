//! NVTX counters. Each member of a counter group becomes a counter of its own, named `group.member`.

use core::ffi::c_char;

use forkline_wire::fields::Token;
use forkline_wire::{Domain, Kind, RawValue, Record, Text, TimeSource, ValueType};

use super::domain::DomainHandle;
use super::layout::Walk;
use super::schema::{self, Field, Schema};
use super::{select, structured};
use crate::runtime::store::{self, Tag};
use crate::runtime::thread::Thread;
use crate::runtime::{clock, emit, startup};

const TIME_SEMANTICS: u16 = 2;
const TIMESTAMP_FIELD: u64 = 2 << 10;
const FIRST_AND_INTERVAL: u64 = 1 << 32;
const LAST_AND_INTERVAL: u64 = 2 << 32;
const SAMPLE_IS_ZERO: u8 = 0;
const NAME_BYTES: usize = 256;

/// `nvtxCounterAttr_t`
#[repr(C)]
pub struct CounterAttributes {
    size: usize,
    schema_id: u64,
    name: *const c_char,
    description: *const c_char,
    scope: u64,
    semantics: *const Semantics,
    id: u64,
}

/// `nvtxSemanticsHeader_t`. In time semantics, the id of a clock follows it.
#[repr(C)]
struct Semantics {
    size: u32,
    kind: u16,
    version: u16,
    next: *const Semantics,
}

/// `nvtxCounterBatch_t`
#[repr(C)]
pub struct CounterBatch {
    id: u64,
    samples: *const u8,
    samples_bytes: usize,
    flags: u64,
    times: *const u64,
    times_bytes: usize,
}

struct Counter {
    domain: Domain<'static>,
    name: &'static [u8],
    schema_id: u64,
    /// `None` for a clock that forkline cannot read. Such samples get the time of their submission.
    time_source: Option<TimeSource>,
}

impl Counter {
    fn find(domain: DomainHandle, id: u64) -> Self {
        let domain = domain.resolve();
        let words = schema::find(domain.handle, id, Tag::Counter).and_then(<[u64]>::first_chunk);
        let &[name, schema_id, clock_id] = words.unwrap_or(&[0; 3]);
        // The ids are NVTX's `NVTX_TIMESTAMP_TYPE_*`.
        let time_source = match clock_id {
            0 | 1 => Some(TimeSource::Ticks),
            10 if clock::uses_cpu_ticks() => Some(TimeSource::Ticks),
            12 | 13 | 52 => Some(TimeSource::Realtime),
            14 | 16 | 50 => Some(TimeSource::Monotonic),
            _ => None,
        };
        Self { domain, name: store::text(name, Tag::String), schema_id, time_source }
    }

    #[inline(never)]
    fn send(&self, member: &[u8], value: RawValue, time: Option<u64>) {
        if !select::admits(&self.domain) {
            return;
        }
        let mut buffer = [0; NAME_BYTES];
        let dot: &[u8] = if self.name.is_empty() { b"" } else { b"." };
        let joined = self.name.iter().chain(dot).chain(member);
        let mut len = 0;
        for (to, from) in buffer.iter_mut().zip(joined) {
            *to = *from;
            len += 1;
        }
        emit::event(Record {
            arg: self.time_source.map_or(0, |source| source as u32),
            id: self.time_source.and(time),
            value: Some(value),
            domain: self.domain,
            text: Text::narrow(if member.is_empty() { self.name } else { buffer.get(..len).unwrap_or(&[]) }),
            ..Record::new(Kind::Counter)
        });
    }

    /// Calls `visit` with each number in the sample at the start of `bytes`, and returns the sample's size.
    ///
    /// # Safety
    /// `bytes` starts with a sample of this counter.
    unsafe fn numbers(&self, bytes: &[u8], mut visit: impl FnMut(&Field, RawValue)) -> Option<usize> {
        let mut visit_token = |field: &Field, token| {
            if let Token::Number(value) = token {
                visit(field, value);
            }
            Some(())
        };
        // SAFETY: the caller has a sample of this counter.
        unsafe { Walk::new(self.domain.handle).payload(self.schema_id, bytes, &mut visit_token) }
            .filter(|&size| size > 0)
    }

    /// Records each number in a sample, and returns the sample's size.
    ///
    /// # Safety
    /// `bytes` starts with a sample of this counter.
    unsafe fn send_sample(&self, bytes: &[u8], given_time: Option<u64>) -> Option<usize> {
        // Python's `nvtx` describes even a plain number as a struct with one member.
        let is_group =
            Schema::find(self.domain.handle, self.schema_id).is_some_and(|schema| schema.fields().nth(1).is_some());
        let (is_time, mut own_time) = (|field: &Field| field.flags & TIMESTAMP_FIELD != 0, None);
        // SAFETY: the caller has a sample of this counter.
        unsafe {
            self.numbers(bytes, |field, value| own_time = own_time.or(is_time(field).then_some(value.bits)))?;
            self.numbers(bytes, |field, value| {
                if !is_time(field) {
                    self.send(if is_group { field.name } else { &[] }, value, given_time.or(own_time));
                }
            })
        }
    }
}

fn count_unreadable() {
    structured::count_unsupported(1);
}

pub extern "C" fn timestamp() -> u64 {
    if Thread::current().may_read_clock() { startup::connect().map_or(0, |_| clock::now()) } else { 0 }
}

pub unsafe extern "C" fn register(domain: DomainHandle, attributes: Option<&CounterAttributes>) -> u64 {
    let Some(given) = attributes else { return 0 };
    // SAFETY: each pointer that NVTX passes is null or valid.
    let (name, clock_id) = unsafe {
        let mut semantics = core::iter::successors(given.semantics.as_ref(), |header| header.next.as_ref());
        let time = semantics.find(|header| header.kind == TIME_SEMANTICS).map(core::ptr::from_ref);
        (schema::intern_name(given.name), time.map_or(0, |time| time.add(1).cast::<u64>().read()))
    };
    let handle = store::intern_words(Tag::Counter, [name, given.schema_id, clock_id].into_iter());
    schema::assign_id(
        domain,
        Tag::Counter,
        handle,
        if given.size >= size_of::<CounterAttributes>() { given.id } else { 0 },
    )
}

pub extern "C" fn sample_i64(domain: DomainHandle, id: u64, value: i64) {
    Counter::find(domain, id).send(&[], RawValue { of_type: ValueType::I64, bits: value as u64 }, None);
}

pub extern "C" fn sample_f64(domain: DomainHandle, id: u64, value: f64) {
    Counter::find(domain, id).send(&[], RawValue { of_type: ValueType::F64, bits: value.to_bits() }, None);
}

pub unsafe extern "C" fn sample(domain: DomainHandle, id: u64, value: *const u8, size: usize) {
    // SAFETY: each pointer that NVTX passes is null or valid.
    if unsafe { Counter::find(domain, id).send_sample(schema::array(value, size), None) }.is_none() {
        count_unreadable();
    }
}

/// A sample that is unchanged or unavailable leaves the last value standing.
pub extern "C" fn sample_without_value(domain: DomainHandle, id: u64, reason: u8) {
    static ZEROS: [u8; 256] = [0; 256];
    // SAFETY: any pointer in such a sample is null.
    if reason == SAMPLE_IS_ZERO && unsafe { Counter::find(domain, id).send_sample(&ZEROS, None) }.is_none() {
        sample_i64(domain, id, 0);
    }
}

pub unsafe extern "C" fn submit_batch(domain: DomainHandle, batch: Option<&CounterBatch>) {
    let Some(batch) = batch else { return };
    let counter = Counter::find(domain, batch.id);
    // SAFETY: each pointer that NVTX passes is null or valid.
    unsafe {
        let (samples, times) =
            (schema::array(batch.samples, batch.samples_bytes), schema::array(batch.times, batch.times_bytes / 8));
        let Some(size) = counter.numbers(samples, |_, _| {}) else { return count_unreadable() };
        let samples = samples.chunks_exact(size.max(1));
        let last = (samples.len() as u64).wrapping_sub(1);
        for (index, sample) in (0u64..).zip(samples) {
            let time = match (batch.flags & (FIRST_AND_INTERVAL | LAST_AND_INTERVAL), times) {
                (FIRST_AND_INTERVAL, &[first, interval, ..]) => Some(first.wrapping_add(interval.wrapping_mul(index))),
                (LAST_AND_INTERVAL, &[end, interval, ..]) => {
                    Some(end.wrapping_sub(interval.wrapping_mul(last - index)))
                }
                _ => times.get(index as usize).copied(),
            };
            counter.send_sample(sample, time);
        }
    }
}
