//! The command line: names, statuses, streams and bad input.

mod log;
mod profile;
mod reading;
