//! Gets the payload into a program, at its exec or after an attach, and talks to the payload through its mailbox.

pub mod attach;
pub mod child;
pub mod counter;
pub mod cuda_flush;
pub mod elf;
pub mod exec;
pub mod failed_execs;
pub mod hooks;
pub mod injector;
mod memfd;
pub mod payload;
pub mod report;
