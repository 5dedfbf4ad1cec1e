//! Answers drawn from a recording.
