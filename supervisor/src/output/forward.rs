//! A recording whose file is on another machine. What would be done to the file is sent there as pieces.

use std::fs::File;
use std::io::{self, Read, Write};

use forkline_tracer::Pid;

use crate::sys::frame;

const MAX_PIECE_BYTES: usize = 64 * 1024;

pub enum Piece {
    /// Asks for a file, for the recording of this process. The answer is one byte, or the end of the stream.
    Reserve(Pid),
    Append(Vec<u8>),
    /// Only the header and this many bytes at the end are still wanted.
    KeepLast(u64),
    /// The recording is finished, and the job runs on.
    Detached,
}

impl Piece {
    pub fn write_to(&self, mut out: impl Write) -> io::Result<()> {
        match self {
            Self::Reserve(pid) => frame::write(out, b'R', &pid.as_raw().to_le_bytes()),
            Self::Append(bytes) => {
                bytes.chunks(MAX_PIECE_BYTES).try_for_each(|part| frame::write(&mut out, b'A', part))
            }
            Self::KeepLast(bytes) => frame::write(out, b'K', &bytes.to_le_bytes()),
            Self::Detached => frame::write(out, b'D', &[]),
        }
    }

    /// `None` at the stream's end.
    pub fn read_from(input: impl Read) -> io::Result<Option<Self>> {
        let Some((tag, body)) = frame::read(input)? else { return Ok(None) };
        let piece = match tag {
            b'R' => body.try_into().ok().map(|pid| Self::Reserve(Pid::from_raw(i32::from_le_bytes(pid)))),
            b'A' => Some(Self::Append(body)),
            b'K' => body.try_into().ok().map(|bytes| Self::KeepLast(u64::from_le_bytes(bytes))),
            b'D' => Some(Self::Detached),
            _ => None,
        };
        piece.map(Some).ok_or_else(frame::malformed)
    }
}

/// Waits until the other machine has reserved a file. If it cannot, it has told the user why, so the error is a broken
/// pipe, at which forkline ends in silence.
pub fn reserve(mut socket: &File, root: Pid) -> io::Result<()> {
    Piece::Reserve(root).write_to(socket)?;
    socket.read_exact(&mut [0]).map_err(|_| io::ErrorKind::BrokenPipe.into())
}
