//! Finds the intact chunks in a file that may be cut short, damaged or still growing.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::file::encoding::chunk::{Header, SYNC};

const READ_AHEAD: usize = 256 * 1024;

/// The next stretch of a file.
pub(crate) enum Scanned<'a> {
    /// Both checksums hold. The body is still compressed.
    Chunk { offset: u64, header: Header, stored: &'a [u8] },
    /// Bytes that belong to no intact chunk. They have a header if they are one chunk with a damaged body.
    Damaged { offset: u64, bytes: u64, header: Option<Header>, at_end: bool },
}

pub(crate) struct Scanner<'a> {
    file: &'a File,
    /// The file's length when the scan began. Anything appended later is ignored.
    len: u64,
    position: u64,
    buffer: Vec<u8>,
    buffer_offset: u64,
}

impl<'a> Scanner<'a> {
    pub fn new(file: &'a File, position: u64, len: u64) -> Self {
        Self { file, len, position, buffer: Vec::new(), buffer_offset: 0 }
    }

    pub fn next(&mut self) -> io::Result<Option<Scanned<'_>>> {
        let offset = self.position;
        if offset >= self.len {
            return Ok(None);
        }
        if let Some(header) = self.intact_chunk_at(offset)? {
            let (body_at, body_len) = (offset + Header::BYTES as u64, header.stored_bytes as usize);
            self.position = body_at + body_len as u64;
            return Ok(Some(Scanned::Chunk { offset, header, stored: &self.bytes_at(body_at, body_len)?[..body_len] }));
        }
        let header = self.bytes_at(offset, Header::BYTES)?.first_chunk().and_then(Header::parse);
        self.position = self.next_intact_chunk(offset + 1)?;
        let bytes = self.position - offset;
        let header = header.filter(|header| Header::BYTES as u64 + u64::from(header.stored_bytes) == bytes);
        Ok(Some(Scanned::Damaged { offset, bytes, header, at_end: self.position == self.len }))
    }

    fn intact_chunk_at(&mut self, offset: u64) -> io::Result<Option<Header>> {
        let Some(header) = self.bytes_at(offset, Header::BYTES)?.first_chunk().and_then(Header::parse) else {
            return Ok(None);
        };
        let whole = Header::BYTES + header.stored_bytes as usize;
        let stored = self.bytes_at(offset, whole)?.get(Header::BYTES..whole);
        Ok(stored.is_some_and(|stored| crc32fast::hash(stored) == header.body_crc).then_some(header))
    }

    fn next_intact_chunk(&mut self, mut from: u64) -> io::Result<u64> {
        while from + Header::BYTES as u64 <= self.len {
            let bytes = self.bytes_at(from, Header::BYTES)?;
            match memchr::memmem::find(bytes, &SYNC) {
                None => from += (bytes.len() - SYNC.len()) as u64,
                Some(at) if self.intact_chunk_at(from + at as u64)?.is_some() => return Ok(from + at as u64),
                Some(at) => from += at as u64 + 1,
            }
        }
        Ok(self.len)
    }

    /// At least `wanted` bytes from `offset` on, unless the file ends first.
    fn bytes_at(&mut self, offset: u64, wanted: usize) -> io::Result<&[u8]> {
        let end = self.len.min(offset + wanted as u64);
        if offset < self.buffer_offset || end > self.buffer_offset + self.buffer.len() as u64 {
            self.buffer.resize((self.len - offset).min(wanted.max(READ_AHEAD) as u64) as usize, 0);
            self.file.read_exact_at(&mut self.buffer, offset)?;
            self.buffer_offset = offset;
        }
        Ok(&self.buffer[(offset - self.buffer_offset) as usize..])
    }
}

/// Reads a chunk that a scan has found, with its body still compressed.
pub(crate) fn read_chunk_at(file: &File, offset: u64, stored: &mut Vec<u8>) -> io::Result<Header> {
    let mut bytes = [0; Header::BYTES];
    file.read_exact_at(&mut bytes, offset)?;
    let header =
        Header::parse(&bytes).ok_or_else(|| io::Error::other("the recording changed while it was being read"))?;
    stored.resize(header.stored_bytes as usize, 0);
    file.read_exact_at(stored, offset + Header::BYTES as u64)?;
    Ok(header)
}
