//! Messages on a byte stream. Each is a tag, its body's length as four little-endian bytes, and the body.

use std::io::{self, Read, Write};

/// Bounds what a forged length can make a reader allocate. Linux allows an argument 32 pages, of at most 64 KiB each.
const MAX_BODY_BYTES: usize = 2 << 20;

pub fn write(mut out: impl Write, tag: u8, body: &[u8]) -> io::Result<()> {
    out.write_all(&[&[tag], &(body.len() as u32).to_le_bytes()[..], body].concat())
}

/// `None` at the stream's end, even if that cuts a frame short.
pub fn read(input: impl Read) -> io::Result<Option<(u8, Vec<u8>)>> {
    match read_whole(input) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
        other => other.map(Some),
    }
}

fn read_whole(mut input: impl Read) -> io::Result<(u8, Vec<u8>)> {
    let mut header = [0; 5];
    input.read_exact(&mut header)?;
    let [tag, length @ ..] = header;
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_BODY_BYTES {
        return Err(malformed());
    }
    let mut body = vec![0; length];
    input.read_exact(&mut body)?;
    Ok((tag, body))
}

/// For a frame that the protocol does not allow, or not at that point.
pub fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it sent something that is not forkline's protocol")
}
