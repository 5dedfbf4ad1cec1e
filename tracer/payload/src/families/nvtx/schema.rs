//! The layouts that a target registers for its structured payloads.

use core::ffi::c_char;
use core::sync::atomic::Ordering::{Acquire, Release};

use super::domain::DomainHandle;
use crate::runtime::store::{self, Handle, Tag};
use crate::sys::libc;

/// Ids from here on are handed out by the tool. Those from [`FIRST_STATIC_ID`] up to here are the target's choice.
const FIRST_DYNAMIC_ID: u64 = 1 << 32;
pub const FIRST_STATIC_ID: u64 = 1 << 24;
const FIELD_WORDS: usize = 5;

// The bits of `field_mask` that say which attributes are given.
const SCHEMA_HAS_ENTRY_COUNT: u64 = 1 << 5;
const SCHEMA_HAS_STATIC_SIZE: u64 = 1 << 6;
const SCHEMA_HAS_ALIGNMENT: u64 = 1 << 7;
const SCHEMA_HAS_ID: u64 = 1 << 8;
const ENUMERATION_HAS_ENTRY_COUNT: u64 = 1 << 3;
const ENUMERATION_HAS_ID: u64 = 1 << 5;

/// `nvtxPayloadSchemaAttr_t`
#[repr(C)]
pub struct SchemaAttributes {
    field_mask: u64,
    name: *const c_char,
    of_type: u64,
    flags: u64,
    entries: *const SchemaEntry,
    entry_count: usize,
    static_size: u64,
    pack_align: u64,
    id: u64,
}

#[repr(C)]
struct SchemaEntry {
    flags: u64,
    of_type: u64,
    name: *const c_char,
    description: *const c_char,
    detail: u64,
    offset: u64,
    unused: [usize; 2],
}

/// `nvtxPayloadEnumAttr_t`
#[repr(C)]
pub struct EnumerationAttributes {
    field_mask: u64,
    name: *const c_char,
    entries: *const Enumerator,
    entry_count: usize,
    size: u64,
    id: u64,
}

#[repr(C)]
struct Enumerator {
    name: *const c_char,
    value: u64,
    is_flag: i8,
}

#[derive(Clone, Copy)]
pub struct Schema {
    pub is_union: bool,
    /// 0 if not given.
    pub size: usize,
    /// 0 if not packed.
    pub pack_align: usize,
    fields: &'static [[u64; FIELD_WORDS]],
}

#[derive(Clone, Copy)]
pub struct Field {
    pub flags: u64,
    pub of_type: u64,
    pub name: &'static [u8],
    /// A length, or the index of the field that holds one.
    pub detail: usize,
    /// 0 means the next aligned offset.
    pub offset: usize,
}

#[derive(Clone, Copy)]
pub struct Enumeration {
    pub size: usize,
    enumerators: &'static [[u64; 2]],
}

impl Schema {
    pub fn find(domain: u32, id: u64) -> Option<Self> {
        let (&[of_type, size, pack_align], fields) = find(domain, id, Tag::Schema)?.split_first_chunk()?;
        Some(Self {
            // Types 1 and 2 are the static and the dynamic struct.
            is_union: of_type > 2,
            size: size as usize,
            pack_align: pack_align as usize,
            fields: fields.as_chunks().0,
        })
    }

    /// Whether it has one plain member. Python's `nvtx` describes each number in an array or a record that way.
    pub fn is_wrapper(&self) -> bool {
        matches!(self.fields, &[[_, of_type, ..]] if of_type < FIRST_STATIC_ID)
    }

    pub fn fields(&self) -> impl Iterator<Item = Field> {
        self.fields.iter().map(|&[flags, of_type, name, detail, offset]| Field {
            flags,
            of_type,
            name: store::text(name, Tag::String),
            detail: detail as usize,
            offset: offset as usize,
        })
    }
}

impl Enumeration {
    pub fn find(domain: u32, id: u64) -> Option<Self> {
        let (&size, enumerators) = find(domain, id, Tag::Enumeration)?.split_first()?;
        Some(Self { size: size as usize, enumerators: enumerators.as_chunks().0 })
    }

