//! Recordings of part of a job's life: windows, the flight recorder and sessions.

mod keep;
mod sessions;
mod windows;
