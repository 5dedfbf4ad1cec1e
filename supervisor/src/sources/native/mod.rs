//! Native stacks: unwinds a thread by the tables in its program and libraries, and names the frames.
//!
//! The sampler's thread has the [`Modules`] and an [`AddressSpace`] for each process. Naming is slow, so it is left to
//! a [`Symbolizer`] on another thread. A frame holds all that its name needs, and may outlive its process and files.

mod address_space;
mod cfi;
mod debug_file;
mod demangle;
mod elf;
mod files;
mod frame;
mod frame_base;
mod headers;
mod link_register;
mod mappings;
mod maps;
mod memory;
mod module;
mod modules;
mod past_copy;
mod perf_map;
mod program_symbols;
mod rule;
mod symbol_data;
mod symbol_table;
mod symbolizer;
#[cfg(test)]
mod tests;
mod unwind_cache;
mod unwinder;
mod without_tables;

pub use self::address_space::AddressSpace;
pub use self::frame::{NativeFrame, NativeStack};
pub use self::modules::Modules;
pub use self::program_symbols::ProgramSymbols;
pub use self::symbolizer::Symbolizer;
