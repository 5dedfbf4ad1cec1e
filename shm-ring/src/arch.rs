//! The part of the layout that depends on the CPU.

/// The unit in which the arena is mapped: a multiple of every page size that this CPU's kernels use.
pub const PAGE_BYTES: usize = if cfg!(target_arch = "aarch64") { 65536 } else { 4096 };
