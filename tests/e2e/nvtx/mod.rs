//! NVTX events, from C and from Python.

mod core_calls;
mod extensions;
mod full_ring;
mod python;
mod signal_handlers;
