//! Sharing a tree with gdb, strace and other tracers.

mod other_tracers;
mod release;
