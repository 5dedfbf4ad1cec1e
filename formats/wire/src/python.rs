//! The records of `--python-functions`.

crate::numbered! {
    /// How far the hooks got with an interpreter.
    pub enum Status {
        /// Its calls are being timed.
        Armed = 0,
        /// It was running already, and will be armed when its main thread next runs Python code.
        Pending = 1,
        /// The record's text is its version, which is too old or too new.
        UnsupportedVersion = 2,
        /// It is a Python 3.10 that was running already, so the classes of its functions cannot be known.
        StartedEarlier = 3,
        /// Every tool id of `sys.monitoring` is taken.
        NoToolId = 4,
        /// It lacks a function of the C API, or one failed.
        Failed = 5,
    }
}

/// One running call, or one generator or coroutine for all of its life: the address of its frame, and what it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame(pub u32);

impl Frame {
    /// A frame is aligned to 8 bytes.
    #[inline(always)]
    pub fn new(address: usize, is_coroutine: bool) -> Self {
        Self((address >> 3 << 1) as u32 | u32::from(is_coroutine))
    }

    /// Whether it is a coroutine's, rather than a generator's or a plain function's.
    pub fn is_coroutine(self) -> bool {
        self.0 & 1 == 1
    }
}
