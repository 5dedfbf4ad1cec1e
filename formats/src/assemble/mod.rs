//! Turns the records from one process's lanes, and samples taken from outside it, into whole events, in chunks that
//! each decode alone.

mod assembler;
mod calls;
mod cuda;
mod demangle;
mod endings;
mod fields;
mod labels;
mod lane;
mod leaf;
mod metadata;
mod open;
mod opengl;
mod output;
mod ranges;
mod records;
mod sampled_stacks;
mod timebase;

pub use self::assembler::Assembler;
pub use self::cuda::CudaTracing;
pub use self::lane::LaneId;
pub use self::metadata::{Kill, Metadata};
pub use self::ranges::MAX_OPEN_RANGES;
pub use self::timebase::{Malformed, Timebase};
