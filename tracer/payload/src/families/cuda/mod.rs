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
mod other_copies;
mod other_profilers;
mod search;
mod spawn;
mod start;
mod status;
mod trigger;

use super::Family;
use crate::interpose::elf::Object;
use crate::runtime::abi::Config;
use crate::runtime::config;

pub struct Cuda;

impl Family for Cuda {
    fn wants_libraries() -> bool {
        other_copies::has_connected()
    }

    fn on_library(object: &Object, is_new: bool) {
        if is_new && other_copies::has_connected() {
            other_copies::on_new_library(object);
        }
    }

    fn reset(_: &Config) {
        start::allow_restart();
    }

    fn after_attach() {
        if config::get().cuda {
            start::start_late();
        }
    }
}
