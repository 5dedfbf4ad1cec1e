//! Text that is put together with no allocation.

use core::ffi::CStr;

const CAPACITY: usize = 1024;

/// A path or a message. What does not fit is left out.
#[derive(Clone)]
pub struct FixedString {
    /// Always with a NUL after the text.
    bytes: [u8; CAPACITY],
    len: usize,
}

impl FixedString {
    /// Concatenates `parts`.
    #[inline(never)]
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut line = Self { bytes: [0; CAPACITY], len: 0 };
        for (to, from) in line.bytes.iter_mut().take(CAPACITY - 1).zip(parts.iter().copied().flatten()) {
            *to = *from;
            line.len += 1;
        }
        line
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.len).unwrap_or(&[])
    }

    pub fn c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}
