//! Compresses chunks and appends them to a recording.

use std::io::{self, Write};

use super::encoding::chunk::{Chunk, ChunkKind, Header};
use super::encoding::file_header::{MAGIC, VERSION};
use crate::model::{Note, Time};

/// Compression competes with the target for CPU, and higher levels gain little on timing jitter.
const ZSTD_LEVEL: i32 = 1;
const FULL_NOTES_BYTES: usize = 256 * 1024;

/// Appends chunks to a recording. Wherever it stops, what it has written is a valid recording.
pub struct Writer<W> {
    out: W,
    compressor: zstd::bulk::Compressor<'static>,
    buffer: Vec<u8>,
}

impl<W: Write> Writer<W> {
    /// Starts a recording by writing its file header to `out`.
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        Self::continuing(out)
    }

    /// Continues a recording that has its file header already.
    pub fn continuing(out: W) -> io::Result<Self> {
        Ok(Self { out, compressor: zstd::bulk::Compressor::new(ZSTD_LEVEL)?, buffer: Vec::new() })
    }

    /// Writes the chunks in one call to the file.
    pub fn append(&mut self, chunks: impl IntoIterator<Item = Chunk>) -> io::Result<()> {
        self.buffer.clear();
        for Chunk { header, body } in chunks {
            let stored = self.compressor.compress(&body)?;
            let (raw_bytes, stored_bytes) = (body.len() as u32, stored.len() as u32);
            Header { raw_bytes, stored_bytes, body_crc: crc32fast::hash(&stored), ..header }.write_to(&mut self.buffer);
            self.buffer.extend(stored);
        }
        self.out.write_all(&self.buffer)
    }

    /// The output that it writes to.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.out
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// A notes chunk in the making.
#[derive(Default)]
pub struct Notes {
    lines: Vec<u8>,
    since: Time,
}

impl Notes {
    /// Adds a note as one line of JSON.
    pub fn push(&mut self, note: &Note) {
        serde_json::to_writer(&mut self.lines, note).expect("notes have only string keys, and a Vec takes any write");
        self.lines.push(b'\n');
    }

    /// Whether no note was added since the last [`Self::take`].
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Whether it is time for [`Self::take`]. Small chunks keep damage local.
    pub fn is_full(&self) -> bool {
        self.lines.len() >= FULL_NOTES_BYTES
    }

    /// Ends the chunk and starts the next. Even an empty chunk says that the recording was alive at `now`.
    pub fn take(&mut self, now: Time) -> Chunk {
        let since = std::mem::replace(&mut self.since, now).min(now);
        Chunk { header: Header::new(ChunkKind::NOTES, since, now), body: std::mem::take(&mut self.lines) }
    }
}
