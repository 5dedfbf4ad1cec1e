//! The ring that the kernel writes a perf event's records to: a control page, and then the data.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::{perf_event_header, perf_event_mmap_page};

use crate::sys::address_space;

const HEADER_BYTES: usize = size_of::<perf_event_header>();

pub(super) struct Ring {
    mapping: MmapRaw,
    data_bytes: usize,
}

/// A record after its header. It may wrap around the end of the ring.
#[derive(Clone, Copy)]
pub(super) struct Body<'a> {
    parts: [&'a [u8]; 2],
}

impl<'a> Body<'a> {
    /// 0 past the end. The ring wraps only between words.
    pub fn word(self, offset: usize) -> u64 {
        let [first, second] = self.parts;
        let bytes = first.get(offset..).filter(|rest| !rest.is_empty()).or_else(|| second.get(offset - first.len()..));
        bytes.and_then(<[u8]>::first_chunk).map_or(0, |word| u64::from_ne_bytes(*word))
    }

    pub fn bytes(self, offset: usize, len: usize) -> Cow<'a, [u8]> {
        let [first, second] = self.parts;
        let within = |part: &[u8], at: usize| at.min(part.len());
        let in_first = &first[within(first, offset)..within(first, offset + len)];
        let [start, end] = [offset, offset + len].map(|at| within(second, at.saturating_sub(first.len())));
        match (in_first, &second[start..end]) {
            (whole, []) | ([], whole) => whole.into(),
            (head, tail) => [head, tail].concat().into(),
        }
    }
}

impl Ring {
    /// `bytes` is a power of two.
    pub fn map(event: &OwnedFd, bytes: usize) -> io::Result<Self> {
        let page_bytes = procfs::page_size() as usize;
        let data_bytes = bytes.max(page_bytes);
        if !address_space::can_spare(data_bytes) {
            return Err(io::Error::other("`ulimit -v` leaves no room for its samples; raise that limit"));
        }
        Ok(Self { mapping: MmapOptions::new().len(page_bytes + data_bytes).map_raw(event)?, data_bytes })
    }

    /// The records that are there now.
    pub fn unread(&mut self) -> Unread<'_> {
        let (head, tail) = self.head_and_tail();
        Unread { range: tail.load(Relaxed)..head.load(Acquire), ring: self }
    }

    fn head_and_tail(&self) -> (&AtomicU64, &AtomicU64) {
        let control = self.mapping.as_mut_ptr().cast::<perf_event_mmap_page>();
        // SAFETY: the mapping begins with the control page, whose two words are aligned and only used atomically.
        unsafe {
            (AtomicU64::from_ptr(&raw mut (*control).data_head), AtomicU64::from_ptr(&raw mut (*control).data_tail))
        }
    }

    /// The bytes must lie between the tail and the head.
    fn body(&self, position: u64, len: usize) -> Body<'_> {
        let start = position as usize % self.data_bytes;
        let before_wrap = len.min(self.data_bytes - start);
        // SAFETY: both parts are within the data, and the kernel writes nothing there until the tail has moved.
        let parts = unsafe {
            let data = self.mapping.as_ptr().add(self.mapping.len() - self.data_bytes);
            [
                std::slice::from_raw_parts(data.add(start), before_wrap),
                std::slice::from_raw_parts(data, len - before_wrap),
            ]
        };
        Body { parts }
    }
}

/// Records that are read in place. The kernel gets their room back when this is dropped.
pub(super) struct Unread<'a> {
    ring: &'a Ring,
    range: Range<u64>,
}

impl Unread<'_> {
    pub fn free_bytes(&self) -> usize {
        self.ring.data_bytes.saturating_sub(self.range.end.wrapping_sub(self.range.start) as usize)
    }

    pub fn iter(&self) -> impl Iterator<Item = (perf_event_header, Body<'_>)> {
        let mut rest = self.range.clone();
        std::iter::from_fn(move || {
            let word = (!rest.is_empty()).then(|| self.ring.body(rest.start, HEADER_BYTES).word(0))?;
            // SAFETY: a header is eight bytes of integers with no padding, so any bits are a valid one.
            let header = unsafe { std::mem::transmute::<u64, perf_event_header>(word) };
            let size = usize::from(header.size);
            if size < HEADER_BYTES || size as u64 > rest.end - rest.start {
                return None;
            }
            let body = self.ring.body(rest.start + HEADER_BYTES as u64, size - HEADER_BYTES);
            rest.start += size as u64;
            Some((header, body))
        })
    }
}

impl Drop for Unread<'_> {
    fn drop(&mut self) {
        self.ring.head_and_tail().1.store(self.range.end, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_reads_the_same_wherever_it_wraps() {
        let record = Vec::from_iter(0..64_u8);
        for wrap in (0..=64).step_by(8) {
            let body = Body { parts: [&record[..wrap], &record[wrap..]] };
            assert_eq!(body.word(16).to_ne_bytes(), record[16..24]);
            assert_eq!(*body.bytes(8, 43), record[8..51]);
            assert_eq!((body.word(64), &*body.bytes(60, 100)), (0, &record[60..]));
        }
    }
}
