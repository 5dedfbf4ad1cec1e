//! The sources: whatever watches processes from outside. Each has a folder, and a line in [`start_all`].

mod python;
mod source;
mod usage;

pub use self::source::{Sink, Source};
use crate::failure::say;
use crate::sys::clock::Clock;

pub struct SourceOptions {
    /// Samples a second, if Python is to be sampled.
    pub python_frequency: Option<u32>,
}

/// A source that is off is left out. One that cannot start costs only its own samples.
pub fn start_all(clock: Clock, options: &SourceOptions) -> Vec<Box<dyn Source>> {
    let started = [("CPU and memory samples", Some(usage::start(clock)))];
    let mut sources = Vec::new();
    for (what, result) in started {
        match result {
            Some(Ok(source)) => sources.push(source),
            Some(Err(error)) => say(format_args!("no {what}: {error:#}")),
            None => {}
        }
    }
    sources
}
