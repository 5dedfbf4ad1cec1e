//! Lock-free event rings in memory that a target shares with its supervisor.
//!
//! One sparse file, the *arena*, has a slot for each process that records anything:
//!
//! ```text
//! arena   | control page | directory | link table | ring 0 | ring 1 | ...
//! ring    | header | lane bitmap | block bitmap | lane table | blocks ...
//! lane    first ─▶ | words ... | link ─▶ | words ... | link ─▶ | words ...
//! record  | length in the low 16 bits | ... the rest is the caller's
//! ```
//!
//! A *lane* is a stream of records from one writer, in a chain of blocks from its ring's pool. It starts with one
//! block and takes more while the reader lags; the reader returns each block as it leaves it. Records may span blocks.
//!
//! # Guarantees
//!
//! - A record is published by one release store of the lane's head. The reader never sees part of one, and a writer
//!   that dies in mid-record blocks nothing.
//! - Within a block, writing is plain stores. Taking a block or a lane is one lock-free read-modify-write.
//!   Nothing here allocates, locks or calls the kernel.
//! - All zeros is the initial state, so untouched pages cost no memory.
//!
//! # Trust
//!
//! Neither side trusts the shared words. Each keeps its position in private memory, every access is atomic and
//! bounds-checked, and the reader copies a record before it hands it on. Scribbling yields garbage or [`Corrupt`],
//! never a panic, a hang or an access outside the ring.

#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod arch;
pub mod arena;
mod bitmap;
pub mod gate;
pub mod links;
mod reader;
mod ring;
mod word;
mod writer;

pub use reader::{Corrupt, LaneReader, Records};
pub use ring::{Geometry, LENGTH_MASK, MAX_RECORD_WORDS, Owner, Ring};
pub use word::Word;
pub use writer::{LaneWriter, NoLane};
