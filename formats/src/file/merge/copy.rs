//! Copies an input's chunks to the result, with new times and ids.

use std::io::{BufWriter, Write};

use zstd::bulk::Decompressor;

use super::align::shifted;
use super::input::Input;
use super::{Error, Member};
use crate::file::{self, Chunk, ChunkKind, FILE_HEADER_BYTES, Found, Header, Notes, Scanner, Writer};
use crate::{Note, ProcessId, Session, Time, text};

pub(super) struct Output<W: Write> {
    writer: Writer<BufWriter<W>>,
    notes: Notes,
    decompressor: Decompressor<'static>,
}

/// The members that come from one input, in the order that they have there, each with its host in the result.
struct Destinations<'a>(Vec<(&'a mut Member, u16)>);

impl Destinations<'_> {
    /// The process's new id, and the index of its member.
    fn find(&self, id: ProcessId) -> Option<(ProcessId, usize)> {
        let index = self.0.partition_point(|(member, _)| member.ids[0] <= id).checked_sub(1)?;
        let member = &self.0[index].0;
        Some((ProcessId(member.part.first_id.0 + member.ids.binary_search(&id).ok()? as u32), index))
    }

    /// Returns `None` for a note that is not about a process. The parts tell all that those did.
    fn move_note(&self, mut note: Note) -> Option<Note> {
        let (id, birth) = note.subject_mut()?;
        let index;
        (*id, index) = self.find(*id)?;
        let (member, host) = &self.0[index];
        if let Some(birth) = birth {
            birth.host = *host;
            // A parent may have been in a segment that is gone.
            birth.parent = birth.parent.and_then(|parent| Some(self.find(parent)?.0));
        }
        note.retime(&|time| shifted(time, member.shift));
        Some(note)
    }
}

impl<W: Write> Output<W> {
    pub fn new(out: W) -> Result<Self, Error> {
        let writer = Writer::new(BufWriter::with_capacity(1 << 18, out)).map_err(Error::Write)?;
        Ok(Self { writer, notes: Notes::default(), decompressor: Decompressor::new().map_err(Error::Write)? })
    }

    pub fn describe(&mut self, session: &Session, members: &[Member]) -> Result<(), Error> {
        self.note(&Note::Session(session.clone()))?;
        for Member { part, .. } in members {
            self.note(&Note::Part(Box::new(part.clone())))?;
            part.windows.iter().try_for_each(|&window| self.note(&Note::PartWindow(part.number, window)))?;
        }
        self.flush_notes()
    }

    /// Returns warnings about what the first reading could not see.
    pub fn copy(
        &mut self,
        input: &Input,
        mut members: Vec<(&mut Member, u16)>,
        progress: &mut dyn FnMut(u64),
    ) -> Result<Vec<String>, Error> {
        members.retain(|(member, _)| !member.ids.is_empty());
        members.sort_by_key(|(member, _)| member.index);
        let mut destinations = Destinations(members);
        let file = input.reopen()?;
        let mut scanner = Scanner::new(&file, FILE_HEADER_BYTES as u64, input.len);
        let (mut done, mut unknown, mut malformed) = (0, 0, 0);
        while let Some(found) = scanner.next().map_err(|error| Error::Read(input.path.clone(), error))? {
            let Found::Chunk { offset, header, stored } = found else { continue };
            progress(offset - std::mem::replace(&mut done, offset));
            let body = file::decompress(&mut self.decompressor, &header, stored);
            match header.kind {
                ChunkKind::NOTES => unknown += self.copy_notes(&body.unwrap_or_default(), &destinations)?,
                ChunkKind::EVENTS => {
                    let replaced = || Error::Replaced(input.path.clone());
                    let (process, index) = destinations.find(header.process).ok_or_else(replaced)?;
                    let member = &mut destinations.0[index].0;
                    match body.and_then(|body| file::retimed_chunk(Header { process, ..header }, body, member.shift)) {
                        Some(chunk) => self.append(chunk)?,
                        None => {
                            malformed += stored.len() as u64;
                            member.part.skipped_bytes = member.part.skipped_bytes.saturating_add(stored.len() as u64);
                        }
                    }
                }
                _ => unknown += 1,
            }
        }
        progress(input.len - done);
        let path = input.path.display();
        let (malformed_bytes, records) = (text::counted(malformed, "byte"), text::counted(unknown, "record"));
        let warnings = [
            (malformed > 0).then(|| format!("{path}: skipped {malformed_bytes} of events that do not decode")),
            (unknown > 0)
                .then(|| format!("{path}: left out {records} of an unknown kind; merge with a newer forkline")),
        ];
        Ok(warnings.into_iter().flatten().collect())
    }

    /// Returns how many it could not read. Their times and ids would be wrong in the result.
    fn copy_notes(&mut self, lines: &[u8], destinations: &Destinations) -> Result<u64, Error> {
        let mut unknown = 0;
        for line in lines.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
            match serde_json::from_slice(line).map(|note| destinations.move_note(note)) {
                Ok(Some(note)) => self.note(&note)?,
                Ok(None) => {}
                Err(_) => unknown += 1,
            }
        }
        self.flush_notes().map(|()| unknown)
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
        let chunk = (!self.notes.is_empty()).then(|| self.notes.take(0));
        chunk.map_or(Ok(()), |chunk| self.append(chunk))
    }

    fn append(&mut self, chunk: Chunk) -> Result<(), Error> {
        self.writer.append([chunk]).map_err(Error::Write)
    }
}
