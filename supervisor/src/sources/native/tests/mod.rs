//! Unwinds small programs, which are compiled for each test.

mod blocked;
mod files;
mod memory;
mod names;
mod running;
mod subject;
