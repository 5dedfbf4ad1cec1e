//! PSS, and `memory_sum`.
