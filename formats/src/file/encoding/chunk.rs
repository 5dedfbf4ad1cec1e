//! The frame around each compressed piece of a recording.

use zstd::bulk::Decompressor;

use crate::model::{MAX_TIME, ProcessId, Time};

pub(crate) const SYNC: [u8; 8] = *b"\xf0FLchnk\n";
/// Bounds what a forged length can make a reader allocate.
pub(crate) const MAX_BODY_BYTES: usize = 16 << 20;
pub(crate) const MAX_ROWS: u32 = 1 << 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ChunkKind(pub u32);

impl ChunkKind {
    pub const NOTES: Self = Self(1);
    pub const EVENTS: Self = Self(2);
    pub const SAMPLES: Self = Self(3);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub kind: ChunkKind,
    pub process: ProcessId,
    /// Lets the events be shown even if the notes about their process are damaged.
    pub pid: u32,
    /// Finished rows that are the target's own events.
    pub events: u32,
    /// Rows, at the end, for ranges that were still open.
    pub open: u32,
    pub first: Time,
    pub last: Time,
    pub raw_bytes: u32,
    pub stored_bytes: u32,
    pub body_crc: u32,
}

/// A chunk on its way to the file, not yet compressed.
#[derive(Debug)]
pub struct Chunk {
    pub(crate) header: Header,
    pub(crate) body: Vec<u8>,
}

impl Chunk {
    /// The size of its body before compression.
    pub fn raw_bytes(&self) -> usize {
        self.body.len()
    }

    /// The process whose events or samples it holds.
    pub fn process_mut(&mut self) -> &mut ProcessId {
        &mut self.header.process
    }
}

impl Header {
    pub const BYTES: usize = 60;

    pub fn new(kind: ChunkKind, first: Time, last: Time) -> Self {
        let process = ProcessId::default();
        Self { kind, process, pid: 0, events: 0, open: 0, first, last, raw_bytes: 0, stored_bytes: 0, body_crc: 0 }
    }

    pub fn write_to(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend(SYNC);
        out.extend([self.first, self.last].map(u64::to_le_bytes).as_flattened());
        let Self { kind, process, pid, events, open, raw_bytes, stored_bytes, body_crc, .. } = *self;
        let numbers = [kind.0, process.0, pid, events, open, raw_bytes, stored_bytes, body_crc];
        out.extend(numbers.map(u32::to_le_bytes).as_flattened());
        out.extend(crc32fast::hash(&out[start..]).to_le_bytes());
    }

    pub fn parse(bytes: &[u8; Self::BYTES]) -> Option<Self> {
        let (checked, crc) = bytes.split_last_chunk()?;
        let (times, numbers) = checked.strip_prefix(&SYNC)?.split_at(16);
        if crc32fast::hash(checked) != u32::from_le_bytes(*crc) {
            return None;
        }
        let [first, last] = <[_; 2]>::try_from(times.as_chunks().0).ok()?.map(u64::from_le_bytes);
        let [kind, process, pid, events, open, raw_bytes, stored_bytes, body_crc] =
            <[_; 8]>::try_from(numbers.as_chunks().0).ok()?.map(u32::from_le_bytes);
        let (kind, process) = (ChunkKind(kind), ProcessId(process));
        let plausible = raw_bytes.max(stored_bytes) as usize <= MAX_BODY_BYTES
            && events.max(open) <= MAX_ROWS
            && first <= last
            && last <= MAX_TIME;
        plausible.then_some(Self { kind, process, pid, events, open, first, last, raw_bytes, stored_bytes, body_crc })
    }
}

pub(crate) fn decompress(decompressor: &mut Decompressor, header: &Header, stored: &[u8]) -> Option<Vec<u8>> {
    let mut raw = Vec::with_capacity(header.raw_bytes as usize);
    decompressor.decompress_to_buffer(stored, &mut raw).ok().map(|_| raw)
}
