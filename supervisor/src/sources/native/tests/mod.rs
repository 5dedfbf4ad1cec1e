//! Unwinds small programs, which are compiled for each test.

mod blocked;
mod files;
mod names;
mod running;
mod subject;
