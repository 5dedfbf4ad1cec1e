//! The recording file: writing it, reading it and merging several. docs/recording-format.md is the specification.

pub(crate) mod encoding;
mod lock;
pub mod merge;
mod read;
mod write;

pub use self::encoding::chunk::Chunk;
pub(crate) use self::encoding::columns::{Columns, EventRow, Extras, MAX_REPEATS, Span};
pub use self::encoding::file_header::{FILE_HEADER_BYTES, MAGIC};
pub(crate) use self::encoding::sample_columns::{Link, MAX_NAME_BYTES, SampleColumns, SampleRow};
pub use self::lock::mark_as_being_written;
pub use self::read::damage::Damage;
pub(crate) use self::read::damage::Progress;
pub use self::read::open::OpenError;
pub use self::read::recording::Recording;
pub use self::write::{Notes, Writer};
