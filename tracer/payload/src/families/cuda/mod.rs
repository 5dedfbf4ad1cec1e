//! CUDA activity, through the user's CUPTI. The driver calls in here when a process starts CUDA, and not before.
//!
//! ```text
//! the target's threads ─▶ CUPTI ─▶ buffers ─▶ flusher thread ─▶ its lane
//! ```
//!
//! The target's threads only take buffers. Everything else is the flusher's work.

mod buffers;
mod cupti;
mod exit_flush;
mod flusher;
mod forward;
mod other_profilers;
mod search;
mod spawn;
mod start;
mod status;
mod trigger;

use super::Family;
use crate::runtime::abi::Config;
use crate::runtime::config;

pub struct Cuda;

impl Family for Cuda {
    fn reset(_: &Config) {
        start::allow_restart();
    }

    fn after_attach() {
        if config::get().cuda {
            start::start_late();
        }
    }
}
