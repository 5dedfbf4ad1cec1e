//! Structured payloads, as NCCL and JAX attach them to their ranges.

use forkline_wire::fields::{Token, Writer};
use forkline_wire::{Kind, Record, Text};

use super::domain::DomainHandle;
use super::layout::Walk;
use super::schema::{self, Field, Schema};
use crate::runtime::{emit, gate};
use crate::sys::libc;

/// The fields of one event are gathered on the stack, which may be a signal handler's small one.
const FIELDS_BYTES: usize = 2048;
/// So that one long string does not crowd out the fields after it.
const FIELD_TEXT_BYTES: usize = 512;

const HIDDEN: u64 = 1 << 9;
const MESSAGE: u64 = 1 << 10;
const CATEGORY_TYPE: u64 = 68;
const COLOR_TYPE: u64 = 69;
const REFERENCED_BLOB: u64 = 1022;

/// `nvtxPayloadData_t`
#[repr(C)]
pub struct Blob {
    schema_id: u64,
    size: usize,
    data: *const u8,
}

/// The start of `nvtxEventBatch_t`.
#[repr(C)]
pub struct EventBatch {
    schema_id: u64,
    size: usize,
}

impl Blob {
    /// # Safety
    /// `data` is null or has `size` bytes. The largest size stands for a C string.
    unsafe fn bytes(&self) -> &[u8] {
        // SAFETY: `data` is null, a C string or `size` bytes, as `size` says.
        unsafe {
            match self.size {
                usize::MAX => libc::narrow_text(self.data.cast()).bytes,
                size => schema::array(self.data, size),
            }
        }
    }
}

/// Calls `send` with `base` as the blobs complete it. A field can set the event's name, category or colour.
///
/// # Safety
/// `blobs` is null or the first of `count` valid blobs.
#[inline(never)]
pub unsafe fn with_record<T>(blobs: *const Blob, count: usize, base: Record, send: impl FnOnce(Record) -> T) -> T {
    let mut buffer = [0; FIELDS_BYTES];
    let (mut record, mut fields) = (base, Writer::new(&mut buffer));
    // SAFETY: `blobs` is null or the first of `count` valid blobs.
    unsafe { gather(schema::array(blobs, count), &mut record, &mut fields) };
    send(Record { fields: fields.written(), cut: record.cut || fields.is_cut(), ..record })
}

/// Adds the blobs' fields to `fields`, or to `record` if they are its name, category or colour.
///
/// # Safety
/// The blobs are valid.
unsafe fn gather<'a>(blobs: &'a [Blob], record: &mut Record<'a>, fields: &mut Writer) {
    let walk = Walk::new(record.domain.handle);
    for blob in blobs.iter().filter(|blob| blob.schema_id != REFERENCED_BLOB) {
        let mut visit = |field: &Field, token: Token<'a>| {
            match token {
                Token::Text(text) if field.flags & MESSAGE != 0 => record.text = text,
                Token::Number(value) if field.of_type == CATEGORY_TYPE => record.category = value.bits as u32,
                Token::Number(value) if field.of_type == COLOR_TYPE => record.color = Some(value.bits as u32),
                Token::Number(_) | Token::Text(_) if field.flags & HIDDEN != 0 => {}
                Token::Text(text) => {
                    let bytes = text.bytes.get(..FIELD_TEXT_BYTES).unwrap_or(text.bytes);
                    record.cut |= bytes.len() < text.bytes.len();
                    fields.push(field.name, Token::Text(Text { bytes, ..text }));
                }
                _ => fields.push(field.name, token),
            }
            (!fields.is_cut()).then_some(())
        };
        // SAFETY: the blob is valid, and so are the pointers that its schema says to follow.
        if unsafe { walk.payload(blob.schema_id, blob.bytes(), &mut visit) }.is_none() {
            fields.mark_cut();
        }
    }
}

pub fn count_unsupported(events: usize) {
    if gate::is_open() {
        emit::record(Record { arg: events as u32, ..Record::new(Kind::Unsupported) });
    }
}

/// Deferred events carry their own times, on clocks that the target defines. They are counted, not recorded.
pub extern "C" fn submit_deferred() {
    count_unsupported(1);
}

pub extern "C" fn submit_deferred_batch(domain: DomainHandle, batch: Option<&EventBatch>) {
    let Some(batch) = batch else { return };
    let schema = Schema::find(domain.resolve().handle, batch.schema_id);
    count_unsupported(schema.and_then(|schema| batch.size.checked_div(schema.size)).unwrap_or(1));
}
