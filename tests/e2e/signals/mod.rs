//! Signals and job control reach the target as they do untraced, and any ending leaves a good recording.

mod delivery;
pub mod endings;
mod interrupted_calls;
mod job_control;
mod senders;
pub mod terminal;
