//! Python's dictionaries and the attributes of its instances, from 3.6.

use super::memory::{Copies, Fields, ReadError, Result, Span};
use super::objects::Objects;

const MAX_ENTRIES: u64 = 1 << 17;
/// In `PyTypeObject`, after its `PyObject`.
const TYPE_BASIC_SIZE: usize = 16;
const TYPE_FLAGS: usize = 152;
const TYPE_DICT: usize = 248;
const TYPE_DICT_OFFSET: usize = 272;
/// In a slot's descriptor, after its `PyObject`, and then in the `PyMemberDef` that it points to.
const DESCRIPTOR_MEMBER: usize = 24;
const MEMBER_OFFSET: usize = 16;
const FLAG_INLINE_VALUES: u64 = 1 << 2;
const FLAG_MANAGED_DICT: u64 = 1 << 4;
const DICT_KEYS_GENERAL: u8 = 0;

/// The addresses of keys and their values.
pub type Items = Vec<(u64, u64)>;

pub fn items(objects: Objects, dict: u64) -> Result<Items> {
    // `ma_keys`, which `ma_values` follows.
    let at = objects.layout.object_size + 16;
    let dict = objects.memory.bytes(dict, at + 16)?;
    entries(objects, dict.u64_at(at), dict.u64_at(at + 8))
}

/// An interpreter's `sys.modules`.
pub fn loaded_modules(objects: Objects, interpreter: u64) -> Result<Items> {
    items(objects, objects.memory.word(interpreter, objects.layout.interpreter.modules)?)
}

/// A module's dictionary.
pub fn module_globals(objects: Objects, module: u64) -> Result<Items> {
    items(objects, objects.memory.word(module, objects.layout.object_size)?)
}

/// The value whose key is the string `key`.
pub fn value_of(objects: Objects, items: &Items, key: &str) -> Result<u64> {
    values_of(objects, items, [key])?[0].ok_or(ReadError::Invalid)
}

/// The same for several keys, in one search.
pub fn values_of<const N: usize>(objects: Objects, items: &Items, keys: [&str; N]) -> Result<[Option<u64>; N]> {
    let longest = keys.iter().map(|key| objects.ascii_string_size(key)).max().unwrap_or(0);
    let mut values = [None; N];
    // What is looked for is most often among the first, and `sys.modules` can have thousands.
    for batch in items.chunks(256) {
        let heads = Copies::read_merged(objects.memory, batch.iter().map(|&(address, _)| Span::new(address, longest)))?;
        for (key, value) in keys.iter().zip(&mut values).filter(|(_, value)| value.is_none()) {
            let head = |address| heads.find(Span::new(address, objects.ascii_string_size(key)));
            let is_key = |address| head(address).is_some_and(|head| objects.is_ascii_string(head, key));
            *value = batch.iter().find(|&&(address, _)| is_key(address)).map(|&(_, value)| value);
        }
        if values.iter().all(Option::is_some) {
            break;
        }
    }
    Ok(values)
}

/// An attribute of an instance, from its dictionary or from `__slots__`.
pub fn attribute(objects: Objects, instance: u64, name: &str) -> Result<u64> {
    let Objects { memory, layout } = objects;
    attributes(objects, instance).and_then(|attributes| value_of(objects, &attributes, name)).or_else(|_| {
        let class = objects.type_of(instance)?;
        let descriptor =
            value_of(objects, &items(objects, memory.word(class, layout.object_size + TYPE_DICT)?)?, name)?;
        let member = memory.word(descriptor, layout.object_size + DESCRIPTOR_MEMBER)?;
        memory.word(instance.wrapping_add(memory.word(member, MEMBER_OFFSET)?), 0)
    })
}

/// What `vars(instance)` would hold. From 3.11 an instance has no dictionary until something asks for it.
fn attributes(objects: Objects, instance: u64) -> Result<Items> {
    let Objects { memory, layout } = objects;
    let class = objects.type_of(instance)?;
    let class_field = |offset| memory.word(class, layout.object_size + offset);
    let flags = class_field(TYPE_FLAGS)?;
    if layout.version < (3, 11) || flags & FLAG_MANAGED_DICT == 0 {
        return items(objects, memory.word(instance, class_field(TYPE_DICT_OFFSET)? as usize)?);
    }
    let before = |words: u64| memory.word(instance.wrapping_sub(8 * words), 0);
    let dict = before(if layout.is_free_threaded() { 1 } else { 3 })?;
    let values = match layout.version {
        (3, 11) if dict == 0 => before(4)?,
        (3, 12) if dict & 1 == 1 => dict.wrapping_add(1),
        (3, 13..) if dict == 0 && flags & FLAG_INLINE_VALUES != 0 => {
            instance.wrapping_add(class_field(TYPE_BASIC_SIZE)?)
        }
        _ => return items(objects, dict),
    };
    entries(objects, memory.word(class, layout.cached_keys)?, values)
}

/// `values` is null unless the keys are shared.
fn entries(objects: Objects, keys: u64, values: u64) -> Result<Items> {
    let Objects { memory, layout } = objects;
    // A `PyDictKeysObject` has a header, a hash table of indexes, and then entries that end in a key and a value.
    let header = memory.bytes(keys, 40)?;
    let (count, entries_at, entry_size) = if layout.version >= (3, 11) {
        let (dk_log2_index_bytes, dk_kind, dk_nentries) = (header.u8_at(9), header.u8_at(10), header.u64_at(24));
        let has_hashes = dk_kind == DICT_KEYS_GENERAL;
        (dk_nentries, 32 + (1 << dk_log2_index_bytes.min(40)), if has_hashes { 24 } else { 16 })
    } else {
        let (dk_size, dk_nentries) = (header.u64_at(8), header.u64_at(32));
        let slots = dk_size.min(1 << 31);
        let index_size = 1 + u64::from(slots > 0xff) + 2 * u64::from(slots > 0xffff);
        (dk_nentries, 40 + slots * index_size, 24)
    };
    let count = count.min(MAX_ENTRIES) as usize;
    let entries = memory.bytes(keys.wrapping_add(entries_at), count * entry_size)?;
    let values_at = values.wrapping_add(if layout.version >= (3, 13) { 8 } else { 0 });
    let shared = if values == 0 { None } else { Some(memory.bytes_up_to(values_at, 8 * count)?) };
    let items = entries.chunks(entry_size).enumerate().map(|(index, entry)| {
        let value = shared.as_ref().map_or(entry.u64_at(entry_size - 8), |values| values.u64_at(8 * index));
        (entry.u64_at(entry_size - 16), value)
    });
    Ok(items.filter(|&(key, value)| key != 0 && value != 0).collect())
}