    pub fn name_of(&self, value: u64) -> Option<&'static [u8]> {
        self.enumerators.iter().find(|[known, _]| *known == value).map(|&[_, name]| store::text(name, Tag::String))
    }
}

/// The contents of what was registered under `id`.
pub fn find(domain: u32, id: u64, tag: Tag) -> Option<&'static [u64]> {
    let handle = match id.checked_sub(FIRST_DYNAMIC_ID) {
        Some(handle) => handle,
        None => store::find_words(Tag::Alias, &[domain.into(), tag as u64, id])?.value.load(Acquire),
    };
    store::get(handle, tag).map(|entry| entry.words)
}

/// Returns the id that a registration is known by: the target's own choice if it made a valid one, and 0 on failure.
pub fn assign_id(domain: DomainHandle, tag: Tag, handle: Option<Handle>, chosen: u64) -> u64 {
    let assign = |handle: Handle| {
        if !(FIRST_STATIC_ID..FIRST_DYNAMIC_ID).contains(&chosen) {
            return Some(FIRST_DYNAMIC_ID + u64::from(handle));
        }
        let alias = store::intern_words(Tag::Alias, [domain.resolve().handle.into(), tag as u64, chosen].into_iter())?;
        store::get(alias.into(), Tag::Alias)?.value.store(handle.into(), Release);
        Some(chosen)
    };
    handle.and_then(assign).unwrap_or(0)
}

/// # Safety
/// `name` is null or a C string.
pub unsafe fn intern_name(name: *const c_char) -> u64 {
    // SAFETY: `name` is null or a C string.
    store::intern_text(Tag::String, unsafe { libc::narrow_text(name) }).map_or(0, u64::from)
}

/// # Safety
/// `first` is null or the first of `count` values.
pub unsafe fn array<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: a pointer that is not null leads to `count` values.
    if first.is_null() { &[] } else { unsafe { core::slice::from_raw_parts(first, count) } }
}

pub unsafe extern "C" fn register_schema(domain: DomainHandle, attributes: Option<&SchemaAttributes>) -> u64 {
    let Some(given) = attributes else { return 0 };
    let masked = |bit: u64, value: u64| if given.field_mask & bit != 0 { value } else { 0 };
    // SAFETY: each pointer that NVTX passes is null or valid.
    let entries = unsafe { array(given.entries, masked(SCHEMA_HAS_ENTRY_COUNT, given.entry_count as u64) as usize) };
    // SAFETY: each pointer that NVTX passes is null or valid.
    let fields = entries
        .iter()
        .flat_map(|entry| [entry.flags, entry.of_type, unsafe { intern_name(entry.name) }, entry.detail, entry.offset]);
    let words = [
        given.of_type,
        masked(SCHEMA_HAS_STATIC_SIZE, given.static_size),
        masked(SCHEMA_HAS_ALIGNMENT, given.pack_align),
    ]
    .into_iter()
    .chain(fields);
    assign_id(domain, Tag::Schema, store::intern_words(Tag::Schema, words), masked(SCHEMA_HAS_ID, given.id))
}

pub unsafe extern "C" fn register_enumeration(domain: DomainHandle, attributes: Option<&EnumerationAttributes>) -> u64 {
    let Some(given) = attributes else { return 0 };
    let masked = |bit: u64, value: u64| if given.field_mask & bit != 0 { value } else { 0 };
    // SAFETY: each pointer that NVTX passes is null or valid.
    let entries =
        unsafe { array(given.entries, masked(ENUMERATION_HAS_ENTRY_COUNT, given.entry_count as u64) as usize) };
    // SAFETY: each pointer that NVTX passes is null or valid.
    let enumerators = entries.iter().flat_map(|entry| [entry.value, unsafe { intern_name(entry.name) }]);
    let handle = store::intern_words(Tag::Enumeration, [given.size].into_iter().chain(enumerators));
    assign_id(domain, Tag::Enumeration, handle, masked(ENUMERATION_HAS_ID, given.id))
}
