//! Makes a recording.
//!
//! ```text
//! main thread     tracer ──messages──┐
//! drain thread    rings ───────────▶ roster ─▶ journal ──bounded queue──▶ writer thread ─▶ file
//!                 capture ─▶ the gate in each arena
//! relay thread    signals ─▶ the root, the tracer, the drain
//! ```
//!
//! The tracer never waits for the drain, and the drain waits for the disk only when the queue is full.

mod arena;
pub mod attach;
mod capture;
mod clock;
mod describe;
mod drain;
mod feed;
mod job;
mod journal;
mod known;
mod lifelines;
mod message;
mod names_seen;
mod output;
mod python;
mod relay;
mod rig;
mod ring;
mod roster;
mod sampler;
mod save;
mod timeline;
mod unmatched;

use anyhow::{Context, Result};

pub use self::arena::ARENA_NAME;
pub use self::capture::{Plan, Schedule};
pub use self::clock::{Clock, monotonic_now};
pub use self::describe::{arguments, session};
pub use self::job::Job;
pub use self::journal::{Destination, OutputFile, Share, Totals, has_header};
pub use self::message::{Controls, Order};
pub use self::output::{Claim, EXTENSION};
pub use self::python::reader::serve as serve_python_reader;
pub use self::relay::release_signal;
pub use self::rig::{Recipe, Saved};

pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<std::thread::JoinHandle<T>> {
    let thread = std::thread::Builder::new().name(name.to_owned()).stack_size(1024 * 1024);
    thread.spawn(work).with_context(|| format!("cannot start the {name} thread"))
}
