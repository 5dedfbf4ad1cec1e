//! Writes the recording that the worker sends to a file here.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use forkline_formats::Time;
use forkline_formats::file::{FILE_HEADER_BYTES, MAGIC};

use super::host::Host;
use super::protocol::{Message, Outbox};
use crate::failure::say;
use crate::output::file::OutputFile;
use crate::output::forward::Piece;
use crate::output::reservation::Reservation;
use crate::sys::frame;

pub struct Download {
    /// What `-o` gave.
    pub pattern: Option<OsString>,
    pub overwrite: bool,
    pub keep: Option<Time>,
    pub summarise: Box<dyn FnOnce(&Path) + Send>,
}

/// Prints the closing lines, which are to follow the last of the job's output.
pub type Summary = Box<dyn FnOnce() + Send>;

impl Download {
    /// Returns when `pieces` ends. After an error the job cannot go on; a full disk is none, and has been reported.
    pub fn run(self, mut pieces: impl Read, host: &Host, agent: &Outbox) -> Result<Option<Summary>> {
        let bad_piece = || format!("cannot take a recording from {host}");
        let root = match Piece::read_from(&mut pieces).with_context(bad_piece)? {
            None => return Ok(None),
            Some(Piece::Reserve(root)) => root,
            Some(_) => return Err(frame::malformed()).with_context(bad_piece),
        };
        let reservation = Reservation::for_host(self.pattern.as_deref(), self.overwrite, root, host.name().as_ref())?;
        let reservation = reservation.check_keep(self.keep)?;
        agent.send(Message::Reserved);

        // The header comes once the job has started. Until then an older recording keeps the name.
        let mut piece = Piece::read_from(&mut pieces).with_context(bad_piece)?;
        let mut file = match &piece {
            None => return Ok(None),
            Some(Piece::Append(header)) if header.starts_with(&MAGIC) => reservation.commit()?,
            Some(_) => return Err(frame::malformed()).with_context(bad_piece),
        };
        loop {
            let written = match &piece {
                None | Some(Piece::Detached) => break,
                Some(Piece::Append(bytes)) => file.write_all(bytes),
                Some(Piece::KeepLast(bytes)) if self.keep.is_some() => keep_last(&mut file, *bytes),
                Some(_) => return Err(frame::malformed()).with_context(bad_piece),
            };
            if let Err(error) = written {
                say(format_args!("cannot write {}: {error}; it holds what came before that", file.path().display()));
                return Ok(None);
            }
            piece = Piece::read_from(&mut pieces).with_context(bad_piece)?;
        }
        let summary = self.close(file);
        if let Some(Piece::Detached) = piece {
            // The job may run on for hours.
            summary();
            return Ok(None);
        }
        Ok(Some(summary))
    }

    fn close(self, file: OutputFile) -> Summary {
        let (is_stream, name) = (file.is_stream(), file.path().display().to_string());
        let saved = file.close();
        Box::new(move || match saved {
            Ok(_) if is_stream => say(format_args!("wrote the recording to {name}")),
            Ok(path) => (self.summarise)(&path),
            Err(error) => say(format_args!("cannot save {name}: {error}")),
        })
    }
}

fn keep_last(file: &mut OutputFile, bytes: u64) -> io::Result<()> {
    let offset = file.position()?.saturating_sub(bytes).max(FILE_HEADER_BYTES as u64);
    // If it declines, the next cut removes these bytes too.
    file.keep_only_from(offset).map(drop)
}
