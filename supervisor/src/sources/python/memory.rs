//! Another process's memory, read in as few system calls as may be.

use std::fmt;

use nix::errno::Errno;
use nix::sys::uio::RemoteIoVec;

pub use crate::sources::process_memory::PAGE;
use crate::sources::process_memory::Process;

/// The kernel takes no more spans in one call.
const MAX_SPANS: usize = 1024;
/// Copying this many unwanted bytes costs less than one more span. It is under a page, so a gap is never unmapped.
const MAX_GAP: u64 = 2048;

/// Why there is no stack that can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadError {
    /// The kernel refused access to the process's memory.
    Denied,
    /// The process has ended.
    Gone,
    /// The system call failed in another way.
    Failed(Errno),
    /// A pointer led to no memory, or to something else than it should.
    Invalid,
    /// The stack changed during every attempt to read it.
    Unstable,
}

impl ReadError {
    /// Whether another read would fail in the same way, whatever its address.
    pub(super) fn is_lasting(self) -> bool {
        !matches!(self, Self::Invalid | Self::Unstable)
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Denied => f.write_str("the kernel refused access to the process's memory"),
            Self::Gone => f.write_str("the process has ended"),
            Self::Failed(errno) => write!(f, "process_vm_readv failed with {errno}"),
            Self::Invalid => f.write_str("the interpreter's memory did not hold what it should"),
            Self::Unstable => f.write_str("the stack changed during every attempt to read it"),
        }
    }
}

impl std::error::Error for ReadError {}

pub type Result<T> = std::result::Result<T, ReadError>;

/// Turns a failure that one bad pointer can cause into `None`.
pub fn if_valid<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_lasting() => Err(error),
        Err(_) => Ok(None),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: u64,
    pub len: usize,
}

impl Span {
    pub fn new(start: u64, len: usize) -> Self {
        Self { start, len }
    }

    pub fn contains(self, address: u64) -> bool {
        (self.start..self.end()).contains(&address)
    }

    pub fn end(self) -> u64 {
        self.start.saturating_add(self.len as u64)
    }
}

pub trait Memory {
    /// Copies the spans in their order, end to end, and returns the count of bytes before the first unmapped one.
    fn read_spans(&self, spans: &[Span], into: &mut [u8]) -> Result<usize>;

    fn bytes(&self, address: u64, len: usize) -> Result<Vec<u8>> {
        let bytes = self.bytes_up_to(address, len)?;
        if bytes.len() == len { Ok(bytes) } else { Err(ReadError::Invalid) }
    }

    /// Fewer than `len` bytes if the mapping ends.
    fn bytes_up_to(&self, address: u64, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        let count = self.read_spans(&[Span::new(address, len)], &mut bytes)?;
        bytes.truncate(count);
        Ok(bytes)
    }

    /// The eight bytes at `offset` in what `base` points to.
    fn word(&self, base: u64, offset: usize) -> Result<u64> {
        Ok(self.bytes(base.wrapping_add(offset as u64), 8)?.u64_at(0))
    }
}

impl Memory for Process {
    fn read_spans(&self, spans: &[Span], into: &mut [u8]) -> Result<usize> {
        let remote = Vec::from_iter(spans.iter().map(|span| RemoteIoVec { base: span.start as usize, len: span.len }));
        match self.read_parts(&remote, into) {
            Ok(count) => Ok(count),
            Err(Errno::EFAULT) => Ok(0),
            Err(Errno::EPERM | Errno::EACCES) => Err(ReadError::Denied),
            Err(Errno::ESRCH) => Err(ReadError::Gone),
            Err(errno) => Err(ReadError::Failed(errno)),
        }
    }
}

/// The fields of a copied struct. One that lies outside the copy is 0.
pub trait Fields {
    fn array_at<const N: usize>(&self, offset: usize) -> [u8; N];

    fn u8_at(&self, offset: usize) -> u8 {
        u8::from_le_bytes(self.array_at(offset))
    }

    fn u32_at(&self, offset: usize) -> u32 {
        u32::from_le_bytes(self.array_at(offset))
    }

    fn u64_at(&self, offset: usize) -> u64 {
        u64::from_le_bytes(self.array_at(offset))
    }
}

impl Fields for [u8] {
    fn array_at<const N: usize>(&self, offset: usize) -> [u8; N] {
        self.get(offset..).and_then(|rest| rest.first_chunk()).copied().unwrap_or([0; N])
    }
}

/// Joins spans that lie close together. Each result takes the place in the order of the first span that it covers.
pub fn merge(spans: impl IntoIterator<Item = Span>) -> Vec<Span> {
    let mut sorted = Vec::from_iter(spans.into_iter().enumerate());
    sorted.sort_unstable_by_key(|(_, span)| span.start);
    sorted.dedup_by(|(rank, span), (kept_rank, kept)| {
        let is_near = span.start <= kept.end().saturating_add(MAX_GAP);
        if is_near {
            kept.len = (kept.end().max(span.end()) - kept.start) as usize;
            *kept_rank = (*kept_rank).min(*rank);
        }
        is_near
    });
    sorted.sort_unstable_by_key(|&(rank, _)| rank);
    sorted.into_iter().map(|(_, span)| span).collect()
}

/// Copies of spans. They are made in one system call, unless some are unmapped or there are very many.
pub struct Copies {
    bytes: Vec<u8>,
    /// Each span, cut to what could be read, and its place in `bytes`.
    parts: Vec<(Span, usize)>,
}

impl Copies {
    pub fn read(memory: &dyn Memory, spans: &[Span]) -> Result<Self> {
        let mut bytes = vec![0; spans.iter().map(|span| span.len).sum()];
        let (mut parts, mut at) = (Vec::with_capacity(spans.len()), 0);
        while parts.len() < spans.len() {
            let batch = &spans[parts.len()..spans.len().min(parts.len() + MAX_SPANS)];
            let mut left = memory.read_spans(batch, &mut bytes[at..])?;
            for span in batch {
                let len = left.min(span.len);
                parts.push((Span::new(span.start, len), at));
                (at, left) = (at + span.len, left - len);
                if len < span.len {
                    break;
                }
            }
        }
        Ok(Self { bytes, parts })
    }

    /// Merges the spans first, and sorts the copies for [`Self::find`].
    pub fn read_merged(memory: &dyn Memory, spans: impl IntoIterator<Item = Span>) -> Result<Self> {
        let mut copies = Self::read(memory, &merge(spans))?;
        copies.sort(0..copies.parts.len());
        Ok(copies)
    }

    /// What could be read of the span with this index.
    pub fn part(&self, index: usize) -> &[u8] {
        self.parts.get(index).map_or(&[], |&(span, at)| &self.bytes[at..at + span.len])
    }

    pub fn swap(&mut self, a: usize, b: usize) {
        self.parts.swap(a, b);
    }

    /// Sorts some parts, which must not overlap, by address.
    pub fn sort(&mut self, parts: std::ops::Range<usize>) {
        self.parts[parts].sort_unstable_by_key(|(span, _)| span.start);
    }

    pub fn find(&self, wanted: Span) -> Option<&[u8]> {
        self.find_in(0..self.parts.len(), wanted)
    }

    /// The wanted bytes, if one of these sorted parts has them all.
    pub fn find_in(&self, parts: std::ops::Range<usize>, wanted: Span) -> Option<&[u8]> {
        let parts = self.parts.get(parts)?;
        let (span, at) = parts[parts.partition_point(|(span, _)| span.start <= wanted.start).checked_sub(1)?];
        self.bytes[at..at + span.len].get((wanted.start - span.start) as usize..)?.get(..wanted.len)
    }
}
