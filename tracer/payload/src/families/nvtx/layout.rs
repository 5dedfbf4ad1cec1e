//! Walks the bytes of a structured payload as its schema describes them. It never reads outside them, except for
//! strings that the schema says to copy.

use forkline_wire::fields::Token;
use forkline_wire::{RawValue, Text, ValueType};

use super::schema::{Enumeration, FIRST_STATIC_ID, Field, Schema};
use crate::runtime::store::{self, Tag};
use crate::sys::libc;

const POINTER: u64 = 1 << 1;
const RELATIVE: u64 = 3 << 2;
const DEEP_COPY: u64 = 1 << 8;
const ARRAY_MASK: u64 = 7 << 4;
const FIXED_SIZE: u64 = 1 << 4;
const ZERO_TERMINATED: u64 = 2 << 4;
const LENGTH_INDEX: u64 = 3 << 4;
const MAX_NESTING: u32 = 6;
/// Only the first fields of a struct can hold the length of a later one.
const REMEMBERED_FIELDS: usize = 16;

/// Gets each value with the field that it belongs to. Returning `None` ends the walk.
pub type Visitor<'v, 'a> = &'v mut dyn FnMut(&Field, Token<'a>) -> Option<()>;

#[derive(Clone, Copy)]
enum Type {
    Unsigned(usize),
    Signed(usize),
    Float(usize),
    /// Text with units of this many bytes.
    Text(usize),
    RegisteredString,
    Enumeration(Enumeration),
    Struct(Schema),
    /// Something of this size that is skipped.
    Opaque(usize),
}

impl Type {
    /// By the numbering in nvToolsExtPayload.h.
    fn find(domain: u32, id: u64) -> Option<Self> {
        Some(match id {
            // Whether `char` is signed depends on the CPU.
            1 if core::ffi::c_char::MIN == 0 => Self::Unsigned(1),
            1 | 11 => Self::Signed(1),
            3 | 13 => Self::Signed(2),
            5 | 15 | 24 => Self::Signed(4),
            7 | 9 | 17 => Self::Signed(8),
            2 | 12 | 25 | 32 => Self::Unsigned(1),
            4 | 14 | 26 => Self::Unsigned(2),
            6 | 16 | 27 | 68 | 69 | 71 | 73 => Self::Unsigned(4),
            8 | 10 | 18 | 22 | 23 | 67 | 70 | 72 | 74 => Self::Unsigned(8),
            19 | 43 | 52 => Self::Float(4),
            20 | 44 => Self::Float(8),
            42 | 50 => Self::Opaque(2),
            21 | 33 | 34 | 45 => Self::Opaque(16),
            75 | 76 => Self::Text(1),
            77 => Self::Text(2),
            78 => Self::Text(4),
            80 => Self::RegisteredString,
            FIRST_STATIC_ID.. => match Schema::find(domain, id) {
                Some(schema) => Self::Struct(schema),
                None => Self::Enumeration(Enumeration::find(domain, id)?),
            },
            _ => return None,
        })
    }
}

/// The domain whose schemas are used, and how deep in nested structs the walk is.
#[derive(Clone, Copy)]
pub struct Walk {
    domain: u32,
    nesting: u32,
}

impl Walk {
    pub fn new(domain: u32) -> Self {
        Self { domain, nesting: 0 }
    }

