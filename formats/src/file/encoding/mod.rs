//! The layout of a recording's bytes, which the writer and the reader share.

pub(super) mod chunk;
pub(super) mod columns;
mod cuda_columns;
pub(super) mod file_header;
pub(super) mod sample_columns;
pub(super) mod shift;
pub(crate) mod varint;
mod wait_columns;
