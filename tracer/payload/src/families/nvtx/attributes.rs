//! `nvtxEventAttributes_t`, as a record.

use core::mem::offset_of;

use forkline_wire::{RawValue, Record, Text, ValueType};

use super::structured::{self, Blob};
use crate::runtime::config;
use crate::runtime::store::{self, Tag};
use crate::sys::libc;

const COLOR_ARGB: i32 = 1;
const MESSAGE_ASCII: i32 = 1;
const MESSAGE_UNICODE: i32 = 2;
const MESSAGE_REGISTERED: i32 = 3;
const STRUCTURED_PAYLOAD: u32 = 0xdfbd_0009;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Attributes {
    version: u16,
    size: u16,
    category: u32,
    color_type: i32,
    color: u32,
    payload_type: u32,
    blob_count: i32,
    payload: u64,
    message: Message,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Message {
    of_type: i32,
    value: u64,
}

impl Message {
    /// # Safety
    /// `value` is what `of_type` says.
    #[inline(always)]
    pub unsafe fn text<'a>(self) -> Text<'a> {
        // SAFETY: `value` is a string of the kind that `of_type` says, or a handle, which is checked.
        unsafe {
            match self.of_type {
                MESSAGE_ASCII => libc::narrow_text(self.value as _),
                MESSAGE_UNICODE => libc::wide_text(self.value as _),
                // NVTX gives a null handle while it has no tool.
                MESSAGE_REGISTERED if self.value == 0 && config::attach_count() > 0 => {
                    Text::narrow(b"[registered before attach]")
                }
                MESSAGE_REGISTERED => {
                    Text { is_registered: true, ..Text::narrow(store::text(self.value, Tag::String)) }
                }
                _ => Text::EMPTY,
            }
        }
    }
}

/// Reads as much of a struct as its `size` field covers. The rest is zeros, as is all of it for a null pointer.
///
/// # Safety
/// `from` is null or has as many readable bytes as the `u16` at offset 2 says, and any bytes are a valid `T`.
#[inline(always)]
pub unsafe fn read_sized<T: Default>(from: *const T) -> T {
    let mut value = T::default();
    // SAFETY: no more bytes are read than the `size` field covers, and any bytes are a valid `T`.
    unsafe {
        let size = if from.is_null() { 0 } else { from.byte_add(offset_of!(Attributes, size)).cast::<u16>().read() };
        match usize::from(size) {
            0 => {}
            size if size >= size_of::<T>() => value = from.read(),
            // A pointer that is only partly covered is of no use.
            size => from.cast::<u8>().copy_to_nonoverlapping((&raw mut value).cast(), size / 8 * 8),
        }
    }
    value
}

/// Calls `send` with `base` as the attributes complete it.
///
/// # Safety
/// `attributes` is null or valid.
#[inline(always)]
pub unsafe fn with_record<T>(attributes: *const Attributes, base: Record, send: impl FnOnce(Record) -> T) -> T {
    // SAFETY: the attributes are null or valid, and so is what they point to.
    unsafe {
        let attributes = read_sized(attributes);
        let value = |of_type| match of_type {
            ValueType::U32 | ValueType::I32 | ValueType::F32 => {
                RawValue { of_type, bits: attributes.payload & 0xffff_ffff }
            }
            _ => RawValue { of_type, bits: attributes.payload },
        };
        let record = Record {
            value: ValueType::from_number(attributes.payload_type.into()).map(value),
            category: attributes.category,
            color: (attributes.color_type == COLOR_ARGB).then_some(attributes.color),
            text: attributes.message.text(),
            ..base
        };
        if attributes.payload_type == STRUCTURED_PAYLOAD {
            return structured::with_record(
                attributes.payload as *const Blob,
                attributes.blob_count.max(0) as usize,
                record,
                send,
            );
        }
        send(record)
    }
}
