//! x86-64.

/// The unit in which the arena is mapped: a multiple of every page size that this CPU's kernels use.
pub const PAGE_BYTES: usize = 4096;
