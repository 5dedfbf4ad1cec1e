//! Comparing two recordings.
