//! Why recordings cannot be merged.

use std::io;
use std::path::PathBuf;

use crate::file::read::open::OpenError;

/// Why recordings cannot be merged.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// This input cannot be opened as a recording.
    #[error("cannot open {}", .0.display())]
    Open(PathBuf, #[source] OpenError),
    /// This input could not be read.
    #[error("cannot read {}", .0.display())]
    Read(PathBuf, #[source] io::Error),
    /// The result could not be written.
    #[error(transparent)]
    Write(io::Error),
    /// This input changed between its two readings.
    #[error("{} was replaced while it was being merged; merge again once its job has ended", .0.display())]
    Replaced(PathBuf),
    /// This path is among the inputs twice.
    #[error("{} is given twice, and its events would count double; name it once", .0.display())]
    GivenTwice(PathBuf),
    /// These two inputs hold the same original recording.
    #[error(
        "{} and {} hold the same recording, whose events would count double; leave one out",
        .0.display(), .1.display()
    )]
    Overlap(PathBuf, PathBuf),
    /// An offset names no host and no input.
    #[error("--offset names {who}, which is neither a host nor one of the recordings; the hosts are {hosts}")]
    UnknownOffset {
        /// The name that was given.
        who: String,
        /// The hosts that there are, as a list for people.
        hosts: String,
    },
    /// The offsets with these two names apply to one clock.
    #[error("--offset names one clock twice, as {0} and as {1}; give it one offset")]
    TwoOffsets(String, String),
    /// The result would not fit on one time axis.
    #[error("the recordings lie more than 146 years apart; check --offset, or use it to correct a host's clock")]
    TooFarApart,
    /// The result would have more hosts or processes than the format can number.
    #[error("a recording has room for 65,536 hosts and 4 billion processes; merge fewer")]
    TooMany,
}
