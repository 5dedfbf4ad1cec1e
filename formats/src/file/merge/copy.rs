//! Copies an input's chunks to the result, with new times and ids.

use std::io::{BufWriter, Write};

use zstd::bulk::Decompressor;

use super::align::shifted;
use super::error::Error;
use super::input::{Input, InputPart};
use crate::file::encoding::chunk::{Chunk, ChunkKind, Header, decompress};
use crate::file::encoding::file_header::FILE_HEADER_BYTES;
use crate::file::encoding::shift::retimed_chunk;
use crate::file::read::scan::{Scanned, Scanner};
use crate::file::write::{Notes, Writer};
use crate::model::{Note, ProcessId, Session, Time, text};

pub(super) struct Output<W: Write> {
    writer: Writer<BufWriter<W>>,
    notes: Notes,
    decompressor: Decompressor<'static>,
}

/// The parts that come from one input, in the order that they have there, each with its host in the result.
struct Destinations<'a>(Vec<(&'a mut InputPart, u16)>);

impl Destinations<'_> {
    /// The process's new id, and the index of its part.
    fn find(&self, id: ProcessId) -> Option<(ProcessId, usize)> {
        let index = self.0.partition_point(|(source, _)| source.ids[0] <= id).checked_sub(1)?;
        let source = &self.0[index].0;
        Some((ProcessId(source.part.first_id.0 + source.ids.binary_search(&id).ok()? as u32), index))
    }

    /// Gives a note its new ids and times. Returns `None` for a note that is not about a process, since the notes on
    /// the parts replace those.
    fn move_note(&self, mut note: Note) -> Option<Note> {
        let (id, birth) = note.subject_mut()?;
        let (new_id, index) = self.find(*id)?;
        *id = new_id;
        let (source, host) = &self.0[index];
        if let Some(birth) = birth {
            birth.host = *host;
            // A parent may have been in a segment that is gone.
            birth.parent = birth.parent.and_then(|parent| Some(self.find(parent)?.0));
        }
        note.retime(&|time| shifted(time, source.shift));
        Some(note)
    }
}

impl<W: Write> Output<W> {
    pub fn new(out: W) -> Result<Self, Error> {
        let writer = Writer::new(BufWriter::with_capacity(1 << 18, out)).map_err(Error::Write)?;
        Ok(Self { writer, notes: Notes::default(), decompressor: Decompressor::new().map_err(Error::Write)? })
    }

    /// Writes the notes on the session, the parts and their windows.
    pub fn describe(&mut self, session: &Session, parts: &[InputPart]) -> Result<(), Error> {
        self.note(&Note::Session(session.clone()))?;
        for InputPart { part, .. } in parts {
            self.note(&Note::Part(Box::new(part.clone())))?;
            for &window in &part.windows {
                self.note(&Note::PartWindow(part.number, window))?;
            }
        }
        self.flush_notes()
    }

    /// Copies the input's chunks, and returns warnings about what the first reading could not see.
    pub fn copy(
        &mut self,
        input: &Input,
        mut parts: Vec<(&mut InputPart, u16)>,
        progress: &mut dyn FnMut(u64),
    ) -> Result<Vec<String>, Error> {
        parts.retain(|(source, _)| !source.ids.is_empty());
        parts.sort_by_key(|(source, _)| source.index);
        let mut destinations = Destinations(parts);
        let file = input.reopen()?;
        let mut scanner = Scanner::new(&file, FILE_HEADER_BYTES as u64, input.len);
        let (mut done, mut unknown, mut malformed) = (0, 0, 0);
        while let Some(found) = scanner.next().map_err(|error| Error::Read(input.path.clone(), error))? {
            let Scanned::Chunk { offset, header, stored } = found else { continue };
            progress(offset - std::mem::replace(&mut done, offset));
            let body = decompress(&mut self.decompressor, &header, stored);
            match header.kind {
                ChunkKind::NOTES => unknown += self.copy_notes(&body.unwrap_or_default(), &destinations)?,
                ChunkKind::EVENTS | ChunkKind::SAMPLES => {
                    let replaced = || Error::Replaced(input.path.clone());
                    let (process, index) = destinations.find(header.process).ok_or_else(replaced)?;
                    let source = &mut destinations.0[index].0;
                    match body.and_then(|body| retimed_chunk(Header { process, ..header }, body, source.shift)) {
                        Some(chunk) => self.append(chunk)?,
                        None => {
                            malformed += stored.len() as u64;
                            source.part.skipped_bytes = source.part.skipped_bytes.saturating_add(stored.len() as u64);
                        }
                    }
                }
                _ => unknown += 1,
            }
        }
        progress(input.len - done);
        let path = input.path.display();
        let mut warnings = Vec::new();
        if malformed > 0 {
            let bytes = text::counted(malformed, "byte");
            warnings.push(format!("{path}: skipped {bytes} of events that do not decode"));
        }
        if unknown > 0 {
            let records = text::counted(unknown, "record");
            warnings.push(format!("{path}: left out {records} of an unknown kind; merge with a newer forkline"));
        }
        Ok(warnings)
    }

    /// Returns how many notes did not parse. Those are left out, since their times and ids would be wrong in the
    /// result.
    fn copy_notes(&mut self, lines: &[u8], destinations: &Destinations) -> Result<u64, Error> {
        let mut unknown = 0;
        for line in lines.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
            match serde_json::from_slice(line).map(|note| destinations.move_note(note)) {
                Ok(Some(note)) => self.note(&note)?,
                Ok(None) => {}
                Err(_) => unknown += 1,
            }
        }
        self.flush_notes()?;
        Ok(unknown)
    }

    pub fn finish(mut self, end: Time) -> Result<(), Error> {
        self.notes.push(&Note::Finished(end));
        let chunk = self.notes.take(end);
        self.append(chunk)?;
        self.writer.flush().map_err(Error::Write)
    }

    fn note(&mut self, note: &Note) -> Result<(), Error> {
        self.notes.push(note);
        if self.notes.is_full() { self.flush_notes() } else { Ok(()) }
    }

    fn flush_notes(&mut self) -> Result<(), Error> {
        if self.notes.is_empty() {
            return Ok(());
        }
        let chunk = self.notes.take(0);
        self.append(chunk)
    }

    fn append(&mut self, chunk: Chunk) -> Result<(), Error> {
        self.writer.append([chunk]).map_err(Error::Write)
    }
}
