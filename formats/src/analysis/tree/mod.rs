//! `forkline tree`: who started what.
//!
//! ```text
//! filter ─processes─▶ fold ─entries─▶ outline ─lines─▶ text
//!    └──────────────▶ json            highlights ──────┘
//! ```

mod filter;
mod fold;
mod highlights;
mod json;
mod outline;
mod text;

pub(crate) use self::filter::has_failed;
pub use self::json::write_json;
pub use self::text::write;

/// The options of `forkline tree`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Keeps only the processes that failed, and their ancestors.
    pub failed_only: bool,
    /// Keeps only the processes that lived for this long, and their ancestors.
    pub min_duration_ns: Option<u64>,
    /// Keeps only this many levels below the roots.
    pub depth: Option<usize>,
    /// Gives each process a line, with its whole command.
    pub is_full: bool,
}
