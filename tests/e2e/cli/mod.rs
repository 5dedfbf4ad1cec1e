//! The command line: names, statuses, streams and bad input.

mod profile;
mod reading;
