//! The table itself. A descriptor's place is its number modulo the capacity, and one that collides takes it over.

use core::ops::{Range, RangeInclusive};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use forkline_wire::wait::ObjectKind;

use crate::runtime::arena;
use crate::sys::{self, Mapping};

pub(super) const CAPACITY: usize = 1024;
const NAME_WORDS: usize = 28;
const NAME_BYTES: usize = NAME_WORDS * 8;

const KIND_SHIFT: u32 = 32;
const NAME_LEN_SHIFT: u32 = 40;
const HAS_CHANNEL: u64 = 1 << 48;

struct Entry {
    /// One more than the descriptor's number in the low half, and then its kind, its name's length and a flag.
    tag: AtomicU64,
    inode: AtomicU64,
    incoming: AtomicU64,
    outgoing: AtomicU64,
    name: [AtomicU64; NAME_WORDS],
}

type Table = [Entry; CAPACITY];

/// The table's address, or 0. As a static, it would count against every program's `ulimit -d`.
#[unsafe(link_section = ".data")]
static ADDRESS: AtomicU64 = AtomicU64::new(0);
/// No entry from this one on has been used.
#[unsafe(link_section = ".data")]
static USED: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, Default)]
pub struct Descriptor {
    pub kind: ObjectKind,
    pub inode: u64,
    /// The channel that it reads from.
    pub incoming: u64,
    /// The channel that it writes to.
    pub outgoing: u64,
}

/// A path or a host, or for a socket a `sockaddr`.
pub struct Name {
    len: u8,
    words: [[u8; 8]; NAME_WORDS],
}

impl Name {
    pub const EMPTY: Self = Self { len: 0, words: [[0; 8]; NAME_WORDS] };

    /// Of a long path, it keeps the end. Of a long URL it keeps the start, without which its secrets cannot be found.
    pub fn of(bytes: &[u8]) -> Self {
        const KEPT: usize = NAME_BYTES - 3;
        let [first, second]: [&[u8]; 2] = match bytes.first_chunk::<KEPT>().zip(bytes.last_chunk::<KEPT>()) {
            Some((head, _)) if bytes.len() > NAME_BYTES && bytes.windows(2).any(|pair| pair == b":/") => [head, b"..."],
            Some((_, tail)) if bytes.len() > NAME_BYTES => [b"...", tail],
            _ => [bytes, b""],
        };
        let mut name = Self { len: (first.len() + second.len()) as u8, ..Self::EMPTY };
        for (to, from) in name.words.as_flattened_mut().iter_mut().zip(first.iter().chain(second)) {
            *to = *from;
        }
        name
    }

    pub fn bytes(&self) -> &[u8] {
        self.words.as_flattened().get(..self.len.into()).unwrap_or(&[])
    }
}

/// Maps the table, unless an earlier recording has or the process is short of memory.
pub(super) fn map() -> Option<()> {
    if entries().is_none()
        && size_of::<Table>()
            <= arena::affordable_bytes(sys::data_limit()).min(arena::affordable_bytes(sys::address_space_limit()))
    {
        Mapping::anonymous(size_of::<Table>())?.install(&ADDRESS, 0);
        // A raw `mlockall` may have locked it.
        sys::unlock(mapping());
    }
    entries().map(drop)
}

/// The table's pages, which may be none.
pub fn mapping() -> Range<usize> {
    entries().map_or(0..0, |table| table.as_ptr() as usize..table.as_ptr_range().end as usize)
}

#[inline(always)]
fn entries() -> Option<&'static Table> {
    // SAFETY: the address is 0, or that of zeroed pages which are never unmapped. An entry is only atomic numbers.
    unsafe { (ADDRESS.load(Acquire) as *const Table).as_ref() }
}

/// The descriptor's entry and its tag, if it has one.
#[inline(always)]
fn find(fd: i32) -> Option<(&'static Entry, u64)> {
    let index = usize::try_from(fd).ok()? % CAPACITY;
    let entry = entries()?.get(index).filter(|_| index < USED.load(Relaxed))?;
    let tag = entry.tag.load(Acquire);
    (tag as u32 == fd as u32 + 1).then_some((entry, tag))
}

/// Whether reading or writing it can end another thread's wait.
#[inline(always)]
pub fn has_channel(fd: i32) -> bool {
    find(fd).is_some_and(|(_, tag)| tag & HAS_CHANNEL != 0)
}

#[inline]
pub fn get(fd: i32) -> Option<Descriptor> {
    let (entry, tag) = find(fd)?;
    Some(Descriptor {
        kind: ObjectKind::from_number(tag >> KIND_SHIFT & 0xff)?,
        inode: entry.inode.load(Relaxed),
        incoming: entry.incoming.load(Relaxed),
        outgoing: entry.outgoing.load(Relaxed),
    })
}

pub fn name(fd: i32) -> Name {
    let mut name = Name::EMPTY;
    if let Some((entry, tag)) = find(fd) {
        name.len = (tag >> NAME_LEN_SHIFT) as u8;
        for (to, from) in name.words.iter_mut().zip(&entry.name).take(usize::from(name.len).div_ceil(8)) {
            *to = from.load(Relaxed).to_ne_bytes();
        }
    }
    name
}

pub(super) fn set(fd: i32, Descriptor { kind, inode, incoming, outgoing }: Descriptor, name: &Name) {
    let (Some(entries), Ok(index)) = (entries(), usize::try_from(fd).map(|fd| fd % CAPACITY)) else { return };
    if USED.load(Relaxed) <= index {
        USED.fetch_max(index + 1, Relaxed);
    }
    let entry = &entries[index];
    entry.tag.store(0, Relaxed);
    entry.inode.store(inode, Release);
    entry.incoming.store(incoming, Relaxed);
    entry.outgoing.store(outgoing, Relaxed);
    for (to, from) in entry.name.iter().zip(&name.words).take(usize::from(name.len).div_ceil(8)) {
        to.store(u64::from_ne_bytes(*from), Relaxed);
    }
    let flag = if incoming | outgoing == 0 { 0 } else { HAS_CHANNEL };
    let tag = (fd as u64 + 1) | (kind as u64) << KIND_SHIFT | u64::from(name.len) << NAME_LEN_SHIFT | flag;
    entry.tag.store(tag, Release);
}

pub fn copy(from: i32, to: i32) {
    match get(from) {
        Some(descriptor) => set(to, descriptor, &name(from)),
        None => erase(to),
    }
}

pub fn erase(fd: i32) {
    if let Some((entry, _)) = find(fd) {
        entry.tag.store(0, Relaxed);
    }
}

pub fn erase_range(fds: RangeInclusive<u32>) {
    for entry in entries().into_iter().flatten().take(USED.load(Relaxed)) {
        if (entry.tag.load(Relaxed) as u32).checked_sub(1).is_some_and(|fd| fds.contains(&fd)) {
            entry.tag.store(0, Relaxed);
        }
    }
}

/// One more than the highest number below `bound` that has had an entry, as far as the table's capacity.
pub fn limit(bound: i32) -> usize {
    USED.load(Relaxed).min(bound.max(0) as usize)
}
