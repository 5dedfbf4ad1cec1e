//! Recordings that would not fit in memory.
