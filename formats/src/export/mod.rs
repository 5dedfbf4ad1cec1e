//! Recordings in the formats of other tools. docs/exports.md describes each.
//!
//! Every exporter streams, and tells `progress` how many of the target's events it has just done.

mod cuda;
mod error;
pub mod folded;
pub mod json;
pub(crate) mod naming;
pub mod perfetto;
pub mod sqlite;

pub use self::error::Error;
