//! Reads a process's samples, from chunks that each build on the one before.

use std::io;

use super::damage::Progress;
use super::held_samples::HeldSamples;
use super::recording::Recording;
use super::scan::read_chunk_at;
use crate::file::encoding::sample_columns::{Link, SampleDecoder};
use crate::model::{MAX_TIME, Process, ProcessId, Sample, SampleSpan, StackTable, Time};

/// A damaged stretch of the file that may have held samples.
pub(super) struct Hole {
    pub offset: u64,
    /// Whose samples they were, if the chunk's header survived.
    pub process: Option<ProcessId>,
    /// The samples up to this time were written before it.
    pub intact_until: Time,
}

impl Recording {
    /// Whether any process has samples. The Python frames of a recording by an earlier version are events.
    pub fn has_any_samples(&self) -> bool {
        !self.sample_chunks.is_empty()
    }

    /// Whether `process` has samples.
    pub fn has_samples(&self, process: &Process) -> bool {
        self.sample_chunks.contains_key(&process.id)
    }

    /// Hands `visit` the samples of the process's threads, with their stacks interned in `table`. Each of a thread's
    /// two series is in order of time.
    pub(crate) fn read_samples<E: From<io::Error>>(
        &self,
        process: &Process,
        table: &mut StackTable,
        mut visit: impl FnMut(&StackTable, SampleSpan) -> Result<(), E>,
    ) -> Result<(), E> {
        self.read_samples_and_tasks(process, table, |table, span| {
            if span.tid < Sample::FIRST_TASK { visit(table, span) } else { Ok(()) }
        })
    }

    /// The same with the samples of [tasks](Sample::FIRST_TASK).
    pub(crate) fn read_samples_and_tasks<E: From<io::Error>>(
        &self,
        process: &Process,
        table: &mut StackTable,
        mut visit: impl FnMut(&StackTable, SampleSpan) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(chunks) = self.sample_chunks.get(&process.id) else { return Ok(()) };
        let mut held = HeldSamples::new(process, self.end_of(process));
        // The checksum of the previous chunk's body and the tables so far, unless that chunk could not be decoded.
        let mut chain: Option<(u32, SampleDecoder)> = None;
        let mut stored = Vec::new();
        for chunk in chunks {
            let header = read_chunk_at(&self.file, chunk.offset, &mut stored)?;
            let body = self.decompress(&header, &stored).unwrap_or_default();
            let mut columns = &body[..];
            let link = Link::take(&mut columns);
            let previous = chain.take().filter(|(checksum, _)| link.is_some_and(|link| link.previous == *checksum));
            if previous.is_none() {
                for span in held.end_all(held.latest, true) {
                    visit(table, span)?;
                }
            }
            let mut decoder = match (link, previous) {
                (Some(Link { continues_tables: true, .. }), Some((_, decoder))) => decoder,
                // Its tables began in a chunk that is damaged, or that `--keep` discarded.
                (Some(Link { continues_tables: true, .. }), None) => continue,
                _ => SampleDecoder::default(),
            };
            let Some(rows) = link.and_then(|_| decoder.decode(&header, columns, table)) else {
                self.count_as_malformed(chunk, stored.len());
                continue;
            };
            chain = Some((crc32fast::hash(&body), decoder));
            for row in rows {
                if let Some(span) = held.add(row) {
                    visit(table, span)?;
                }
            }
        }
        let intact_until = match (chain, chunks.last()) {
            (Some(_), Some(last)) => self.intact_until(process, last.offset),
            _ => Some(0),
        };
        let rest = match intact_until {
            Some(time) => held.end_all(time.max(held.latest), true),
            None => held.end_all(MAX_TIME, self.progress_of(process) != Progress::Finished),
        };
        rest.into_iter().try_for_each(|span| visit(table, span))
    }

    /// If damage may have taken samples that followed the process's last chunk, the time up to which it took none.
    fn intact_until(&self, process: &Process, last_offset: u64) -> Option<Time> {
        // A merge leaves no trace of where the damage was.
        if self.part_of(process).skipped_bytes > 0 {
            return Some(0);
        }
        let later = &self.holes[self.holes.partition_point(|hole| hole.offset < last_offset)..];
        later.iter().find(|hole| hole.process.is_none_or(|id| id == process.id)).map(|hole| hole.intact_until)
    }
}
