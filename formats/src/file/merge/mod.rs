//! Several recordings as one, on one time axis. docs/hosts.md describes it.
//!
//! Each input is read twice, and only one is open at a time: first to learn where it belongs, then to copy it.

mod align;
mod copy;
mod error;
mod input;
mod offsets;
mod plan;

pub use self::error::Error;
pub use self::offsets::Offset;
pub use self::plan::{Merge, Summary};
