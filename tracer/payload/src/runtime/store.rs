//! An intern table for what the target registers (strings, domains, schemas, counters) and for timed functions.
//!
//! It is private memory that only grows, so a forked child inherits every handle, and a fork in mid-insertion leaves
//! nothing locked. Equal contents get equal handles, so a target may register the same name again and again.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use forkline_wire::{MAX_TEXT_BYTES, Text};

use crate::sys::Mapping;

/// The first region is static, for targets that may no longer call `mmap`. Each further one is twice as large.
const FIRST_REGION_WORDS: usize = 1 << 14;
const REGIONS: usize = 16;
/// An entry is two links, its tag and length, a value, and its contents.
const HEADER_WORDS: usize = 4;

static FIRST_REGION: [AtomicU64; FIRST_REGION_WORDS] = [const { AtomicU64::new(0) }; FIRST_REGION_WORDS];
static REGION_ADDRESSES: [AtomicU64; REGIONS] = [const { AtomicU64::new(0) }; REGIONS];
static USED_WORDS: AtomicUsize = AtomicUsize::new(0);
/// Each bucket is the root of a binary tree, in which further bits of the hash choose the child. So no table has to
/// grow.
static BUCKETS: [AtomicU64; 1 << 12] = [const { AtomicU64::new(0) }; 1 << 12];

/// Keeps a handle of one kind from being read as another. The values are unlikely to occur in contents.
#[derive(Clone, Copy)]
pub enum Tag {
    String = 0x7f01_f1f1,
    Domain,
    Schema,
    Enumeration,
    Counter,
    /// Its value is the handle that a target's own id stands for.
    Alias,
    /// Its value is the address of its thunk.
    Hook,
    /// Its value is one more than the attach count when `--hook` last searched the library.
    Library,
}

/// An entry's position. Region `n` holds the positions from `FIRST_REGION_WORDS << n`, so 0 is none.
pub type Handle = u32;

#[derive(Clone, Copy)]
pub struct Entry {
    pub value: &'static AtomicU64,
    pub words: &'static [u64],
    len: usize,
}

impl Entry {
    pub fn bytes(&self) -> &'static [u8] {
        forkline_wire::bytes_of(self.words).get(..self.len).unwrap_or(&[])
    }
}

/// Returns `None` for a handle that did not come from here.
#[inline]
pub fn get(handle: u64, tag: Tag) -> Option<Entry> {
    let ([_, _, tag_and_len, value], contents) = cells_from(usize::try_from(handle).ok()?)?.split_first_chunk()?;
    let tag_and_len = Some(tag_and_len.load(Acquire)).filter(|&word| word as u32 == tag as u32)?;
    let len = (tag_and_len >> 32) as usize;
    let contents = contents.get(..len.div_ceil(8))?;
    // SAFETY: the layouts match, and contents never change once the tag is stored.
    let words = unsafe { core::slice::from_raw_parts(contents.as_ptr().cast(), contents.len()) };
    Some(Entry { value, words, len })
}

/// Empty for a bad handle.
#[inline]
pub fn text(handle: u64, tag: Tag) -> &'static [u8] {
    get(handle, tag).map_or(&[], |entry| entry.bytes())
}

/// Wide text is stored as UTF-8, so that both spellings of a name are one.
pub fn intern_text(tag: Tag, text: Text) -> Option<Handle> {
    if !text.wide {
        // One byte over, so that the record that uses it is marked as cut.
        return intern(tag, text.bytes.iter().copied().take(MAX_TEXT_BYTES + 1));
    }
    intern(tag, utf8_of(text).take(MAX_TEXT_BYTES + 1))
}

pub fn utf8_of(wide: Text<'_>) -> impl Iterator<Item = u8> + Clone {
    wide.bytes.as_chunks().0.iter().flat_map(|unit| {
        let mut bytes = [0; 4];
        let c = char::from_u32(u32::from_le_bytes(*unit)).unwrap_or(char::REPLACEMENT_CHARACTER);
        let len = c.encode_utf8(&mut bytes).len();
        bytes.into_iter().take(len)
    })
}

pub fn intern_words(tag: Tag, words: impl Iterator<Item = u64> + Clone) -> Option<Handle> {
    intern(tag, words.flat_map(u64::to_le_bytes))
}

pub fn find_words(tag: Tag, words: &[u64]) -> Option<Entry> {
    get(search(tag, forkline_wire::bytes_of(words).iter().copied())?.ok()?.into(), tag)
}