    /// Visits a struct's fields, or a lone value. Returns its size in bytes, or `None` if the walk ended early.
    ///
    /// # Safety
    /// Any pointer that the schema marks for a deep copy is null or valid.
    pub unsafe fn payload<'a>(self, schema_id: u64, bytes: &'a [u8], visit: Visitor<'_, 'a>) -> Option<usize> {
        match Type::find(self.domain, schema_id)? {
            Type::Struct(schema) => self.fields(schema, bytes, visit),
            lone => {
                self.value(lone, &Field { flags: 0, of_type: schema_id, name: &[], detail: 0, offset: 0 }, bytes, visit)
            }
        }
    }

    fn deeper(self) -> Option<Self> {
        (self.nesting < MAX_NESTING).then_some(Self { nesting: self.nesting + 1, ..self })
    }

    fn alignment(self, of_type: Type) -> Option<usize> {
        match of_type {
            Type::Unsigned(size) | Type::Signed(size) | Type::Float(size) | Type::Text(size) | Type::Opaque(size) => {
                Some(size)
            }
            Type::RegisteredString => Some(8),
            Type::Enumeration(enumeration) => Some(enumeration.size),
            Type::Struct(schema) => schema
                .fields()
                .try_fold(1, |widest, field| Some(self.deeper()?.field_alignment(&schema, &field)?.max(widest))),
        }
    }

    fn field_alignment(self, schema: &Schema, field: &Field) -> Option<usize> {
        let is_pointer = field.flags & (POINTER | DEEP_COPY) != 0;
        let natural = if is_pointer { 8 } else { self.alignment(Type::find(self.domain, field.of_type)?)? };
        Some(if schema.pack_align == 0 { natural } else { natural.min(schema.pack_align) })
    }

    fn fields<'a>(self, schema: Schema, bytes: &'a [u8], visit: Visitor<'_, 'a>) -> Option<usize> {
        if schema.is_union {
            return Some(schema.size).filter(|&size| size > 0);
        }
        let (mut end, mut integers) = (0usize, [0usize; REMEMBERED_FIELDS]);
        for (index, field) in schema.fields().enumerate() {
            let next_aligned = || end.checked_next_multiple_of(self.field_alignment(&schema, &field)?);
            let offset = if field.offset > 0 { field.offset } else { next_aligned()? };
            let (of_type, bytes) = (Type::find(self.domain, field.of_type)?, bytes.get(offset..)?);
            if let (Type::Unsigned(size) | Type::Signed(size), Some(integer)) = (of_type, integers.get_mut(index)) {
                *integer = unsigned(bytes, size).unwrap_or(0) as usize;
            }
            let count = match field.flags & ARRAY_MASK {
                LENGTH_INDEX => Some(*integers.get(field.detail)?),
                0 | FIXED_SIZE => Some(field.detail),
                _ => None,
            };
            end = offset.checked_add(self.field(of_type, &field, count, bytes, visit)?)?;
        }
        Some(end.checked_next_multiple_of(self.alignment(Type::Struct(schema))?)?.max(schema.size))
    }

    fn field<'a>(
        self,
        of_type: Type,
        field: &Field,
        count: Option<usize>,
        bytes: &'a [u8],
        visit: Visitor<'_, 'a>,
    ) -> Option<usize> {
        let is_pointer = field.flags & (POINTER | DEEP_COPY) != 0;
        match (of_type, field.flags & ARRAY_MASK) {
            _ if field.flags & RELATIVE != 0 => None,
            (Type::Text(unit), array) if is_pointer || (array == 0 && field.detail == 0) => {
                let address = unsigned(bytes, 8)?;
                // SAFETY: `payload` requires such a pointer to be null or valid. With no length, the string is
                // terminated.
                let text = unsafe {
                    match (unit, count.filter(|&count| count > 0 || array == LENGTH_INDEX)) {
                        (_, Some(count)) => text(super::schema::array(address as _, count.checked_mul(unit)?), unit),
                        (1, None) => libc::narrow_text(address as _),
                        (4, None) => libc::wide_text(address as _),
                        _ => Text::EMPTY,
                    }
                };
                visit(field, Token::Text(text)).map(|()| 8)
            }
            _ if is_pointer => self.value(Type::Unsigned(8), field, bytes, visit),
            (Type::Text(unit), array) => {
                let len = match array {
                    ZERO_TERMINATED => terminated_len(bytes, unit) + unit,
                    _ => count?.checked_mul(unit)?,
                };
                visit(field, Token::Text(text(bytes.get(..len)?, unit))).map(|()| len)
            }
            (_, 0) => self.value(of_type, field, bytes, visit),
            _ => {
                visit(field, Token::OpenArray)?;
                let mut end = 0usize;
                for _ in 0..count? {
                    end =
                        end.checked_add(self.value(of_type, field, bytes.get(end..)?, visit).filter(|&len| len > 0)?)?;
                }
                visit(field, Token::Close).map(|()| end)
            }
        }
    }

    fn value<'a>(self, of_type: Type, field: &Field, bytes: &'a [u8], visit: Visitor<'_, 'a>) -> Option<usize> {
        let number = |of_type, bits| Token::Number(RawValue { of_type, bits });
        let (token, size) = match of_type {
            Type::Unsigned(size) => (number(ValueType::U64, unsigned(bytes, size)?), size),
            Type::Signed(size) => {
                let unused_bits = 64 - 8 * size as u32;
                let extended = (unsigned(bytes, size)?.wrapping_shl(unused_bits) as i64).wrapping_shr(unused_bits);
                (number(ValueType::I64, extended as u64), size)
            }
            Type::Float(size) => {
                (number(if size == 4 { ValueType::F32 } else { ValueType::F64 }, unsigned(bytes, size)?), size)
            }
            Type::Text(unit) => (Token::Text(text(bytes, unit)), bytes.len()),
            Type::RegisteredString => (Token::Text(Text::narrow(store::text(unsigned(bytes, 8)?, Tag::String))), 8),
            Type::Enumeration(enumeration) => {
                let value = unsigned(bytes, enumeration.size)?;
                let name = enumeration.name_of(value).map(|name| Token::Text(Text::narrow(name)));
                (name.unwrap_or(number(ValueType::U64, value)), enumeration.size)
            }
            Type::Struct(schema) if schema.is_wrapper() => {
                let mut renamed = |member: &Field, token| visit(&Field { name: field.name, ..*member }, token);
                return self.deeper()?.fields(schema, bytes, &mut renamed);
            }
            Type::Struct(schema) => {
                visit(field, Token::OpenStruct)?;
                (Token::Close, self.deeper()?.fields(schema, bytes, visit)?)
            }
            Type::Opaque(size) => return Some(size),
        };
        visit(field, token).map(|()| size)
    }
}

fn unsigned(bytes: &[u8], size: usize) -> Option<u64> {
    Some(bytes.get(..size)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

fn terminated_len(bytes: &[u8], unit: usize) -> usize {
    bytes.chunks_exact(unit.max(1)).take_while(|unit| unit.iter().any(|&byte| byte != 0)).count() * unit
}

/// UTF-16 has no form on the wire, and reads as empty.
fn text(bytes: &[u8], unit: usize) -> Text<'_> {
    let len = if unit == 2 { 0 } else { terminated_len(bytes, unit) };
    Text { bytes: bytes.get(..len).unwrap_or(&[]), wide: unit == 4, ..Text::EMPTY }
}
