//! Moves a chunk in time. Each event's end counts from the previous one's, so only the first changes. A sample's time
//! counts from its chunk's header.

use super::chunk::{Chunk, ChunkKind, Header, MAX_BODY_BYTES};
use super::varint::{put, take, take_bytes, unzigzag, zigzag};
use crate::model::{MAX_TIME, Time};

const COLUMNS_BEFORE_ENDS: usize = 4;

/// The chunk with `by` added to every time. Returns `None` if the body is malformed, or a time would leave the axis.
pub(crate) fn retimed_chunk(header: Header, mut body: Vec<u8>, by: i64) -> Option<Chunk> {
    let shift = |time: Time| time.checked_add_signed(by).filter(|&time| time <= MAX_TIME);
    let header = Header { first: shift(header.first)?, last: shift(header.last)?, ..header };
    if header.kind == ChunkKind::SAMPLES {
        return Some(Chunk { header, body });
    }
    let mut rest = &body[..];
    for _ in 0..COLUMNS_BEFORE_ENDS {
        take_bytes(&mut rest)?;
    }
    let column_at = body.len() - rest.len();
    let mut ends = take_bytes(&mut rest)?;
    if !ends.is_empty() {
        let (mut first, mut column_start) = (Vec::new(), Vec::new());
        put(&mut first, zigzag(shift(unzigzag(take(&mut ends)?))?));
        put(&mut column_start, (first.len() + ends.len()) as u64);
        column_start.extend(first);
        let second_at = body.len() - rest.len() - ends.len();
        body.splice(column_at..second_at, column_start);
    }
    (body.len() <= MAX_BODY_BYTES).then_some(Chunk { header, body })
}
