//! The command line: names, statuses, streams and bad input.

mod log;
mod pasted;
mod profile;
mod reading;
