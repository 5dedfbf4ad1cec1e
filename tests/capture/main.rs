//! Recordings of part of a job's life: windows, the flight recorder, sessions and attach.

mod attach;
mod keep;
mod selection;
mod server;
mod sessions;
#[path = "../support/mod.rs"]
mod support;
mod unharmed;
mod windows;

use support::Lab;

fn lab() -> Lab {
    Lab::new().with("obeys")
}
