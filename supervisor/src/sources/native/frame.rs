//! Frames that have been unwound and have yet to be named.

use std::sync::Arc;

use super::module::Module;
use super::perf_map::PerfMap;

#[derive(Clone, Default)]
pub struct NativeStack {
    /// Innermost first. The payload's frames are left out, unless one is the innermost.
    pub frames: Vec<NativeFrame>,
    /// Whether the last frame is its thread's root.
    pub is_whole: bool,
    /// Whether the copy ended before the stack did. Live memory often makes up for that, and a larger copy always does.
    pub outgrew_copy: bool,
}

#[derive(Clone)]
pub struct NativeFrame {
    /// The next instruction to run. In a caller that is the return address.
    pub pc: u64,
    pub stack_pointer: u64,
    /// The canonical frame address, at which the frame ends. It equals `stack_pointer` if the end is unknown.
    pub cfa: u64,
    pub(super) module: Option<Arc<Module>>,
    /// An address in the frame's instruction: as the module's file has it, or else as the process has it.
    pub(super) address: u64,
    /// Where the function begins in the module, if its unwind tables say.
    pub(super) function_start: Option<u64>,
    /// For code with no module, in a process that may have a JIT.
    pub(super) perf_map: Option<Arc<PerfMap>>,
}
