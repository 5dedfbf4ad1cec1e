//! The bytes before the first chunk.

/// How every recording begins.
pub const MAGIC: [u8; 8] = *b"FORKLINE";
/// The format's version. It is raised only for a change that an older reader could not skip.
pub(crate) const VERSION: u32 = 1;
/// The size of the magic and the version, which is the offset of the first chunk.
pub const FILE_HEADER_BYTES: usize = MAGIC.len() + 4;
