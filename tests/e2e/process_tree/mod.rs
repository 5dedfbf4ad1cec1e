//! Every process is in the recording, however it starts and ends.

mod births;
pub mod ranges;
mod scale;
mod thread_times;
