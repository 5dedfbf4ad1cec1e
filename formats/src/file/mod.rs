//! The bytes of a recording. docs/recording-format.md is the specification.

mod chunk;
mod columns;
mod cuda_columns;
mod lock;
mod scan;
mod shift;
mod varint;
mod writer;

pub use chunk::Chunk;
pub(crate) use chunk::{ChunkKind, Header, decompress};
pub(crate) use columns::{Columns, Extras, MAX_REPEATS, Row, Span, decode};
pub(crate) use lock::is_being_written;
pub use lock::mark_as_being_written;
pub(crate) use scan::{Found, Scanner, read_chunk_at};
pub(crate) use shift::retimed_chunk;
pub use writer::{Notes, Writer};

pub const MAGIC: [u8; 8] = *b"FORKLINE";
/// Raised only for a change that an older reader could not skip.
pub const VERSION: u32 = 1;
pub const FILE_HEADER_BYTES: usize = MAGIC.len() + 4;
