//! Tests against made-up memory, and against a real `python3`.

mod decoding;
mod fake;
mod garbage;
mod live;
mod read_ahead;
mod torn;
