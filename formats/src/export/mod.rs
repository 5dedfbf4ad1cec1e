//! Recordings in the formats of other tools. docs/exports.md describes each.
//!
//! Every exporter streams, and tells `progress` how many of the target's events it has just done.

mod cuda;
pub mod folded;
pub mod html;
pub mod json;
mod naming;
pub mod perfetto;
pub mod sqlite;

use crate::Batch;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(
        "there are no Python samples or push/pop ranges to fold; record with --python-sampling, or widen the filters"
    )]
    NoStacks,
}

fn counted_events(batch: &Batch) -> u64 {
    batch.events.iter().filter(|event| batch.label(event).kind.is_counted()).count() as u64
}