/// The handle of the entry with these contents, which is created if need be. `None` if memory has run out.
pub fn intern(tag: Tag, bytes: impl Iterator<Item = u8> + Clone) -> Option<Handle> {
    let mut created = None;
    loop {
        let link = match search(tag, bytes.clone())? {
            Ok(existing) => return Some(existing),
            Err(link) => link,
        };
        let handle = created.or_else(|| create(tag, bytes.clone()))?;
        created = Some(handle);
        if link.compare_exchange(0, handle.into(), AcqRel, Relaxed).is_ok() {
            return Some(handle);
        }
    }
}

/// The entry with these contents, or else the empty link where it belongs.
fn search(tag: Tag, bytes: impl Iterator<Item = u8> + Clone) -> Option<Result<Handle, &'static AtomicU64>> {
    let hash = hash(bytes.clone());
    let (mut link, mut path) = (&BUCKETS[hash as usize % BUCKETS.len()], hash / BUCKETS.len() as u32);
    while let handle @ 1.. = link.load(Acquire) {
        if get(handle, tag).is_some_and(|entry| entry.bytes().iter().copied().eq(bytes.clone())) {
            return Some(Ok(handle as Handle));
        }
        (link, path) = (cells_from(handle as usize)?.get(path as usize % 2)?, path / 2);
    }
    Some(Err(link))
}

fn create(tag: Tag, mut bytes: impl Iterator<Item = u8> + Clone) -> Option<Handle> {
    let len = bytes.clone().count();
    let (handle, cells) = allocate(HEADER_WORDS + len.div_ceil(8))?;
    let ([_, _, tag_and_len, _], contents) = cells.split_first_chunk()?;
    for cell in contents {
        cell.store(u64::from_le_bytes(core::array::from_fn(|_| bytes.next().unwrap_or(0))), Relaxed);
    }
    tag_and_len.store(tag as u64 | (len as u64) << 32, Release);
    Some(handle)
}

fn allocate(words: usize) -> Option<(Handle, &'static [AtomicU64])> {
    loop {
        let position = FIRST_REGION_WORDS + USED_WORDS.fetch_add(words, Relaxed);
        let region = (position / FIRST_REGION_WORDS).checked_ilog2()? as usize;
        let address = REGION_ADDRESSES.get(region)?;
        if region > 0 && address.load(Acquire) == 0 {
            Mapping::anonymous((FIRST_REGION_WORDS << region) * 8)?.install(address, 0);
        }
        // An entry that would straddle two regions is left unused.
        if let Some(cells) = cells_from(position)?.get(..words) {
            return Some((position as Handle, cells));
        }
    }
}

/// From `position` to the end of its region.
#[inline]
fn cells_from(position: usize) -> Option<&'static [AtomicU64]> {
    let region = (position / FIRST_REGION_WORDS).checked_ilog2()? as usize;
    let address = REGION_ADDRESSES.get(region)?.load(Acquire);
    let words = FIRST_REGION_WORDS << region;
    let cells = match (region, address) {
        (0, _) => &FIRST_REGION,
        (_, 0) => return None,
        // SAFETY: the address is that of a mapping of this size, which is never unmapped.
        _ => unsafe { core::slice::from_raw_parts(address as *const AtomicU64, words) },
    };
    cells.get(position - words..)
}

/// FNV-1a.
fn hash(bytes: impl Iterator<Item = u8>) -> u32 {
    let hash = bytes.fold(0x811c_9dc5u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    hash ^ hash >> 16
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(number: usize) -> String {
        format!("name {number}").repeat(if number.is_multiple_of(5000) { 9000 } else { 1 })
    }

    #[test]
    fn racing_threads_agree_on_every_handle() {
        let register = || (0..20_000).map(|n| intern_text(Tag::String, Text::narrow(name(n).as_bytes())).unwrap());
        let threads = [(); 3].map(|()| std::thread::spawn(move || register().collect::<Vec<_>>()));
        let [first, second, third] = threads.map(|thread| thread.join().unwrap());
        assert!(first == second && second == third);
        for (number, handle) in first.into_iter().enumerate() {
            assert_eq!(text(handle.into(), Tag::String), name(number).as_bytes());
        }
    }

    #[test]
    fn a_handle_is_good_only_for_its_own_kind() {
        let wide: Vec<u8> = "é∞".chars().flat_map(|c| u32::from(c).to_le_bytes()).collect();
        let handle = intern_text(Tag::Domain, Text { bytes: &wide, wide: true, ..Text::EMPTY }).unwrap();
        assert_eq!(intern_text(Tag::Domain, Text::narrow("é∞".as_bytes())), Some(handle));
        assert!(get(handle.into(), Tag::String).is_none());
        assert!([0, 1, u64::from(handle) + 1, 1 << 29, u64::MAX].iter().all(|&bad| get(bad, Tag::Domain).is_none()));
    }
}
