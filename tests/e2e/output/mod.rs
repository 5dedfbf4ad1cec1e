//! The file that a recording is written to, and what may befall it.

mod released_formats;
mod removed;
mod storage;
mod unfinished;
