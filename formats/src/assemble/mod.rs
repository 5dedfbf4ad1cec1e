//! Turns the records from one process's lanes into whole events, in chunks that each decode alone, and the samples
//! taken from outside it into chunks of their own.

mod assembler;
mod calls;
mod cuda;
mod demangle;
mod endings;
mod fields;
mod gpu_counters;
mod labels;
mod lane;
mod leaf;
mod metadata;
mod open;
mod opengl;
mod output;
mod python;
mod python_records;
mod ranges;
mod records;
mod sample_encoder;
mod timebase;
mod waits;

pub use self::assembler::Assembler;
pub use self::cuda::CudaTracing;
pub use self::lane::LaneId;
pub use self::metadata::{Kill, Metadata};
pub use self::ranges::MAX_OPEN_RANGES;
pub use self::sample_encoder::SampleEncoder;
pub use self::timebase::{Malformed, Timebase};
